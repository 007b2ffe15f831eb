"""This module removes the credentials that a request passes on, for the provider to use with another service.

They are secret by their place in the JSON, whatever their names and shapes.
"""

from functools import lru_cache

from agtrace.redaction.json_strings import with_strings
from agtrace.redaction.secrets import REDACTED
from agtrace.startup_cost import compile_on_use

# Each is the end of a place, as `with_strings` spells it.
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

SIGN = compile_on_use(
    rb'"(?i:(?:extra_)?headers|authorization(?:_token)?|authentication|domain_secrets|transform)"\s*+:'
)
"""One of these fields stands right before each of those places, so a text without any needs no reading."""


def without_credentials(body: bytes) -> tuple[bytes, list[tuple[str, str]]]:
    """Return a body with a placeholder for each such credential, and the name and value of each.

    The body is JSON, or has lines of JSON, as a batch's file does. All its other bytes stay as they are.
    """
    credentials = []

    def taken(fields: list[str], value: str) -> str:
        credentials.append((fields[-1], value))
        return REDACTED

    return with_strings(body, _is_place, taken), credentials


@lru_cache(maxsize=1024)
def _is_place(place: str) -> bool:
    return bool(_PLACE.search(place))
