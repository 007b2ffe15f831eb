"""This module chooses the environment that a framework runs in.

Only `named_environment` installs anything, and it must be given only what the user typed. A stored run may
come from a stranger, so `recorded_environment` merely looks among the environments that the user has made.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from agtrace.adapters.protocol import Adapter, ApiName
from agtrace.adapters.registry import (
    NotInstalledError,
    framework_name,
    get_adapter,
    installed_versions,
    is_built_in,
    split_version,
)
from agtrace.cassettes.run import Run
from agtrace.errors import InputError, UsageError
from agtrace.extras import requirements_of
from agtrace.runner.environments.installed import PythonEnvironment, own_environments
from agtrace.runner.environments.making import Notice, get_or_make
from agtrace.user_files import shown

_WORKER_EXTRAS = ("datasets", "tokenizers")
_MCP = "mcp>=1.24"
"""This is below the bound of agtrace's extra, because some releases of frameworks hold it to version 1."""


def request_shaping_packages(adapter: Adapter, api: ApiName) -> list[str]:
    """Return the packages whose versions decide what a request holds. pydantic writes the schemas."""
    return list(dict.fromkeys([*adapter.packages_on(api), "openai", "pydantic"]))


def may_have_own(framework: str | Path) -> bool:
    """Return whether a framework, as the user named it, gets an environment if it is not installed."""
    return get_adapter(framework).own_environment or bool(split_version(framework)[1])


