"""This module joins a session from inside a child process. Nothing heavy loads until the first request.

A child gets here through `startup/agtrace.pth`, which is installed beside agtrace, or else through
`startup/sitecustomize.py`, which is put on its PYTHONPATH. Either is enough.
"""

from __future__ import annotations

import os
import threading

from agtrace.intercept import hooks, scope


def join_inherited_session() -> None:
    """Join the session that the environment names, unless this process has joined it already."""
    if scope.process_scratch is None:
        join_session(os.environ[scope.SESSION_VARIABLE])


def join_session(scratch: str | None) -> None:
    """Send all this process's requests to the session with this scratch folder. None leaves the session."""
    scope.process_scratch = scope.process_session = None
    if scratch is None:
        return
    lock = threading.Lock()
    joined: list[scope.Interceptor] = []

    def session() -> scope.Interceptor:
        if not joined:
            with lock, scope.Forwarding():  # an import may itself open a socket or start a process
                if not joined:
                    joined.append(_open_session(scratch))
        return joined[0]

    scope.process_lane.name = os.environ.get(scope.LANE_VARIABLE, "")
    scope.process_scratch, scope.process_session = scratch, session
    install_hooks()
    scope.set_flag(scratch, f"hooked-{os.getpid()}")


def _open_session(scratch: str) -> scope.Interceptor:
    from agtrace.startup_cost import garbage_collection_paused

    with garbage_collection_paused():
        from agtrace.recorder.session import Session

        return Session.of_another_process(scratch)


def install_hooks() -> None:
    """Patch the HTTP libraries of this process. The patches do nothing outside a session."""
    hooks.install(join_session)
