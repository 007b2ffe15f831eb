"""This module describes one call for the chart of cost by call: its bill, its cache misses, what changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, assert_never

from agtrace.billing.cache.prediction import CacheMiss
from agtrace.explain.analysis import CallInContext
from agtrace.explain.call_changes import CallChanges
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.missed_cache import MissedCache, missed_cache
from agtrace.explain.split_pieces import SplitPiece
from agtrace.providers.reply import Ending
from agtrace.report import words
from agtrace.report.html.prompts import heading
from agtrace.report.text import elided, printable

_MOST_KINDS = 6
_ENDINGS: dict[Ending | None, str] = {
    "length": "The reply was cut short at the limit on output tokens.",
    "content_filter": "The model refused, or a content filter stopped the reply.",
}


def call_record(attempt: CallInContext | FailedAttempt) -> dict[str, object]:
    """Return a call's figures and findings, without its prompt. A failure's `error` is its whole text."""
    call = attempt.call if isinstance(attempt, FailedAttempt) else attempt.explained.call
    record: dict[str, object] = {
        "started": call.exchange.started,
        "seconds": call.exchange.seconds,
        "model": elided(call.model, 100),
    }
    if isinstance(attempt, FailedAttempt):
        return record | {"error": f"{words.failure(attempt)}: {attempt.error}"}
    explained, changes = attempt.explained, attempt.changes
    missed = missed_cache(explained)
    return record | {
        "number": explained.number,
        "agent": attempt.agent,
        "conversation": explained.conversation,
        "model": elided(explained.bill.model, 100),
        "basis": explained.bill.basis,
        "input": explained.input_tokens,
        "tokens": _tokens(explained),
        "dollars": _dollars(explained),
        "ending": _ending(explained),
        "broke": missed.broke,
        "misses": list(_misses(missed)),
        "earlier": attempt.earlier and attempt.earlier.number,
        "opens": not attempt.earlier or attempt.earlier.conversation != explained.conversation,
        "changes": changes and _changes(changes),
    }


def _tokens(call: ExplainedCall) -> list[int]:
    """Return the cache reads, cache writes, fresh input and output."""
    read = min(call.input_tokens, call.bill.usage.cache_read_tokens)
    written = min(call.input_tokens - read, call.bill.usage.cache_write_tokens)
    return [read, written, call.input_tokens - read - written, call.output_tokens]


def _dollars(call: ExplainedCall) -> list[float] | None:
    """Return the cost of each of `_tokens` and then of all else, or None if the call has no price."""
    if call.cost is None:
        return None
    items = defaultdict(float, call.cost_items)
    lines = [items["cache_reads"], items["cache_writes"], items["fresh_input"]]
    lines.append(items["output"] + items["reasoning"])
    return [round(cost, 12) for cost in (*lines, call.cost - sum(lines))]


def _ending(call: ExplainedCall) -> str:
    """Return what was wrong with the reply, or nothing."""
    reply = call.call.reply
    if call.call.failed:
        return elided(f"The reply broke off. {reply.error or call.call.exchange.error}", 300)
    return _ENDINGS.get(call.ending, "")


def _misses(missed: MissedCache) -> Iterator[dict[str, object]]:
    for miss in missed.misses:
        change = miss.change
        yield {
            "tokens": miss.tokens,
            "cause": _cause(miss),
            "detail": f"{miss.idle_seconds / 60:,.1f} minutes had passed." if miss.idle_seconds else "",
            "quotes": change and change.before != change.after and _quotes(change.before, change.after),
        }
    if missed.unexplained_tokens:
        cause = "the bill read less than the requests allow, for no reason that they show"
        yield {"tokens": missed.unexplained_tokens, "cause": cause}


def _cause(miss: CacheMiss) -> str:
    """Return why text was not read from the cache, in words that are the same for each such call."""
    match miss.reason:
        case "not_asked":
            return "the request does not ask for caching"
        case "not_marked":
            return "the text comes after the last cache mark"
        case "below_minimum":
            return "the prefix is shorter than the model's minimum for caching"
        case "look_back":
            return "too many blocks lie between the cached prefix and the next cache mark"
        case "expired":
            return "the cached prefix had expired"
        case "concurrent":
            return "the call that cached the prefix had not yet begun to answer"
        case "setting":
            return f"the setting {elided(miss.setting, 60)} changed"
        case "changed":
            place = words.noun(miss.change.kind) if miss.change else "prompt"
            if miss.change and miss.change.what == "tool_order":
                return "the tools came in another order"
            if miss.change and miss.change.what == "spelling":
                return f"bytes changed in the {place}, such as the order of keys"
            return f"text changed in the {place}"
        case _:
            assert_never(miss.reason)


def _changes(changes: CallChanges) -> dict[str, object]:
    def value(setting: Any) -> str:
        return "not set" if setting is None else elided(words.as_text(setting), 80)

    edit = changes.edit
    return {
        "edit": edit and {"in": heading(edit.piece), "quotes": _quotes(edit.before, edit.after)},
        "added": _by_heading(changes.added),
        "removed": _by_heading(changes.removed),
        "settings": [
            f"{elided(name, 60)}: {value(old)} → {value(new)}"
            for name, old, new in changes.settings[:_MOST_KINDS]
        ],
    }


def _quotes(before: str, after: str) -> list[str]:
    return [printable(before), printable(after)]


def _by_heading(pieces: Sequence[SplitPiece]) -> str:
    """Return a line for each kind of piece, with how many there are and their size. The largest is first."""
    sizes: dict[str, list[int]] = {}
    for piece in pieces:
        sizes.setdefault(heading(piece), []).append(piece.tokens)
    kinds = sorted(sizes.items(), key=lambda kind: -sum(kind[1]))
    if len(kinds) > _MOST_KINDS:
        kinds[_MOST_KINDS:] = [("others", [size for _, each in kinds[_MOST_KINDS:] for size in each])]
    return "\n".join(
        f"{what}{f' ({len(each):,})' * (len(each) > 1)}, {words.count(sum(each), 'token')}"
        for what, each in kinds
    )
