"""This module reads the settings by which a server adds to a prompt or cuts it, unseen by the request."""

from collections.abc import Iterable

from agtrace.cassettes.json_values import Json, string
from agtrace.startup_cost import compile_on_use

_NO_EFFECT = compile_on_use(
    r"(?:\w+_)?(?:ids?|url|location)|headers|authorization\w*|cache_control|prompt_cache_breakpoint"
)
"""These fields of a tool often differ from one machine to the next, and say nothing of its size."""


def server_settings(request: Json, names: Iterable[str], tools: Iterable[Json] = ()) -> Json:
    """Return the request's fields of these names, set or not, and the tools whose text is not counted."""
    settings: Json = {name: request.get(name) for name in names}
    for tool in tools:
        label = string(tool.get("name") or tool.get("server_label") or tool.get("type"))
        fields = {name: value for name, value in tool.items() if not _NO_EFFECT.fullmatch(name)}
        if string(fields.get("container")):  # an id
            del fields["container"]
        settings.setdefault(f"the tool {label}", []).append(fields)
    return settings
