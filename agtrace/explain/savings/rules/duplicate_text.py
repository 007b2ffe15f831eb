"""This rule finds text that one request holds twice."""

from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.waste import DoubledSum
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import count, quoted

_NOUNS = {
    "instructions": "the instructions",
    "user": "a user's message",
    "tool_result": "a tool result",
    "tool_schema": "a tool's schema",
}


class DuplicateText(Rule):
    """DuplicateText proposes to keep only the first copy."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._sum = DoubledSum()

    def add(self, explained: ExplainedCall) -> None:
        self._sum.add(explained)

    def proposals(self) -> Iterator[Proposal]:
        if not (found := [doubled for doubled in self._sum.doubled() if doubled.again_as != "assistant"]):
            return
        most = found[0]
        first, again = (_NOUNS.get(kind, "a message") for kind in (most.first_as, most.again_as))
        if most.is_within:
            cause = f"One {first.removeprefix('a ').removeprefix('the ')} holds its data twice"
            cause = "The instructions hold the same text twice" if most.first_as == "instructions" else cause
        else:
            cause = f"The same text is sent twice, in {first}" + f" and in {again}" * (first != again)
        text = f"{cause}: {most.tokens:,} extra tokens in {count(most.calls, 'call')}. Send it once."
        saving = Saving("duplicate_text", None, text, most.source, True, evidence=(quoted(most.text),))
        yield Proposal(saving, sum(doubled.tokens for doubled in found), [WhatIf(drop_duplicates=True)])


RULE = DuplicateText
