"""This module shows a task's progress on stderr: its size, then a bar and a cost for each framework."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from agtrace.report.terminal import console
from agtrace.report.text import printable
from agtrace.report.words import count, dollars
from agtrace.runner.estimate import CostEstimate
from agtrace.runner.model import Model
from agtrace.runner.plan import SamplePlan


class ProgressBars:
    """ProgressBars are drawn only on a terminal, and are erased at the end."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.spent: dict[str, float] = {}
        self._say = say
        self._tasks: dict[str, TaskID] = {}
        terminal = console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[cost]}", markup=False),
            console=terminal,
            transient=True,
            refresh_per_second=4,
            disable=not terminal.is_interactive,
        )

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: Any) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def announce(
        self, plan: SamplePlan, models: Sequence[Model], frameworks: int, estimate: CostEstimate
    ) -> None:
        """Say what is about to be recorded, and what it may cost."""
        if not estimate.samples:
            self.notice("Every sample is recorded already, so nothing is spent. --force records afresh.")
            return
        done = len(plan.samples) * frameworks * len(models) - estimate.samples
        unpriced = f"{'the' if len(models) == 1 else 'a'} model has no known price"
        cost = unpriced if estimate.cost is None else dollars(estimate.cost)
        but = f", without {', '.join(estimate.left_out)}" if estimate.left_out else ""
        figures = (
            f"Estimate{but}, if replies are as short as the scripted model's: "
            f"{count(estimate.calls, 'call')}, {estimate.input_tokens:,} input and "
            f"{estimate.output_tokens:,} output tokens; {cost}."
        )
        if estimate.left_out and not estimate.calls:
            figures = "There is no estimate: a dry run with the scripted model made no call."
        by_url = itertools.groupby(models, lambda model: model.public_url)
        where = " and ".join(
            f"{' and '.join(model.name for model in group)} at {url}" for url, group in by_url
        )
        self.notice(
            f"Recording {count(len(plan.samples), 'sample')} of {plan.task.name} on "
            f"{count(frameworks, 'framework')} with {where}"
            f"{f', less {done:,} recorded already' if done else ''}. {figures}"
        )

    def plan(self, name: str, done: int, total: int) -> None:
        """Add a bar for a framework."""
        self._tasks[name] = self._bars.add_task(printable(name), total=total, completed=done, cost="")

    def advance(self, name: str) -> None:
        """Count one more finished sample."""
        self._bars.advance(self._tasks[name])

    def spend(self, name: str, amount: float) -> None:
        """Add dollars to a framework's cost."""
        self.spent[name] = self.spent.get(name, 0.0) + amount
        self._bars.update(self._tasks[name], cost=dollars(self.spent[name]))

    def notice(self, message: str) -> None:
        """Print a message above the bars."""
        if self._bars.disable:
            self._say(message)
        else:
            self._bars.console.print(f"agtrace: {printable(message)}")
