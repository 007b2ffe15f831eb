"""This module holds what a user writes a task with: `agtrace.Task` and `agtrace.McpServer`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class McpServer:
    """An McpServer stands, among a task's tools, for all the tools of an MCP server."""

    address: str | Sequence[str]
    """The server's URL, or the command that starts it in the task file's folder, as a list of words."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables for the command. It inherits only a few, such as `PATH` and `HOME`."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A Task is a job of your own for every framework to do. Assign it to `TASK` in a Python file."""

    samples: Iterable[Mapping[str, Any]]
    """JSON data. Each has an `input`, and may have a `target`, an `id`, a `history` and any other key."""
    instructions: str | None = None
    """The system prompt."""
    tools: Sequence[Callable[..., Any] | McpServer] = ()
    """Plain functions, sync or async, that return text or any JSON value; and MCP servers."""
    output_schema: type | Mapping[str, Any] | None = None
    """A pydantic model, a dataclass or the JSON Schema of an object. The answer is then a dictionary."""
    score: Callable[[Any, dict[str, Any]], Any] | None = None
    """Takes the answer and the sample. Returns a bool, a number from 0 to 1, or a dictionary with that as
    `correct`, any further numbers, and perhaps a `reason` and `checks`. Those are a bool by name, or None for
    one that does not apply, and are tallied in a table. By default, the answer must hold the target."""
