"""This rule finds tool results that are much larger than the rest of a turn."""

from collections import Counter
from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.copies import held_once
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.results import unescaped, without_images
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import largest_names
from agtrace.memo import remembered

_LARGE_TOKENS = 3000
_TRIMMED_TOKENS = 2000


class LargeResults(Rule):
    """LargeResults proposes a limit on results. It leaves to other rules those that are large by mistake."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._excess: Counter[str] = Counter()
        self._largest = 0
        self._has_other_cause = remembered(
            lambda text: (
                min(map(len, (without_images(text)[0], held_once(text), unescaped(text)))) < 0.7 * len(text)
            )
        )

    def add(self, explained: ExplainedCall) -> None:
        for piece in explained.call.pieces:
            if (
                piece.tokens >= _LARGE_TOKENS
                and piece.kind == "tool_result"
                and not self._has_other_cause(piece.text)
            ):
                self._excess[piece.name] += piece.tokens - _TRIMMED_TOKENS
                self._largest = max(self._largest, piece.tokens)

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"Results of {largest_names(self._excess)} are large, up to {self._largest:,} tokens, and "
            f"every later call sends them again. Cut or page them at {_TRIMMED_TOKENS:,} tokens."
        )
        saving = Saving("large_results", None, text, changes_prompt=True)
        yield Proposal(saving, self._excess.total(), [WhatIf(trim_results=_TRIMMED_TOKENS)])


RULE = LargeResults
