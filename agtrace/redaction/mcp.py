"""This module removes the credentials that a request gives a provider for calling a remote MCP server.

They are secret by their place, whatever their names and shapes. Each API has its own place for the list of
servers: at the top, inside a tool, in an earlier turn, or in each request of a batch.
"""

import json
from collections.abc import Iterator
from typing import Any

from agtrace.cassettes.json_values import Json, compact, obj, objects, parse
from agtrace.providers.events import json_lines
from agtrace.redaction.secrets import REDACTED
from agtrace.startup_cost import compile_on_use

_LISTS_OF_SERVERS = ("tools", "mcp_servers", "mcpservers")
_SETTINGS = ("authorization", "authorization_token", "headers")
SETTING = compile_on_use(rf'"((?i:{"|".join(_SETTINGS)}))"\s*:\s*'.encode())
"""This finds a JSON field with the name of a server's setting. A body without one needs no parsing."""


def without_credentials(body: bytes) -> tuple[bytes, list[tuple[str, str]]]:
    """Return a body with a placeholder for each credential, and the name and value of each.

    The body is JSON, or has lines of JSON, as a batch's file does. All its other bytes stay as they are.
    """
    servers = _servers(parse(body) or json_lines(body))
    if not (settings := {compact(setting) for server in servers for setting in _settings(server)}):
        return body, []
    text = body.decode("latin-1")  # so that its positions are those of the bytes
    pieces: list[bytes] = []
    credentials: list[tuple[str, str]] = []
    position = 0
    for field in SETTING.finditer(body):
        start, end = field.end(), _end_of_value(text, field.end())
        if start >= position and compact(setting := parse(body[start:end])) in settings:
            named = obj(setting) or {field[1].decode(): setting}
            found = {name: value for name, value in named.items() if isinstance(value, str)}
            stored = REDACTED if isinstance(setting, str) else setting | dict.fromkeys(found, REDACTED)
            pieces += [body[position:start], compact(stored).encode()]
            credentials += found.items()
            position = end
    return b"".join([*pieces, body[position:]]), credentials


def _servers(requests: Any) -> Iterator[Json]:
    holders = objects(requests)
    while holders:
        for name, value in holders.pop().items():
            if isinstance(value, list | dict):
                holders += objects(value)
                if isinstance(value, list) and name.lower() in _LISTS_OF_SERVERS:
                    yield from objects(value)


def _settings(server: Json) -> Iterator[str | Json]:
    """Yield a server's token and its headers, which Gemini and OpenAI's agents keep in its transport."""
    transports = (obj(value) for name, value in server.items() if name.lower().endswith("transport"))
    for holder in (server, *transports):
        for name, value in holder.items():
            if name.lower() in _SETTINGS and isinstance(value, str | dict):
                yield value


def _end_of_value(text: str, start: int) -> int:
    """Return where the JSON value at a position ends, or that position if no value starts there."""
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return start
