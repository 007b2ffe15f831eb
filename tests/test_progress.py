import sys

import pytest

from agtrace import progress


@pytest.mark.parametrize(
    ("is_terminal", "quiet_seconds", "shown"),
    [(True, 0, "\r\x1b[Kagtrace: Reading: 0\r\x1b[K"), (True, 60, ""), (False, 0, "")],
)
def test_only_a_long_loop_on_a_terminal_is_counted(is_terminal, quiet_seconds, shown, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 60)
    assert list(progress.with_progress("abc", "Reading")) == ["a", "b", "c"]
    assert capsys.readouterr().err == shown


def test_a_name_cannot_steer_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    progress.ProgressLine().update("Reading \x1b[2J\n", 1000, 2000)
    assert capsys.readouterr().err == "\r\x1b[Kagtrace: Reading [2J: 1,000 of 2,000"
