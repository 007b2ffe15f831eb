"""This module splits a difference in dollars into causes that sum to it exactly."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from agtrace.explain.amounts import Amount
from agtrace.explain.tally import Tally

_DRIVERS = {
    "text_added": "input",
    "text_removed": "input",
    "cache_reads": "cache",
    "cache_writes": "cache",
    "output_text": "output",
    "tool_arguments": "output",
    "reasoning": "output",
}
_ROUNDING_ERROR = 1e-10


@dataclass(frozen=True, slots=True)
class CostCause:
    """A CostCause is one reason why run A cost more than run B or, if `cost` is negative, less."""

    what: str
    """A name such as `text_added` or `cache_reads`. `price` is the same tokens at another price."""
    cost: float

    @property
    def driver(self) -> str:
        """Return the broader cause (`input`, `cache` or `output`) that this is part of, or else `what`."""
        return _DRIVERS.get(self.what, self.what)


class CostSum:
    """A CostSum adds up the causes of a difference in cost.

    Where A has more or fewer tokens of something than B, the surplus costs what its run paid for such tokens
    on average. The tokens that both runs have can differ in cost only through the cache or the price.
    """

    def __init__(self) -> None:
        self._costs: defaultdict[str, float] = defaultdict(float)
        self._output: defaultdict[tuple[str, str], tuple[Amount, Amount]] = defaultdict(
            lambda: (Amount(), Amount())
        )

    def add_input(self, a: Amount, b: Amount) -> float:
        """Take in one text, or one cause's texts, as each run sent it. Return the cost of the surplus."""
        surplus = _surplus(a, b).cost
        if a.tokens != b.tokens:
            self._costs["text_added" if a.tokens > b.tokens else "text_removed"] += surplus
        if a.uncached_cost > 0 and b.uncached_cost > 0:
            # At the lower of the two prices, so that a change of model is not put down to the cache.
            shared = min(a.tokens, b.tokens) * min(a.uncached_cost / a.tokens, b.uncached_cost / b.tokens)
            writes = a.write_surcharge / a.uncached_cost - b.write_surcharge / b.uncached_cost
            reads = a.cost / a.uncached_cost - b.cost / b.uncached_cost - writes
            self._costs["cache_writes"] += shared * writes
            self._costs["cache_reads"] += shared * reads
        return surplus

    def add_output(self, a: Tally, b: Tally) -> None:
        """Take in the output and the other charges of one sample of each run."""
        for side, tally in enumerate((a, b)):
            for what, cost in tally.charges.items():
                self._costs[what] += -cost if side else cost
            for key, amount in tally.output.items():
                self._output[key][side].add(amount)

    def causes(self, difference: float) -> tuple[CostCause, ...]:
        """Return the causes of this difference in cost, largest first."""
        # Each model's output cancels against its own first, so that a mix of models is no change of price.
        left: defaultdict[str, tuple[Amount, Amount]] = defaultdict(lambda: (Amount(), Amount()))
        for (what, _), (a, b) in self._output.items():
            surplus = _surplus(a, b)
            left[what][surplus.tokens < 0].add(surplus, -1 if surplus.tokens < 0 else 1)
        costs = self._costs | {what: _surplus(*sides).cost for what, sides in left.items()}
        costs["price"] = difference - sum(costs.values())
        kept = {what: round(cost, 12) for what, cost in costs.items() if abs(cost) > _ROUNDING_ERROR}
        order = sorted(kept, key=lambda what: (-abs(kept[what]), what))
        if order:
            kept[order[0]] = round(difference - sum(kept[what] for what in order[1:]), 12)
        return tuple(CostCause(what, kept[what]) for what in order)


def main_driver(causes: Sequence[CostCause]) -> str:
    """Return the broader cause that adds most to the difference."""
    by_driver: defaultdict[str, float] = defaultdict(float)
    for cause in causes:
        by_driver[cause.driver] += cause.cost
    difference = sum(by_driver.values())
    return max(by_driver, key=lambda driver: by_driver[driver] * difference, default="input")


def _surplus(a: Amount, b: Amount) -> Amount:
    """Return A's tokens less B's, with their cost at the mean rate of the run that has more of them."""
    tokens = a.tokens - b.tokens
    if a.tokens * b.tokens <= 0:  # nothing is shared; unexplained tokens can be negative
        return Amount(tokens, cost=a.cost - b.cost)
    more = a if abs(a.tokens) >= abs(b.tokens) else b
    return Amount(tokens, cost=more.cost * tokens / more.tokens)
