"""This module reads a run once, for what changed at each call and for its agents' spending and savings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from cachetools import LRUCache

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.explain.agents import AgentSum
from agtrace.explain.call_changes import CallChanges, changes_since
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.run import RunReader
from agtrace.explain.savings.finder import SavingsFinder
from agtrace.explain.shares import ShareSum
from agtrace.explain.split_pieces import PieceSplitter
from agtrace.explain.totals import Totals

_REMEMBERED_CALLS = 64


@dataclass(frozen=True, slots=True)
class CallInContext:
    """A CallInContext is a billed call with its place in the run."""

    explained: ExplainedCall
    agent: int
    """The position of its agent in `RunAnalysis.spending`."""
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

    totals: Totals = field(default_factory=Totals)
    shares: ShareSum = field(default_factory=ShareSum)
    """Its input, by group of parts."""
    other_costs: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The dollars of `output`, `reasoning` and `other`, which is fees and all else that is not text."""

    def add(self, call: ExplainedCall) -> None:
        """Add one of the agent's calls."""
        self.totals += call.totals
        self.shares.add(call)
        items = call.cost_items
        output = {name: items.get(name, 0.0) for name in ("output", "reasoning")}
        prompt = call.rates.prefix_cost(call.input_tokens, call.bill.usage) if call.rates else 0.0
        other = (call.cost or 0.0) - prompt - sum(output.values())
        for name, cost in (*output.items(), ("other", other)):
            self.other_costs[name] += cost


class RunAnalysis:
    """A RunAnalysis yields a run's calls sample by sample, and adds them up as it goes."""

    def __init__(self, run: Run, prices: Prices) -> None:
        self.run, self.reader = run, RunReader(run, prices)
        self.shares, self.agents = ShareSum(), AgentSum()
        self.splitter = PieceSplitter()
        self.savings = SavingsFinder(self.reader)
        self.spending: defaultdict[int, AgentSpending] = defaultdict(AgentSpending)
        """By the agent's position in `agents.agents()`, if that tells any apart."""

    def read_sample(self, key: str) -> Iterator[CallInContext | FailedAttempt]:
        """Yield the attempts of one sample. Read each sample once, in the run's order."""
        latest: LRUCache[tuple[str, int], ExplainedCall] = LRUCache(_REMEMBERED_CALLS)
        for attempt in self.reader.attempts([key]):
            self.savings.add(attempt)
            if isinstance(attempt, FailedAttempt):
                yield attempt
                continue
            agent = self.agents.add(attempt)
            self.shares.add(attempt)
            self.spending[agent].add(attempt)
            conversation, of_agent = ("conversation", attempt.conversation), ("agent", agent)
            yield CallInContext(
                attempt, agent, latest.get(conversation) or latest.get(of_agent), self.splitter
            )
            latest[conversation] = latest[of_agent] = attempt
