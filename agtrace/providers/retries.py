"""This module tells which failed model calls no retry answered."""

from collections import defaultdict, deque

from agtrace.providers.call import Call

_CLOCK_SLACK_SECONDS = 0.002
"""Cassettes hold rounded times."""


class Retries:
    """Retries is shown the calls of one sample in order, and keeps the failures that no retry has followed.

    An attempt is the retry of one failure that had the same prompt and ended before the attempt began. The
    model and the settings may differ, because a fallback answers a call as well as a retry does.
    """

    def __init__(self) -> None:
        self._failures: defaultdict[int, deque[Call]] = defaultdict(deque)

    def add(self, call: Call) -> None:
        """Look at the next call, whatever its outcome."""
        if not call.failed and not self._failures:
            return
        prompt = hash(call.prompt.texts() or call.exchange.request_body)
        failures = self._failures[prompt]
        if failures and failures[0].exchange.ended <= call.exchange.started + _CLOCK_SLACK_SECONDS:
            failures.popleft()
        if call.failed:
            failures.append(call)
        if not failures:
            del self._failures[prompt]

    def unanswered(self) -> list[Call]:
        """Return the last attempt at each request that has not got its answer."""
        return [call for failures in self._failures.values() for call in failures]
