"""This module runs a worker process for each framework, so that none sees another's imports or crash."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from agtrace.errors import AgtraceError
from agtrace.intercept.isolation import isolate_this_process
from agtrace.runner.coordinator import Coordinator
from agtrace.runner.environments.installed import PythonEnvironment
from agtrace.scratch import keep_scratch_in, scratch_folder

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass
class WorkerResult:
    """A WorkerResult is how one framework's work went."""

    problems: list[str] = field(default_factory=list)
    exit_status: int = 0
    notes: list[str] = field(default_factory=list)


class Channel:
    """A Channel connects a worker to the command that started it. Several threads may use it at once."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def call(
        self,
        method: Callable[Concatenate[Coordinator, str, _Arguments], _Result],
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> _Result:
        """Call a method of the command's coordinator, such as `Coordinator.permit`, and return its result."""
        with self._lock:
            self._connection.send((method, arguments, keywords))
            result: _Result = self._connection.recv()
        return result

    def end(self, result: WorkerResult) -> None:
        """Hand in the worker's result. This never returns, because the command then ends the process."""
        with self._lock:
            self._connection.send(result)
            self._connection.recv()


class WorkerJob(Protocol):
    """A WorkerJob is pickled, and run in a worker."""

    def run(self, channel: Channel) -> WorkerResult:
        """Do the work."""


@dataclass(frozen=True)
class _Assignment:
    """An _Assignment is all that a new worker is told."""

    job: bytes
    """Pickled by itself, so that a worker which cannot load it can still say why."""
    variables: dict[str, str]
    scratch: str
    isolated: bool


class _EnvironmentProcess:
    """An _EnvironmentProcess is a worker in an environment of its own, with the methods of a `Process`.

    multiprocessing cannot start one, because it gives every child the parent's `sys.path`.
    """

    def __init__(self, python: Path, connection: Connection, assignment: _Assignment) -> None:
        startup = Path(__file__).with_name("environments") / "startup.py"
        self._process = subprocess.Popen(
            [python, startup, str(connection.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[connection.fileno()],
            env={name: value for name, value in assignment.variables.items() if name != "PYTHONPATH"},
            start_new_session=True,  # or a Ctrl-C during its start would print a traceback
        )
        assert self._process.stdin
        self._stdin = self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # if it has died, the first read says so
            pickle.dump((assignment, sys.executable), self._stdin)
            self._stdin.flush()

    @property
    def exitcode(self) -> int | None:
        return self._process.returncode

    def kill(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()

    def join(self, timeout: float | None = None) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)


def run_workers(
    jobs: Mapping[str, WorkerJob],
    environments: Mapping[str, PythonEnvironment],
    coordinator: Coordinator,
    hash_seed: int,
    *,
    isolated: bool = False,
) -> dict[str, WorkerResult]:
    """Run the jobs side by side, each in the environment of its name, and return when all have ended.

    No worker or working file outlives this call. With `isolated`, a worker and its children have no network.
    """
    context = prepare_workers(sum(not environments[name].folder for name in jobs), hash_seed)
    workers, results = {}, {}
    with contextlib.ExitStack() as stack:
        with _interpreter_variables(hash_seed):
            for name, job in jobs.items():
                ours, theirs = context.Pipe()
                scratch = stack.enter_context(scratch_folder())
                assignment = _Assignment(pickle.dumps(job), dict(os.environ), scratch, isolated)
                if environments[name].folder:
                    process: Any = _EnvironmentProcess(environments[name].python, theirs, assignment)
                else:
                    process = context.Process(target=_work_beside_agtrace, args=(theirs, assignment))
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
                workers[ours] = name, process
                theirs.close()
        try:
            while waiting := [ours for ours, (name, _) in workers.items() if name not in results]:
                for ours in wait(waiting):
                    name, process = workers[ours]
                    if result := _serve(ours, name, process, coordinator):
                        results[name] = result
                        process.kill()
                        coordinator.worker_ended(name)
        finally:
            for _, process in workers.values():  # all at once, so that none spends while another is awaited
                process.kill()
    return {name: results[name] for name in jobs}


def _serve(connection: Any, name: str, process: Any, coordinator: Coordinator) -> WorkerResult | None:
    try:
        message = connection.recv()
    except (EOFError, OSError):
        process.join(5)
        return WorkerResult([f"its process died with exit status {process.exitcode}."], 1)
    if isinstance(message, WorkerResult):
        return message
    method, arguments, keywords = message
    answer = method(coordinator, name, *arguments, **keywords)
    with contextlib.suppress(OSError):  # if the worker has died, the next read says so
        connection.send(answer)
    return None


def prepare_workers(workers: int, hash_seed: int) -> Any:
    """Return the multiprocessing context for this many workers in agtrace's own environment.

    Several are forked from one process, which starts to load now. Call this early, to work while it does.
    """
    if workers <= 1 or "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload([f"{__package__}.preload"])
    with _interpreter_variables(hash_seed):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _interpreter_variables(hash_seed: int) -> contextlib.AbstractContextManager[None]:
    """Set what a new interpreter reads as it starts. multiprocessing has no other way to pass variables."""
    return variables_set(PYTHONHASHSEED=str(hash_seed), PYTHONSAFEPATH="1")


@contextlib.contextmanager
def variables_set(**variables: str) -> Iterator[None]:
    """Set these environment variables within the block, and leave all others alone."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def leave_terminal() -> None:
    """Silence this process, since frameworks print their own progress, and leave Ctrl-C to the command."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)


def _work_beside_agtrace(connection: Any, assignment: _Assignment) -> None:
    # The recorder tells a pool's workers apart by number. Ours depends on which frameworks run with it.
    multiprocessing.current_process()._identity = ()
    parent = multiprocessing.parent_process()
    assert parent
    _work(connection, assignment, parent.join)


def work_in_environment(descriptor: int) -> None:
    """Be the worker of an `_EnvironmentProcess`, whose connection has this file descriptor."""
    os.set_inheritable(descriptor, False)
    from_parent = os.fdopen(os.dup(0), "rb")  # only the parent's death closes it
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    # What a task starts with `sys.executable`, such as an MCP server, needs the user's own packages.
    assignment, sys.executable = pickle.load(from_parent)
    # These come last, so that the framework is the one that was installed for the run.
    sys.path += map(
        os.path.abspath, filter(None, assignment.variables.get("PYTHONPATH", "").split(os.pathsep))
    )
    _work(Connection(descriptor), assignment, from_parent.read)


def _work(connection: Any, assignment: _Assignment, wait_for_parent: Callable[[], object]) -> None:
    def die_with_parent() -> None:
        """A command that was killed must not go on spending, or writing to a run that it no longer holds."""
        wait_for_parent()
        leave()

    def leave() -> None:
        shutil.rmtree(assignment.scratch, ignore_errors=True)
        os._exit(1)

    leave_terminal()
    if assignment.isolated:
        isolate_this_process()
    keep_scratch_in(assignment.scratch)
    threading.Thread(target=die_with_parent, daemon=True).start()
    os.environ.clear()  # a fork has that of the process it came from, which may be older than this command
    os.environ.update(assignment.variables)
    gc.set_threshold(100_000)  # the default spends much of a framework's import on finding no garbage
    channel = Channel(connection)
    try:
        result = pickle.loads(assignment.job).run(channel)
    except AgtraceError as error:
        result = WorkerResult([str(error)], error.exit_status)
    except Exception as error:
        result = WorkerResult([f"{type(error).__name__}: {error}"], 1)
    try:
        channel.end(result)
    finally:  # reached only if the command has died
        leave()
