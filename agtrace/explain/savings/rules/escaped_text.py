"""This rule finds text that is inflated by escapes, as when JSON is written in ASCII or encoded twice."""

from collections import Counter
from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.results import unescaped
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import largest_names, quoted
from agtrace.memo import remembered


class EscapedText(Rule):
    """EscapedText proposes to send the characters themselves."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._escapes = remembered(lambda text: text.count("\\") if unescaped(text) != text else 0)
        self._by_place: Counter[str] = Counter()
        self._example = (0, "")

    def add(self, explained: ExplainedCall) -> None:
        for piece in explained.call.pieces:
            if piece.kind in ("tool_result", "user", "instructions") and (
                escapes := self._escapes(piece.text)
            ):
                self._by_place[f"results of {piece.name}" if piece.name else "messages"] += escapes
                if escapes > self._example[0]:
                    self._example = escapes, piece.text[max(0, piece.text.index("\\") - 16) :][:100]

    def proposals(self) -> Iterator[Proposal]:
        example = self._example[1]
        advice = (
            "Write JSON with ensure_ascii=False."
            if "\\u" in example
            else "Send plain text, not text inside JSON."
        )
        text = f"Escapes inflate the text in {largest_names(self._by_place)}. {advice}"
        saving = Saving("escaped_text", None, text, changes_prompt=True, evidence=(quoted(example),))
        yield Proposal(saving, 2 * self._by_place.total(), [WhatIf(unescape=True)])


RULE = EscapedText
