"""This module finds the settings that a task's run asked for, and that its requests do not carry.

It reads only the run, so it works for any adapter, and for runs of any age.
"""

from collections import Counter
from dataclasses import dataclass

from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord

_SAMPLING = ("temperature", "top_p", "max_tokens", "seed")


@dataclass(frozen=True, slots=True)
class DroppedSetting:
    """A DroppedSetting is one that a framework was given, and left out of its requests or changed."""

    name: str
    """A sampling setting, or `output_schema`."""
    asked: float | None
    """The value that the framework was given. It is None for the output schema."""
    sent: float | None
    """The value that it sent instead, if any."""
    calls: int
    """How many calls went without the value asked for."""


class DroppedSettingsFinder:
    """A DroppedSettingsFinder is shown a run's calls, sample by sample, and then lists what they lack."""

    def __init__(self, run: Run) -> None:
        stored = run.manifest.settings if run.kind == "task" else {}
        self._asked = {name: stored[name] for name in _SAMPLING if isinstance(stored.get(name), int | float)}
        self._calls: Counter[tuple[str, float | None]] = Counter()
        self._schema_was_sent = False
        self._calls_without_schema = 0

    def add(self, call: CountedCall, record: SampleRecord | None) -> None:
        """Look at the next billed call of a sample."""
        if not record or call.api == "embeddings":
            return
        for name, asked in self._asked.items():
            if (sent := call.settings.get(name)) != asked:
                self._calls[name, sent if isinstance(sent, int | float) else None] += 1
        # Some frameworks send the schema only in their last call, which a failed sample may never reach.
        if record.outcome == "answered" and record.given.get("output_schema") and not self._schema_was_sent:
            self._schema_was_sent = _tells_of_schema(call, record)
            self._calls_without_schema += 1

    def end_sample(self) -> None:
        """Note the output schema as dropped, if no call of this sample told the model of it."""
        if self._calls_without_schema and not self._schema_was_sent:
            self._calls["output_schema", None] += self._calls_without_schema
        self._schema_was_sent, self._calls_without_schema = False, 0

    def found(self) -> tuple[DroppedSetting, ...]:
        """Return each setting that was dropped, once for each value that was sent in its place."""
        return tuple(
            DroppedSetting(name, self._asked.get(name), sent, calls)
            for (name, sent), calls in self._calls.items()
        )


def _tells_of_schema(call: CountedCall, record: SampleRecord) -> bool:
    """Return whether a call carries the output schema: as the API's own, as a tool, or in its text.

    A run keeps the schema's name and descriptions, and the answer shows its fields.
    """
    if call.prompt.output:
        return True
    text = "\n".join(piece.text for piece in call.pieces if piece.kind not in ("assistant", "tool_result"))
    for own in (*record.given.get("user", ()), *record.given.get("instructions", ())):
        text = text.replace(own, "")
    has_fields = isinstance(record.answer, dict) and all(field in text for field in record.answer)
    return has_fields or any(words in text for words in record.given["output_schema"])
