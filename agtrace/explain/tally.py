"""This module holds what a diff keeps of a sample: each distinct part once, and an outline of each call."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import orjson

from agtrace.billing.prices import BillItem
from agtrace.explain.amounts import Amount, PartSum
from agtrace.explain.calls import ExplainedCall, Step
from agtrace.explain.parts import Part, without_ids

_MAX_CHARACTERS = 2**23
"""Past this much distinct text in a sample, only the start of each further part is kept."""
_KEPT_CHARACTERS = 60
_CHARGES: dict[BillItem, str] = {
    "fees": "tool_fees",
    "other_attempts": "other_attempts",
    "adjustment": "stated_cost",
}


@dataclass(slots=True, kw_only=True)
class Entry(Amount):
    """An Entry is one distinct part, with its amount over all the calls of a sample."""

    part: Part
    content: int
    """A key shared by the same text of the same kind, in any run and whoever wrote it."""
    position: int
    shortened: bool
    """Whether only the start of the text was kept."""


class CallOutline(NamedTuple):
    """A CallOutline is as much of a call as it takes to pair it with a call of the other run."""

    entries: "array[int]"
    tokens: int
    step: Step
    turn: int
    retried: bool
    settings: bytes
    """The settings as JSON, with the endpoint and the model."""
    called: tuple[str, ...]
    prompt: int
    """A hash of all its text. `asked` is of the user's alone, and `instructed` of the instructions."""
    asked: int
    instructed: int
    agent: int


class Tally:
    """A Tally is one run's side of a sample in a diff. Add its calls in order, and then `finish` it."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.outlines: list[CallOutline] = []
        self.output: defaultdict[tuple[str, str], Amount] = defaultdict(Amount)
        """The output, by its cause of cost (such as `reasoning`) and its model."""
        self.charges: defaultdict[str, float] = defaultdict(float)
        """The dollars that are not for text at its listed rates, by their cause of cost."""
        self._by_part: dict[int, Entry] = {}
        self._settings: dict[bytes, bytes] = {}
        self._characters = 0
        self._positions = array("I")
        """The entry of each part of the last call."""
        self._hashes = [(0, 0, 0)]
        """An outline's `prompt`, `asked` and `instructed`, at each offset in the last call's parts."""
        self._parts: PartSum[Entry] | None = None

    def add(self, call: ExplainedCall) -> None:
        """Add the sample's next call."""
        parts = self._parts = self._parts or PartSum(self._entry)
        shared = parts.add(call)
        self._add_outline(call, shared, parts.amounts[shared:])
        self._add_output(call)

    def finish(self) -> None:
        """Complete the entries, and free what only adding needs."""
        if self._parts:
            self._parts.flush()
        self._parts, self._by_part = None, {}

    def mark_unpaired(self, outlines: Iterable[CallOutline]) -> None:
        """Count the parts of these calls, and no others, as sent in calls that the other run never made."""
        times = Counter(chain.from_iterable(outline.entries for outline in outlines))
        for entry in self.entries:
            entry.unpaired = entry.part.tokens * times.get(entry.position, 0)

    def _add_output(self, explained: ExplainedCall) -> None:
        bill = explained.bill
        items = explained.cost_items
        for item, what in _CHARGES.items():
            self.charges[what] += items.get(item, 0.0)
        if rates := explained.rates:
            if bill.usage.media:
                self.charges["media"] += rates.cost(bill.usage) - rates.cost(replace(bill.usage, media=()))
            for part, tokens in explained.totals.output_parts.items():
                cost = tokens * (rates.reasoning if part == "reasoning" else rates.output)
                what = "output_text" if part == "text" else part
                self.output[what, bill.model].add(Amount(tokens, cost=cost))

    def _add_outline(self, explained: ExplainedCall, shared: int, new: list[Entry]) -> None:
        """Outline a call that has the first `shared` parts of the last call, and then the `new` ones."""
        del self._positions[shared:], self._hashes[shared + 1 :]
        prompt, asked, instructed = self._hashes[-1]
        for entry in new:
            if (kind := entry.part.kind) not in ("framing", "unexplained"):
                prompt = hash((prompt, entry.content))
            if kind == "user":
                asked = hash((asked, entry.content))
            elif kind == "instructions":
                instructed = hash((instructed, entry.content))
            self._positions.append(entry.position)
            self._hashes.append((prompt, asked, instructed))
        call = explained.call
        settings = {"endpoint": call.api, "model": call.model, **call.settings}
        stored = orjson.dumps(settings, option=orjson.OPT_SORT_KEYS)
        self.outlines.append(
            CallOutline(
                entries=self._positions[:],
                tokens=explained.input_tokens,
                step=explained.step,
                turn=explained.turn,
                retried=explained.retried,
                settings=self._settings.setdefault(stored, stored),
                called=tuple(tool.name for tool in call.reply.tool_calls),
                prompt=prompt,
                asked=asked,
                instructed=instructed,
                agent=explained.agent,
            )
        )

    def _entry(self, part: Part) -> Entry:
        # The tokens are doubled because hash(-1) equals hash(-2).
        key = hash((part.kind, part.origin, part.name, part.text, part.tokens * 2))
        if known := self._by_part.get(key):
            return known
        text = without_ids(part.text)
        content = hash((part.kind, text))
        shortened = self._characters > _MAX_CHARACTERS and len(text) > _KEPT_CHARACTERS
        if shortened:
            text = text[:_KEPT_CHARACTERS] + "..."
        self._characters += len(text)
        kept = part if text is part.text else part._replace(text=text)
        entry = Entry(part=kept, content=content, position=len(self.entries), shortened=shortened)
        self._by_part[key] = entry
        self.entries.append(entry)
        return entry
