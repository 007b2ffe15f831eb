"""This module reads `@pytest.mark.agtrace`, and names a test's run."""

import hashlib
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pytest

from agtrace.cassettes.store import Store, is_name
from agtrace.errors import UsageError


@dataclass(frozen=True)
class Marker:
    """A Marker holds the arguments of all the markers that apply to one test."""

    name: str | None = None
    mask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    realtime: bool = False
    max_tokens: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None

    @classmethod
    def of(cls, item: pytest.Item | pytest.Collector) -> "Marker":
        """Merge a test's markers. Masks and hosts add up, and for the other arguments the nearest wins."""
        arguments: dict[str, Any] = {"mask": (), "allow": ()}
        for marker in reversed(list(item.iter_markers("agtrace"))):
            for key, value in [*zip(["name"], marker.args, strict=False), *marker.kwargs.items()]:
                if key in ("mask", "allow"):
                    value = (*arguments[key], *([value] if isinstance(value, str) else value))
                arguments[key] = value
        known = [field.name for field in fields(cls)]
        if unknown := arguments.keys() - known:
            raise UsageError(f"@pytest.mark.agtrace takes {', '.join(known)}; not {', '.join(unknown)}.")
        return cls(**arguments)

    def run_name(self, item: pytest.Item) -> str:
        """Return the name of the test's run."""
        own = item.nodeid.partition("::")[2].partition("[")[0].partition("@")[0]  # xdist appends `@group`
        return safe_name(self.name or own.replace("::", "."), item.name.partition("[")[2])


def store_beside(file: Path) -> Store:
    """Return the store for the runs of one file's tests and fixtures."""
    return Store(file.parent / "cassettes" / file.stem)


def safe_name(name: str, parameters: str) -> str:
    """Return a folder's name for a test. A digest keeps parameters apart, whatever characters they hold."""
    if not parameters and is_name(name):
        return name
    digest = hashlib.blake2b(f"{name}[{parameters}".encode(errors="replace"), digest_size=4).hexdigest()
    readable = re.sub(r"[^\w.]+", "-", f"{name}-{parameters}", flags=re.ASCII)[:80].strip("-.")
    return f"{readable}-{digest}".lstrip("-")
