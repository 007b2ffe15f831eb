"""This module plans the run of each framework on each model: its name, its API and its adapter's revision."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agtrace.adapters.registry import framework_name, get_adapter
from agtrace.cassettes.draft import is_paid
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.cassettes.store import Store
from agtrace.errors import InputError, UsageError
from agtrace.runner.model import Model, recorded_model
from agtrace.runner.plan import PlannedRun


def plan_grid(
    store: Store,
    frameworks: Mapping[str | Path, str],
    models: Sequence[Model],
    task: str,
    *,
    force: bool = False,
) -> dict[str, PlannedRun]:
    """Return a run for each framework on each model, by what messages call it.

    With several models, a run is named `NAME@MODEL`. A paid run of the model under either form of the name
    is carried on, so that adding or dropping a `--model` buys nothing again. Unless `force` replaces it, it
    keeps the revision of the adapter that began it. On the scripted model, which is free, the baseline is
    also run on the other frameworks' APIs.
    """
    runs: dict[str, PlannedRun] = {}
    for model in models:
        for framework, short_name in frameworks.items():
            name = _run_name(store, short_name, task, model, several_models=len(models) > 1)
            if any(name.casefold() == other.name.casefold() for other in runs.values()):
                raise UsageError(
                    f"Two runs would be called {name!r}. Rename the adapter's file, or record one of them "
                    "by itself with --name."
                )
            adapter = get_adapter(framework)
            chosen = model.for_adapter(adapter)
            if not force and (begun := _paid_run_of(store, name, task, model)):
                revision = recorded_model(begun.manifest.settings).revision or 1
                chosen = replace(chosen, revision=revision if revision < adapter.revision else None)
            runs[name if len(models) > 1 else framework_name(framework)] = PlannedRun(name, framework, chosen)
    if models[0].endpoint is None:
        for added in reversed(_other_baselines(store, list(runs.values()), task)):
            if added.name not in runs and not _paid_run(store, added.name, task):
                labelled = list(runs.items())
                labelled.insert(list(runs).index(framework_name(added.framework)) + 1, (added.name, added))
                runs = dict(labelled)
    return runs


def _other_baselines(store: Store, runs: Sequence[PlannedRun], task: str) -> list[PlannedRun]:
    """Given one model's runs, return a run of their baseline on each other API that they use.

    They are named as in `base@responses`.
    """
    adapters = [get_adapter(run.framework) for run in runs]
    baseline = next((run for run, adapter in zip(runs, adapters, strict=True) if adapter.baseline), None)
    if baseline is None:
        return []
    used = {
        run.model.api for run, adapter in zip(runs, adapters, strict=True) if run.model.api in adapter.apis
    }
    adapter, added = get_adapter(baseline.framework), []
    for api in adapter.apis:
        if api in used and api != baseline.model.api:
            model = replace(baseline.model, apis=(api,), revision=None).for_adapter(adapter)
            short_name = f"{framework_name(baseline.framework)}@{api}"
            name = _run_name(store, short_name, task, model)
            added.append(PlannedRun(name, baseline.framework, model))
    return added


def _run_name(store: Store, short_name: str, task: str, model: Model, *, several_models: bool = False) -> str:
    long_name = f"{short_name}@{re.sub(r'[^A-Za-z0-9._-]+', '_', model.name).rstrip('.')}"
    names = [long_name, short_name] if several_models else [short_name, long_name]
    return next((name for name in names if _paid_run_of(store, name, task, model)), names[0])


def _paid_run_of(store: Store, name: str, task: str, model: Model) -> Run | None:
    run = _paid_run(store, name, task) if model.endpoint else None
    return run if run and run.manifest.settings.get("model") == model.name else None


def _paid_run(store: Store, name: str, task: str) -> Run | None:
    with contextlib.suppress(OSError, InputError, UsageError):  # recording will say what is wrong with it
        if is_paid(name, folder := store.folder(name, task)):
            return Run(name, folder, Manifest.read(folder))
    return None
