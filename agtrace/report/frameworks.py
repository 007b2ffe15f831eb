"""This module shows what each framework can do, as tables and as JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from agtrace.adapters.protocol import API_LIMITATIONS, ApiName, Feature
from agtrace.adapters.support import FrameworkSupport
from agtrace.extras import install_command
from agtrace.report.terminal import console, paragraph, table

_HEADINGS: dict[Feature, str] = {
    "tools": "tools",
    "history": "history",
    "output_schema": "schema",
    "seed": "seed",
    "max_steps": "step limit",
}


def frameworks_json(frameworks: Sequence[FrameworkSupport]) -> dict[str, Any]:
    """Return the JSON of `agtrace frameworks`."""
    return {
        "frameworks": [
            {
                "name": each.name,
                "installed": not each.missing_packages(),
                "own_environment": each.adapter.own_environment,
                "default_api": each.adapter.apis[0],
                "apis": {api: _api_json(each, api) for api in each.adapter.apis},
            }
            for each in frameworks
        ]
    }


def _api_json(framework: FrameworkSupport, api: ApiName) -> dict[str, Any]:
    return {
        "missing_packages": framework.missing_packages(api),
        "features": {feature: framework.supports(feature, api) for feature in _HEADINGS},
        "limitations": [
            {"feature": each.feature, "reason": each.reason} for each in framework.adapter.limitations_on(api)
        ],
    }


def print_frameworks(frameworks: Sequence[FrameworkSupport]) -> None:
    """Print a table of the APIs that each framework speaks, one of what it can take, and the reasons."""
    out, apis = console(), get_args(ApiName)
    rows = [[each.name, _installed(each), *(_api_cell(each, api) for api in apis)] for each in frameworks]
    out.print(table(["framework", "installed", *apis], rows))
    out.print()
    rows = [[each.name, *(_feature_cell(each, feature) for feature in _HEADINGS)] for each in frameworks]
    out.print(table(["framework", *_HEADINGS.values()], rows))
    out.print()
    for note in (*_limitation_notes(frameworks), *_install_notes(frameworks)):
        paragraph(out, note, "dim")


def _installed(framework: FrameworkSupport) -> str:
    if not framework.missing_packages():
        return "yes"
    return "when named" if framework.adapter.own_environment else "no"


def _api_cell(framework: FrameworkSupport, api: ApiName) -> str:
    spoken = framework.adapter.apis
    return "no" if api not in spoken else "default" if api == spoken[0] else "yes"


def _feature_cell(framework: FrameworkSupport, feature: Feature) -> str:
    """Return `yes`, `no` or `unknown`, or else the APIs on which the feature works. A star means partly."""
    support = {api: framework.supports(feature, api) for api in framework.adapter.apis}
    working = [api for api in get_args(ApiName) if support.get(api) in ("yes", "partly")]
    if not working:
        return "unknown" if "unknown" in support.values() else "no"
    if len(working) == len(support):
        return "yes*" if "partly" in support.values() else "yes"
    return ", ".join(api + "*" * (support[api] == "partly") for api in working)


def _limitation_notes(frameworks: Sequence[FrameworkSupport]) -> Iterator[str]:
    for framework in frameworks:
        shown = [
            each
            for each in framework.adapter.limitations or ()
            if each.feature in _HEADINGS or not each.error
        ]
        for is_partial, reason in dict.fromkeys((bool(each.error), each.reason) for each in shown):
            yield f"{'* ' * is_partial}{_with_name(reason, framework.name)}."
    for each in API_LIMITATIONS:
        yield f"{each.reason[0].upper()}{each.reason[1:]}."


def _with_name(reason: str, name: str) -> str:
    """Return the reason with the framework's name in place of its first "it", or else before it."""
    named, found = re.subn(r"\bit(s?)\b", lambda word: name + "'s" * bool(word[1]), reason, count=1)
    return named if found else f"{name}: {reason}"


def _install_notes(frameworks: Sequence[FrameworkSupport]) -> Iterator[str]:
    missing = {
        package: None
        for each in frameworks
        if not each.missing_packages()
        for api in each.adapter.apis
        for package in each.missing_packages(api)
    }
    if missing:
        yield f"Some APIs need more packages. Install them with: {install_command(missing)}"
