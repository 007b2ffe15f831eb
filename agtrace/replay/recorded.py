"""This module holds the exchanges that a session plays, in a file that all of its processes share."""

import dataclasses
from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from agtrace.cassettes.exchange import Exchange
from agtrace.progress import with_progress
from agtrace.replay.shared_files import SharedList

_fields_of = attrgetter(*(field.name for field in dataclasses.fields(Exchange)))


class RecordedExchanges:
    """RecordedExchanges are a run's exchanges in the order in which they started, looked up by position.

    The first process of a session stores them, before any other starts. Later ones never iterate over the
    exchanges that they are given, and read from the file only those that they ask for.
    """

    def __init__(self, exchanges: Iterable[Exchange], scratch: Path) -> None:
        path = scratch / "exchanges"
        if not path.exists():
            SharedList.write(path, self._values_to_store(exchanges))
        self._stored = SharedList(path)
        self._order: array[int] = self._stored[len(self._stored) - 1]
        self._latest: tuple[int, Exchange] | None = None
        """The one that was last read back, since an exchange is compared with a request and then played."""

    def _values_to_store(self, exchanges: Iterable[Exchange]) -> Iterator[object]:
        """Yield the fields of each exchange, and last the order in which they started."""
        start_times = []
        for exchange in with_progress(exchanges, "Reading the recorded exchanges"):
            start_times.append(exchange.started)
            yield _fields_of(exchange)
        yield array("I", sorted(range(len(start_times)), key=start_times.__getitem__))

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, position: int) -> Exchange:
        latest = self._latest
        if not latest or latest[0] != position:
            latest = self._latest = position, Exchange(*self._stored[self._order[position]])
        return latest[1]

    def in_order(self, values: Sequence[int]) -> Iterator[int]:
        """Given a value for each exchange, in the order in which they were stored, yield them by position."""
        return map(values.__getitem__, self._order)

    def __iter__(self) -> Iterator[Exchange]:
        return map(self.__getitem__, range(len(self)))
