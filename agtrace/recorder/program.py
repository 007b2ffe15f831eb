"""This module takes one program through the lifecycle: a command, the proxy, a Python block or a test."""

import contextlib
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agtrace.cassettes.manifest import Manifest, RunKind
from agtrace.cassettes.run import Run
from agtrace.recorder.lifecycle import Lifecycle, SessionResult, blaming, gaps_so_far, open_session
from agtrace.recorder.plan import SessionPlan
from agtrace.recorder.session import Session
from agtrace.replay.on_demand import registry
from agtrace.scratch import scratch_folder


@dataclass
class Program:
    """A Program is one execution of the user's code. Set `result.succeeded` before it is closed."""

    lifecycle: Lifecycle
    session: Session
    result: SessionResult

    @property
    def run(self) -> Run:
        """Return the run that is written, or else the one that is played."""
        return self.lifecycle.run

    @property
    def notes(self) -> list[str]:
        """Return all that the user should be told, besides the problems."""
        return [*self.lifecycle.notes, *self.session.player.masks.client_notes(), *self.result.notes]

    def run_so_far(self) -> Run:
        """Return the run to hold to a budget while the program is still open.

        If requests are being measured, it has them as they were sent now, which a mask lets differ.
        """
        run = self.run
        if not run.path.exists():
            return Run(run.name, run.path)
        if self.session.closed:
            return run.reopened()
        is_being_redone = not self.session.policy.plays_everything
        stored = [] if is_being_redone else self.lifecycle.source.reopened().stored_gaps()
        gaps = [*stored, *gaps_so_far(self.session)]
        if self.session.plan.drift_to:
            run = Run.at(Path(self.session.plan.drift_to))
        return Run(self.run.name, run.path, replace(run.manifest, status="complete", gaps=gaps))


def program_manifest(
    settings: dict[str, Any] | None = None, hash_seed: int | None = None, kind: RunKind = "program"
) -> Manifest:
    """Return the manifest for a new recording of a program."""
    versions = {"python": platform.python_version()}
    return Manifest(settings=settings or {}, versions=versions, hash_seed=hash_seed, kind=kind)


def command_settings(command: Sequence[str]) -> dict[str, Any]:
    """Return the settings that store a command, without its credentials or the home folder."""
    from agtrace.redaction.redactor import Redactor

    redactor, home = Redactor.from_environment(), str(Path.home())
    return {"command": [word.replace(home + os.sep, "~" + os.sep) for word in redactor.command(command)]}


@contextlib.contextmanager
def open_program(
    opening: AbstractContextManager[Lifecycle], *, needs_calls: bool = True, measure: bool = False
) -> Iterator[Program]:
    """Yield a program with its session open. On leaving, however that happens, its run is stored.

    With `needs_calls`, a recording without an answered model call is a problem. With `measure`, masked
    requests are also kept as they are sent now, for `Program.run_so_far`.
    """
    with opening as lifecycle, contextlib.ExitStack() as stack:
        plan, spans, result = lifecycle.plan.playing(lifecycle.source.files), None, SessionResult()
        if measure and plan.masks and plan.cassettes and not plan.drift_to:
            plan = _measured(plan, stack.enter_context(scratch_folder()))

        def finish() -> None:
            if needs_calls and lifecycle.draft and not result.problems:
                _require_calls(result, lifecycle.run)
            lifecycle.finish(result)

        stack.callback(finish)
        background = None
        if lifecycle.draft:
            from agtrace.otel import conventions
            from agtrace.otel.tracing import Spans, traceparent
            from agtrace.recorder.background_blame import BackgroundBlame

            background = BackgroundBlame()
            plan = stack.enter_context(blaming(plan, lifecycle.run, background=background))
            stack.callback(_gather_spans, lifecycle.run)
            spans = stack.enter_context(contextlib.closing(Spans(lifecycle.run)))
            root = spans.start(*conventions.workflow(lifecycle.run.name))
            stack.callback(lifecycle.export.close)  # before the files that it follows are merged
            stack.callback(lambda: result.wrote and root.end())
            at_end = lifecycle.goes_live and not lifecycle.export.is_on
            plan = replace(plan, parent_span=traceparent(root), spans_at_end=at_end)
        session, result = stack.enter_context(open_session(plan, spans, background))
        if background and plan.interface == "command":
            background.start_for_command()
        elif background:
            session.after_paying = background.count_call
        yield Program(lifecycle, session, result)


def _measured(plan: SessionPlan, folder: str) -> SessionPlan:
    Manifest("drift").write(Path(folder))
    return replace(plan, drift_to=folder)


def _require_calls(result: SessionResult, run: Run) -> None:
    calls = result.calls
    if calls.answered and (result.wrote or result.played or not result.succeeded):
        return
    if calls.answered:
        message = "The program made no model call this time, so the run is left as it was."
    elif faults := calls.faults():
        message = f"No model call was answered: {faults[0].message}"
    elif gap := next(filter(None, map(registry.gap_of, run.reopened().exchanges())), None):
        message = f"No model call could be read. {gap.description}"
    elif result.succeeded:
        message = (
            "No model call was recorded. If the program made one, its client avoids both hooks and proxies."
        )
    else:
        message = "It failed before any model call."
    # A program that failed has an exit status of its own, so it gets only a note.
    (result.problems if result.succeeded else result.notes).append(message)


def _gather_spans(run: Run) -> None:
    """Merge the files of spans. Each process wrote its own, so that a kill could tear only its last line."""
    with contextlib.closing(run.appender("spans")) as journal:
        for path in sorted(run.path.glob("spans.process-*.jsonl")):
            with path.open("rb") as file:
                while lines := file.readlines(2**22):
                    journal.append(b"".join(line for line in lines if line.endswith(b"\n")))
            path.unlink()
