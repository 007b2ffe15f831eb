"""This module reads several runs side by side, and moves long work to a core for each run."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, TypeVar

from agtrace.explain.parallel import Forked, processes_for
from agtrace.explain.run import RunReader, sample_keys
from agtrace.progress import note_progress

OfSample = TypeVar("OfSample")
OfRun = TypeVar("OfRun")

RoundKeys = Sequence[str | None]
"""The key of each run's sample in one round, or None for a run that has no more."""

_CALLS_WORTH_A_PROCESS = 100


class Rounds:
    """Rounds take one sample of each run at a time. A run is known by the position of its reader."""

    def __init__(self, readers: Sequence[RunReader], *, on_cores: bool) -> None:
        self._readers, self._on_cores = readers, on_cores
        self.waiting: deque[RoundKeys] = deque(zip_longest(*(sample_keys(one.run) for one in readers)))
        """The rounds that are still to be read. Whoever takes one out must read its samples."""
        self._total = len(self.waiting)

    @property
    def are_worth_processes(self) -> bool:
        """Return whether enough calls have been read to show that the work is worth sharing among cores."""
        calls = sum(sample.calls or 1 for reader in self._readers for sample in reader.by_sample.values())
        return self._on_cores and calls >= _CALLS_WORTH_A_PROCESS * len(self._readers)

    def read_rest(
        self,
        read_sample: Callable[[int, str], OfSample],
        end_round: Callable[[RoundKeys, list[OfSample | None]], None],
        end_run: Callable[[int], OfRun],
    ) -> list[OfRun]:
        """Read the waiting rounds, pass each one's results to `end_round`, and return those of `end_run`.

        `read_sample` and `end_run` may be called in another process, so what they find must be in their
        results. The readers here then only `adopt` each sample.
        """
        processes = processes_for(len(self._readers)) if self._on_cores else 1
        while self.waiting and not (processes > 1 and self.are_worth_processes):
            keys = self.waiting.popleft()
            end_round(keys, [None if key is None else read_sample(at, key) for at, key in enumerate(keys)])
        positions = range(len(self._readers))
        if processes == 1 or not self.are_worth_processes:
            return [end_run(at) for at in positions]

        def work_on(share: range) -> Iterator[Any]:
            for keys in self.waiting:
                for at in share:
                    if (key := keys[at]) is not None:
                        yield read_sample(at, key), self._readers[at].summary_of(key)
            yield from map(end_run, share)

        with contextlib.ExitStack() as stack:
            shares = (positions[first::processes] for first in range(processes))
            forks = [stack.enter_context(contextlib.closing(Forked(work_on(share)))) for share in shares]
            for done, keys in enumerate(self.waiting, self._total - len(self.waiting)):
                end_round(keys, [self._taken(forks[at % processes], at, keys[at], done) for at in positions])
            progress = partial(note_progress, "Summing up the runs")
            results = [forks[at % processes].take(partial(progress, at, len(positions))) for at in positions]
        self.waiting.clear()
        return results

    def _taken(self, forked: Forked[Any], position: int, key: str | None, done: int) -> Any:
        if key is None:
            return None
        progress = partial(note_progress, "Reading the runs", done, self._total)
        progress()
        found, summary = forked.take(progress)
        self._readers[position].adopt(summary)
        return found
