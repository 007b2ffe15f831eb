"""This module finds adapters: the modules beside it, entry points, and files that the user names."""

import importlib
import pkgutil
from functools import cache
from importlib import metadata
from pathlib import Path

import agtrace.adapters
from agtrace.adapters.protocol import Adapter
from agtrace.errors import UsageError, unknown_name
from agtrace.extras import extra_advice, install_command
from agtrace.user_files import UserFileError, load, shown

ENTRY_POINTS = "agtrace.adapters"


class NotInstalledError(UsageError):
    """The adapter is there, but its framework is not."""


@cache
def _own_adapters() -> dict[str, Adapter]:
    """Return the built-in adapters by name, the baseline first."""
    modules = {
        module.name.replace("_", "-"): importlib.import_module(f"agtrace.adapters.{module.name}")
        for module in pkgutil.iter_modules(agtrace.adapters.__path__)
        if not module.name.startswith("_")
    }
    adapters = {name: module.ADAPTER for name, module in modules.items() if hasattr(module, "ADAPTER")}
    return dict(sorted(adapters.items(), key=lambda item: not item[1].baseline))


def adapter_names() -> list[str]:
    """Return the names of the built-in adapters, and then of those that other packages add."""
    return list(dict.fromkeys([*_own_adapters(), *sorted(metadata.entry_points(group=ENTRY_POINTS).names)]))


def framework_name(framework: str | Path) -> str:
    """Return the name that a framework goes by in runs and messages."""
    return framework.stem if isinstance(framework, Path) else framework


def get_adapter(name: str | Path) -> Adapter:
    """Return the adapter of a name, or run the file at a `Path`. A string never runs a file.

    Raises a `UsageError` that says why there is no such adapter.
    """
    if isinstance(name, Path):
        adapter = load(name, "ADAPTER", "Adapter(run)")
        if not isinstance(adapter, Adapter) or not callable(adapter.run):
            raise UserFileError(
                f"{shown(name)}: ADAPTER must be `Adapter(run)`, from agtrace.adapters.protocol."
            )
        return adapter
    if name in _own_adapters():
        return _own_adapters()[name]
    for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
        try:
            adapter = entry.load()
        except Exception as error:
            raise UsageError(f"The adapter {name!r} ({entry.value}) cannot be loaded: {error!r}") from None
        if not isinstance(adapter, Adapter):
            raise UsageError(f"The entry point {name!r} ({entry.value}) is not an agtrace `Adapter`.")
        return adapter
    raise unknown_name("framework", name, adapter_names())


def installed_versions(name: str | Path) -> dict[str, str]:
    """Return the version of each package that the adapter needs, or raise a `NotInstalledError`."""
    adapter = get_adapter(name)
    try:
        return {package: metadata.version(package) for package in adapter.packages}
    except metadata.PackageNotFoundError:
        raise NotInstalledError(f"{name} is not installed. {install_advice(adapter)}") from None


def install_advice(adapter: Adapter) -> str:
    """Return a sentence that says how to install what the adapter needs, or "" if it needs nothing."""
    if adapter.extra:
        return extra_advice(adapter.extra)
    return f"Install it with: {install_command(adapter.packages)}" if adapter.packages else ""
