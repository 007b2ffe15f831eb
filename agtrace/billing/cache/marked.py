"""This module simulates a cache that stores a prefix only where the request has a mark."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from agtrace.billing.cache.history import Overlap, PrefixTable
from agtrace.billing.cache.prediction import CacheMiss, CachePrediction
from agtrace.billing.cache.request import CacheRequest, Settings, Use, changed_setting
from agtrace.billing.cache.rules import HOUR, seconds_of
from agtrace.providers.prompt import Reasoning, ToolResult, ToolUse

_MAX_VARIANTS = 8
_MAX_MARKS_MATCHED = 80


class _Entry(NamedTuple):
    tokens: int
    ready: float
    last_use: Use

    def is_readable(self, now: float) -> bool:
        return self.ready <= now <= self.last_use.expires


class MarkedCache:
    """A MarkedCache follows the rules of Claude, of Bedrock's cache points, and of OpenAI from GPT-5.6."""

    def __init__(self) -> None:
        self._entries: PrefixTable[dict[Settings, _Entry]] = PrefixTable()
        self._before_builtin_tools: PrefixTable[tuple[Settings, _Entry]] = PrefixTable()

    def send(self, request: CacheRequest, overlap: Overlap) -> CachePrediction:
        """Return what the call reads and writes, and cache its prompt up to each mark."""
        marks, rules, now = _marks(request), request.rules, request.started
        hit, entry = self._longest_hit(request, overlap, marks)
        read = entry.tokens if entry else 0
        if entry:
            self._store(request, hit, read, entry.last_use.lifetime, entry.ready)
        misses = list(self._misses(request, overlap, marks, hit, read))
        misses = _with_change(request, overlap, max(marks, default=-1), read, misses)
        end, written = read, {0.0: 0, HOUR: 0, 12 * HOUR: 0}
        for index in sorted(marks)[-rules.max_marks :]:
            if index == hit or (size := request.size(index)) < rules.minimum:
                continue
            self._store(request, index, size, marks[index], request.ready)
            if index > hit and size > end:
                written[marks[index] if marks[index] in written else 0] += size - end
                end = size
        if marks and rules.caches_builtin_results and request.call.prompt.builtin_tools:
            pending = _Entry(0, request.ready, Use(now, rules.lifetime))
            settings = request.settings(len(request.prefixes) - 1)
            self._before_builtin_tools.set(request.prefixes[-1:], (settings, pending))
        return CachePrediction(read, end - read, written[HOUR], written[12 * HOUR], tuple(misses))

    def readable(self, request: CacheRequest, overlap: Overlap) -> int:
        """Return the tokens that the call would read."""
        _, entry = self._longest_hit(request, overlap, _marks(request))
        return entry.tokens if entry else 0

    def assume_cached(self, request: CacheRequest, tokens: int) -> None:
        """Cache this many tokens of the call's prompt, at the nearest place that the call would look."""
        marks = _marks(request)
        if tried := _positions_tried(request, marks):
            # Of places that are about as near, a mark is the likeliest.
            index = min(tried, key=lambda at: abs(request.size(at) - tokens) - (at in marks) * tokens / 10)
            self._store(request, index, tokens, marks.get(index, request.rules.lifetime), -math.inf)

    def _longest_hit(
        self, request: CacheRequest, overlap: Overlap, marks: dict[int, float]
    ) -> tuple[int, _Entry | None]:
        self._cache_builtin_results(request, overlap)
        for index in sorted(_positions_tried(request, marks), reverse=True):
            if (entry := self._entry(request, index)) and entry.is_readable(request.started):
                return index, entry
        return -1, None

    def _entry(self, request: CacheRequest, index: int) -> _Entry | None:
        variants = self._entries.get(request.prefixes[index])
        return variants.get(request.settings(index)) if variants else None

    def _store(self, request: CacheRequest, index: int, tokens: int, lifetime: float, ready: float) -> None:
        entry, old = _Entry(tokens, ready, Use(request.started, lifetime)), self._entry(request, index)
        # Samples are simulated one after another, so the old entry may be the later one.
        if old and request.started <= old.last_use.expires and old.ready <= entry.last_use.expires:
            last_use = max(entry.last_use, old.last_use, key=lambda use: use.expires)
            entry = _Entry(old.tokens, min(ready, old.ready), last_use)
        self._put(request.prefixes[index], request.settings(index), entry)

    def _put(self, prefix: int, settings: Settings, entry: _Entry) -> None:
        variants = self._entries.get(prefix) or {}
        variants.pop(settings, None)
        variants[settings] = entry
        self._entries.set([prefix], dict(list(variants.items())[-_MAX_VARIANTS:]))

    def _cache_builtin_results(self, request: CacheRequest, overlap: Overlap) -> None:
        """Add what the provider cached during an earlier call, now that the reply is sent back."""
        layout, start = request.layout, overlap.blocks
        if not start or not (found := self._before_builtin_tools.get(request.prefixes[start - 1])):
            return
        last_result = None
        for index in range(start, len(layout)):
            if layout[index].role != "assistant":
                break
            if layout[index].form is ToolResult:
                last_result = index
        if last_result is not None and (size := request.size(last_result)) >= request.rules.minimum:
            self._put(request.prefixes[last_result], found[0], found[1]._replace(tokens=size))

    def _misses(
        self, request: CacheRequest, overlap: Overlap, marks: dict[int, float], hit: int, read: int
    ) -> Iterator[CacheMiss]:
        """Yield why the blocks after the hit were not read, as far as an earlier call had sent them."""
        if overlap.blocks <= hit + 1:
            return
        sent, minimum = request.size(overlap.blocks - 1), request.rules.minimum
        if sent < minimum or not marks:
            yield CacheMiss("below_minimum" if sent < minimum else "not_asked", sent - read)
            return
        for index in range(min(overlap.blocks - 1, max(marks)), hit, -1):
            if variants := self._entries.get(request.prefixes[index]):
                yield _why_unread(request, index, variants, request.size(index) - read)
                read = request.size(index)
                break
        last_shared_mark = max((index for index in marks if index < overlap.blocks), default=-1)
        if not read and last_shared_mark >= 0 and request.size(last_shared_mark) < minimum:
            read = request.size(last_shared_mark)
            yield CacheMiss("below_minimum", read)
        yield CacheMiss("not_marked", sent - read)


