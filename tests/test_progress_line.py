import sys

import pytest

from agtrace import progress_line


@pytest.mark.parametrize(
    ("is_terminal", "quiet_seconds", "shown"),
    [(True, 0, "\r\x1b[Kagtrace: Reading: 0\r\x1b[K"), (True, 60, ""), (False, 0, "")],
)
def test_only_a_long_loop_on_a_terminal_is_counted(is_terminal, quiet_seconds, shown, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress_line, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress_line, "_REFRESH_SECONDS", 60)
    assert list(progress_line.with_progress("abc", "Reading")) == ["a", "b", "c"]
    assert capsys.readouterr().err == shown
