"""This rule finds requests that were paid for, answered in full, and then sent again."""

from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Misses, Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.requests import RepeatFinder
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import count


class RepeatedRequests(Rule):
    """RepeatedRequests proposes to use the first reply again."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._finder, self._repeats = RepeatFinder(), Misses()

    def add(self, explained: ExplainedCall) -> None:
        if self._finder.is_repeat(explained.sample, explained.call):
            self._repeats.add(
                explained.input_tokens + explained.output_tokens, f"the first is {explained.place}"
            )

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"{count(self._repeats.calls, 'call')} repeated a request that had already been paid "
            "for and answered. Use the first reply again, unless you want another sample."
        )
        saving = Saving("repeated_requests", None, text, evidence=self._repeats.evidence)
        yield Proposal(saving, self._repeats.tokens, [WhatIf(drop_repeats=True)])


RULE = RepeatedRequests
