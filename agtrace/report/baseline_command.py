"""This module writes the command that records the baseline which a run lacks, from what the run stored."""

import os
import re
from typing import get_args

from agtrace.adapters.protocol import ApiName
from agtrace.cassettes.run import Run
from agtrace.cassettes.store import Store

_OPTIONS = {
    "max_steps": "--max-steps",
    "max_tokens": "--max-tokens",
    "temperature": "--temperature",
    "top_p": "--top-p",
    "seed": "--model-seed",
}


def baseline_command(run: Run, api: str) -> list[str]:
    """Return the words of a command that has `base` do this run's samples, with its model and settings.

    It is empty if `base` cannot use that API. The new run has a name of its own, and so replaces none.
    """
    if api not in get_args(ApiName) or not run.samples:
        return []
    settings, about = run.manifest.settings, run.manifest.about
    model, base_url = settings.get("model"), settings.get("base_url")
    slug = re.sub(r"[^A-Za-z0-9._-]+", "_", str(model)).rstrip(".")
    is_in_grid = run.name.endswith(f"@{slug}")
    given: dict[str, object] = {"--api": api, "--name": f"base@{api}" + f"@{slug}" * is_in_grid}
    given["--task"] = str(about.get("task_file") or run.task)
    for stored in (settings.get("options"), about.get("task_paths")):
        options = stored if isinstance(stored, dict) else {}
        given |= {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    if run.task == "custom":
        given.setdefault("--data", "FILE")  # the first release did not store it
    if base_url:  # a scripted run has none
        given |= {"--model": model, "--base-url": base_url}
    given |= {option: settings[name] for name, option in _OPTIONS.items() if settings.get(name) is not None}
    repeats = 1 + max(record.repeat for record in run.samples.values())
    given |= {
        "--limit": -(-max(run.manifest.planned_samples, len(run.samples)) // repeats),
        "--repeats": repeats,
    }
    store = run.path.parent.parent
    if store.resolve() != Store.at().root.resolve():
        given["--dir"] = os.fspath(store)
    return ["agtrace", "record", "base", *(str(word) for pair in given.items() for word in pair)]
