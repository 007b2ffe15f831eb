"""This module reads one run of a diff, here or ahead of the other run on a second core."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from agtrace.billing.fitting import BillFitter
from agtrace.billing.tokens.counting import count_calls
from agtrace.errors import InputError
from agtrace.explain.calls import ExplainedCall, FailedAttempt, SplitCache, SplitDigests, are_cut_alike
from agtrace.explain.hidden import HiddenParts
from agtrace.explain.parallel import ForkedIterator
from agtrace.explain.prefixes import BreakSum
from agtrace.explain.run import RunReader, SampleSummary
from agtrace.explain.tally import Tally
from agtrace.explain.totals import Totals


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
        self.reader.read(samples, splits)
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


class _ReadAhead(NamedTuple):
    """A _ReadAhead is what another process made of some samples. Without digests, it gave up."""

    digests: SplitDigests
    tally: Tally
    samples: Sequence[SampleSummary] = ()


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
        messages = self._read_ahead(copy.deepcopy(fitter))
        self._forked: ForkedIterator[_ReadAhead | SideSummary] | None = ForkedIterator(messages)

    def _read_ahead(self, fitter: BillFitter | None) -> Iterator[_ReadAhead | SideSummary]:
        side = DiffSide(reader := RunReader(self.run, self.reader.prices), self._hidden)
        for samples in self._batches:
            splits = SplitCache(fitter)
            if not all(splits.is_comparable for _ in reader.attempts(samples, splits)):
                yield _ReadAhead(None, Tally())
                return
            yield _ReadAhead(splits.digests(), side.take_tally(), list(map(reader.summary_of, samples)))
        yield side.summary()

    def read(self, samples: list[str], splits: SplitCache) -> Tally:
        if self._forked and splits.is_comparable:
            ahead = cast(_ReadAhead, next(self._forked))
            if are_cut_alike(splits.digests(), ahead.digests):
                for sample in ahead.samples:
                    self.reader.adopt(sample)
                self._taken += 1
                return ahead.tally
        if self._forked:
            self._forked.close()
            self._forked = None
            for earlier in self._batches[: self._taken]:  # for the run's sums and its prompt cache
                super().read(earlier, SplitCache(splits.fitter))
        return super().read(samples, splits)

    def summary(self) -> SideSummary:
        return cast(SideSummary, next(self._forked)) if self._forked else super().summary()

    def close(self) -> None:
        super().close()
        if self._forked:
            self._forked.close()
