"""This module compares a call's bill with the cache's rules, to say why it read less than it could have."""

from dataclasses import dataclass, replace

from agtrace.billing.cache.history import FEWEST_MISSED
from agtrace.billing.cache.prediction import CacheMiss
from agtrace.explain.calls import ExplainedCall

_BREAKS = ("changed", "setting", "expired", "look_back", "concurrent")
_COUNTING_ERROR = 0.25
"""A prediction is counted, so a bill that reads this much less is not yet evidence of a miss."""


@dataclass(frozen=True, slots=True)
class MissedCache:
    """A MissedCache is the text that was sent before, and that a call did not read from the cache."""

    misses: tuple[CacheMiss, ...]
    """The misses that the requests explain, in billed tokens and without any that the bill disproves."""
    unexplained_tokens: int
    """The tokens that the rules allowed the call to read, and that its bill did not."""

    @property
    def broke(self) -> bool:
        """Return whether a cached prefix was lost, as opposed to text that was never cached."""
        return bool(self.unexplained_tokens) or any(miss.reason in _BREAKS for miss in self.misses)


def missed_cache(call: ExplainedCall) -> MissedCache:
    """Return what the call failed to read from the prompt cache, and why."""
    if call.call.exchange.span_lacks:  # the cause may be a mark or a setting that the trace left out
        return MissedCache((), 0)
    predicted, read = call.pricing.cache, call.bill.usage.cache_read_tokens
    # Predictions are in counted tokens, and the provider's own tokenizer may differ.
    scale = min(2.0, call.input_tokens / max(1, call.call.counted_input_tokens))
    misses, start = [], round(predicted.read_tokens * scale)
    for miss in predicted.misses:
        end = min(start + round(miss.tokens * scale), call.input_tokens)
        # A call from outside the run may have cached the text after all.
        if read < (start + end) / 2 and end - max(start, read) >= FEWEST_MISSED:
            misses.append(replace(miss, tokens=end - max(start, read)))
        start = end
    return MissedCache(tuple(misses), unexplained_shortfall(call))


def unexplained_shortfall(call: ExplainedCall) -> int:
    """Return the tokens that the cache's rules allowed a call to read and that its bill did not."""
    # A setting or a tool that a span leaves out may be why the cache was missed.
    if call.bill.basis != "billed" or call.call.exchange.span_lacks:
        return 0
    scale = min(1, call.input_tokens / max(1, call.call.counted_input_tokens))
    allowed, read = round(call.pricing.cache.read_tokens * scale), call.bill.usage.cache_read_tokens
    return allowed - read if read < allowed * (1 - _COUNTING_ERROR) else 0
