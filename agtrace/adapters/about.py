"""This module says what a run stores about its adapter, for the views to read later."""

import ast
import inspect
from types import ModuleType
from typing import Any

from agtrace.adapters.protocol import Adapter, ApiName


def about_adapter(adapter: Adapter, api: ApiName) -> dict[str, Any]:
    """Return the adapter's entries in the `about` of a run on this API."""
    about = {
        "adapter_lines": lines_of_code(adapter, api),
        "advice": adapter.advice,
        "baseline": adapter.baseline,
    }
    if isinstance(adapter.advice, str):
        return about
    pieces = [
        {
            "text": f"{advice.text} On a test task that saved {advice.saves[api]:,} input tokens a call.",
            "kind": advice.kind,
            "removes": advice.removes,
        }
        for advice in adapter.advice
        if api in advice.saves
    ]
    return about | {"advice": " ".join(piece["text"] for piece in pieces), "advice_pieces": pieces}


def lines_of_code(adapter: Adapter, api: ApiName = "chat") -> int | None:
    """Return the lines of code in the functions of the adapter's module and the helper modules it uses."""
    home = inspect.getmodule(adapter.run)
    if home is None:
        return None
    homes = {home}
    if inspect.ismodule(for_api := vars(home).get(api)) and _is_helper(for_api, home):
        homes.add(for_api)  # `base` has a module for each API
    functions = (value for each in homes for value in vars(each).values() if inspect.isfunction(value))
    helpers = {module for module in map(inspect.getmodule, functions) if module and _is_helper(module, home)}
    try:
        return sum(map(_function_lines, homes | helpers))
    except (OSError, TypeError):  # shipped without its source
        return None


def _is_helper(module: ModuleType, home: ModuleType) -> bool:
    return module.__name__.startswith((f"{home.__package__}._", f"{home.__package__}.tool_use"))


def _function_lines(module: ModuleType) -> int:
    source = inspect.getsource(module)
    counted: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            counted |= _extent(node) - (_extent(node.body[0]) if ast.get_docstring(node) else set())
    lines = source.split("\n")
    return sum(lines[number - 1].strip()[:1] not in ("", "#") for number in counted)


def _extent(node: ast.stmt) -> set[int]:
    return set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
