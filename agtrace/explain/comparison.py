"""This module compares runs of a task, each with the baseline that asked the same model on the same API."""

import contextlib
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import chain

from agtrace.billing.prices import Prices
from agtrace.cassettes.lean_run import lean
from agtrace.cassettes.run import Run
from agtrace.cassettes.store import Store
from agtrace.errors import InputError, UsageError, unknown_name
from agtrace.explain.diff import Diff, NothingSharedError, diff, whole_totals
from agtrace.explain.parallel import in_parallel, is_worth_a_process
from agtrace.explain.totals import Totals
from agtrace.providers.registry import calls_in

_SETTINGS_OF_ADAPTER = ("framework", "framework_version", "api", "adapter_revision", "adapter_code")


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """A ComparedRun is one run in a table of runs."""

    run: Run
    totals: Totals
    baseline: Run | None
    """The run that it is measured against, which may be itself. See `baselines_for`."""
    diff: Diff | None
    """The diff against the baseline. It is None without one, or if the models or samples differ."""

    @property
    def is_baseline(self) -> bool:
        """Return whether other runs are measured against this one."""
        return self.baseline is self.run

    @property
    def lacks_baseline(self) -> bool:
        """Return whether this is a task's run with calls, and no baseline asked its model on its API."""
        has_one = self.baseline and not (self.diff and self.diff.across_apis)
        return bool(self.run.task and self.totals.calls and not has_one)

    @property
    def multiple(self) -> float | None:
        """Return its input tokens divided by the baseline's, or None if the two cannot be compared fairly."""
        if self.is_baseline:
            return 1.0 if self.totals.calls and not self.totals.token_gaps else None
        return self.diff.multiple if self.diff and not self.diff.across_apis else None


@dataclass(frozen=True, slots=True)
class Listing:
    """A Listing is the runs of a store, by task."""

    tasks: dict[str | None, list[ComparedRun]]
    """Programs' runs are under None."""
    damaged: list[str]
    """Why each run that is not listed could not be read."""


def baseline_of(runs: Sequence[Run]) -> Run | None:
    """Return the run that is marked as the baseline. Of several, prefer one named after its framework."""
    return next(iter(_marked(runs)), None)


def _marked(runs: Sequence[Run]) -> list[Run]:
    def rank(run: Run) -> tuple[bool, bool, bool]:
        framework = run.manifest.about.get("framework")
        return run.replies == "drift", run.name != framework, run.name.partition("@")[0] != framework

    return sorted((run for run in runs if run.manifest.about.get("baseline")), key=rank)


def baselines_for(runs: Sequence[Run]) -> list[Run | None]:
    """Return, for each run, the run marked as a baseline that did its task with the same model.

    One on the same API comes first. One on another API gives no multiple, but still shows what was added.
    """
    if not (marked := _marked(runs)):
        return [None] * len(runs)
    asked = {id(run): _first_asked(run) for run in runs}

    def baseline_for(run: Run) -> Run | None:
        model, api = asked[id(run)]
        return min(
            (other for other in marked if other.task == run.task and asked[id(other)][0] == model),
            key=lambda other: (
                asked[id(other)][1] != api,
                other.replies == "drift",
                _is_scripted(other) != _is_scripted(run),
            ),
            default=None,
        )

    return list(map(baseline_for, runs))


def own_baselines(runs: Sequence[Run], chosen: int, *, is_named: bool) -> dict[int, int]:
    """Return the position of each run's baseline, by the run's own. A run that has none is left out.

    That is the chosen run if the user named it, and otherwise the plain SDK on the run's model and API.
    """
    if is_named or runs[chosen] is not baseline_of(runs):
        return dict.fromkeys(range(len(runs)), chosen)
    return {position: runs.index(found) for position, found in enumerate(baselines_for(runs)) if found}


