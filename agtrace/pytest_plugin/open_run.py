"""This module holds the run of one test or fixture while it is being recorded or replayed."""

import contextlib
import shlex
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from agtrace.cassettes.run import Run
from agtrace.cassettes.store import Store
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.run import ExplainedRun, totals
from agtrace.explain.totals import Totals
from agtrace.pytest_plugin import LIVE_OPTIONS
from agtrace.pytest_plugin.marker import Marker
from agtrace.pytest_plugin.summary import RunReport, run_report
from agtrace.recorder.in_process import capturing
from agtrace.recorder.lifecycle import Lifecycle, RunOptions, drifting, recording, replaying
from agtrace.recorder.program import open_program, program_manifest
from agtrace.report.text import printable
from agtrace.scratch import scratch_folder

if TYPE_CHECKING:
    from agtrace.explain.savings.saving import Saving

_CAUSES_WIDTH = 100
_STARTED = datetime.now(UTC).isoformat(timespec="microseconds")


class OpenRun:
    """An OpenRun is the value of the `agtrace_run` fixture.

    Its figures are those of the test's run. Where a mask or a drift lets requests differ from the recorded
    ones, they are those of the requests that were sent now.
    """

    def __init__(self, store: Store, name: str, marker: Marker, config: pytest.Config) -> None:
        self._marker = marker
        self.is_missing = not store.folder(name).exists()
        with contextlib.ExitStack() as stack:
            opening = self._opening(store, name, config)
            self.program = stack.enter_context(open_program(opening, needs_calls=False, measure=True))
            stack.enter_context(capturing(self.program.session))
            self._stack = stack.pop_all()
        self._reported: set[str] = set()
        self.failure: BaseException | None = None
        """What `fail_on` last raised."""

    def _opening(self, store: Store, name: str, config: pytest.Config) -> AbstractContextManager[Lifecycle]:
        """Return the recording, drift or replay that pytest's options ask for."""
        marker = self._marker
        # Each of xdist's workers sets up a wide fixture: one records it, and the others wait and play it.
        options = RunOptions(
            marker.mask, marker.allow, realtime=marker.realtime, wait=True, interface="pytest"
        )
        if any(map(config.getoption, LIVE_OPTIONS)):
            force = config.getoption("--agtrace-force")
            resume = force or config.getoption("--agtrace-resume")
            options = replace(options, force=force, resume=resume, keep_since=_STARTED)
            return recording(store, name, program_manifest(), options)
        if self.is_missing:
            return replaying(Run(name, store.folder(name)), options)
        if config.getoption("--agtrace-drift"):
            config.add_cleanup((until_end := contextlib.ExitStack()).close)
            scratch = Store(Path(until_end.enter_context(scratch_folder())))
            return drifting(store.open(name), scratch, name, options)
        return replaying(store.open(name), options)

    def __repr__(self) -> str:
        return f"<Run {self.program.run.name!r}: {self.totals.brief}>"

    @property
    def totals(self) -> Totals:
        """Return the run's totals."""
        return totals(self.program.run_so_far())

    @property
    def calls(self) -> tuple[ExplainedCall, ...]:
        """Return the run's model calls, each with the parts of its prompt."""
        return ExplainedRun(self.program.run_so_far()).calls

    @property
    def input_tokens(self) -> int:
        """Return the input tokens of all the run's calls."""
        return self.totals.input_tokens

    @property
    def output_tokens(self) -> int:
        """Return the output tokens of all the run's calls."""
        return self.totals.output_tokens

    @property
    def cost(self) -> float | None:
        """Return the run's cost in dollars, or None if a call has no price."""
        return self.totals.cost

    @property
    def savings(self) -> "list[Saving]":
        """Return the changes that would make the run cheaper, largest first."""
        from agtrace.explain.savings.finder import find_savings

        return find_savings(self.program.run_so_far())

    def over_budget(self) -> list[str]:
        """Return a sentence for each of the marker's limits that is broken, or that cannot be checked.

        If one is broken, the last item gives the causes.
        """
        marker = self._marker
        if {marker.max_tokens, marker.max_calls, marker.max_cost} == {None}:
            return []
        from agtrace.explain.budget import Budget, check
        from agtrace.report.check import failures

        budget = Budget(max_tokens=marker.max_tokens, max_calls=marker.max_calls, max_cost=marker.max_cost)
        run = self.program.run_so_far()
        found = totals(run)
        if not found.calls and not found.gaps:
            return []
        verdict = check(run, budget, interface="pytest")
        return [*failures(verdict), *([self._causes(run)] if verdict.broken else [])]

    def _causes(self, run: Run) -> str:
        """Return where the run's tokens went, after what changed since it was recorded."""
        from agtrace.explain.diff import diff
        from agtrace.explain.overview import overview
        from agtrace.report.check import print_causes
        from agtrace.report.terminal import captured

        recorded, change = self.program.lifecycle.source, None
        if self.program.session.plan.drift_to:
            change = diff(
                Run("This test", run.path, run.manifest),
                Run("its recording", recorded.path, recorded.manifest),
            )
        causes = captured(lambda out: print_causes(out, overview(run, savings=False), change), _CAUSES_WIDTH)
        return f"{causes}\nFor what would save most: agtrace show {shlex.quote(str(recorded.path))}"

    def fail_on_misses(self) -> None:
        """Fail the test with any miss so far, whatever the code under test made of the error."""
        self.fail_on(self.program.session.findings.of_kind("problem"))

    def fail_on(self, problems: list[str]) -> None:
        """Fail the test with those of these problems that it has not failed with yet."""
        if not (new := [problem for problem in problems if problem not in self._reported]):
            return
        self._reported.update(new)
        if self.is_missing and not self.program.session.goes_live:
            new.append(f"There is no recording of {self.program.run.name}. Make one: pytest --agtrace-record")
        self.failure = pytest.fail.Exception(printable("\n".join(new)), pytrace=False)
        raise self.failure

    def close(self) -> None:
        """End the session and store the run. Fail the test if that shows a problem."""
        session, result = self.program.session, self.program.result
        with self._stack:
            # The fixtures' teardown may have made calls since the budget was last checked.
            may_have_grown = session.goes_live or session.plan.drift_to
            late = self.over_budget() if may_have_grown and result.succeeded and not self._reported else []
        if result.succeeded and not self._reported:
            self.fail_on([*result.problems, *late])

    def report(self, label: str) -> RunReport:
        """Return what the closing summary says of this run."""
        return run_report(
            label,
            self.totals,
            self.program.notes,
            recorded=self.program.result.wrote and self.program.session.goes_live,
        )
