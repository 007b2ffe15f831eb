"""This module stores the runs' samples, calls and spans in the page, as far as it has room for them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from agtrace.explain.analysis import CallInContext
from agtrace.explain.calls import FailedAttempt
from agtrace.explain.parallel import shared_number
from agtrace.otel.spans import read_spans
from agtrace.redaction.redactor import Redactor
from agtrace.report import words
from agtrace.report.html.prompts import PromptDescriber, PromptDetails, PromptStore
from agtrace.report.html.raw_requests import RequestCutter
from agtrace.report.html.records import Records, SequenceStore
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
_MAX_ANSWER, _MAX_REASON, _MAX_ERROR = 20_000, 2_000, 2_000


class _CallDetails(NamedTuple):
    """_CallDetails are what the page could show of a call. A part that has no room is None."""

    record: dict[str, object]
    prompt: PromptDetails | None
    has_request: bool
    request: list[str] | None


class RunDetails:
    """RunDetails are one run's samples, calls and spans, as they are stored in the page."""

    def __init__(self, survey: Survey, position: int, records: Records) -> None:
        self._survey, self._position, self._records = survey, position, records
        self._analysis = survey.analyses[position]
        self.run = self._analysis.run
        self.seen: Counter[str] = Counter()
        self.stored: Counter[str] = Counter()
        """How many of each thing in `_FULLNESS_LIMITS` the page holds, out of those `seen`."""
        self._stored_calls = shared_number()  # `stored["call"]`, where a forked `describe` can see it
        self._prompts, self._requests = PromptStore(records), SequenceStore(records, records.text)
        # A raw request holds settings that no prompt shows, and another tool may have left secrets in them.
        self._cutter = RequestCutter(Redactor() if self.run.kind == "imported" else None)

    def describe(self, attempts: Iterator[CallInContext | FailedAttempt]) -> Iterator[_CallDetails | None]:
        """Yield the details of each of a sample's calls, or None for one that has no room.

        This may run ahead in another process. Room only shrinks, so it omits nothing that would be stored.
        """
        prompts = PromptDescriber(self._analysis.splitter)
        for attempt in attempts:
            if not self._has_room("call"):
                yield None
                continue
            explained = attempt.explained if isinstance(attempt, CallInContext) else attempt
            # A call that was read from a trace has only the request that agtrace made up from its span.
            has_request = (exchange := explained.call.exchange).span_lacks is None
            yield _CallDetails(
                call_record(attempt),
                prompts.describe(explained) if self._has_room("prompt") else None,
                has_request,
                self._cutter.cut(exchange) if has_request and self._has_room("raw request") else None,
            )

    def store_sample(
        self, key: str, described: Iterator[_CallDetails | None], limits: dict[str, float]
    ) -> None:
        """Store each of a sample's details while the page is less full than its limit."""
        runs, calls = len(self._survey.analyses), []
        is_listed = self._admit("sample", _FULLNESS_LIMITS, self.stored["sample"] < MAX_SAMPLES // runs)
        for call in described:
            if self._admit("call", limits, is_listed) and call:
                self._stored_calls[0] += 1
                calls.append(self._records.add("calls", self._call(call, limits)))
        if is_listed:
            self._records.add("samples", self._sample(key, calls))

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

    def _has_room(self, thing: str, limits: dict[str, float] = _FULLNESS_LIMITS) -> bool:
        if thing == "call" and self._stored_calls[0] >= MAX_CALLS // len(self._survey.analyses):
            return False
        return self._records.fullness < limits[thing]

    def _admit(self, thing: str, limits: dict[str, float], is_wanted: bool = True) -> bool:
        """Count one more of a thing, and return whether it is to be stored."""
        has_room = is_wanted and self._has_room(thing, limits)
        self.seen[thing] += 1
        self.stored[thing] += has_room
        return has_room

    def _call(self, call: _CallDetails, limits: dict[str, float]) -> dict[str, object]:
        record = call.record
        if "error" in record:
            record["error"] = self._records.text(str(record["error"]), _MAX_ERROR)
        if self._admit("prompt", limits) and call.prompt:
            record["prompt"] = self._prompts.store(call.prompt, limits["prompt"])
        if call.has_request and self._admit("raw request", limits):
            chunks = self._requests.store(call.request or [], limits["raw request"])
            is_whole = call.request is not None and len(chunks) == len(call.request)
            record["raw"] = chunks if is_whole else None
            self.stored["raw request"] -= not is_whole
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
    for turns in survey.rounds(lambda position, attempts: details[position].describe(attempts)):
        for done, (position, key, described) in enumerate(turns):
            details[position].store_sample(key, described, _fair_limits(records, len(turns) - done))
    return details


def store_spans(details: list[RunDetails], records: Records) -> None:
    """Store the spans of all the runs in the room that is left."""
    for done, of_run in enumerate(details):
        of_run.store_spans(_fair_limits(records, len(details) - done))


def _fair_limits(records: Records, waiting: int) -> dict[str, float]:
    """Return the limits for the first of some waiting runs, which share the room that is left equally."""
    now = records.fullness
    return {thing: now + (limit - now) / waiting for thing, limit in _FULLNESS_LIMITS.items()}
