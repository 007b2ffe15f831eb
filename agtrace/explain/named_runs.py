"""This module opens the runs that are named for comparison."""

from collections.abc import Sequence
from pathlib import Path

from agtrace.cassettes.lean_run import lean
from agtrace.cassettes.run import Run
from agtrace.cassettes.store import Store
from agtrace.explain.comparison import baseline_of, stored_baselines


def open_runs(
    root: str | None,
    names: Sequence[str],
    baseline: str | None,
    task: str | None,
    *,
    on_each_api: bool = False,
) -> tuple[list[Run], int]:
    """Return each run once, and the position of the baseline among them.

    The baseline is the run so named, or else the plain SDK's, or else the first. With `on_each_api`, the
    plain SDK's run brings its stored runs on the others' APIs, as `base` brings `base@responses`.
    """
    runs, place, _ = open_typed_runs(root, names, baseline, task, on_each_api=on_each_api)
    return runs, place


def open_typed_runs(
    root: str | None,
    names: Sequence[str],
    baseline: str | None,
    task: str | None,
    *,
    on_each_api: bool = False,
) -> tuple[list[Run], int, list[str]]:
    """Return the same as `open_runs`, and what the user typed for each run."""
    typed = list(dict.fromkeys([*names, baseline or names[0]]))
    store = Store.at(root)
    named = dict(zip(typed, map(lean, store.open_all(typed, task)), strict=True))
    if on_each_api and not baseline and (plain := baseline_of(runs := list(named.values()))):
        # One with other samples would narrow the ranking, which is on those that all the runs share.
        named |= {run.name: run for run in stored_baselines(store, runs, plain.samples.keys())}
    by_path: dict[Path, Run] = {run.path.resolve(): run for run in named.values()}
    as_typed = {run.path.resolve(): reference for reference, run in named.items()}
    # A run goes by the shortest end of its path that tells it from the others.
    paths = [(path.parent if run.task == path.name else path).parts for path, run in by_path.items()]
    for run, parts in zip(by_path.values(), paths, strict=True):
        others = [other for other in paths if other is not parts]
        depths = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others))
        if (depth := next(depths, 1)) > 1 or run.kind == "imported":
            run.name = "/".join(parts[-depth:])
    runs = list(by_path.values())
    chosen = named[baseline] if baseline else baseline_of(runs) or runs[0]
    return runs, list(by_path).index(chosen.path.resolve()), list(as_typed.values())
