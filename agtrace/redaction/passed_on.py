"""This module removes the credentials that a request passes on, for the provider to use with another service.

They are secret by their place in the JSON, whatever their names and shapes.
"""

from collections.abc import Iterator
from functools import lru_cache
from re import Match

from agtrace.redaction.finder import unescaped
from agtrace.redaction.secrets import REDACTED
from agtrace.startup_cost import compile_on_use

# Each is the end of a path of field names, in lower case and without underscores. Lists add nothing to it.
_PLACES = {
    "An MCP server's token": r"/(?:tools|mcpservers)/(?:\w*transport/)?authorization(?:token|/[^/]+)?",
    "An MCP server's headers": r"/(?:tools|mcpservers)/(?:\w*transport/)?headers/[^/]+",
    "Azure's data sources": r"/datasources/.+/authentication/(?:\w*key|\w*token|password|connectionstring)",
    "OpenAI's containers": r"/domainsecrets/value",
    "Gemini's sandboxes": r"/allowlist/transform/[^/]+",
    "Anthropic's stored credentials": r"/auth/headers/value",
    "A gateway's upstream": r"^/extraheaders/[^/]+",
}
_PLACE = compile_on_use(f"(?:{'|'.join(_PLACES.values())})$")
_LONGEST_PATH = 6
_LONGEST_NAME = 100

SIGN = compile_on_use(
    rb'"(?i:(?:extra_)?headers|authorization(?:_token)?|authentication|domain_secrets|transform)"\s*+:'
)
"""One of these fields stands right before each of those places, so a text without any needs no reading."""

_TOKEN = compile_on_use(rb'"((?:[^"\\\n]++|\\.)*+)"?(\s*+:)?|[{}]')


def without_credentials(body: bytes) -> tuple[bytes, list[tuple[str, str]]]:
    """Return a body with a placeholder for each such credential, and the name and value of each.

    The body is JSON, or has lines of JSON, as a batch's file does. All its other bytes stay as they are.
    """
    pieces, credentials, position = [], [], 0
    for path, string in _strings(body):
        if _is_place(path):
            credentials.append((unescaped(path[-1]), unescaped(string[1])))
            pieces += [body[position : string.start(1)], REDACTED.encode()]
            position = string.end(1)
    return b"".join([*pieces, body[position:]]), credentials


def _strings(body: bytes) -> Iterator[tuple[tuple[bytes, ...], Match[bytes]]]:
    """Yield each string with the end of its path. A parser would not say where it is, and might refuse."""
    path = [b""]
    for token in _TOKEN.finditer(body):
        if token[2]:
            path[-1] = token[1][:_LONGEST_NAME]
        elif token.lastindex:
            yield tuple(path[-_LONGEST_PATH:]), token
        elif token[0] == b"{":
            path.append(b"")
        elif len(path) > 1:
            path.pop()


@lru_cache(maxsize=1024)
def _is_place(path: tuple[bytes, ...]) -> bool:
    return bool(_PLACE.search(b"/".join(path).decode(errors="replace").lower().replace("_", "")))
