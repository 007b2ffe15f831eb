"""This module gives each sample's latency, from the times that were recorded with its calls and its span."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agtrace.cassettes.files import parse_json
from agtrace.cassettes.reader import read_cassette
from agtrace.cassettes.run import Run
from agtrace.errors import InputError
from agtrace.explain.call_times import CallTimer, CallTimes
from agtrace.otel.conventions import SAMPLE_KEY
from agtrace.otel.spans import spans_in
from agtrace.providers.registry import calls_in

_CLOCK_SLACK_SECONDS = 0.002
"""Cassettes hold rounded times."""


class Latency(NamedTuple):
    """A Latency is how long one sample took. Attempts that were turned down, and waits, are left out."""

    started: float
    """The Unix time of its first request."""
    ended: float
    model_seconds: float
    """The time during which at least one of its model calls was waiting for its reply."""
    call_seconds: float
    """The sum over its model calls, in which calls that were made at once all count."""
    sample_seconds: float | None
    """The whole sample, with the framework and its tools. None if it has no span, or was resumed midway."""


def latencies(run: Run, times: Mapping[str, CallTimes | None]) -> dict[str, Latency]:
    """Return the latency of each sample that has one. The scripted model's times are not a provider's."""
    timed = {key: found for key, found in times.items() if found} if run.replies == "live" else {}
    periods = _sample_periods(run) if timed else {}
    tried_again = {file.partition(".")[0] for file, _ in run.set_aside}
    latency = {}
    for key, calls in timed.items():
        start, end = periods.get(key, (0.0, 0.0))
        # A resumed sample's span is of its last attempt, in which the earlier calls were replayed at once.
        is_whole = start - _CLOCK_SLACK_SECONDS <= calls.started and calls.ended <= end + _CLOCK_SLACK_SECONDS
        waited = _seconds_waited(run, key, start) if is_whole and key in tried_again else calls.retry_seconds
        whole = round(max(end - start - waited, calls.model_seconds), 6) if is_whole else None
        model, each_call = round(calls.model_seconds, 6), round(calls.call_seconds, 6)
        latency[key] = Latency(calls.started, calls.ended, model, each_call, whole)
    return latency


def _seconds_waited(run: Run, key: str, since: float) -> float:
    """Return a sample's time lost to retries, with the attempts that were set aside when it was tried again.

    The recorder waits out a rate limit by starting the sample over, and a reading of the run skips those.
    """
    timer = CallTimer()
    for path in run.cassettes[key]:
        for call in calls_in(read_cassette(path, [])):
            if call.exchange.started >= since - _CLOCK_SLACK_SECONDS:
                timer.add(call)
    return times.retry_seconds if (times := timer.times()) else 0.0


def _sample_periods(run: Run) -> dict[str, tuple[float, float]]:
    """Return the Unix times at which each sample's own span starts and ends."""
    keys = {record.span_id: key for key, record in run.samples.items() if record.span_id}
    periods, mark = {}, SAMPLE_KEY.encode()
    for path in run.path.glob("spans*.jsonl"):
        with path.open("rb") as lines:
            for line in lines:
                if mark not in line:  # most spans are of calls and tools, and need not be parsed
                    continue
                # Scores do not depend on the spans, so a damaged line only leaves its time unknown.
                with contextlib.suppress(InputError):
                    for span in spans_in(parse_json(line, path), path):
                        if span.span_id in keys:
                            periods[keys[span.span_id]] = span.started, span.end_ns / 1e9
    return periods


def recorded_together(runs: Sequence[Mapping[str, Latency]]) -> list[int]:
    """Return the positions of the runs that had a sample under way while another of the runs had one."""
    samples = sorted(
        (s.started, s.ended, position) for position, run in enumerate(runs) for s in run.values()
    )
    together, busy_until = set(), dict[int, float]()
    for started, ended, position in samples:
        if others := [other for other, until in busy_until.items() if other != position and until > started]:
            together.update([position, *others])
        busy_until[position] = max(ended, busy_until.get(position, 0.0))
    return sorted(together)
