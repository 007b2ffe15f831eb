"""This module carries the session into new threads, tasks and processes."""

from __future__ import annotations

import contextlib
import functools
import os

from agtrace.intercept import scope
from agtrace.otel.current import current_span, inherited_span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _next_lane(work: object) -> scope.Lane:
    return scope.current_lane().child(getattr(work, "__qualname__", type(work).__name__))


def _carried(function: Callable[..., Any], work: object) -> Callable[..., Any]:
    """Return `function` wrapped to run in another thread, under this one's session and span."""
    values = {scope.entered: scope.entered.get(), inherited_span: current_span()}
    lane = _next_lane(work)

    def carried(*args: Any, **kwargs: Any) -> Any:
        scope.thread_state.lane = lane
        tokens = [variable.set(value) for variable, value in values.items()]
        try:
            return function(*args, **kwargs)
        finally:
            scope.thread_state.lane = None
            for token in tokens:
                token.var.reset(token)

    return carried


def patch_threads(threading: Any) -> None:
    """Run each new thread in the session, and under the span, of the code that starts it."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_session(thread: Any) -> None:
        if scope.is_active():
            thread.run = _carried(thread.run, getattr(thread, "_target", None) or thread)
        start(thread)

    threading.Thread.start = start_in_session


def patch_thread_pool(module: Any) -> None:
    """Run each job of a thread pool in the session, and under the span, of the code that submits it."""
    submit = module.ThreadPoolExecutor.submit

    def forwarded(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with scope.Forwarding():  # asyncio looks up a host's address in a pool
            return function(*args, **kwargs)

    @functools.wraps(submit)
    def submit_in_session(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if scope.forwarding.get():
            function = functools.partial(forwarded, function)
        else:  # also with no session, since the pool's thread may have been started in one
            function = _carried(function, function)
        return submit(pool, function, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit_in_session


def patch_tasks(base_events: Any) -> None:
    """Give each new asyncio task a lane of its own."""
    create_task = base_events.BaseEventLoop.create_task

    @functools.wraps(create_task)
    def create_task_in_lane(loop: Any, coro: Any, **kwargs: Any) -> Any:
        task = create_task(loop, coro, **kwargs)
        if scope.is_active() and not scope.forwarding.get():
            scope.task_lanes[task] = _next_lane(coro)
        return task

    base_events.BaseEventLoop.create_task = create_task_in_lane


def patch_subprocess(subprocess: Any) -> None:
    """Give each subprocess the environment that keeps it in the session."""
    execute = subprocess.Popen._execute_child
    environment_position = execute.__code__.co_varnames.index("env") - 2

    @functools.wraps(execute)
    def execute_in_session(process: Any, command: Any, *rest: Any) -> None:
        arguments = list(rest)
        if scope.current_scratch() and (session := scope.current()):
            # Also for a child that is given an environment of its own, as an MCP server is.
            given = arguments[environment_position]
            environment = {
                os.fsdecode(k): os.fsdecode(v) for k, v in (os.environ if given is None else given).items()
            }
            arguments[environment_position] = session.children.environment(
                command, environment, _next_lane(execute).name
            )
        execute(process, command, *arguments)

    subprocess.Popen._execute_child = execute_in_session


class _Joining:
    """A _Joining joins the session when it is unpickled, since a fork server's children inherit nothing."""

    def __init__(self, scratch: str | None) -> None:
        self._scratch = scratch

    def __reduce__(self) -> tuple[Any, ...]:
        return scope.join_session, (self._scratch,)


def patch_multiprocessing(module: Any) -> None:
    """Make each multiprocessing child join the session in which it is started."""
    start = module.BaseProcess.start

    @functools.wraps(start)
    def start_in_session(process: Any) -> None:
        process._agtrace_session = _Joining(scope.current_scratch())
        if scope.is_active() and _is_forked(process):
            _prepare_to_fork()
        start(process)

    module.BaseProcess.start = start_in_session


def _is_forked(process: Any) -> bool:
    import multiprocessing

    method = getattr(process, "_start_method", "")  # None stands for the default
    return (multiprocessing.get_start_method() if method is None else method) == "fork"


def _prepare_to_fork() -> None:
    from agtrace.errors import AgtraceError

    with contextlib.suppress(AgtraceError, OSError):  # the child's first request meets it again
        if session := scope.current():
            session.prepare_to_fork()


class _PoolJob:
    """A _PoolJob moves its worker to the session that submitted it, since a pool can outlive a block."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._scratch = scope.current_scratch()
        self._join = scope.join_session
        self._submitter = os.getpid()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if os.getpid() != self._submitter and scope.current_scratch() != self._scratch:
            scope.open_sessions.clear()  # a forked worker holds copies of the sessions that were open then
            scope.entered.set(None)
            self._join(self._scratch)
        return self._function(*args, **kwargs)


def _submitting_in_session(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def submit_in_session(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if scope.process_scratch is None:  # in a wrapped command, every process has the same session
            if args:
                args = (_PoolJob(args[0]), *args[1:])
            elif "func" in kwargs:
                kwargs["func"] = _PoolJob(kwargs["func"])
        return submit(pool, *args, **kwargs)

    return submit_in_session


def patch_process_pool(module: Any) -> None:
    """Run each job of a `multiprocessing.Pool` in the session of the code that submits it."""
    for name in ("apply_async", "map", "map_async", "imap", "imap_unordered", "starmap", "starmap_async"):
        setattr(module.Pool, name, _submitting_in_session(getattr(module.Pool, name)))


def patch_process_executor(module: Any) -> None:
    """Run each job of a `ProcessPoolExecutor` in the session of the code that submits it."""
    module.ProcessPoolExecutor.submit = _submitting_in_session(module.ProcessPoolExecutor.submit)
