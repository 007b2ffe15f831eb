"""This module reads one run of a diff, here or ahead of the other run on a second core."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from agtrace.billing.fitting import BillFitter
from agtrace.billing.tokens.counting import count_calls
from agtrace.errors import InputError
from agtrace.explain.calls import ExplainedCall, FailedAttempt, SplitCache, are_cut_alike
from agtrace.explain.hidden import HiddenParts
from agtrace.explain.parallel import Forked
from agtrace.explain.prefixes import BreakSum
from agtrace.explain.run import RunReader
from agtrace.explain.tally import Tally
from agtrace.explain.totals import Totals
from agtrace.progress import note_progress


class SideSummary(NamedTuple):
    """A SideSummary is what a diff needs of one run besides the tally of each sample."""

    totals: Totals
    breaks: BreakSum
    cache_is_predicted: bool


class DiffSide:
    """A DiffSide watches a reader, and keeps what a diff needs of its run. Several diffs may share one."""

    def __init__(self, reader: RunReader, hidden: HiddenParts) -> None:
        self.reader, self.run = reader, reader.run
        self._breaks, self._cache_is_predicted = BreakSum(), False
        self._hidden, self._tally = hidden, Tally()
        reader.listeners.append(self._add)

    def _add(self, attempt: ExplainedCall | FailedAttempt) -> None:
        if isinstance(attempt, ExplainedCall):
            self._breaks.add(attempt)
            self._cache_is_predicted |= attempt.pricing.cache_is_predicted
            self._tally.add(self._hidden.hide(attempt))

    def read(self, samples: list[str], splits: SplitCache) -> Tally:
        """Read some samples, and return their tally."""
        self.reader.read_all(samples, splits)
        return self.take_tally()

    def take_tally(self) -> Tally:
        """Return the tally of the calls that were read since the last one was taken."""
        tally, self._tally = self._tally, Tally()
        tally.finish()
        return tally

    def summary(self) -> SideSummary:
        """Return the summary of the samples that have been read."""
        return SideSummary(self.reader.totals(), self._breaks, self._cache_is_predicted)

    def close(self) -> None:
        """Keep nothing more of what the reader reads."""
        self.reader.listeners.remove(self._add)


class ForkedSide(DiffSide):
    """A ForkedSide is run B of a diff, which another process reads while run A is read here.

    That process cannot know how A's text was cut. Its work is used for as long as it cuts B's alike, and from
    then on B is read here too. `batches` are the samples that `read` will be given, in order.
    """

    def __init__(
        self, reader: RunReader, hidden: HiddenParts, batches: Sequence[list[str]], fitter: BillFitter | None
    ) -> None:
        super().__init__(reader, hidden)
        self._batches, self._taken = batches, 0
        if not self.run.trace_files:  # which are read whole before their first call
            with contextlib.suppress(InputError):
                next(count_calls(self.run.exchanges()), None)  # so that both processes share one tokenizer
        self._forked: Forked[Any] | None = Forked(self._read_ahead(fitter))

    def _read_ahead(self, fitter: BillFitter | None) -> Iterator[object]:
        side = DiffSide(reader := RunReader(self.run, self.reader.prices), self._hidden)
        for samples in self._batches:
            splits = SplitCache(fitter)
            if not all(splits.is_comparable for _ in reader.attempts(samples, splits)):
                yield None, None, ()
                return
            yield splits.digests(), side.take_tally(), list(map(reader.summary_of, samples))
        yield side.summary()

    def _take(self, forked: Forked[Any]) -> Any:
        return forked.take(
            partial(note_progress, f"Reading {self.run.name}", self._taken, len(self._batches))
        )

    def read(self, samples: list[str], splits: SplitCache) -> Tally:
        if self._forked and splits.is_comparable:
            digests, tally, summaries = self._take(self._forked)
            if are_cut_alike(splits.digests(), digests):
                for summary in summaries:
                    self.reader.adopt(summary)
                self._taken += 1
                return cast(Tally, tally)
        if self._forked:
            self._forked.close()
            self._forked = None
            for earlier in self._batches[: self._taken]:  # for the run's sums and its prompt cache
                super().read(earlier, SplitCache(splits.fitter))
        return super().read(samples, splits)

    def summary(self) -> SideSummary:
        return cast(SideSummary, self._take(self._forked)) if self._forked else super().summary()

    def close(self) -> None:
        super().close()
        if self._forked:
            self._forked.close()
