"""This module offers the options that tasks declare, so that `record` and `score` need know no task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from agtrace.errors import UsageError

if TYPE_CHECKING:
    from agtrace.cassettes.run import Run
    from agtrace.task_support.protocol import BaseTask, Option

_ELSEWHERE = {
    False: "belongs to `agtrace score`: record without it, then score the run for free.",
    True: "belongs to `agtrace record`: it decides what is recorded, and a run keeps it.",
}


class TaskCommand(click.Command):
    """A TaskCommand passes the tasks' options to its callback as keyword arguments, None where not given."""

    scoring = False
    """Whether to offer the options of scoring, in place of those of recording."""
    _loaded = False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if not self._loaded:  # not at import: `agtrace --help` loads every command
            self._loaded = True
            self.params += self._task_params()
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if any(f"--{option.name}" == error.option_name for _, option in _declared()):
                raise UsageError(f"{error.option_name} {_ELSEWHERE[self.scoring]}") from None
            raise

    def _task_params(self) -> list[click.Parameter]:
        params: dict[str, click.Option] = {}
        helps: dict[str, dict[str, str]] = {}  # by option and text, the tasks that describe it so
        taken = {param.name for param in self.params}
        for task, option in _declared():
            if option.scoring != self.scoring or option.key in taken:
                continue
            text = option.help + ("" if option.default is None else f"  [default: {option.default}]")
            tasks = helps.setdefault(option.name, {})
            tasks[text] = f"{tasks[text]}, {task}" if text in tasks else task
            kind = click.Path(readable=False) if option.metavar in ("FILE", "DIR") else option.type
            params[option.name] = click.Option(
                [f"--{option.name}"],
                type=kind,
                metavar=option.metavar,
                help=" ".join(f"{names}: {text}" for text, names in tasks.items()),
            )
        return list(params.values())


def _declared() -> list[tuple[str, "Option"]]:
    from agtrace.task_registry import get_task, task_names

    return [(name, option) for name in task_names() for option in get_task(name).options]


class ScoringCommand(TaskCommand):
    """A ScoringCommand offers the options that change how a run is scored."""

    scoring = True


def options_for(task: "BaseTask", given: dict[str, Any]) -> dict[str, Any]:
    """Return the task's options, with its defaults. One that the task does not have is refused."""
    options = task.default_options
    for name, value in given.items():
        if value is not None:
            if name not in options:
                raise UsageError(f"--{name.replace('_', '-')} does not apply to the task {task.name!r}.")
            options[name] = value
    return options


def options_for_runs(runs: Sequence["Run"], given: dict[str, Any]) -> dict[str, Any] | None:
    """Return the options with which to score these runs, or None if the user gave none."""
    from agtrace.scoring.scores import scorable, task_of

    if all(value is None for value in given.values()):
        return None
    candidates = scorable(runs)[0] or runs  # if none can be scored, `task_of` says why
    return options_for(task_of(candidates[0]), given)
