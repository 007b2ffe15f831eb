"""This module pairs the calls of two runs, and finds changed settings and calls that only one made."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import orjson

from agtrace.cassettes.sample import SampleRecord
from agtrace.explain.calls import Step
from agtrace.explain.tally import CallOutline, Tally

Purpose = Step | Literal["answer", "retry"]
"""`answer`: the call that answers from a tool's result, which the other run never sent to the model."""

# Keys by which to pair calls, strictest first. Each pairs the calls that those before it left over.
_PAIRING_KEYS: tuple[Callable[[CallOutline], Hashable], ...] = (
    lambda call: (call.prompt, call.settings, call.retried),
    lambda call: (call.prompt, call.retried),
    # A filtered history changes a call's turn, but not who makes it or what comes of it.
    lambda call: (call.asked, call.agent, call.called, call.retried),
    lambda call: (call.asked, call.instructed, call.turn, call.retried),
    lambda call: (call.asked, call.agent, call.retried),
    lambda call: (call.asked, call.turn, call.retried),
    lambda call: (call.instructed, call.turn, call.retried),
    lambda call: (call.agent, call.retried),
    lambda call: (call.step, call.turn, call.retried),
    lambda call: (call.turn, call.retried),
    lambda call: (call.step == "opening", call.retried),
)


@dataclass(frozen=True, slots=True)
class Alignment:
    """An Alignment is the calls of two samples in pairs, and those that have no counterpart."""

    pairs: list[tuple[CallOutline, CallOutline]]
    only_a: list[CallOutline]
    only_b: list[CallOutline]


def align(a: list[CallOutline], b: list[CallOutline]) -> Alignment:
    """Pair the calls of two samples by what they ask, never by their number."""
    pairs = []
    for key_of in _PAIRING_KEYS:
        if not a or not b:
            break
        waiting: defaultdict[Hashable, list[CallOutline]] = defaultdict(list)
        for call in reversed(b):
            waiting[key_of(call)].append(call)
        unpaired, taken = [], set()
        for call in a:
            if alike := waiting.get(key_of(call)):
                taken.add(id(alike[-1]))
                pairs.append((call, alike.pop()))
            else:
                unpaired.append(call)
        a, b = unpaired, [call for call in b if id(call) not in taken]
    return Alignment(pairs, a, b)


@dataclass(frozen=True, slots=True)
class SettingChange:
    """A SettingChange is the commonest way in which a setting differs in paired calls. None means unset."""

    name: str
    """`endpoint`, `model`, or a key of `Call.settings`."""
    a: Any
    b: Any
    calls: int
    other_calls: int
    """The calls in which it differs by other values."""


@dataclass(frozen=True, slots=True)
class UnpairedCalls:
    """UnpairedCalls are the calls of one purpose that only one run made."""

    made_by: Literal["a", "b"]
    purpose: Purpose
    calls: int
    tokens: int


class ChangeSum:
    """A ChangeSum adds up the changes of behaviour, sample by sample."""

    def __init__(self) -> None:
        self.paired_calls = 0
        self._settings: Counter[tuple[bytes, bytes]] = Counter()
        self._unpaired: defaultdict[tuple[Literal["a", "b"], Purpose], list[int]] = defaultdict(list)

    def add_pairs(self, alignment: Alignment) -> None:
        """Compare the settings of each pair of calls."""
        self.paired_calls += len(alignment.pairs)
        self._settings.update(
            (a.settings, b.settings) for a, b in alignment.pairs if a.settings != b.settings
        )

    def add_unpaired(self, made_by: Literal["a", "b"], calls: list[CallOutline], unanswered: int) -> None:
        """Count unpaired calls. `unanswered` is how often the other run sent no tool result back."""
        for call in reversed(calls):
            purpose: Purpose = "retry" if call.retried else call.step
            if purpose == "after_tool_result" and unanswered > 0:
                purpose, unanswered = "answer", unanswered - 1
            self._unpaired[made_by, purpose].append(call.tokens)

    def unpaired(self) -> tuple[UnpairedCalls, ...]:
        """Return the calls that only one run made, largest first."""
        found = [UnpairedCalls(*key, len(sizes), sum(sizes)) for key, sizes in self._unpaired.items()]
        return tuple(sorted(found, key=lambda calls: -calls.tokens))

    def settings(self) -> tuple[SettingChange, ...]:
        """Return the changed settings, with the endpoint and the model first."""
        by_name: defaultdict[str, Counter[bytes]] = defaultdict(Counter)
        for stored, calls in self._settings.items():
            a, b = map(orjson.loads, stored)
            for name in a | b:
                if a.get(name) != b.get(name):
                    by_name[name][orjson.dumps([a.get(name), b.get(name)])] += calls
        changes = []
        for name in sorted(by_name, key=lambda name: (name not in ("endpoint", "model"), name)):
            [(values, calls)] = by_name[name].most_common(1)
            a, b = orjson.loads(values)
            changes.append(SettingChange(name, a, b, calls, by_name[name].total() - calls))
        return tuple(changes)


def unanswered_tool_results(tally: Tally, record: SampleRecord | None, other: Tally) -> int:
    """Return how often a tool ran and no call followed with its result.

    A task's record says whether its tools ran. A program has none, and some tools only carry the final
    answer, so there a tool is taken to have run if the other run used its result.
    """
    followed = sum(call.step == "after_tool_result" for call in tally.outlines)
    if record and (record.outcome != "answered" or not record.tool_calls):
        return 0
    if record and not followed:
        return 1
    went_on = {entry.part.name for entry in other.entries if entry.part.kind == "tool_result"}
    handed_off = sum(
        not went_on.isdisjoint(call.called)
        and after.agent != call.agent
        and after.step != "after_tool_result"
        for call, after in pairwise(tally.outlines)
    )
    called = sum(not went_on.isdisjoint(call.called) for call in tally.outlines)
    return min(called, record.tool_calls if record else called) - followed - handed_off
