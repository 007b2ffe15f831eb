"""This module reads a run once, for what changed at each call and for its agents' spending and savings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.agents import Agent, AgentSum
from agtrace.explain.call_changes import CallChanges, changes_since
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.run import RunReader
from agtrace.explain.savings.finder import SavingsFinder
from agtrace.explain.savings.saving import Saving
from agtrace.explain.shares import ShareSum
from agtrace.explain.split_pieces import PieceSplitter
from agtrace.explain.totals import Totals

_REMEMBERED_CALLS = 64


class CallInContext(NamedTuple):
    """A CallInContext is a billed call with its place in the run."""

    explained: ExplainedCall
    agent: int
    """The position of its agent in `RunFindings.spending`."""
    earlier: ExplainedCall | None
    """The call before it in its conversation or, if it opens one, its agent's last call in the sample."""
    splitter: PieceSplitter

    @property
    def changes(self) -> CallChanges | None:
        """Return what changed since the earlier call, if there was one."""
        return changes_since(self.earlier, self.explained, self.splitter) if self.earlier else None


@dataclass(slots=True)
class AgentSpending:
    """An AgentSpending is what one agent's calls used. Its shares and other costs sum to its known cost."""

    output_tokens: int = 0
    reasoning_tokens: int = 0
    shares: ShareSum = field(default_factory=ShareSum)
    """Its input, by group of parts."""
    other_costs: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The dollars of `output`, `reasoning` and `other`, which is fees and all else that is not text."""

    def add(self, call: ExplainedCall) -> None:
        """Add one of the agent's calls."""
        self.output_tokens += call.totals.output_tokens
        self.reasoning_tokens += call.totals.reasoning_tokens
        self.shares.add(call)
        items = call.cost_items
        output = {name: items.get(name, 0.0) for name in ("output", "reasoning")}
        prompt = call.rates.prefix_cost(call.input_tokens, call.bill.usage) if call.rates else 0.0
        other = (call.cost or 0.0) - prompt - sum(output.values())
        for name, cost in (*output.items(), ("other", other)):
            self.other_costs[name] += cost


class RunFindings(NamedTuple):
    """RunFindings are what an analysis found in a whole run."""

    totals: Totals
    agents: list[Agent]
    spending: dict[int, AgentSpending]
    """By the agent's position in `agents`, if that tells any apart."""
    savings: list[Saving]


class RunAnalysis:
    """A RunAnalysis yields a run's calls sample by sample, and adds them up as it goes."""

    def __init__(self, run: Run, prices: Prices) -> None:
        self.run, self.reader = run, RunReader(run, prices)
        self.splitter = PieceSplitter()
        self._agents, self._savings = AgentSum(), SavingsFinder(self.reader)
        self._spending: defaultdict[int, AgentSpending] = defaultdict(AgentSpending)

    def read_sample(self, key: str) -> Iterator[CallInContext | FailedAttempt]:
        """Yield the attempts of one sample. Read each sample once, in the run's order."""
        latest: LRUCache[tuple[str, int], ExplainedCall] = LRUCache(_REMEMBERED_CALLS)
        for attempt in self.reader.attempts([key]):
            self._savings.add(attempt)
            if isinstance(attempt, FailedAttempt):
                yield attempt
                continue
            agent = self._agents.add(attempt)
            self._spending[agent].add(attempt)
            conversation, of_agent = ("conversation", attempt.conversation), ("agent", agent)
            yield CallInContext(
                attempt, agent, latest.get(conversation) or latest.get(of_agent), self.splitter
            )
            latest[conversation] = latest[of_agent] = attempt

    def findings(self) -> RunFindings:
        """Return the findings, once every sample has been read. Pricing the savings reads the run again."""
        return RunFindings(
            self.reader.totals(), self._agents.agents(), self._spending, self._savings.savings()
        )