def _with_change(
    request: CacheRequest, overlap: Overlap, last_mark: int, read: int, misses: list[CacheMiss]
) -> list[CacheMiss]:
    """Add the change in the prompt. If it precedes a mark, it also loses the text back to the mark before."""
    changed = overlap.changed
    if not changed or not changed.change:
        return misses
    if last_mark < overlap.blocks:
        return [*misses, changed]
    misses = [miss for miss in misses if miss.reason not in ("not_marked", "below_minimum")]
    start = read + sum(miss.tokens for miss in misses)
    end = min(max(start, changed.change.at_token) + changed.tokens, request.size(last_mark))
    return [*misses, replace(changed, tokens=end - start)]


def _why_unread(
    request: CacheRequest, index: int, variants: dict[Settings, _Entry], tokens: int
) -> CacheMiss:
    now, settings = request.started, request.settings(index)
    if not (entry := variants.get(settings)):
        return CacheMiss("setting", tokens, setting=changed_setting(next(reversed(variants)), settings))
    if now > entry.last_use.expires:
        return CacheMiss("expired", tokens, idle_seconds=now - entry.last_use.at)
    return CacheMiss("concurrent" if now < entry.ready else "look_back", tokens)


def _marks(request: CacheRequest) -> dict[int, float]:
    """Return the lifetime of each mark that the provider heeds or adds, by the index of its block."""
    rules, layout, options = request.rules, request.layout, request.call.prompt.cache_options
    default = seconds_of(options.ttl) or rules.lifetime
    marks = dict(layout.marks)
    if options.last_block:
        cacheable = (index for index in reversed(range(len(layout))) if layout[index].form is not Reasoning)
        marks.setdefault(next(cacheable, 0), options.last_block)
    heeded = {
        index: seconds_of(mark.ttl) or default
        for index, mark in marks.items()
        if mark.spelling in rules.spellings
    }
    if rules.matches == "message_ends" and not options.marks_only:
        for latest in islice(_message_ends(request), 1):
            heeded.setdefault(latest, default)
    return heeded


def _positions_tried(request: CacheRequest, marks: dict[int, float]) -> set[int]:
    """Return the blocks at whose end the provider looks for a cached prefix."""
    rules, in_order = request.rules, sorted(marks)
    if rules.matches == "blocks_near_marks":
        return {
            index
            for mark in in_order[-rules.max_marks :]
            for index in islice(_positions_back_from(request, mark), rules.look_back)
        }
    tried = {*in_order[:2], *in_order[-_MAX_MARKS_MATCHED:]}
    if not request.call.prompt.cache_options.marks_only:
        tried.update(islice(_message_ends(request), rules.look_back + 1))
        if request.first_turn:
            tried.add(request.first_turn - 1)
    return tried


def _positions_back_from(request: CacheRequest, mark: int) -> Iterator[int]:
    """Yield the mark and the blocks before it. Consecutive tool calls count once, and so do their results."""
    later_form = None
    for index in range(mark, -1, -1):
        form = request.layout[index].form
        if form is not later_form or form not in (ToolUse, ToolResult):
            yield index
        later_form = form


def _message_ends(request: CacheRequest) -> Iterator[int]:
    """Yield the end of each user message or run of results, latest first, then that of the instructions."""
    layout, later = request.layout, None
    for index in reversed(range(request.first_turn, len(layout))):
        block = layout[index]
        ends_message = not later or later.starts_message
        more_results_follow = later and later.form is block.form is ToolResult
        if block.role == "user" and ends_message and not more_results_follow:
            yield index
        later = block
    if request.first_turn and layout[request.first_turn - 1].role == "system":
        yield request.first_turn - 1
