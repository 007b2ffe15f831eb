"""This module names the run of each framework on each model."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agtrace.adapters.registry import framework_name, get_adapter
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.store import Store
from agtrace.errors import InputError, UsageError
from agtrace.runner.model import Model
from agtrace.runner.plan import PlannedRun


def plan_grid(
    store: Store, frameworks: Mapping[str | Path, str], models: Sequence[Model], task: str
) -> dict[str, PlannedRun]:
    """Return a run for each framework on each model, by what messages call it.

    With several models, a run is named `NAME@MODEL`. A paid run of the model under either form of the name
    is carried on, so that adding or dropping a `--model` buys nothing again.
    """
    runs: dict[str, PlannedRun] = {}
    for model in models:
        for framework, short_name in frameworks.items():
            long_name = f"{short_name}@{re.sub(r'[^A-Za-z0-9._-]+', '_', model.name).rstrip('.')}"
            names = [long_name, short_name] if len(models) > 1 else [short_name, long_name]
            name = next((name for name in names if _holds_model(store, name, task, model)), names[0])
            if any(name.casefold() == other.name.casefold() for other in runs.values()):
                raise UsageError(
                    f"Two runs would be called {name!r}. Rename the adapter's file, or record one of them "
                    "by itself with --name."
                )
            label = name if len(models) > 1 else framework_name(framework)
            runs[label] = PlannedRun(name, framework, model.for_adapter(get_adapter(framework)))
    return runs


def _holds_model(store: Store, name: str, task: str, model: Model) -> bool:
    with contextlib.suppress(OSError, InputError, UsageError):
        manifest = Manifest.read(store.folder(name, task))
        return bool(model.endpoint) and (manifest.replies, manifest.settings.get("model")) == (
            "live",
            model.name,
        )
    return False
