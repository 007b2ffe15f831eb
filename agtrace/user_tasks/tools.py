"""This module turns the user's functions into tools that every framework takes, and treats alike."""

import asyncio
import inspect
import threading
import typing
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

from pydantic import ValidationError, validate_call
from pydantic_core import to_json

from agtrace.adapters.tool_use import tool_schema

Tool = Callable[..., str]


class UnfitArgumentsError(Exception):
    """A model's arguments do not fit a tool's type hints, so the tool did not run."""


def make_tool(
    name: str, docstring: str | None, parameters: Sequence[inspect.Parameter], call: Callable[..., str]
) -> Tool:
    """Return a function with this name, docstring and parameters, which passes its arguments to `call`."""

    def tool(*arguments: Any, **keywords: Any) -> str:
        return call(*arguments, **keywords)

    tool.__name__ = tool.__qualname__ = name
    tool.__doc__ = docstring or name.replace("_", " ")  # some frameworks refuse a tool with no description
    tool.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters} | {
        "return": str
    }
    vars(tool)["__signature__"] = inspect.Signature(parameters, return_annotation=str)
    return tool


def function_tool(
    function: Any,
    on_error: Callable[[str, Exception], None],
    around: Callable[[], AbstractContextManager[None]],
) -> Tool:
    """Return a function as a tool that is synchronous, has every type hint, and returns text.

    Each call runs within `around()`. If the function raises, `on_error` gets its name and the error, and
    the error is the result. Raises a `TypeError` if no model could call the function.
    """
    if not inspect.isroutine(function) or not function.__name__.isidentifier():
        raise TypeError("a tool must be a plain function made with `def`, or an `agtrace.McpServer`")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool must return its result, and this one yields")
    name, hints = function.__name__, typing.get_type_hints(function, include_extras=True)
    parameters = [_typed(each, hints) for each in inspect.signature(function).parameters.values()]

    def call(*arguments: Any, **keywords: Any) -> str:
        try:
            run = _bound(convert, arguments, keywords)
            with around():
                return result_text(wait_for(run()))
        except Exception as error:
            on_error(name, error)
            return (
                str(error) if isinstance(error, UnfitArgumentsError) else f"{type(error).__name__}: {error}"
            )

    # Some frameworks pass plain JSON, where the function expects a date, an enum or a model.
    convert: Any = validate_call(make_tool(name, None, parameters, partial(partial, function)))  # type: ignore[arg-type]
    tool = make_tool(name, inspect.getdoc(function), parameters, call)
    tool_schema(tool)  # raises for a type that JSON cannot hold
    return tool


def _bound(convert: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Return the function with its arguments converted. pydantic's own message would name its version."""
    try:
        return convert(*arguments, **keywords)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise UnfitArgumentsError(f"The arguments do not fit. {'; '.join(faults)}.") from None


def _typed(parameter: inspect.Parameter, hints: dict[str, Any]) -> inspect.Parameter:
    """Return a parameter with a type hint: its own, or else the type of its default, or else `str`."""
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"a model passes each argument by its name, which `{parameter}` does not allow")
    default = parameter.default
    guess = str if default is parameter.empty else str | None if default is None else type(default)
    return parameter.replace(annotation=hints.get(parameter.name, guess))


def result_text(result: Any) -> str:
    """Return text as it is, and any other result as JSON."""
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()


def wait_for(result: Any) -> Any:
    """Return a function's result. If that is a coroutine, run it first."""
    if not inspect.iscoroutine(result):
        return result
    with _starting:
        loop = _shared_loop()
    return asyncio.run_coroutine_threadsafe(result, loop).result()


_starting = threading.Lock()


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop for all async tools, since a client that they share is bound to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
