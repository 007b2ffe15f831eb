"""This module reads several runs side by side, and moves long work to a core for each run."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, Generic, TypeVar

from agtrace.explain.parallel import ForkedIterator, processes_for
from agtrace.explain.run import RunReader, SampleSummary, sample_keys

Item = TypeVar("Item")
Result = TypeVar("Result")

Turn = tuple[int, str, Iterator[Item]]
"""The position of a run, the key of one of its samples, and the items that reading that sample yields."""

_CALLS_WORTH_A_PROCESS = 100
_ITEMS_IN_A_MESSAGE = 32
"""What the items of one message share, such as the start of a conversation, is sent once."""


class Rounds(Generic[Item, Result]):
    """Rounds read one sample of each run at a time. A run is known by the position of its reader.

    `read_sample` and `end_run` may be called in another process, so all that they find must be in what they
    return, and the readers here then only `adopt` each sample. A sample must yield as many items there as it
    would here.
    """

    def __init__(
        self,
        readers: Sequence[RunReader],
        read_sample: Callable[[int, str], Iterator[Item]],
        end_run: Callable[[int], Result],
    ) -> None:
        self._readers, self._read_sample, self._end_run = readers, read_sample, end_run
        self._waiting = deque(
            [(at, key) for at, key in enumerate(keys) if key is not None]
            for keys in zip_longest(*(sample_keys(reader.run) for reader in readers))
        )
        self.results: list[Result] = []
        """What `end_run` returned for each run, after the last round."""

    @property
    def _processes(self) -> int:
        """Ask anew each time, since a user's scorer may have started a thread by now."""
        return processes_for(len(self._readers))

    @property
    def are_worth_processes(self) -> bool:
        """Return whether there are several cores, and enough calls have been read to be worth using them."""
        calls = (sample.calls or 1 for reader in self._readers for sample in reader.by_sample.values())
        return self._processes > 1 and sum(calls) >= _CALLS_WORTH_A_PROCESS * len(self._readers)

    def __iter__(self) -> Iterator[list[Turn[Item]]]:
        """Yield the turns of each round. Take all the items of one turn before those of the next."""
        positions = range(len(self._readers))
        while self._waiting and not self.are_worth_processes:
            yield [(at, key, self._read_sample(at, key)) for at, key in self._waiting.popleft()]
        if not self.are_worth_processes:
            self.results = list(map(self._end_run, positions))
            return
        with contextlib.ExitStack() as stack:
            processes = self._processes
            forks = [
                ForkedIterator(self._messages(positions[first::processes])) for first in range(processes)
            ]
            for forked in forks:
                stack.callback(forked.close)
            messages: list[Iterator[Any]] = [forks[at % len(forks)] for at in positions]
            for samples in self._waiting:
                yield [(at, key, self._received(messages[at], at)) for at, key in samples]
            self.results = list(map(next, messages))

    def read_to_end(self) -> list[Result]:
        """Read every round without looking at its items, and return `results`."""
        deque((item for turns in self for _, _, items in turns for item in items), maxlen=0)
        return self.results

    def _messages(self, share: range) -> Iterator[list[Item] | SampleSummary | Result]:
        for samples in self._waiting:
            for at, key in samples:
                if at in share:
                    items = self._read_sample(at, key)
                    while batch := list(islice(items, _ITEMS_IN_A_MESSAGE)):
                        yield batch
                    yield self._readers[at].summary_of(key)
        yield from map(self._end_run, share)

    def _received(self, messages: Iterator[Any], position: int) -> Iterator[Item]:
        while not isinstance(message := next(messages), SampleSummary):
            yield from message
        self._readers[position].adopt(message)
