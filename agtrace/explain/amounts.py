"""This module adds up the tokens and dollars of each part over many calls."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from agtrace.explain.calls import ExplainedCall
from agtrace.explain.parts import Part
from agtrace.providers.overlap import common_prefix


@dataclass(slots=True)
class Amount:
    """An Amount is the size and cost of some text. `Cause` says what the token counts mean."""

    tokens: int = 0
    resent: int = 0
    retried: int = 0
    unpaired: int = 0
    cost: float = 0.0
    uncached_cost: float = 0.0
    """What the tokens would have cost without a prompt cache."""
    write_surcharge: float = 0.0
    """The part of `cost` that was the extra charge for writing to the cache."""

    def scaled_to(self, tokens: int) -> "Amount":
        """Return an amount of this many tokens, with every other figure in proportion."""
        share = tokens / self.tokens if self.tokens else 0.0
        counts = (round(count * share) for count in (self.resent, self.retried, self.unpaired))
        scaled = Amount(tokens, *counts)
        scaled.cost, scaled.uncached_cost = self.cost * share, self.uncached_cost * share
        scaled.write_surcharge = self.write_surcharge * share
        return scaled

    def add(self, other: "Amount", times: int = 1) -> None:
        """Add another amount to this one, this many times. -1 subtracts it."""
        self.tokens += times * other.tokens
        self.resent += times * other.resent
        self.retried += times * other.retried
        self.unpaired += times * other.unpaired
        self.cost += times * other.cost
        self.uncached_cost += times * other.uncached_cost
        self.write_surcharge += times * other.write_surcharge


A = TypeVar("A", bound=Amount)


class PartSum(Generic[A]):
    """A PartSum adds each part of each call to the amount that `amount_for` gives for that part.

    The parts that open call after call are added in one step, so a call takes time only for what is new in
    it. The amounts are therefore complete only after `flush`.
    """

    def __init__(self, amount_for: Callable[[Part], A]) -> None:
        self._amount_for = amount_for
        self.amounts: list[A] = []
        """The amount of each part of the last call."""
        self._parts: tuple[Part, ...] = ()
        self._offsets = [0]
        """The tokens before each part of the last call, and then those of the whole."""
        self._pending: defaultdict[int, Amount] = defaultdict(Amount)
        """By a number of first parts, what is still to be added for each of their tokens."""

    def add(self, call: ExplainedCall) -> int:
        """Add a call, and return how many of its first parts the last call began with too."""
        shared = common_prefix(self._parts, call.parts)
        self.flush(keeping=shared)
        self._parts = call.parts
        for part in call.parts[shared:]:
            self.amounts.append(self._amount_for(part))
            self._offsets.append(self._offsets[-1] + part.tokens)
        usage, rates = call.bill.usage, call.rates
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        rate, read_rate = (rates.input, rates.cache_read) if rates else (0.0, 0.0)
        # The first parts all have one rate: that of a read or, without a cache, the plain one.
        alike = bisect_right(self._offsets, read, hi=shared + 1) - 1 if read or written else shared
        if alike:
            each = Amount(1, retried=call.retried, cost=read_rate if read else rate, uncached_cost=rate)
            self._pending[alike].add(each)
        for position, cost in enumerate(call.costs_from(alike, self._offsets[alike]), alike):
            part, amount = call.parts[position], self.amounts[position]
            amount.tokens += part.tokens
            amount.resent += part.tokens * part.resent
            amount.retried += part.tokens * call.retried
            amount.cost += cost
            amount.uncached_cost += part.tokens * rate
            if written:
                read_here = min(self._offsets[position + 1], read) - min(self._offsets[position], read)
                amount.write_surcharge += cost - part.tokens * rate + read_here * (rate - read_rate)
        return shared

    def flush(self, keeping: int = 0) -> None:
        """Complete the amounts of the last call's parts, apart from this many of the first."""
        each = Amount()
        for position in reversed(range(keeping, len(self._parts))):
            if position + 1 in self._pending:
                each.add(self._pending.pop(position + 1))
            if each.tokens:
                part, amount = self._parts[position], self.amounts[position]
                amount.add(each, part.tokens)
                amount.resent += part.tokens * each.tokens * part.resent
        if keeping and each.tokens:
            self._pending[keeping].add(each)
        self._parts = self._parts[:keeping]
        del self.amounts[keeping:], self._offsets[keeping + 1 :]
