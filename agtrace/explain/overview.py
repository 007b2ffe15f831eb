"""This module sums up one run for a view: what it cost, where that went, and what would save most."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agtrace.billing.bill import BILL_ITEMS
from agtrace.billing.prices import BillItem, Prices
from agtrace.cassettes.run import Run
from agtrace.explain.agents import Agent, AgentSum
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.run import RunReader
from agtrace.explain.savings.finder import SavingsFinder
from agtrace.explain.savings.saving import Saving
from agtrace.explain.shares import Share, ShareSum
from agtrace.explain.tool_groups import ToolGroup, tool_groups
from agtrace.explain.totals import Totals

_COSTLIEST_CALLS = 10
_SHORT_RUN = 5
"""The most attempts that a run may have for an overview to keep them whole."""
_REPLY_CHARACTERS = 200
_MOST_UNPRICED = 0.1


@dataclass(frozen=True, slots=True)
class BillLine:
    """A BillLine is one line of a run's bill, such as its cache reads."""

    item: BillItem
    tokens: int | None
    """None for a line that is not for tokens of its own, such as fees."""
    cost: float


@dataclass(slots=True)
class ToolShare:
    """A ToolShare is what one group of tools added to the prompts of a run."""

    group: ToolGroup
    schema_tokens: int = 0
    result_tokens: int = 0
    cost: float = 0.0
    called: Counter[str] = field(default_factory=Counter)
    """How often the model called each of the tools."""
    builtin: bool = False
    """Whether the provider runs the tool."""

    @property
    def tokens(self) -> int:
        """Return the input tokens of the schemas and the results, over all calls."""
        return self.schema_tokens + self.result_tokens


@dataclass(frozen=True, slots=True)
class CallSummary:
    """A CallSummary is as much of a call as it takes to give it one line."""

    number: int
    agent: int
    """A position in `Overview.agents`, if there are any."""
    totals: Totals
    largest_line: BillLine | None
    """The line of its bill that cost most, if it has a price."""
    reply: str
    """The tools that it called, or else the start of its text."""


@dataclass(slots=True)
class Conversation:
    """A Conversation is a series of calls, each of which continues the one before."""

    sample: str
    agent: int
    """The agent of its first call, as a position in `Overview.agents` if there are any."""
    calls: list[int] = field(default_factory=list)
    """The numbers of its calls."""
    input_tokens: list[int] = field(default_factory=list)
    """The size of each of those calls."""


@dataclass(frozen=True, slots=True)
class Overview:
    """An Overview is all that a view says of one run as a whole.

    Lists of what cost something are largest first: in dollars if `by_cost`, and otherwise in tokens.
    """

    totals: Totals
    by_cost: bool
    """Whether the run cost something, and at least 90% of its input has a price."""
    unpriced_tokens: int
    """The input tokens that have no rates. The dollars of tools and authors leave them out."""
    bill: list[BillLine]
    """In the order of a bill, without the lines that are empty. Their costs sum to `totals.known_cost`."""
    agents: list[Agent]
    """In the order of their first calls. Empty unless there are several."""
    models: list[Totals]
    tools: list[ToolShare]
    authors: list[Share]
    """The input by kind and author, with all tools together. Their tokens sum to the run's input tokens."""
    costliest_calls: list[CallSummary]
    conversations: list[Conversation]
    """In the order of their first calls."""
    savings: list[Saving]
    masks: list[str]
    """The masks stored with the run. A replay does not notice changes in what they cover."""
    attempts: list[ExplainedCall | FailedAttempt]
    """Every attempt of a short run. Empty for any other."""

    def __repr__(self) -> str:
        return f"<Overview of {self.totals.name!r}: {self.totals.brief}>"

    @property
    def has_dollars(self) -> bool:
        """Return whether the bill's lines have dollars worth showing."""
        return self.by_cost or self.totals.cost is not None

    def weight(self, totals: Totals) -> float:
        """Return the figure by which these totals are ranked: their dollars, or else their input tokens."""
        return _weight(totals, self.by_cost)

    def agent_name(self, position: int) -> str:
        """Return the name of the agent at this position, or nothing if agents are not told apart."""
        return self.agents[position].name if self.agents else ""


