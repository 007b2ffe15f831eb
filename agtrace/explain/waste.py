"""This module finds the tokens that a run could have done without."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from agtrace.billing.tokens import tokenizer
from agtrace.billing.tokens.family import texts_in
from agtrace.cassettes.sources import Source
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.copies import MOST_SEARCHED_FOR, SHORTEST_COPY, content_of, described_in, held_once
from agtrace.explain.parts import DESCRIBED, SCHEMAS, Kind, Part
from agtrace.explain.prefixes import BreakSum, PrefixBreak
from agtrace.explain.totals import Totals
from agtrace.memo import remembered
from agtrace.providers.prompt import ToolResult, ToolUse

_FEWEST_DOUBLED_TOKENS = 8
_FEWEST_DOUBLED_IN_TEMPLATE = 50
_LOOP = 3
"""How often one tool must be called with the same arguments, and give the same result, to be a loop."""


@dataclass(frozen=True, slots=True)
class Doubled:
    """A Doubled is text that one request holds more than once. Its tokens are those of the extra copies."""

    first_as: Kind
    again_as: Kind
    text: str
    """The first such text."""
    calls: int
    tokens: int
    source: Source | None = None
    """Where the first extra copy was written."""
    is_within: bool = False
    """Whether both copies are in one text, such as one tool result."""


@dataclass(frozen=True, slots=True)
class UnusedTool:
    """An UnusedTool is a tool that was offered to the model and never called."""

    name: str
    calls: int
    """How many calls offered it."""
    tokens: int


@dataclass(frozen=True, slots=True)
class ToolLoop:
    """A ToolLoop is a tool that was called again and again with the same arguments and the same result."""

    name: str
    arguments: str
    times: int
    """The most times in one conversation."""


@dataclass(frozen=True, slots=True)
class Waste:
    """A Waste is all that a run could have done without."""

    fresh_tokens: int
    resent_tokens: int
    growth: dict[int, Totals]
    """The totals of the calls at each turn, in order."""
    doubled: tuple[Doubled, ...]
    unused_tools: tuple[UnusedTool, ...]
    failed_attempts: dict[int, int]
    """How many there were of each HTTP status, which is 0 where no reply came."""
    retried_calls: int
    retried_tokens: int
    tool_loops: tuple[ToolLoop, ...]
    prefix_breaks: tuple[PrefixBreak, ...]


class ToolUsage:
    """A ToolUsage adds up which tools were offered, at what size, and which were called."""

    def __init__(self) -> None:
        self.offered: Counter[str] = Counter()
        """How many calls offered each tool."""
        self.sources: dict[str, Source] = {}
        self._tokens: Counter[str] = Counter()
        self._called: set[str] = set()

    def add(self, explained: ExplainedCall) -> None:
        """Look at the next call."""
        self._called.update(explained.call.tools_used)
        known = len(self.offered)
        for piece in explained.call.pieces:
            # A provider's built-in tool has no schema to count, and its use is not among the tool calls.
            if piece.kind == "tool_schema" and piece.name and piece.tokens:
                self.offered[piece.name] += 1
                self._tokens[piece.name] += piece.tokens
        for part in explained.parts if len(self.offered) > known else ():
            if part.kind == "tool_schema" and part.source:
                self.sources.setdefault(part.name, part.source)

    def unused(self) -> tuple[UnusedTool, ...]:
        """Return the tools that were never called, largest first."""
        by_size = self._tokens.most_common()
        return tuple(
            UnusedTool(name, self.offered[name], n) for name, n in by_size if name not in self._called
        )


class DoubledSum:
    """A DoubledSum adds up the text that a request holds more than once, by the kinds of its copies."""

    def __init__(self) -> None:
        self._found: dict[tuple[Kind, Kind, bool], Doubled] = {}
        self._content = remembered(content_of)
        self._copied_share = remembered(lambda text: 1 - len(held_once(text)) / len(text))

    def add(self, explained: ExplainedCall) -> None:
        """Look at the next call."""
        counted = set()
        for copy in (*self._copies(explained), *_repeated_descriptions(explained)):
            key = copy.first_as, copy.again_as, copy.is_within
            if found := self._found.get(key):
                copy = replace(
                    found, calls=found.calls + (key not in counted), tokens=found.tokens + copy.tokens
                )
            self._found[key] = copy
            counted.add(key)

    def _copies(self, explained: ExplainedCall) -> Iterator[Doubled]:
        first: dict[str, Part] = {}
        instructions: list[Part] = []
        for position, part in enumerate(explained.parts):
            if part.tokens < _FEWEST_DOUBLED_TOKENS or part.kind in DESCRIBED or part.kind == "wrapper":
                continue
            is_long = (
                len(part.text) >= SHORTEST_COPY and part.kind != "assistant" and part.kind not in SCHEMAS
            )
            earlier = first.get(content := self._content(part.text) if is_long else part.text)
            first.setdefault(content, part)
            if earlier and not _is_template(explained, position):
                yield Doubled(earlier.kind, part.kind, part.text, 1, part.tokens, part.source)
            elif is_long and (share := self._copied_share(part.text)) > 0:
                yield Doubled(
                    part.kind, part.kind, part.text, 1, round(part.tokens * share), part.source, True
                )
            elif is_long and part.kind != "tool_result":
                for inside in instructions:
                    if inside.text in part.text:
                        yield Doubled(inside.kind, part.kind, inside.text, 1, inside.tokens, part.source)
                if part.kind == "instructions" and len(instructions) < MOST_SEARCHED_FOR:
                    instructions.append(part)

    def doubled(self) -> tuple[Doubled, ...]:
        """Return what was found, largest first."""
        return tuple(sorted(self._found.values(), key=lambda found: -found.tokens))


class WasteSum:
    """A WasteSum looks for waste in calls as they are read."""

    def __init__(self) -> None:
        self._turns: dict[int, Totals] = {}
        self._doubled, self._tools, self._prefixes = DoubledSum(), ToolUsage(), BreakSum()
        self._failed: Counter[int] = Counter()
        self._retried_tokens = 0
        self._loops: dict[str, ToolLoop] = {}

    def add(self, explained: ExplainedCall | FailedAttempt) -> None:
        """Look at the next call."""
        if isinstance(explained, FailedAttempt):
            self._failed[explained.call.exchange.status] += 1
            return
        self._turns[explained.turn] = self._turns.get(explained.turn, Totals()) + explained.totals
        self._retried_tokens += explained.input_tokens * explained.retried
        self._add_loops(explained)
        self._tools.add(explained)
        self._doubled.add(explained)
        self._prefixes.add(explained)

    def _add_loops(self, explained: ExplainedCall) -> None:
        calls: dict[str, ToolUse] = {}
        answers: Counter[tuple[str, ...]] = Counter()
        for block in (block for message in explained.call.prompt.messages for block in message.blocks):
            if type(block) is ToolUse:
                calls[block.id] = block
            elif type(block) is ToolResult and (call := calls.get(block.id)):
                answers[call.name, call.arguments, *texts_in(block.content)] += 1
        for (name, arguments, *_), times in answers.items():
            if times >= _LOOP and (name not in self._loops or times > self._loops[name].times):
                self._loops[name] = ToolLoop(name, arguments, times)

    def waste(self) -> Waste:
        """Return the waste in the calls so far."""
        growth = dict(sorted(self._turns.items()))
        total = sum(growth.values(), Totals())
        return Waste(
            fresh_tokens=total.input_tokens - total.resent_tokens,
            resent_tokens=total.resent_tokens,
            growth=growth,
            doubled=self._doubled.doubled(),
            unused_tools=self._tools.unused(),
            failed_attempts=dict(self._failed),
            retried_calls=total.retried_calls,
            retried_tokens=self._retried_tokens,
            tool_loops=tuple(self._loops.values()),
            prefix_breaks=self._prefixes.breaks(),
        )


def _is_template(explained: ExplainedCall, position: int) -> bool:
    """Return whether a part is only the fixed words between the values of a template."""
    part, beside = explained.parts[position], explained.parts[position - 1 : position + 2 : 2]
    return (
        part.source is not None
        and part.tokens < _FEWEST_DOUBLED_IN_TEMPLATE
        and any(other.kind == part.kind for other in beside)
        and all(part.text != piece.text for piece in explained.call.pieces)
    )


def _repeated_descriptions(explained: ExplainedCall) -> Iterator[Doubled]:
    if explained.call.prompt.tools:
        pieces = explained.call.pieces
        prose = "".join(piece.text for piece in pieces if piece.kind == "instructions")
        schemas = tuple(piece.text for piece in pieces if piece.kind == "tool_schema")
        for text in described_in(prose, schemas) if prose else ():
            yield Doubled("tool_schema", "instructions", text, 1, tokenizer.count(text, explained.call.model))
