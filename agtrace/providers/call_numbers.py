"""This module gives each billed call of a run the number that every view knows it by."""

from collections.abc import Iterable, Iterator

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.providers.registry import calls_in


class CallNumbers:
    """CallNumbers count a run's billed calls, so that a number does not depend on which samples are read."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._uncounted = iter(run.cassettes)
        self._calls: dict[str, int] = {}
        self._before: dict[str, int] = {}
        self._last: str | None = None

    def note(self, sample: str, calls: int) -> None:
        """Remember how many calls a sample has, which saves reading it again."""
        self._calls[sample] = calls

    def before(self, sample: str) -> int:
        """Return how many calls the earlier samples have. Any that was skipped is read now."""
        while sample not in self._before:
            last = self._last
            so_far = 0 if last is None else self._before[last] + self._count(last)
            self._last = next(self._uncounted)
            self._before[self._last] = so_far
        return self._before[sample]

    def _count(self, sample: str) -> int:
        if sample in self._calls:
            return self._calls[sample]
        return sum(1 for _ in billed_exchanges(self._run.exchanges(sample)))


def billed_exchanges(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Yield the exchange of each call that gets a number, in the order of their numbers."""
    return (call.exchange for call in calls_in(exchanges) if call.has_bill)
