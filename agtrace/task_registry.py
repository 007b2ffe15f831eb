"""This module finds tasks: the modules and packages in `tasks/`, and the file that the user names."""

import contextlib
import importlib
import pkgutil
import shlex
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

import agtrace.tasks
from agtrace.cassettes.run import Run
from agtrace.errors import UsageError, unknown_name
from agtrace.task_support.protocol import BaseTask

_named_file: ContextVar[Path | None] = ContextVar("agtrace_task_file", default=None)


def task_names() -> list[str]:
    """Return the name of every built-in task, without importing any of them."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(agtrace.tasks.__path__)]


def get_task(name: str | Path) -> BaseTask:
    """Return the built-in task of a name, or run the file at a `Path`. A string never runs a file."""
    if isinstance(name, Path):
        from agtrace.user_tasks.file_task import FileTask

        return FileTask(name_of_file(name), name)
    if name not in task_names():
        raise unknown_name("task", name, task_names())
    task: BaseTask = importlib.import_module(f"agtrace.tasks.{name.replace('-', '_')}").TASK
    return task


def name_of_file(file: Path) -> str:
    """Return the name of a file's task. It keeps its `.py` only where a built-in task has the name."""
    return file.name if file.stem in task_names() else file.stem


@contextlib.contextmanager
def trusting(file: Path | None) -> Iterator[None]:
    """Within the block, let stored runs use this task file, which the user has named."""
    token = _named_file.set(file)
    try:
        yield
    finally:
        _named_file.reset(token)


def is_from_file(run: Run) -> bool:
    """Return whether a run's task came from a file of the user's."""
    return "task_code" in run.manifest.settings


def trusted_file(run: Run) -> Path | None:
    """Return the file of a run's task, if the user has named it."""
    file = _named_file.get()
    return file if file and name_of_file(file) == run.task else None


def scoring_task(run: Run) -> BaseTask:
    """Return the task that scores a run. Where its file is not named, the stored scores stand in for it."""
    if not is_from_file(run):
        return get_task(str(run.task))
    if file := trusted_file(run):
        return get_task(file)
    from agtrace.task_support.stored_scores import stored_scores_task

    if task := stored_scores_task(run, "`--task FILE.py` scores afresh"):
        return task
    named = shlex.quote(str(run.manifest.about.get("task_file", "FILE.py")))
    raise UsageError(
        "Its task file has not scored every answer, and is run only if you name it. If you trust "
        f"that file, add `--task {named}` to this command."
    )


def as_last_scored(runs: Sequence[Run], scorer_version: str) -> list[BaseTask]:
    """Return for each run a task that repeats what `agtrace score` last gave it under options of scoring.

    The list is empty unless that covers every answer of every run, and one scorer of this version made it.
    """
    if any(is_from_file(run) or not (run.path / "scores").is_dir() for run in runs):
        return []
    from agtrace.task_support.stored_scores import stored_scores_task

    found = [stored_scores_task(run, "they are what `agtrace score` last gave") for run in runs]
    tasks: list[BaseTask] = [task for task in found if task]
    scorers = {task.scorer_identity({}) for task in tasks}
    is_alike = len(tasks) == len(runs) and len(scorers) == 1
    return tasks if is_alike and scorers.pop().partition("-")[0] == scorer_version else []
