"""This module runs a framework again on a stored run's samples, with the recorded replies."""

import contextlib
import os
import re
import reprlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agtrace.adapters.registry import framework_name, get_adapter, split_version
from agtrace.cassettes import exact_json
from agtrace.cassettes.manifest import HASH_SEED
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.cassettes.store import Store
from agtrace.errors import InputError, UsageError
from agtrace.recorder.environment import key_variables
from agtrace.recorder.lifecycle import (
    RunOptions,
    SessionResult,
    blaming,
    clear_name_for_drift,
    drifting,
    open_session,
    replaying,
)
from agtrace.recorder.plan import SessionPlan
from agtrace.runner.coordinator import Coordinator, Progress
from agtrace.runner.edited_samples import edited_data
from agtrace.runner.environments.choosing import (
    making_command,
    named_environment,
    recorded_environment,
    request_shaping_packages,
    with_import_advice,
)
from agtrace.runner.model import Model, recorded_model
from agtrace.runner.plan import PlannedSample
from agtrace.runner.pool import Channel, WorkerResult, run_workers
from agtrace.runner.record import manifest_for
from agtrace.runner.solver import Solver, open_solver, record_line
from agtrace.task_registry import get_task, is_from_file, trusted_file
from agtrace.task_support.protocol import Sample

_MAX_SAMPLES_EXPLAINED = 3


def replayable_keys(run: Run) -> list[str]:
    """Return the keys of the samples to replay. One that met an outage has no ending to arrive at again."""
    keys = [key for key, record in run.samples.items() if record.outcome != "outage"]
    for key in keys:
        if not isinstance(key, str) or not re.fullmatch(r"\w[\w-]*", key):
            raise InputError(f"{run.path}: {key!r} cannot be the key of a sample")
    return keys


def replay(
    store: Store,
    run: Run,
    options: RunOptions,
    progress: Progress,
    drift: str | None,
    adapter: str | Path | None,
    added: Sequence[str] = (),
) -> WorkerResult:
    """Replay a task's run. With `drift`, today's requests are saved as a run of that name.

    The run may come from a stranger, so it only chooses among the adapters and tasks that are installed.
    A file is run only if the user has named it: an adapter's as `adapter`, and a task's to `trusting`.
    Something is installed only if the user has named the framework as `adapter`, or packages as `added`.
    """
    manifest = run.manifest
    if "framework" not in manifest.settings:
        raise UsageError(f"{run.name!r} is not a framework's run. Give the command to replay after `--`.")
    if drift:
        clear_name_for_drift(run, store, drift, options)
    _require_named_files(run, adapter)
    recorded_name = split_version(str(manifest.settings["framework"]))[0]
    if isinstance(adapter, str) and split_version(adapter)[0] != recorded_name:
        raise UsageError(
            f"{run.name!r} is a run of {recorded_name!r}. --adapter takes a Python file, or that name with "
            "a version after it, as in NAME==1.2.3."
        )
    framework = adapter or recorded_name
    task = get_task(trusted_file(run) or str(run.task))
    label = framework_name(framework)
    model = recorded_model(manifest.settings)
    api = model.for_adapter(get_adapter(framework)).api
    if not (keys := replayable_keys(run)):
        raise UsageError(f"{run.name!r} holds no sample that ended. Record it again to resume it.")
    # Only a drift, or a task file that the user has named, needs anything besides the run.
    today = task.samples_today(run) if drift or task.file else None
    edited = edited_data(run, keys, today, needs_all=bool(drift)) if today else {}
    is_named = isinstance(adapter, str) or bool(adapter and added)
    if is_named:
        environment = named_environment(framework, api, added, progress.notice)
    else:
        environment = recorded_environment(run, framework, api)
    seed = (HASH_SEED if manifest.hash_seed is None else manifest.hash_seed) % 2**32
    if drift is None:
        opening = replaying(run, options)
    else:
        new = manifest_for(framework, api, environment, task, "drift", manifest.settings)
        new.hash_seed, new.planned_samples = seed, len(keys)
        opening = drifting(run, store, drift, options, new)
    with opening as lifecycle:
        progress.plan(label, 0, len(keys))
        job = _ReplayJob(
            framework,
            task.reference,
            run.reopened(),
            lifecycle.run if drift else None,
            lifecycle.plan,
            model,
            keys,
            edited,
        )
        (result,) = run_workers(
            {label: job}, {label: environment}, Coordinator(progress), seed, isolated=options.isolated
        ).values()
        lifecycle.finish(SessionResult(succeeded=not result.exit_status, problems=result.problems))
    result.notes += lifecycle.notes
    if drift and today and (more := len(today) - len({run.samples[key].id for key in keys})) > 0:
        result.notes.append(
            f"{run.name!r} lacks {more:,} of the task's samples, so the drift leaves those out."
        )
    if drift and not today and "task_paths" in manifest.about:
        result.notes.append(
            "The drift has the samples as they were recorded, and not as any file has them now."
        )
    if not result.exit_status:
        return result
    installed = environment.versions(request_shaping_packages(get_adapter(framework), api))
    changes = [
        f"It was recorded with {package} {recorded}; this is {version}."
        for package, version in installed.items()
        if (recorded := manifest.versions.get(package, version)) != version
    ]
    command = making_command(run, framework, api) if environment.pinned and not is_named else ""
    if changes and command:
        changes.append(f"To replay it with the recorded versions, first run: {command}")
    if environment.folder:
        result.problems = [with_import_advice(problem, command) for problem in result.problems]
    result.problems += changes
    return result