def stored_baselines(store: Store, runs: Sequence[Run], samples: Set[str] | None = None) -> list[Run]:
    """Return the store's baselines for those of these runs that have none among them on their model and API.

    A baseline must have had the same job and settings as its run and, if `samples` are given, just those.
    """
    covered = set(map(_first_asked, _marked(runs)))
    lacking = [run for run in runs if run.task and _first_asked(run) not in covered]
    jobs = list(map(_job, lacking))
    stored: list[Run] = []
    for name in store.names() if lacking else ():
        with contextlib.suppress(OSError, InputError, UsageError):  # `ls` says what is wrong with it
            alike = (lean(run) for run in _marked(store.tasks_of(name)) if _job(run) in jobs)
            stored += [run for run in alike if samples is None or run.samples.keys() == samples]
    stored = [run for run in stored if _first_asked(run) not in covered]
    chosen = zip(jobs, baselines_for([*lacking, *stored]), strict=False)
    wanted = [baseline for job, baseline in chosen if baseline and _job(baseline) == job]
    return [run for run in stored if run in wanted]


def _job(run: Run) -> tuple[object, ...]:
    settings = {key: value for key, value in run.manifest.settings.items() if key not in _SETTINGS_OF_ADAPTER}
    return run.task, run.replies, settings


def _is_scripted(run: Run) -> bool:
    return run.replies == "scripted" or (run.replies == "drift" and not run.manifest.settings.get("base_url"))


def _first_asked(run: Run) -> tuple[str, str]:
    """Return the model and the API of the run's first call. Both are empty if none can be read."""
    with contextlib.suppress(InputError):  # reading the whole run reports the damage
        for call in calls_in(run.exchanges()):
            if call.api != "embeddings":
                return call.model, call.api
    return "", ""


def compare(runs: Sequence[Run], prices: Prices | None = None) -> list[ComparedRun]:
    """Return each run with its diff against its baseline among them."""
    rows = []
    for row in _rows(list(zip(runs, baselines_for(runs), strict=True)), prices or Prices.load()):
        if isinstance(row, InputError):
            raise row
        rows.append(row)
    return rows


def list_store(store: Store, task: str | None, prices: Prices) -> Listing:
    """Return the store's runs of one task or of all. A damaged run does not hide the others."""
    by_task: dict[str | None, list[Run]] = {}
    damaged: list[str] = []
    for name in store.names():
        try:
            for run in store.tasks_of(name):
                by_task.setdefault(run.task, []).append(run)
        except InputError as error:
            damaged.append(str(error))
    if task and task not in by_task:
        raise unknown_name("recorded task", task, sorted(filter(None, by_task)))
    listed: dict[str | None, list[ComparedRun]] = {}
    pairs = []
    for key in [task] if task else sorted(by_task, key=lambda key: key or ""):
        of_task = zip(by_task[key], baselines_for(by_task[key]), strict=True)
        pairs += sorted(of_task, key=lambda pair: pair[0] is not pair[1])  # the baselines first
    unreadable: list[Run] = []
    for (run, baseline), row in zip(pairs, _rows(pairs, prices), strict=True):
        if baseline in unreadable:
            (row,) = _rows([(run, None)], prices)
        if isinstance(row, InputError):
            damaged.append(str(row))
            unreadable.append(run)
        else:
            listed.setdefault(run.task, []).append(row)
    return Listing(listed, damaged)


def _rows(pairs: Sequence[tuple[Run, Run | None]], prices: Prices) -> Iterator[ComparedRun | InputError]:
    """Yield the row of each run against its baseline, or why one of the two cannot be read."""
    jobs = [partial(_totals_and_diff, run, baseline, prices) for run, baseline in pairs]
    # The first job loads a tokenizer and the prices here, so that no forked process has to.
    first_forked = 1 if any(is_worth_a_process(run) for run, _ in pairs) else len(jobs)
    results = chain((job() for job in jobs[:first_forked]), in_parallel(jobs[first_forked:]))
    for (run, baseline), result in zip(pairs, results, strict=True):
        yield result if isinstance(result, InputError) else ComparedRun(run, result[0], baseline, result[1])


def _totals_and_diff(
    run: Run, baseline: Run | None, prices: Prices
) -> tuple[Totals, Diff | None] | InputError:
    try:
        found = _against(run, baseline, prices) if baseline and run is not baseline else None
        return whole_totals(run, found, prices), found
    except InputError as error:
        return error


def _against(run: Run, baseline: Run, prices: Prices) -> Diff | None:
    try:
        found = diff(run, baseline, prices, finds_new_text=False)
    except NothingSharedError:
        return None
    return found if found.same_models else None
