"""This module describes a call's prompt and reply, and stores them in the page."""

from functools import partial
from typing import NamedTuple

from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes import exact_json
from agtrace.cassettes.json_values import compact
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.parts import DESCRIBED, Part
from agtrace.explain.split_pieces import PieceSplitter, SplitPiece
from agtrace.providers.overlap import common_prefix
from agtrace.report import words
from agtrace.report.html.records import OVERRUN, Records, SequenceStore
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


def heading(piece: SplitPiece) -> str:
    """Return what a piece of a prompt is, with the name of its tool if it has one."""
    is_tool_call = piece.kind == "assistant" and piece.name
    what = "tool call" if is_tool_call else _HEADINGS.get(piece.kind) or words.noun(piece.kind)
    return elided(f"{what}: {piece.name}" if piece.name else what, 100)


class ShownBlock(NamedTuple):
    """A ShownBlock is one message, tool call, tool result or schema. Its parts' texts join up to its text."""

    piece: SplitPiece
    remark: str


class PromptDetails(NamedTuple):
    """PromptDetails are a call's prompt and reply, ready to be stored."""

    blocks: list[ShownBlock]
    said: list[tuple[str, str]]
    """What each text of the reply is, with that text."""
    facts: dict[str, object]


class PromptDescriber:
    """A PromptDescriber describes one sample's prompts, and reuses the blocks of a repeated start."""

    def __init__(self, splitter: PieceSplitter) -> None:
        self._splitter = splitter
        self._pieces: list[SplitPiece] = []
        self._blocks: list[ShownBlock] = []
        self._remarks: dict[int, str] = {}

    def describe(self, attempt: ExplainedCall | FailedAttempt) -> PromptDetails:
        """Return the details of the sample's next call."""
        call, reply, pieces = attempt.call, attempt.call.reply, self._splitter.split(attempt)
        blocks = self._blocks[: common_prefix(self._pieces, pieces)]
        for piece in pieces[len(blocks) :]:
            if (key := hash((piece.kind, piece.name, piece.text))) not in self._remarks:
                self._remarks[key] = _remark(call, piece)
            blocks.append(ShownBlock(piece, self._remarks[key]))
        self._pieces, self._blocks = pieces, blocks
        said = [
            ("reasoning", reply.reasoning),
            ("refusal" if reply.refused else "reply", reply.text),
            *((elided(f"tool call: {used.name}", 100), used.arguments or " ") for used in reply.tool_calls),
        ]
        sized = attempt.parts if isinstance(attempt, ExplainedCall) else call.pieces
        facts: dict[str, object] = {
            "framing": sum(part.tokens for part in sized if part.kind == "framing"),
            "fromSpan": call.exchange.span_lacks is not None,
            "continues": bool(call.prompt.continues),
        }
        return PromptDetails(blocks, said, facts)


class PromptStore:
    """A PromptStore stores one run's prompts."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._blocks = SequenceStore(records, partial(_store_block, records=records))

    def store(self, prompt: PromptDetails, limit: float) -> dict[str, object]:
        """Store the prompt and the reply, until the page's fullness passes `limit`."""
        records, blocks = self._records, self._blocks.store(prompt.blocks, limit)
        return {
            "blocks": blocks,
            "blocksLeftOut": len(prompt.blocks) - len(blocks),
            **prompt.facts,
            "reply": [
                [what, records.text(text)]
                for what, text in prompt.said
                if text and records.fullness <= limit + 2 * OVERRUN
            ],
        }


def _store_block(block: ShownBlock, records: Records) -> int:
    piece = block.piece
    references = tuple([_store_part(part, records) * 2 + part.resent for part in piece.parts])

    def record() -> list[object]:
        return [heading(piece), block.remark, references]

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
