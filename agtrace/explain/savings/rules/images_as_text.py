"""This rule finds images that are sent as base64 text."""

from collections import Counter
from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.edits.results import without_images
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import largest_names
from agtrace.memo import remembered


class ImagesAsText(Rule):
    """ImagesAsText proposes to send each as an image."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._share = remembered(lambda text: 1 - len(without_images(text)[0]) / len(text))
        self._tokens: Counter[str] = Counter()
        self._largest = 0

    def add(self, explained: ExplainedCall) -> None:
        for piece in explained.call.pieces:
            if (
                piece.tokens > 100
                and piece.kind in ("tool_result", "user", "instructions")
                and (share := self._share(piece.text))
            ):
                self._tokens[f"the result of {piece.name}" if piece.name else "a message"] += round(
                    piece.tokens * share
                )
                self._largest = max(self._largest, round(piece.tokens * share))

    def proposals(self) -> Iterator[Proposal]:
        text = (
            f"An image is sent as base64 text, of up to {self._largest:,} tokens, in "
            f"{largest_names(self._tokens)}. The model cannot see it that way. Send it as an image."
        )
        saving = Saving("image_as_text", None, text, changes_prompt=True)
        yield Proposal(saving, self._tokens.total(), [WhatIf(decode_images=True)])


RULE = ImagesAsText
