"""This module stores a call's prompt, raw request and reply in the page."""

import re
from bisect import bisect_right
from dataclasses import replace

from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes import exact_json
from agtrace.cassettes.compression import decompressed
from agtrace.cassettes.json_values import compact
from agtrace.errors import InputError
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.parts import DESCRIBED, Part
from agtrace.explain.split_pieces import PieceSplitter, SplitPiece
from agtrace.providers.overlap import common_prefix
from agtrace.redaction.redactor import Redactor
from agtrace.report import words
from agtrace.report.html.records import Records
from agtrace.report.text import elided

_TYPESCRIPT_REMARK = "agtrace's rendering of the schema as TypeScript, not the text sent."
DESCRIPTION_REMARK = "agtrace's description, not text that was sent."
_JSON_REMARK = "agtrace's rendering of this value, not the text sent."

_HEADINGS = {
    "instructions": "instructions",
    "user": "user message",
    "assistant": "assistant message",
    "tool_result": "tool result",
    "tool_schema": "tool schema",
}
_OVERRUN = 0.02
"""How far one call may fill the page past its limit. One prompt can be larger than a whole page."""
_SHORTEST_CHUNK = 256
# The start of an object in a JSON array, or the key after an array. Inside a string, quotes are escaped.
_CHUNK_END = re.compile(r'[\[,](?=\s*\{\s*")|\],(?=\s*")')


def heading(piece: SplitPiece) -> str:
    """Return what a piece of a prompt is, with the name of its tool if it has one."""
    is_tool_call = piece.kind == "assistant" and piece.name
    what = "tool call" if is_tool_call else _HEADINGS.get(piece.kind) or words.noun(piece.kind)
    return elided(f"{what}: {piece.name}" if piece.name else what, 100)


class PromptStore:
    """A PromptStore stores one run's prompts. The blocks that the last one began with take no time."""

    def __init__(self, records: Records, splitter: PieceSplitter) -> None:
        self._records, self._splitter = records, splitter
        self._pieces: list[SplitPiece] = []
        self._blocks: list[int] = []

    def store(self, attempt: ExplainedCall | FailedAttempt, limit: float) -> dict[str, object]:
        """Store the prompt and the reply, until the page's fullness passes `limit`.

        A block is one message, tool call, tool result or schema. Its parts' texts join up to its text.
        """
        call, reply, records = attempt.call, attempt.call.reply, self._records
        pieces = self._splitter.split(attempt)
        blocks = self._blocks[: common_prefix(self._pieces, pieces)]
        while len(blocks) < len(pieces) and records.fullness <= limit + _OVERRUN:
            blocks.append(_store_block(call, pieces[len(blocks)], records))
        self._pieces, self._blocks = pieces, blocks
        said = [
            ("reasoning", reply.reasoning),
            ("refusal" if reply.refused else "reply", reply.text),
            *((elided(f"tool call: {used.name}", 100), used.arguments or " ") for used in reply.tool_calls),
        ]
        sized = attempt.parts if isinstance(attempt, ExplainedCall) else call.pieces
        return {
            "blocks": blocks,
            "blocksLeftOut": len(pieces) - len(blocks),
            "framing": sum(part.tokens for part in sized if part.kind == "framing"),
            "fromSpan": call.exchange.span_lacks is not None,
            "continues": bool(call.prompt.continues),
            "reply": [
                [what, records.text(text)]
                for what, text in said
                if text and records.fullness <= limit + 2 * _OVERRUN
            ],
        }


def _store_block(call: CountedCall, piece: SplitPiece, records: Records) -> int:
    references = tuple(_store_part(part, records) * 2 + part.resent for part in piece.parts)

    def record() -> list[object]:
        return [heading(piece), _remark(call, piece), references]

    return records.once("blocks", (piece.kind, piece.name, references), record)


def _remark(call: CountedCall, piece: SplitPiece) -> str:
    """Return how the piece's text differs from what the request holds, or nothing if it is the same."""
    if piece.kind in DESCRIBED or (piece.kind == "tool_schema" and not piece.tokens):
        return DESCRIPTION_REMARK
    if piece.kind == "tool_schema":
        return _TYPESCRIPT_REMARK
    if piece.kind == "output_schema" or call.prompt.token_ids:
        return _JSON_REMARK
    # Some APIs send a tool's arguments or result as an object, which has no one spelling.
    is_object = piece.text.startswith(("{", "[")) and not call.prompt.continues
    if is_object and exact_json.dumps(piece.text).decode() not in compact(call.request):
        return _JSON_REMARK
    return ""


def _store_part(part: Part, records: Records) -> int:
    def role() -> dict[str, object]:
        return {
            "label": elided(words.label(part), 100),
            "origin": part.origin,
            "author": elided(words.author(part.origin, part.source), 300) if part.source else "",
        }

    def record() -> list[int]:
        # Without the space around it, a text is stored once whether it was sent bare or inside a wrapper.
        core = part.text.strip()
        before, _, after = part.text.partition(core) if core else (part.text, "", "")
        role_id = records.once("roles", (part.kind, part.origin, part.name, part.source), role)
        return [role_id, part.tokens, int(part.inferred), *map(records.text, (before, core, after))]

    # The size is a string because hash(-1) equals hash(-2).
    key = part.kind, part.origin, part.name, part.source, part.text, str(part.tokens), part.inferred
    return records.once("parts", key, record)


class RequestStore:
    """A RequestStore stores one run's raw requests, in chunks that its calls share."""

    def __init__(self, records: Records, redactor: Redactor | None) -> None:
        self._records, self._redactor = records, redactor
        self._text, self._starts = "", [0]
        self._chunks: list[int] = []

    def store(self, call: CountedCall, limit: float) -> list[int] | None:
        """Store the request's body, and return its chunks. Return None if the page passes `limit`."""
        exchange = replace(call.exchange)
        try:
            if self._redactor:
                self._redactor.request(exchange)
            body = decompressed(exchange.request_headers, exchange.request_body)[1]
        except InputError:
            return None
        text = body.decode(errors="backslashreplace")
        # Where a chunk ends depends on what follows, so the last one that is the same is cut again.
        kept = max(0, bisect_right(self._starts, common_prefix(self._text, text)) - 2)
        del self._starts[kept + 1 :], self._chunks[kept:]
        self._text = text
        while (start := self._starts[-1]) < len(text):
            if self._records.fullness > limit + _OVERRUN:
                return None
            found = _CHUNK_END.search(text, start + _SHORTEST_CHUNK)
            self._starts.append(found.end() if found else len(text))
            self._chunks.append(self._records.text(text[start : self._starts[-1]]))
        return self._chunks.copy()