class OverviewSum:
    """An OverviewSum is shown each attempt that a reader yields, and keeps none of a long run's text."""

    def __init__(self, reader: RunReader, *, savings: bool = True) -> None:
        self._reader = reader
        self._savings = SavingsFinder(reader) if savings else None
        self._agents, self._shares = AgentSum(), ShareSum()
        self._costs: defaultdict[BillItem, float] = defaultdict(float)
        self._models: defaultdict[str, Totals] = defaultdict(Totals)
        self._called: Counter[str] = Counter()
        self._conversations: dict[tuple[str, int], Conversation] = {}
        self._costliest: dict[bool, list[tuple[float, int, CallSummary]]] = {True: [], False: []}
        """Heaps of the costliest calls by cost and by tokens, since the next call may have no price."""
        self._attempts: list[ExplainedCall | FailedAttempt] = []
        self._unpriced_tokens = 0

    def add(self, attempt: ExplainedCall | FailedAttempt) -> None:
        """Take in the run's next attempt."""
        if self._savings:
            self._savings.add(attempt)
        if len(self._attempts) <= _SHORT_RUN:
            self._attempts.append(attempt)
        if isinstance(attempt, ExplainedCall):
            self._add_call(attempt)

    def _add_call(self, call: ExplainedCall) -> None:
        agent, items = self._agents.add(call), call.cost_items
        self._shares.add(call)
        self._unpriced_tokens += 0 if call.rates else call.input_tokens
        for item, cost in items.items():
            self._costs[item] += cost
        self._models[call.bill.model] += call.totals
        self._called.update(tool.name for tool in call.call.reply.tool_calls)
        key = call.sample, call.conversation
        conversation = self._conversations.setdefault(key, Conversation(call.sample, agent))
        conversation.calls.append(call.number)
        conversation.input_tokens.append(call.input_tokens)
        for by_cost, heap in self._costliest.items():
            rank = _weight(call.totals, by_cost), -call.number
            if len(heap) < _COSTLIEST_CALLS:
                heapq.heappush(heap, (*rank, _summary(call, agent)))
            elif rank > heap[0][:2]:
                heapq.heapreplace(heap, (*rank, _summary(call, agent)))

    def overview(self) -> Overview:
        """Return the overview of the attempts so far."""
        totals, shares = self._reader.totals(), self._shares.shares()
        by_cost = totals.known_cost > 0 and self._unpriced_tokens <= _MOST_UNPRICED * totals.input_tokens

        def size(share: Share | ToolShare) -> float:
            return -abs(share.cost if by_cost else share.tokens)

        return Overview(
            totals=totals,
            by_cost=by_cost,
            unpriced_tokens=self._unpriced_tokens,
            bill=list(_bill(totals, self._costs)),
            agents=self._agents.agents(),
            models=sorted(self._models.values(), key=lambda model: -_weight(model, by_cost)),
            tools=sorted(_tools(shares, self._called), key=size),
            authors=sorted((share for share in self._shares.with_tools_together() if share.tokens), key=size),
            costliest_calls=[summary for *_, summary in sorted(self._costliest[by_cost], reverse=True)],
            conversations=list(self._conversations.values()),
            savings=self._savings.savings() if self._savings else [],
            masks=self._reader.run.manifest.masks,
            attempts=self._attempts if len(self._attempts) <= _SHORT_RUN else [],
        )


def overview(run: Run, prices: Prices | None = None, *, savings: bool = True) -> Overview:
    """Return the overview of a run, from one pass over its calls."""
    reader = RunReader(run, prices)
    total = OverviewSum(reader, savings=savings)
    for attempt in reader.attempts():
        total.add(attempt)
    return total.overview()


def _weight(totals: Totals, by_cost: bool) -> float:
    return totals.known_cost if by_cost else totals.input_tokens


def _bill(totals: Totals, costs: dict[BillItem, float]) -> Iterator[BillLine]:
    cached = totals.cache_read_tokens + totals.cache_write_tokens
    tokens: dict[BillItem, int] = {
        "fresh_input": max(0, totals.input_tokens - cached),
        "cache_reads": totals.cache_read_tokens,
        "cache_writes": totals.cache_write_tokens,
        "output": totals.output_tokens - totals.reasoning_tokens,
        "reasoning": totals.reasoning_tokens,
    }
    for item in BILL_ITEMS:
        if (cost := round(costs.get(item, 0.0), 12)) or tokens.get(item):
            yield BillLine(item, tokens.get(item), cost)


def _summary(call: ExplainedCall, agent: int) -> CallSummary:
    reply = call.call.reply
    lines = _bill(call.totals, call.cost_items) if call.cost and call.rates else ()
    said = ", ".join(tool.name for tool in reply.tool_calls) or reply.text
    largest = max(lines, key=lambda line: line.cost, default=None)
    return CallSummary(call.number, agent, call.totals, largest, said[:_REPLY_CHARACTERS])


def _tools(shares: list[Share], called: Counter[str]) -> list[ToolShare]:
    of_tools = [share for share in shares if share.tool and share.tokens]
    groups = list(map(ToolShare, tool_groups(share.tool for share in of_tools)))
    by_tool = {tool: found for found in groups for tool in found.group.tools}
    for share in of_tools:
        found = by_tool[share.tool]
        found.cost += share.cost
        found.builtin |= share.part.kind == "builtin_tool"
        if share.part.kind == "tool_schema":
            found.schema_tokens += share.tokens
        else:
            found.result_tokens += share.tokens
    for tool in by_tool.keys() & called.keys():
        by_tool[tool].called[tool] = called[tool]
    return groups