def checked_requirement(typed: str) -> str:
    """Return what the user gave to `--with` in its normal form. It can only name a package of the index."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        requirement = Requirement(typed)
    except InvalidRequirement:
        requirement = None
    if not requirement or requirement.url or requirement.marker or "===" in typed:
        raise UsageError(
            f"--with takes a package's name and, if you like, its version, as in `pandas==2.3.0`; "
            f"{typed!r} is not that. For code of your own, put its folder on PYTHONPATH."
        )
    requirement.name = canonicalize_name(requirement.name)
    if requirement.name == "agtrace":
        raise UsageError("Leave out `--with agtrace`: every environment runs the agtrace that you started.")
    return str(requirement)


def named_environment(
    framework: str | Path, api: ApiName, added: Sequence[str], notice: Notice
) -> PythonEnvironment:
    """Return the environment for a framework that the user named, and make it if need be.

    `added` is the user's `--with`. What is installed beside agtrace is used whenever it fits.
    """
    if not may_have_own(framework):
        installed_versions(framework, api)
        return PythonEnvironment()
    adapter, (name, version) = get_adapter(framework), split_version(framework)
    added = list(map(checked_requirement, added))
    if not adapter.packages:
        raise UsageError(f"{framework_name(name)} names no `packages`, so there is nothing to install.")
    wanted = [*_framework_requirements(adapter, api, version), *added]
    pinned = tuple(dict.fromkeys([*request_shaping_packages(adapter, api), *map(_name_in, added)]))
    if PythonEnvironment().meets([*wanted, *adapter.api_packages.get(api, ())]):
        return PythonEnvironment(None, pinned if version else ())
    if isinstance(name, str) and not is_built_in(name):
        raise UsageError(
            f"The adapter {name!r} is installed beside agtrace, so another environment would lack it. "
            f"Install {' '.join(wanted)} here, or name the adapter's Python file."
        )
    extras = [each for extra in _WORKER_EXTRAS for each in requirements_of(extra)]
    requirements = list(dict.fromkeys([*wanted, *requirements_of(None), *extras, _MCP]))
    folder = get_or_make(_name_in(adapter.packages[0]), requirements, _as_typed(framework, added), notice)
    return PythonEnvironment(folder, pinned)


def _framework_requirements(adapter: Adapter, api: ApiName, version: str) -> list[str]:
    """Return what to install for an adapter, the framework itself first."""
    requirements = [*adapter.requirements] or [
        *adapter.packages_on(api),
        *(requirements_of(adapter.extra) if adapter.extra else ()),
    ]
    if not version:
        return requirements
    # The lower bounds are for today's release, and would rule out the older one that the user asks for.
    unbounded = (re.split(r"[<>=!~]", each)[0] for each in requirements)
    return [f"{adapter.packages[0]}=={version}", *unbounded]


def _name_in(requirement: str) -> str:
    from packaging.requirements import Requirement

    return Requirement(requirement).name


def _as_typed(framework: str | Path, added: Sequence[str]) -> str:
    words = [shown(framework) if isinstance(framework, Path) else framework]
    return shlex.join([*words, *(word for each in added for word in ("--with", each))])


def recorded_environment(run: Run, framework: str | Path, api: ApiName) -> PythonEnvironment:
    """Return the environment to replay a run in. It installs nothing, and needs no network.

    A run that was recorded beside agtrace, with no version named, is replayed with what is there today.
    Raises a `NotInstalledError` with the command that makes the environment, if there is none.
    """
    adapter = get_adapter(framework)
    needed = adapter.packages_on(api)
    if not run.manifest.about.get("environment"):
        if not adapter.own_environment:
            installed_versions(framework, api)
            return PythonEnvironment()
        if PythonEnvironment().meets([*needed, *adapter.requirements]):
            return PythonEnvironment()
    recorded = _recorded_versions(run, adapter, api)
    exact = [f"{name}=={recorded[name]}" for name in adapter.packages if name in recorded]
    present = [name for name in recorded if name not in adapter.packages]
    fitting = [
        each
        for each in (PythonEnvironment(), *own_environments())
        if each.meets([*exact, *needed, *present]) and (not each.folder or each.meets(requirements_of(None)))
    ]
    if not fitting:
        raise NotInstalledError(
            f"{run.name!r} was recorded with {exact[0].replace('==', ' ') if exact else 'a framework'}, and "
            "no environment here has all that it needs. A replay installs nothing by itself. "
            f"Make one with: {making_command(run, framework, api)}"
        )
    named = [name for name in run.manifest.versions if re.fullmatch(r"[\w.-]+", name)]
    best = max(fitting, key=lambda each: len(each.versions(named).items() & run.manifest.versions.items()))
    return PythonEnvironment(best.folder, tuple(recorded))


def _recorded_versions(run: Run, adapter: Adapter, api: ApiName) -> dict[str, str]:
    """Return the recorded version of each package that is safe to ask the user to install.

    The run's own list counts only for a task or adapter file, and only for what the user has installed.
    """
    from packaging.version import InvalidVersion, Version

    manifest, names = run.manifest, request_shaping_packages(adapter, api)
    listed = manifest.about.get("environment")
    if isinstance(listed, list) and manifest.settings.keys() & {"task_code", "adapter_code"}:
        plain = (name for name in map(str, listed) if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))
        names += PythonEnvironment().versions(name for name in plain if name != "agtrace")
    try:
        return {name: str(Version(manifest.versions[name])) for name in names if name in manifest.versions}
    except (InvalidVersion, TypeError):
        raise InputError(f"{run.path}: `versions` holds something that is not a version") from None


def making_command(run: Run, framework: str | Path, api: ApiName) -> str:
    """Return the command that makes an environment with the versions that a run was recorded with."""
    adapter = get_adapter(framework)
    versions = _recorded_versions(run, adapter, api)
    if isinstance(framework, str) and adapter.packages and adapter.packages[0] in versions:
        framework = f"{framework}=={versions.pop(adapter.packages[0])}"
    return f"agtrace env {_as_typed(framework, [f'{name}=={each}' for name, each in versions.items()])}"


def with_import_advice(message: str, command: str = "") -> str:
    """Return a worker's message, and if it is about a missing module, how to give that to its environment.

    `command` is what to add the option to, if not to the command that is running.
    """
    if not (missing := re.search(r"No module named '(\w+)", message)):
        return message
    distributions: Mapping[str, Sequence[str]] = metadata.packages_distributions()
    names = set(distributions.get(missing[1], ()))
    own_code = "put its folder on PYTHONPATH"
    if len(names) == 1 and not metadata.distribution(name := names.pop()).read_text("direct_url.json"):
        option, otherwise = f"--with {name}", ""
    else:
        option, otherwise = "--with PACKAGE", f" If {missing[1]} is your own code, {own_code} instead."
    remedy = f"Run `{command} {option}` first." if command else f"Add `{option}` to this command."
    return f"{message}\nThe framework's own environment lacks that. {remedy}{otherwise}"
