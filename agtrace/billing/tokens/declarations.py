"""This module counts what a request declares: its tools, its choice among them and its output schema."""

import threading

from cachetools import LRUCache, cached

from agtrace.billing.tokens.family import Family
from agtrace.billing.tokens.makers import typescript
from agtrace.billing.tokens.pieces import Piece
from agtrace.cassettes.json_values import TOO_DEEP, compact
from agtrace.providers.prompt import Prompt, Schema

_CACHED_BYTES = 16 * 2**20


def _cache_key(tools: list[Schema], family: Family, **options: bool) -> tuple[object, ...]:
    written = compact([tuple(tool) for tool in tools])
    return family, *options.items(), object() if written == TOO_DEEP else hash(written)


def _piece_bytes(piece: Piece) -> int:
    return len(piece.text) + 500


@cached(LRUCache(_CACHED_BYTES, lambda pieces: sum(map(_piece_bytes, pieces))), _cache_key, threading.Lock())
def tool_pieces(tools: list[Schema], family: Family, *, legacy: bool = False) -> list[Piece]:
    """Return a piece for each tool. Its text is the same for every model, so a diff can compare them."""
    return [_tool_piece(tool, family, first=index == 0, legacy=legacy) for index, tool in enumerate(tools)]


# An agent that picks its tools anew for each call repeats the tools, and seldom the list.
@cached(
    LRUCache(_CACHED_BYTES, _piece_bytes),
    lambda tool, family, **options: _cache_key([tool], family, **options),
    threading.Lock(),
)
def _tool_piece(tool: Schema, family: Family, *, first: bool, legacy: bool) -> Piece:
    tokens = max(0, family.tool_tokens(tool, first=first, legacy=legacy))
    return Piece("tool_schema", typescript.declaration(tool), tokens, tool.name)


def declared_pieces(prompt: Prompt, family: Family, answers: int) -> list[Piece]:
    """Return the pieces that come before the messages. `answers` counts the assistant's texts so far."""
    framing = family.declaration_framing(prompt, answers)
    if not (any(framing) or prompt.tools or prompt.builtin_tools or prompt.output):
        return []
    pieces = [
        Piece("framing", "tool preamble", framing.tool_preamble),
        Piece("framing", "tool framing", framing.tools),
        *(tool_pieces(prompt.tools, family, legacy=prompt.legacy_functions) if prompt.tools else ()),
    ]
    for name in prompt.builtin_tools:
        if tokens := family.builtin_tool_tokens(name):
            pieces.append(Piece("builtin_tool", f"the provider's description of {name}", tokens, name))
        pieces.append(Piece("tool_schema", f"built-in tool {name}", 0, name))
    if output := prompt.output:
        comment = typescript.verbatim(output.description) if output.description else ""
        tokens = family.output_schema_tokens(output)
        pieces.append(Piece("framing", "output schema framing", framing.output))
        pieces.append(Piece("output_schema", comment + compact(output.schema), tokens, output.name))
    pieces.append(Piece("framing", "thinking preamble", framing.thinking))
    return [piece for piece in pieces if piece.tokens > 0 or piece.kind != "framing"]
