"""This module watches the connections of child processes, to notice those that escape capture."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from agtrace.intercept.guard import Guard
from agtrace.intercept.scope import SESSION_VARIABLE, Forwarding, has_flag, set_flag

_POLL_SECONDS = 0.05
"""A real model takes longer than this to answer, so its connection is seen."""
_IDLE_FACTOR = 20
"""On a machine with many processes a look takes longer, and the pause grows to keep watching cheap."""


class ChildWatcher:
    """A ChildWatcher reports to the guard each connection of a child that has no hooks in it.

    It also flags the ports that such children listen on, since those servers are a part of the program.
    `on_child` gets the command, working folder and variables of each child, at every look.
    It watches from a thread of its own until it is closed.
    """

    def __init__(
        self,
        scratch: Path,
        guard: Guard,
        on_child: Callable[[list[str], str, dict[str, str]], None] | None = None,
    ) -> None:
        self._on_child = on_child
        self._scratch = scratch
        self._guard = guard
        self._older = set(psutil.Process().children(recursive=True))
        self._known: tuple[set[int], set[psutil.Process]] = set(psutil.pids()), set()
        """The machine's process ids at the last look, and the session's processes among them."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="agtrace-watcher", daemon=True)
        self._thread.start()

    def _watch(self) -> None:
        pause = _POLL_SECONDS
        with Forwarding():
            self._guard.resolve_allowed_names()
            while not self._closing.wait(pause):
                started = time.thread_time()
                self.look()
                pause = max(_POLL_SECONDS, _IDLE_FACTOR * (time.thread_time() - started))

    def look(self, *, also_hooked: bool = False) -> None:
        """Check the children now. `also_hooked` finds servers that native code in a hooked child started."""
        for child in self._children():
            with contextlib.suppress(psutil.Error, OSError):  # it may have ended, or belong to another user
                is_hooked = has_flag(self._scratch, f"hooked-{child.pid}") and _runs_python(child)
                if (also_hooked or not is_hooked) and self._is_ours(child):
                    self._check(child, is_hooked=is_hooked)
                if self._on_child and self._is_ours(child):
                    self._on_child(child.cmdline(), child.cwd(), child.environ())

    def _children(self) -> set[psutil.Process]:
        """Return the session's processes. Only those that are new since the last look are asked about."""
        (earlier, children), ids = self._known, set(psutil.pids())
        children = {child for child in children if child.pid in ids}
        parents = {os.getpid(), *(child.pid for child in (*children, *self._older))}
        if any(_parent_of(new) in parents for new in ids - earlier):
            children = set(psutil.Process().children(recursive=True)) - self._older
        self._known = ids, children
        return children

    def _is_ours(self, child: psutil.Process) -> bool:
        return child.environ().get(SESSION_VARIABLE, str(self._scratch)) == str(self._scratch)

    def _check(self, child: psutil.Process, *, is_hooked: bool) -> None:
        name, connections = child.name(), child.net_connections("tcp")
        for connection in connections:
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                set_flag(self._scratch, f"listens-{connection.laddr.port}")
        if is_hooked or not connections:
            return
        # Between its fork and its exec, a child still holds its parent's connections.
        parent = child.parent()
        inherited = {other.laddr for other in parent.net_connections("tcp")} if parent else set()
        for connection in connections:
            local, remote = connection.laddr, connection.raddr
            if (
                local
                and remote
                and local not in inherited
                and not has_flag(self._scratch, f"listens-{local.port}")
            ):
                self._guard.escaped(name, remote.ip, remote.port)

    def close(self) -> None:
        """Stop watching."""
        self._closing.set()
        self._thread.join()


def find_server(scratch: Path, port: int) -> bool:
    """Return whether anything listens on a local port. If a process of the session does, flag the port."""
    is_open = False
    with contextlib.suppress(psutil.Error, OSError):
        for connection in psutil.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr and connection.laddr.port == port:
                is_open = True
                variables = psutil.Process(connection.pid).environ() if connection.pid else {}
                if variables.get(SESSION_VARIABLE) == str(scratch):
                    set_flag(scratch, f"listens-{port}")
    return is_open


def _parent_of(pid: int) -> int | None:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return None


def _runs_python(process: psutil.Process) -> bool:
    """A hooked process that replaces itself with another program keeps its id, and loses the hooks."""
    return os.path.basename(process.exe()).lower().startswith(("python", "pypy"))  # noqa: PTH119