def _require_named_files(run: Run, adapter: str | Path | None) -> None:
    needed = {
        "task": is_from_file(run) and not trusted_file(run),
        "adapter": "adapter_code" in run.manifest.settings and not isinstance(adapter, Path),
    }
    if missing := [
        f"--{kind} {shlex.quote(str(run.manifest.about.get(f'{kind}_file', 'FILE.py')))}"
        for kind, is_needed in needed.items()
        if is_needed
    ]:
        raise UsageError(
            f"{run.name!r} was recorded with Python code that is run only if you name it. "
            f"If you trust that code, add `{' '.join(missing)}` to this command."
        )


@dataclass(frozen=True)
class _ReplayJob:
    framework: str | Path
    task: str | Path
    source: Run
    drift: Run | None
    plan: SessionPlan
    model: Model
    keys: list[str]
    edited: dict[str, dict[str, Any]]
    """The data to use in place of the recorded, by the sample's key."""

    def run(self, channel: Channel) -> WorkerResult:
        from agtrace.otel.tracing import Spans

        os.environ.update(key_variables(os.environ, self.plan))
        plan, spans, journal = self.plan, Spans(self.drift) if self.drift else None, None
        differing: list[list[str]] = []
        with contextlib.ExitStack() as stack:
            solver = stack.enter_context(open_solver(self.framework, self.task, self.model, spans))
            if self.drift:
                plan = stack.enter_context(blaming(plan, self.drift))
                journal = stack.enter_context(contextlib.closing(self.drift.appender("samples")))
            stack.enter_context(solver.run_span())
            for key in self.keys:
                record, result = self._replay_sample(key, plan, solver)
                if result.problems:
                    differing.append(
                        [f"Sample {key}: {solver.redactor.text(text)}" for text in result.problems]
                    )
                elif journal:
                    journal.append(record_line(record, result))
                channel.call(Coordinator.sample_ended)
        problems = [problem for sample in differing[:_MAX_SAMPLES_EXPLAINED] for problem in sample]
        if differing and len(self.keys) > 1:
            problems.append(f"{len(differing):,} of {len(self.keys):,} samples did not go as recorded.")
        return WorkerResult(problems, 1 if differing else 0)

    def _replay_sample(
        self, key: str, plan: SessionPlan, solver: Solver
    ) -> tuple[SampleRecord, SessionResult]:
        before = self.source.samples[key]
        sample = Sample(before.id, self.edited.get(key, before.data), before.looked_up)
        planned = PlannedSample(key, sample, before.repeat)
        plan = plan.playing(self.source.cassettes.get(key, []), key)
        with (
            solver.sample_span(planned) as span,
            open_session(plan, solver.spans) as (session, result),
            session.entered(),
        ):
            now = replace(solver, redactor=session.redactor).solve(planned, span)
        failed_from_a_miss = result.problems and now.outcome == "failed"
        # The first release stored an answer that held an integer past 64 bits as Python prints it.
        same_answer = before.answer == now.answer or (
            before.answer == str(now.answer) and exact_json.has_long_integer(before.answer.encode())
        )
        # A failure that an adapter has since learnt to call unsupported is the same ending.
        is_reclassified = (before.outcome, now.outcome) == ("failed", "unsupported")
        same_outcome = before.outcome == now.outcome or is_reclassified
        if not (same_outcome and same_answer) and not failed_from_a_miss:
            change = f"the final answer changed.\n  recorded: {_ending(before)}\n  now:      {_ending(now)}"
            result.problems.append(change)
        return now, result


def _ending(record: SampleRecord) -> str:
    short = reprlib.Repr()
    short.maxstring = 300
    return short.repr(record.answer) if record.outcome == "answered" else f"{record.outcome} ({record.error})"
