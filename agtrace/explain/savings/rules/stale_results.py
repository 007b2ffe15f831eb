"""This rule finds old tool results that every later call sends again."""

from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.options import WhatIf

_KEPT_RESULTS = 5
_FEWEST_TOKENS_A_CALL = 1000


class StaleResults(Rule):
    """StaleResults proposes to clear old results. That breaks a cached prefix, so it may not pay."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._tokens = self._most = 0

    def add(self, explained: ExplainedCall) -> None:
        sizes = [piece.tokens for piece in explained.call.pieces if piece.kind == "tool_result"]
        if (old := sum(sizes[:-_KEPT_RESULTS])) >= _FEWEST_TOKENS_A_CALL:
            self._tokens, self._most = self._tokens + old, max(self._most, old)

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"Old tool results are sent again on every turn, up to {self._most:,} tokens a call. "
            f"Clear all but the last {_KEPT_RESULTS}. This works against caching the conversation."
        )
        saving = Saving("stale_results", None, text, changes_prompt=True)
        yield Proposal(saving, self._tokens, [WhatIf(keep_results=_KEPT_RESULTS)])


RULE = StaleResults
