"""This module starts the process that does blame's search during a recording, and waits for it."""

import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

from agtrace.blame.loaded import NOTES_SUFFIX
from agtrace.cassettes.run import Run
from agtrace.intercept import scope

_CALLS_BEFORE_START = 100
"""A shorter block or test is searched in its own process, which keeps its index from one to the next."""
_SECONDS_BEFORE_START = 1.0
_POLL_SECONDS = 0.25


class BackgroundBlame:
    """A BackgroundBlame runs `blame.background` for a new run, once its recording proves to be a long one."""

    def __init__(self) -> None:
        self._command: list[str] = []
        """It is empty while the process may not be started."""
        self._owner = os.getpid()
        self._calls = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._notes = Path()
        self._ended = threading.Event()
        self._lock = threading.Lock()

    def prepare(self, run: Run, notes: str) -> None:
        """Allow the search of a run that is still empty, whose processes note their code in `notes`."""
        self._notes = Path(notes)
        if Path(sys.executable).name.lower().startswith("python"):  # in a frozen program, it is that program
            self._command = [
                sys.executable,
                "-P",
                "-m",
                "agtrace.blame.background",
                str(run.path.resolve()),
                notes,
            ]

    def start_for_command(self) -> None:
        """Start after a second, or later once a process of the command has noted its code."""
        if self._command:
            threading.Thread(target=self._wait_for_notes, name="agtrace-blame", daemon=True).start()

    def _wait_for_notes(self) -> None:
        pause = _SECONDS_BEFORE_START
        while not self._ended.wait(pause):
            pause = _POLL_SECONDS
            if any(path.stem != str(self._owner) for path in self._notes.glob(f"*{NOTES_SUFFIX}")):
                return self._start()

    def count_call(self, _: object) -> None:
        """Note a call that this process has recorded, and start when there have been enough."""
        self._calls += 1
        if self._calls == _CALLS_BEFORE_START and os.getpid() == self._owner:
            self._start()

    def _start(self) -> None:
        import_path = os.pathsep.join(str(entry) for entry in sys.path if entry)
        with self._lock, scope.Forwarding(), contextlib.suppress(OSError):
            if self._command and not self._process:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | {scope.SESSION_VARIABLE: "", "PYTHONPATH": import_path},
                    start_new_session=True,  # so that Ctrl-C at the terminal does not reach it
                )

    def end(self) -> None:
        """Say that the cassettes will not change again, so that the search can end."""
        self._ended.set()
        with self._lock:
            self._command = []
        if self._process and (pipe := self._process.stdin) and not pipe.closed and os.getpid() == self._owner:
            with contextlib.suppress(OSError), pipe:  # it may have failed
                pipe.write(b"!")

    def finish(self) -> bool:
        """End the search, wait for it, and return whether the authors are now stored."""
        self.end()
        if not self._process or os.getpid() != self._owner:
            return False
        try:
            self._process.wait()
        finally:
            self._process.kill()
        return self._process.returncode == 0
