"""This rule finds text that a framework adds to the prompt without being asked."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.cassettes.run import Run
from agtrace.cassettes.sources import Source
from agtrace.explain.adapter_advice import StoredAdvice, stored_advice
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import quoted

_MOST_FILES = 3
_FEWEST_TOKENS_A_CALL = 50
_GENERAL_ADVICE = "Keep the parts of its template that give your tools, your instructions and how to reply."


class FrameworkText(Rule):
    """FrameworkText proposes to drop what each of a framework's files writes."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._tokens: defaultdict[str, Counter[Source]] = defaultdict(Counter)
        self._calls: Counter[str] = Counter()
        self._texts: dict[Source, str] = {}
        self._advice: tuple[StoredAdvice, ...] = ()
        self._advice_by_file: dict[str, str] = {}

    def begin(self, run: Run) -> None:
        self._advice = stored_advice(run.manifest.about)

    def add(self, explained: ExplainedCall) -> None:
        files = set()
        for part in explained.parts:
            if part.origin == "framework" and part.source and not part.kind.endswith("_schema"):
                self._tokens[part.source.file][part.source] += part.tokens
                files.add(part.source.file)
                if part.source not in self._texts:
                    self._texts[part.source] = quoted(part.text)
                    for advice in self._advice:
                        if advice.shrinks(part.kind, part.text):
                            self._advice_by_file[part.source.file] = advice.text
        self._calls.update(files)

    def proposals(self) -> Iterator[Proposal]:
        for file in sorted(self._tokens, key=lambda file: -self._tokens[file].total())[:_MOST_FILES]:
            ((source, _),), tokens = self._tokens[file].most_common(1), self._tokens[file].total()
            if (each := round(tokens / self._calls[file])) >= _FEWEST_TOKENS_A_CALL:
                text = (
                    f"{source.package or 'A framework'} adds {each:,} tokens of its own text to a call. "
                    "The figure is for none of it, which is the most that shortening it can save. "
                    + self._advice_by_file.get(file, _GENERAL_ADVICE)
                )
                saving = Saving("framework_text", None, text, source, True, evidence=(self._texts[source],))
                yield Proposal(saving, tokens, [WhatIf(drop_text=(file,))])


RULE = FrameworkText
