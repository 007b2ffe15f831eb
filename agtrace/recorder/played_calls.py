"""This module gives the recorded calls that a session plays the numbers that `show` gives them."""

import contextlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.errors import InputError
from agtrace.providers.call_numbers import billed_exchanges
from agtrace.recorder.plan import SessionPlan


def numbered_calls(plan: SessionPlan) -> Iterator[tuple[int, Exchange]]:
    """Yield the exchange of each billed call in the plan's cassettes, after its number in the whole run."""
    with contextlib.suppress(InputError):  # with another sample damaged, `show` has no numbers either
        if plan.sample:
            before = _calls_before(plan.source).get(plan.sample, 0)
            yield from enumerate(billed_exchanges(plan.recorded_exchanges()), before + 1)
            return
        run, played = Run.at(Path(plan.source)), set(map(Path, plan.cassettes))
        samples = (filter(played.__contains__, map(Path.resolve, files)) for files in run.cassettes.values())
        yield from enumerate(chain.from_iterable(map(billed_exchanges, map(run.exchanges_in, samples))), 1)


@lru_cache(maxsize=1)
def _calls_before(source: str) -> dict[str, int]:
    """Return how many calls come before each sample. A worker counts once, however many samples miss."""
    run = Run.at(Path(source))
    counts = (sum(1 for _ in billed_exchanges(run.exchanges(sample))) for sample in run.cassettes)
    return dict(zip(run.cassettes, accumulate(counts, initial=0), strict=False))
