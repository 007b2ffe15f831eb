"""This module finds adapters: the modules beside it, entry points, and files that the user names."""

import importlib
import pkgutil
import re
from functools import cache
from importlib import metadata
from pathlib import Path

import agtrace.adapters
from agtrace.adapters.protocol import Adapter, ApiName
from agtrace.errors import UsageError, unknown_name
from agtrace.extras import extra_advice, in_own_environment, install_command
from agtrace.user_files import UserFileError, load, name_or_file, shown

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


def default_adapter_names() -> list[str]:
    """Return the adapters that are recorded when the user names none. They never need a download."""

    def is_default(name: str) -> bool:
        try:
            return not get_adapter(name).own_environment
        except UsageError:
            return True  # whoever goes on to use it gets the error

    return list(filter(is_default, adapter_names()))


def is_built_in(name: str) -> bool:
    """Return whether an adapter of this name comes with agtrace."""
    return name in _own_adapters()


def split_version(framework: str | Path) -> tuple[str | Path, str]:
    """Return the two parts of `NAME==VERSION`. The version is empty if none is named.

    Raises a `UsageError` if an adapter's name is followed by anything else.
    """
    if isinstance(framework, Path) or not (parts := re.fullmatch(r"(?s)([\w.-]+)([^\w./-].*)", framework)):
        return framework, ""
    from packaging.version import VERSION_PATTERN

    name, specifier = parts.groups()
    if re.fullmatch(rf"==(?=\d)(?!.*!){VERSION_PATTERN}", specifier, re.VERBOSE | re.IGNORECASE | re.ASCII):
        return name, specifier.removeprefix("==")
    if name in adapter_names():
        raise UsageError(f"{framework!r} does not name one version. Write it as `{name}==1.2.3`.")
    return framework, ""


def typed_framework(typed: str) -> str | Path:
    """Return the framework that the user typed: a name as it is, or an adapter's file by its full path."""
    named = name_or_file(typed)
    return named.resolve() if isinstance(named, Path) else named


def framework_name(framework: str | Path) -> str:
    """Return the name that a framework goes by in runs and messages."""
    return framework.stem if isinstance(framework, Path) else framework


def get_adapter(name: str | Path) -> Adapter:
    """Return the adapter of a name, or run the file at a `Path`. A string never runs a file.

    A version after the name is ignored. Raises a `UsageError` that says why there is no such adapter.
    """
    name, _ = split_version(name)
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


def installed_versions(name: str | Path, api: ApiName | None = None) -> dict[str, str]:
    """Return the version of each package that the adapter needs on an API, or raise a `NotInstalledError`."""
    adapter = get_adapter(name)
    needed = adapter.packages_on(api)
    try:
        return {package: metadata.version(package) for package in needed}
    except metadata.PackageNotFoundError as missing:
        if missing.name in adapter.packages:
            raise NotInstalledError(f"{name} is not installed. {install_advice(adapter)}") from None
        raise NotInstalledError(
            f"{framework_name(name)} needs {missing.name} for the API `{api}`. "
            f"Install it with: {install_command(needed[len(adapter.packages) :])}"
        ) from None


def install_advice(adapter: Adapter) -> str:
    """Return a sentence that says how to install what the adapter needs, or "" if it needs nothing."""
    if in_own_environment():
        return (
            "The adapter is written for the framework's current release. Name a later version, or give this "
            "one the dependencies of its time, as in `--with 'openai<2'`."
        )
    if adapter.extra:
        return extra_advice(adapter.extra)
    packages = adapter.requirements or adapter.packages
    return f"Install it with: {install_command(packages)}" if packages else ""
