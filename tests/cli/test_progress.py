"""Long work shows its progress on a terminal, and nowhere else."""

import os
import subprocess
import sys

import pytest

from tests.scoring.scored_runs import passing, stored_run

pty = pytest.importorskip("pty")

COMMAND = "from agtrace import progress; from agtrace.cli import main; progress.QUIET_SECONDS = {}; main()"


def run(folder, *arguments, quiet_seconds=0, **streams):
    return subprocess.run(
        [sys.executable, "-c", COMMAND.format(quiet_seconds), *arguments, "--dir", folder],
        stdout=subprocess.PIPE,
        env=os.environ | {"TERM": "xterm", "FORCE_COLOR": "1"},
        check=True,
        **streams,
    )


def on_terminal(*arguments, **options):
    """Return the command's stdout, and what it drew on a terminal that is its stderr."""
    screen, terminal = pty.openpty()
    stdout = run(*arguments, stderr=terminal, **options).stdout
    os.write(terminal, b"END")
    drawn = b""
    while not drawn.endswith(b"END"):
        drawn += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    return stdout, drawn.removesuffix(b"END")


def test_progress_is_drawn_and_erased_on_a_terminal_and_never_reaches_a_pipe(tmp_path):
    stored_run(tmp_path, "a", passing(range(2), 3))
    stdout, drawn = on_terminal(tmp_path, "show", "a", "--json")
    assert b"Reading a" in drawn
    assert b"0 of 3" in drawn
    assert drawn.endswith(b"\r\x1b[K")
    piped = run(tmp_path, "show", "a", "--json", stderr=subprocess.PIPE)
    assert (piped.stdout, piped.stderr) == (stdout, b"")


def test_short_work_draws_nothing(tmp_path):
    stored_run(tmp_path, "a", passing(range(2), 3))
    assert on_terminal(tmp_path, "ls", quiet_seconds=600)[1] == b""
