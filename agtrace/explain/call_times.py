"""This module adds up how long a sample's model calls took, from the times that were recorded with them."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from agtrace.providers.call import Call

_Period = tuple[float, float]


@dataclass(frozen=True, slots=True)
class CallTimes:
    """CallTimes say when one sample's model calls were made, and how long they took."""

    started: float
    """The Unix time at which the first request was sent."""
    ended: float
    call_seconds: float
    """The sum over the billed calls, each from its request to the end of its reply."""
    model_seconds: float
    """The same, but calls that were made at once count once."""
    retry_seconds: float
    """The time lost to attempts that were turned down, as by a rate limit, and to the waits after them."""


class CallTimer:
    """A CallTimer is shown the model calls of one sample, and then gives their times."""

    def __init__(self) -> None:
        self._billed: list[_Period] = []
        self._failed: list[_Period] = []
        self._all_timed = True

    def add(self, call: Call) -> None:
        """Look at a model call, whatever its outcome."""
        started, ended = call.exchange.started, (call.result or call.exchange).ended
        # A batch waits in a queue for hours, which says nothing of the model's speed.
        self._all_timed &= started > 0 and (ended > started or not call.has_bill) and not call.batched
        (self._billed if call.has_bill else self._failed).append((started, ended))

    def times(self) -> CallTimes | None:
        """Return the times, or None if no call was billed or a call has no recorded time."""
        if not self._billed or not self._all_timed:
            return None
        periods = sorted(self._billed + self._failed)
        model_seconds = _seconds_covered(self._billed)
        waits = [(start, _next_start(periods, end)) for start, end in self._failed]
        return CallTimes(
            started=periods[0][0],
            ended=max(end for _, end in periods),
            call_seconds=math.fsum(end - start for start, end in self._billed),
            model_seconds=model_seconds,
            retry_seconds=_seconds_covered(self._billed + waits) - model_seconds if waits else 0.0,
        )


def _next_start(periods: list[_Period], moment: float) -> float:
    """Return when the first of these sorted periods starts after a moment, or the moment if none does."""
    position = bisect_left(periods, (moment, math.inf))
    return periods[position][0] if position < len(periods) else moment


def _seconds_covered(periods: Iterable[_Period]) -> float:
    """Return for how long at least one of the periods lasts."""
    covered, reached = 0.0, 0.0
    for start, end in sorted(periods):
        if end > reached:
            covered += end - max(start, reached)
            reached = end
    return covered
