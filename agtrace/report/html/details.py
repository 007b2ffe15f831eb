"""This module stores the runs' samples, calls and spans in the page, as far as it has room for them."""

from collections import Counter
from itertools import islice

from agtrace.explain.analysis import CallInContext
from agtrace.explain.calls import FailedAttempt
from agtrace.explain.rounds import RoundKeys
from agtrace.otel.spans import read_spans
from agtrace.redaction.redactor import Redactor
from agtrace.report import words
from agtrace.report.html.prompts import PromptStore, RequestStore
from agtrace.report.html.records import Records
from agtrace.report.html.session import call_record
from agtrace.report.text import elided
from agtrace.scoring.survey import Survey

MAX_SAMPLES = 20_000
MAX_CALLS = 30_000
MAX_SPANS = 60_000
"""Each is shared equally among the runs."""

_FULLNESS_LIMITS = {"raw request": 0.45, "prompt": 0.65, "call": 0.78, "sample": 0.83, "span": 0.98}
"""How full the page may be for one more of each. What is least needed stops first. The diffs are stored
between the samples and the spans."""
_MAX_ANSWER, _MAX_REASON = 20_000, 2_000


class RunDetails:
    """RunDetails are one run's samples, calls and spans, as they are stored in the page."""

    def __init__(self, survey: Survey, position: int, records: Records) -> None:
        self._survey, self._position, self._records = survey, position, records
        self._analysis = survey.analyses[position]
        self.run = self._analysis.run
        self.seen: Counter[str] = Counter()
        self.stored: Counter[str] = Counter()
        """How many of each thing in `_FULLNESS_LIMITS` the page holds, out of those `seen`."""
        # A raw request holds settings that no prompt shows, and another tool may have left secrets in them.
        self._requests = RequestStore(records, Redactor() if self.run.kind == "imported" else None)
        self._prompts = PromptStore(records, self._analysis.splitter)

    @property
    def has_room_for_calls(self) -> bool:
        """Return whether any more of the run's calls could be stored."""
        return self._is_within("call", MAX_CALLS) and self._records.fullness < _FULLNESS_LIMITS["call"]

    def store_sample(self, key: str, limits: dict[str, float]) -> None:
        """Read one sample, and store each of its details while the page is less full than its limit."""
        is_listed, calls = self._admit_sample(), []
        for attempt in self._analysis.read_sample(key):
            if self._admit("call", limits, is_listed and self._is_within("call", MAX_CALLS)):
                calls.append(self._records.add("calls", self._call(attempt, limits)))
        if is_listed:
            self._records.add("samples", self._sample(key, calls))

    def store_without_calls(self, key: str) -> None:
        """Store a sample that the survey has read, if there is room."""
        totals = self._analysis.reader.by_sample[key]
        self.seen["call"] += totals.calls + totals.failed_attempts
        if self._admit_sample():
            self._records.add("samples", self._sample(key, []))

    def store_spans(self, limits: dict[str, float]) -> None:
        """Store the run's spans while the page is less full than their limit."""
        spans = read_spans(self.run)
        for span in islice(spans, MAX_SPANS // len(self._survey.analyses)):
            if self._admit("span", limits):
                record = {
                    "run": self._position,
                    "id": elided(str(span.span_id), 32),
                    "parent": elided(str(span.parent_id), 32),
                    "name": elided(str(span.name), 200),
                    "operation": elided(str(span.attributes.get("gen_ai.operation.name", "")), 40),
                    "started": span.started,
                    "seconds": span.seconds,
                    "failed": span.failed,
                }
                self._records.add("spans", record)
        self.seen["span"] += sum(1 for _ in spans)

    def _is_within(self, thing: str, most: int) -> bool:
        return self.stored[thing] < most // len(self._survey.analyses)

    def _admit_sample(self) -> bool:
        return self._admit("sample", _FULLNESS_LIMITS, self._is_within("sample", MAX_SAMPLES))

    def _admit(self, thing: str, limits: dict[str, float], is_wanted: bool = True) -> bool:
        """Count one more of a thing, and return whether it is to be stored."""
        has_room = is_wanted and self._records.fullness < limits[thing]
        self.seen[thing] += 1
        self.stored[thing] += has_room
        return has_room

    def _call(self, attempt: CallInContext | FailedAttempt, limits: dict[str, float]) -> dict[str, object]:
        explained = attempt.explained if isinstance(attempt, CallInContext) else attempt
        record = call_record(attempt, self._records)
        if self._admit("prompt", limits):
            record["prompt"] = self._prompts.store(explained, limits["prompt"])
        # A call that was read from a trace has only the request that agtrace made up from its span.
        if explained.call.exchange.span_lacks is None and self._admit("raw request", limits):
            record["raw"] = self._requests.store(explained.call, limits["raw request"])
            self.stored["raw request"] -= record["raw"] is None
        return record

    def _sample(self, key: str, calls: list[int]) -> dict[str, object]:
        record, text = self.run.samples.get(key), self._records.text
        scored, totals = self._survey.scored_sample(self._position, key), self._analysis.reader.by_sample[key]
        return {
            "run": self._position,
            "key": elided(key, 300),
            "result": elided(str(self._survey.result(self._position, key)), 20),
            "score": scored and scored.value(self._survey.scores[self._position].task.headline),
            "reason": text(scored.reason if scored else record.error if record else "", _MAX_REASON),
            "answer": text(words.as_text(record.answer) if record else "", _MAX_ANSWER),
            "span": record.span_id if record else "",
            "calls": calls,
            "callCount": totals.calls,
            "attempts": totals.calls + totals.failed_attempts,
            "input": totals.input_tokens,
            "output": totals.output_tokens,
            "cost": words.dollars(totals.cost) if totals.calls else "",
        }


def store_samples(survey: Survey, records: Records) -> list[RunDetails]:
    """Read every sample of the survey. The runs take turns, so that a full page holds some of each."""
    details = [RunDetails(survey, position, records) for position in range(len(survey.analyses))]

    def turns(keys: RoundKeys) -> list[tuple[RunDetails, str]]:
        return [(of_run, key) for of_run, key in zip(details, keys, strict=True) if key is not None]

    def store_without_calls(keys: RoundKeys) -> None:
        for of_run, key in turns(keys):
            of_run.store_without_calls(key)

    for waiting in map(turns, survey.rounds(lambda: any(of_run.has_room_for_calls for of_run in details))):
        for done, (of_run, key) in enumerate(waiting):
            of_run.store_sample(key, _fair_limits(records, len(waiting) - done))
    survey.read_rest(store_without_calls)
    return details


def store_spans(details: list[RunDetails], records: Records) -> None:
    """Store the spans of all the runs in the room that is left."""
    for done, of_run in enumerate(details):
        of_run.store_spans(_fair_limits(records, len(details) - done))


def _fair_limits(records: Records, waiting: int) -> dict[str, float]:
    """Return the limits for the first of some waiting runs, which share the room that is left equally."""
    now = records.fullness
    return {thing: now + (limit - now) / waiting for thing, limit in _FULLNESS_LIMITS.items()}
