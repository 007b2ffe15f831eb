"""This module prices a task's run as if it had the provider's prompt cache to itself.

A bill depends on luck: of two frameworks that send one prompt, the first pays and the second reads the cache.
The cost alone depends only on the requests and replies, so runs are compared by it. It is always counted.
"""

import math
from dataclasses import replace

from agtrace.billing.cache.prediction import CachePrediction
from agtrace.billing.cache.rules import rules_for
from agtrace.billing.cache.simulator import CacheSimulator
from agtrace.billing.drift import scale_to_bill
from agtrace.cassettes.sample import SampleRecord
from agtrace.explain.calls import ExplainedCall


class AlonePricer:
    """An AlonePricer gives each sample of one run its cost alone. Show it the samples in the run's order.

    The tokens are those billed. Which of them are cached follows the provider's rules, for a cache that
    starts empty and never expires, and for calls that follow one another. So the first sample shown pays for
    a prefix that all of them share, whichever was recorded first.
    """

    def __init__(self) -> None:
        self._cache = CacheSimulator(timed=False, finds_changes=False)
        self._costs: list[float | None] | None = None

    def start_sample(self, record: SampleRecord | None) -> None:
        """Begin a sample. One that did not run to its end has no cost, and leaves nothing in the cache."""
        self._costs = [] if record and record.ran_to_its_end else None

    def add(self, explained: ExplainedCall) -> None:
        """Price the sample's next call."""
        if self._costs is not None:
            self._costs.append(self._cost(explained))

    def sample_cost(self) -> float | None:
        """Return the sample's dollars, or None if it did not run to its end or a call has no price."""
        if self._costs is None or None in self._costs:
            return None
        return round(math.fsum(filter(None, self._costs)), 12)

    def _cost(self, explained: ExplainedCall) -> float | None:
        call, bill, usage = explained.call, explained.bill, explained.bill.usage
        rules = rules_for(call)
        is_cacheable = rules and usage.input_tokens >= rules.minimum
        cached = self._cache.send(call, scale_to_bill(call, usage)) if is_cacheable else CachePrediction()
        if not bill.rates or bill.gaps:
            return None
        usage = cached.applied_to(usage)
        if usage.media:
            share = usage.cache_read_tokens / max(1, usage.input_tokens)
            media = (replace(kind, cache_read_tokens=int(kind.input_tokens * share)) for kind in usage.media)
            usage = replace(usage, media=tuple(media))
        # A cost that the reply states is left aside, because it was for the cache as the call found it.
        tokens = 0.0 if call.reply.charges.waived else sum(bill.rates.items(usage).values())
        return tokens + bill.fees + bill.other_attempts
