"""This module says how a task's samples ended, and which of their errors are the commonest.

A framework that is given a refusal or a cut-off reply may return its text, return nothing or raise. So these
two endings are read from the calls, and equal replies end equally on every framework.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import LastReply, SampleRecord
from agtrace.explain.parallel import in_parallel, is_worth_a_process
from agtrace.providers.call import Call
from agtrace.providers.registry import calls_in

SampleEnding = Literal["answered", "truncated", "refused", "failed", "unsupported", "outage"]
"""How a sample ended.

- `answered`: the framework returned an answer, and the model's last reply was whole.
- `truncated`: the last reply stopped at a limit on tokens.
- `refused`: the model declined in its last reply, or a content filter stopped that request or reply.
- `failed`: the framework raised an error for any other reason.
- `unsupported`: the framework cannot do what the sample asks.
- `outage`: the provider failed, and not the framework.
"""

_REASONS: dict[SampleEnding, str] = {
    "truncated": "The last reply was cut short by a limit on tokens.",
    "refused": "The model or a content filter refused.",
}
_FILTER_ERROR = re.compile(rb"content[ _](filter(?!_r)|policy|management policy)|usage polic", re.IGNORECASE)
"""How an error says that a filter caused it. Azure's `content_filter_results` come with any reply."""
_PARTICULARS = re.compile(
    r"""(?P<status>(?:answered|HTTP|[Cc]ode:?) [45]\d\d\b)"""
    r"""|input_value=.*|(?<!\w)(?P<quote>['"`])[^\s'"`]*(?P=quote)|[\w-]*\d[\w-]*"""
)
"""What differs between two errors of one kind: numbers, ids and quoted values. A status is kept."""
_COMPARED_CHARACTERS = 160


class EndingFinder:
    """An EndingFinder is shown the calls of one sample in order, and then says how the sample ended."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._last_billed: Call | None = None
        self._was_filtered = False
        for call in calls:
            self.add(call)

    def add(self, call: Call) -> None:
        """Look at the next call, whatever its outcome."""
        if call.api != "embeddings":
            self._last_billed = call if call.has_bill else self._last_billed
            self._was_filtered = call.failed and bool(_FILTER_ERROR.search(call.exchange.response_body))

    def ending(self, record: SampleRecord) -> SampleEnding:
        """Return how the sample ended. A refusal or cut-off reply that a later reply made good is none."""
        if not record.ran_to_its_end:
            return record.outcome
        last = self._last_billed.reply.endings[:1] if self._last_billed else ()
        if self._was_filtered or last == ("content_filter",):
            return "refused"
        return "truncated" if last == ("length",) else record.outcome

    def last_reply(self, record: SampleRecord) -> LastReply:
        """Return how the sample ended, with the text of a last reply that was cut short or was empty."""
        ending, reply = self.ending(record), self._last_billed.reply if self._last_billed else None
        is_unusual = reply and (ending == "truncated" or not (reply.text.strip() or reply.tool_calls))
        return LastReply(ending, reply.text if reply and is_unusual else None)


def last_reply_of(run: Run, key: str) -> LastReply:
    """Return how one sample of a run ended. Its calls are read only if nothing has read them yet."""
    if key not in run.last_replies:
        run.last_replies[key] = EndingFinder(calls_in(run.exchanges(key))).last_reply(run.samples[key])
    return run.last_replies[key]


def read_last_replies(runs: Sequence[Run]) -> None:
    """Fill in `last_replies` for large runs, a core for each. Others are left to be read when asked."""

    def read(run: Run) -> dict[str, LastReply]:
        return {key: last_reply_of(run, key) for key, record in run.samples.items() if record.ran_to_its_end}

    if any(map(is_worth_a_process, runs)):
        found = in_parallel([partial(read, run) for run in runs])
        for run, last_replies in zip(runs, found, strict=True):
            run.last_replies |= last_replies


def ending_of(record: SampleRecord, calls: Iterable[Call]) -> SampleEnding:
    """Return how a sample ended, given its calls in order."""
    return EndingFinder(calls).ending(record)


def endings_of(run: Run) -> dict[str, SampleEnding]:
    """Return how each sample of a run ended, by its key. This counts no tokens, and so is quick."""
    return {key: ending_of(record, calls_in(run.exchanges(key))) for key, record in run.samples.items()}


def reason_for(ending: SampleEnding, record: SampleRecord) -> str:
    """Return why a sample was not answered, in the same words for every framework where the model is why."""
    return _REASONS.get(ending, record.error)


class ErrorGroup(NamedTuple):
    """An ErrorGroup is errors that differ only in their numbers, ids and quoted values."""

    samples: int
    example: str
    """The commonest wording among them."""


def error_kind(error: str) -> str:
    """Return a text that is equal for errors that differ only in their numbers, ids and quoted values."""
    return _PARTICULARS.sub(lambda found: found["status"] or "_", error[:1000])[:_COMPARED_CHARACTERS]


def commonest_errors(errors: Iterable[str]) -> list[ErrorGroup]:
    """Return the errors in groups, the largest first. Empty ones are left out."""
    by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for error in filter(None, errors):
        by_kind[error_kind(error)][error] += 1
    groups = [ErrorGroup(alike.total(), alike.most_common(1)[0][0]) for alike in by_kind.values()]
    return sorted(groups, key=lambda group: -group.samples)
