"""This module adds to a sample's totals what only the whole sample shows: its ending and its cost alone."""

from dataclasses import replace

from agtrace.cassettes.sample import SampleRecord
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.cost_alone import AlonePricer
from agtrace.explain.endings import EndingFinder, reason_for
from agtrace.explain.totals import Totals


class SampleSum:
    """A SampleSum is shown the attempts of one sample in order. All the samples of a run share one pricer."""

    def __init__(self, record: SampleRecord | None, pricer: AlonePricer) -> None:
        self._record, self._pricer = record, pricer
        self.endings = EndingFinder()
        self._apis: dict[str, None] = {}
        pricer.start_sample(record)

    def add(self, attempt: ExplainedCall | FailedAttempt) -> None:
        """Look at the next attempt, whatever its outcome."""
        call = attempt.call
        if call.api != "embeddings":
            self._apis[call.api] = None
        if self._record:
            self.endings.add(call)
            if isinstance(attempt, ExplainedCall):
                self._pricer.add(attempt)

    def completed(self, of_calls: Totals) -> Totals:
        """Return the sample's totals, given the sum of its calls' totals."""
        if not (record := self._record):
            return replace(of_calls, apis=tuple(self._apis))
        ending = self.endings.ending(record)
        return replace(
            of_calls,
            apis=tuple(self._apis),
            cost_alone=self._pricer.sample_cost(),
            outage_cost=of_calls.known_cost if ending == "outage" else 0.0,
            tool_calls=record.tool_calls,
            outcomes={ending: 1},
            error=reason_for(ending, record),
        )
