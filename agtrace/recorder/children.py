"""This module keeps a session's child processes inside it, whatever language they are written in."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import orjson

from agtrace.blame.loaded import NOTES_VARIABLE, code_notes_in
from agtrace.intercept import scope
from agtrace.intercept.findings import Findings
from agtrace.intercept.guard import is_local
from agtrace.recorder import environment
from agtrace.recorder.plan import SessionPlan

if TYPE_CHECKING:
    from agtrace.intercept.isolation import Namespace
    from agtrace.intercept.proxy.server import Proxy, Upstream
    from agtrace.intercept.watcher import ChildWatcher

_PROXY_VARIABLES = "proxy-variables"  # without a suffix, as the plan's file is
_ASKS_FOR_PROCESSOR = ["uname", "-p"]
"""`platform` runs this for most clients' first request. It needs no proxy, which is slow to start."""


class Children(scope.ChildProcesses):
    """Children gives each child its environment, and runs the proxy and the watcher for all of them.

    Those two start with the first child, in the process that opened the session.
    """

    def __init__(
        self, session: scope.Interceptor, plan: SessionPlan, findings: Findings, *, is_owner: bool
    ) -> None:
        self._session = session
        self._scratch = session.scratch
        self._plan = plan
        self._findings = findings
        self._owner = os.getpid() if is_owner else None
        self._running: tuple[Proxy, ChildWatcher] | None = None
        self._namespace: Namespace | None = None
        self._other_servers: set[int] = set()
        self._closed_ports: set[int] = set()
        """The ports on which nothing listened. A look takes milliseconds, too long for each replayed call."""
        self._inherited_variables: set[str] = set()
        self._lock = threading.RLock()

    def start_proxy(
        self, namespace: "Namespace | None" = None, upstreams: "Sequence[Upstream]" = ()
    ) -> "Proxy":
        """Return the proxy. On first use, start it, and start watching the children."""
        with self._lock, scope.Forwarding():
            if self._running is None:
                from agtrace.intercept.proxy.server import Proxy
                from agtrace.intercept.watcher import ChildWatcher

                proxy, self._namespace = Proxy(self._session, namespace, upstreams), namespace
                notes = self._plan.code_notes
                on_child = code_notes_in(notes).child if notes else None
                if on_child:  # a quick child may be gone before the watcher sees it
                    on_child([], os.getcwd(), os.environ)  # noqa: PTH109
                self._running = proxy, ChildWatcher(self._scratch, self._session.guard, on_child)
                variables = proxy.variables | {NOTES_VARIABLE: notes}
                (self._scratch / _PROXY_VARIABLES).write_bytes(orjson.dumps(variables))
            return self._running[0]

    def environment(self, command: Any, base: dict[str, str], lane: str) -> dict[str, str]:
        if reason := environment.escapes_capture(command):
            if not (self._session.goes_live or self._plan.isolated):
                raise self._session.failure(f"Refused to start a child process. {reason}")
            self._findings.add("escape" if self._session.goes_live else "note", reason)
        keys = {
            name: key for name, key in environment.key_variables(base, self._plan).items() if name in base
        }
        joining = environment.joining_variables(base, self._scratch)
        proxy = {} if command == _ASKS_FOR_PROCESSOR else self._proxy_variables(base)
        return base | keys | joining | proxy | {scope.LANE_VARIABLE: lane}

    def _proxy_variables(self, base: Mapping[str, str]) -> dict[str, str]:
        if self._owner == os.getpid() and not self._session.closed:
            self.start_proxy()
        try:
            variables: dict[str, str] = orjson.loads((self._scratch / _PROXY_VARIABLES).read_bytes())
        except FileNotFoundError:
            return {}
        return variables | environment.node_variables(base)

    def prepare_inherited_environment(self) -> None:
        # `putenv` changes what children inherit, and leaves `os.environ`, which this process's clients read.
        for name, value in self._proxy_variables(os.environ).items():
            os.putenv(name, value)
            self._inherited_variables.add(name)

    def notice_server(self, host: str, port: int, *, is_recorded: bool = False) -> None:
        if (
            not is_local(host)
            or port in self._other_servers
            or (is_recorded and port in self._closed_ports)
            or scope.has_flag(self._scratch, f"listens-{port}")
        ):
            return
        if self._namespace:
            self.notice_all_servers()
        elif scope.has_flag(self._scratch, _PROXY_VARIABLES):  # otherwise no child has been started
            with scope.Forwarding():
                from agtrace.intercept.watcher import find_server

            (self._other_servers if find_server(self._scratch, port) else self._closed_ports).add(port)

    def notice_all_servers(self) -> None:
        """Flag every port that a child listens on now."""
        if self._namespace:
            for port in self._namespace.listening_ports():
                scope.set_flag(self._scratch, f"listens-{port}")
        elif self._running:
            self._running[1].look(also_hooked=True)

    def close(self) -> None:
        """Stop the proxy and the watcher, and put back the variables that children inherit."""
        for running in self._running or ():
            running.close()
        for name in self._inherited_variables:
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)
