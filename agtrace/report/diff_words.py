"""This module puts a diff into sentences and rows, for the terminal, Markdown and HTML views."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from agtrace.explain.causes import Cause, family, grouped, summed
from agtrace.explain.changes import Purpose, SettingChange, UnpairedCalls
from agtrace.explain.diff import Diff
from agtrace.explain.prefixes import PrefixBreak
from agtrace.explain.undone_work import UndoneKind
from agtrace.report import words
from agtrace.report.text import elided
from agtrace.report.words import count, dollars, signed, times

MOST_CAUSES = 10
_MOST_MISSES = 3
_LONGEST_NAME = 24
_PROSE = ("instructions", "user", "wrapper")

_KEYS = ("answer_call", "tool_calls", "cache_miss")
_COST_CAUSES = {
    "text_added": "input text added",
    "text_removed": "input text removed",
    "cache_reads": "cache reads",
    "cache_writes": "cache writes",
    "output_text": "output text",
    "tool_arguments": "tool arguments",
    "reasoning": "reasoning",
    "tool_fees": "tool fees",
    "media": "the rates for audio, images and video",
    "other_attempts": "other work that the replies bill",
    "stated_cost": "the cost that the provider states",
    "not_in_spans": "cached tokens, which a trace does not report",
    "price": "the same text at another price",
}
_PURPOSES: dict[Purpose, str] = {
    "opening": "opening a conversation",
    "after_tool_result": "after a tool's result",
    "after_reply": "going on from a reply",
    "retry": "retrying a request that had been answered",
}
UNDONE: dict[UndoneKind, str] = {
    "failed": "failed",
    "truncated": "was cut short",
    "refused": "was refused",
    "answer_call": "skipped the answer call",
    "no_tools": "ran no tool",
    "fewer_tools": "ran fewer tools",
}
_NOTABLE_COST = 0.02
_NOTABLE_SHARE = 0.1


class WaterfallStep(NamedTuple):
    """A WaterfallStep is one bar of the chart of causes."""

    label: str
    cause: Cause
    """For the total, and for the smaller causes together, this holds only their sums."""


def with_short_names(diff: Diff) -> tuple[Diff, list[str]]:
    """Return the diff with long run names replaced by `A` and `B`, and lines that say which is which."""
    if max(len(diff.a.name), len(diff.b.name)) <= _LONGEST_NAME:
        return diff, []
    renamed = replace(diff, a=replace(diff.a, name="A"), b=replace(diff.b, name="B"))
    return renamed, [f"A: {diff.a.name}", f"B: {diff.b.name}"]


def headline(diff: Diff) -> str:
    """Return the diff in a sentence or two, led by whatever moved the money."""
    unfinished = dict.fromkeys(run.name for run in (diff.a, diff.b) if not run.complete)
    sentences = [f"{name} is incomplete, so only what it recorded is compared." for name in unfinished]
    if not diff.comparable:
        unseen = words.listed(dict.fromkeys(run.name for run in (diff.a, diff.b) if run.token_gaps))
        question = f"how {diff.a.name} compares with {diff.b.name}"
        return " ".join([*sentences, f"agtrace cannot tell {question}, because of gaps in {unseen}."])
    if diff.across_apis:
        a, b = (f"{run.name} on {words.listed(map(words.api_title, run.apis))}" for run in (diff.a, diff.b))
        sentences.append(f"These runs are on different APIs: {a}, and {b}.")
    if undone := undone_sentence(diff):
        return " ".join([*sentences, undone])
    if cost := cost_sentence(diff):
        sentences.append(cost)
    if diff.tokens or not cost:
        sentences.append(_token_sentence(diff))
    return " ".join(sentences)


def undone_phrases(diff: Diff) -> list[str]:
    """Return each way in which one run did less, as words that follow its name."""
    phrases, compared = [], diff.a.samples
    for work in diff.undone:
        if work.what == "samples":
            phrases.append(f"did {compared:,} of {compared + work.samples:,} samples")
        else:
            share = f" in {work.samples:,} of {compared:,} samples" if work.samples < compared else ""
            phrases.append(UNDONE[work.what] + share)
    return phrases


def undone_sentence(diff: Diff) -> str:
    """Return which run did less of the task, and how, or nothing if that does not spoil the comparison."""
    if not diff.undone:
        return ""
    a, b, did = diff.a, diff.b, words.listed(undone_phrases(diff))
    less, more = (a, b) if diff.undone[0].by == "a" else (b, a)
    used_fewer = less.input_tokens < more.input_tokens
    if used_fewer and diff.calls_are_main_cause and diff.undone[0].what != "samples":
        used = f"{a.name} used {'fewer' if less is a else 'more'} input tokens than {b.name}"
        said = f"{used}, because {'it' if less is a else b.name} {did}."
    else:
        said = f"{less.name} did less work than {more.name}: it {did}."
    so = "That is not a saving" if used_fewer else "So there is no multiple"
    return f"{said} {so}: {_like_for_like(diff)}." if diff.paired_calls else f"{said} {so}."


def _cost_alone_sentence(diff: Diff) -> str:
    """Return how the costs alone compare, if the bills compare otherwise."""
    a, b = diff.a, diff.b
    if not diff.costs_alone or a.gaps or b.gaps or a.cost is None or not b.cost or not diff.costs_alone[1]:
        return ""
    alone, billed = diff.costs_alone[0] / diff.costs_alone[1] - 1, a.cost / b.cost - 1
    if abs(alone - billed) < _NOTABLE_COST:
        return ""
    fair, paid = (
        f"{abs(change):,.0%} {'more' if change > 0 else 'less'} than" if round(change, 2) else "the same as"
        for change in (alone, billed)
    )
    return (
        f"With the prompt cache to itself, {a.name} would cost {fair} {b.name}. "
        f"It was billed {paid} {b.name}, which also depends on what each found in the cache."
    )


def cost_sentence(diff: Diff) -> str:
    """Return what moved the cost, or nothing if it hardly moved or the input tokens moved it."""
    if alone := _cost_alone_sentence(diff):
        return alone
    a, b, driver = diff.a, diff.b, diff.cost_driver
    if driver is None or driver == "input":
        return ""
    change = (diff.cost or 0) / (b.cost or 1)
    size = f"{'an estimated ' * diff.cache_estimated}{abs(change):,.0%} {'more' if change > 0 else 'less'}"
    sentence = f"{a.name} cost {size} than {b.name}, mainly through {_driver_phrase(diff, driver)}."
    side, costlier = ("a", a) if change > 0 else ("b", b)
    place = next((miss.place for miss in diff.cache_misses if miss.made_by == side), None)
    if place and driver == "cache":
        sentence += f' The requests of {costlier.name} {_break_place(place)}, at "{elided(place.after, 60)}".'
    return sentence


def _driver_phrase(diff: Diff, driver: str) -> str:
    a, b = diff.a, diff.b
    largest = next(cause.what for cause in diff.cost_causes if cause.driver == driver)
    match largest:
        case "cache_reads":
            return f"the prompt cache ({a.cache_read_tokens:,} tokens cached against {b.cache_read_tokens:,})"
        case "cache_writes":
            return (
                f"the prompt cache ({a.cache_write_tokens:,} tokens written against {b.cache_write_tokens:,})"
            )
        case "reasoning":
            return f"reasoning ({a.reasoning_tokens:,} output tokens against {b.reasoning_tokens:,})"
        case "output_text" | "tool_arguments":
            return f"output ({a.output_tokens:,} tokens against {b.output_tokens:,})"
        case "price" | "stated_cost" if not diff.same_models:
            ours, theirs = (words.listed(elided(model, 60) for model in run.models) for run in (a, b))
            return f"a switch of model ({ours} in place of {theirs})"
    return _COST_CAUSES[largest]


def cost_rows(diff: Diff, per: int | None = None) -> list[list[str]]:
    """Return a label and dollars for each cause of the difference in cost, and then for the total."""
    if not diff.cost_causes or diff.cost is None:
        return []
    costs = [(_COST_CAUSES[cause.what], cause.cost) for cause in diff.cost_causes]
    total = f"total cost per {per:,} runs" if per else "total cost"
    digits = words.decimals_for_all(abs(cost) * (per or 1) for cost in (costs[0][1], diff.cost))
    return [
        [name, dollars(cost * (per or 1), digits, sign=True)] for name, cost in [*costs, (total, diff.cost)]
    ]


def _token_sentence(diff: Diff) -> str:
    a, b, cause = diff.a, diff.b, diff.main_cause
    if idle := [run.name for run in (a, b) if not run.calls]:
        return f"{words.listed(dict.fromkeys(idle))} made no model call that was answered."
    if abs(diff.api_tokens) > _NOTABLE_SHARE * abs(diff.tokens) and not diff.calls_are_main_cause:
        return _apart_from_the_apis(diff)
    if cause is None:
        sent = f"{a.name} and {b.name} both used {count(a.input_tokens, 'input token')}"
        if offsetting := _offsetting(diff):
            return f"{sent}, though not the same ones: {offsetting}."
        return f"{sent}, though not the same ones." if diff.reworded else f"{sent}."
    size = times(diff.multiple) if diff.multiple is not None else f"{a.input_tokens:,} more than"
    used = f"{a.name} used {size} the input tokens of {b.name}"
    skipped = diff.skipped_answer
    if skipped and diff.calls_are_main_cause and skipped is diff.unpaired[0]:
        skipper = "it" if skipped.made_by == "b" else b.name
        reason = f"because {skipper} skipped the answer call"
        return f"{used}, {reason}. That is not a saving: {_like_for_like(diff)}."
    if diff.calls_are_main_cause:
        made_by = "a" if diff.tokens > 0 else "b"
        calls = count(sum(found.calls for found in diff.unpaired if found.made_by == made_by), "call")
        main = f"mainly from {calls} that {b.name if diff.tokens > 0 else a.name} never made"
    elif cause.kind == "unexplained":
        main = f"and {abs(cause.tokens):,} tokens of the difference are unexplained"
    else:
        source = f" from {cause.source.file}" if cause.source and cause.kind in _PROSE else ""
        whose = "" if diff.tokens > 0 else f" in {b.name}"
        source += " and elsewhere" if source and cause not in diff.causes else ""
        main = f"and the main cause is {_phrase(cause)}{source}{whose} ({signed(cause.tokens)})"
        if (against := _largest_against(diff, cause)) and 2 * abs(against.tokens) >= abs(cause.tokens):
            main += f", partly offset by {_phrase(against)} ({signed(against.tokens)})"
    caveat = f" {_names(diff, skipped)[1]} also skipped the answer call." if skipped else ""
    return f"{used}, {main}.{caveat}"


def _phrase(cause: Cause) -> str:
    return label(cause) if cause.tools else words.phrase(cause)


def _largest_against(diff: Diff, cause: Cause) -> Cause | None:
    return next((other for other in grouped(diff.causes) if other.tokens * cause.tokens < 0), None)


def _offsetting(diff: Diff) -> str:
    if not (cause := diff.top_cause) or not (against := _largest_against(diff, cause)):
        return ""
    return " and ".join(f"{_phrase(c)} ({signed(c.tokens)})" for c in (cause, against)) + " offset each other"


def _apart_from_the_apis(diff: Diff) -> str:
    a, b, cause, rest = diff.a.name, diff.b.name, diff.top_cause, diff.tokens - diff.api_tokens
    framing = f"The APIs' own framing makes a difference of {signed(diff.api_tokens)} input tokens."
    if not cause or cause.kind == "framing":
        return f"{framing} Apart from that, {a} and {b} used the same."
    size = f"{abs(rest):,} {'more' if rest > 0 else 'fewer'} than" if rest else "as many as"
    largest = f"the largest cause is {_phrase(cause)} ({signed(cause.tokens)})"
    return f"{framing} Apart from that, {a} used {size} {b}, and {largest}."


def _like_for_like(diff: Diff) -> str:
    a, b = diff.paired_tokens
    calls = "call" if diff.paired_calls == 1 else f"{diff.paired_calls:,} calls"
    return f"in the {calls} that both made, {diff.a.name} used {a:,} tokens and {diff.b.name} {b:,}"


def _names(diff: Diff, calls: UnpairedCalls) -> tuple[str, str]:
    """Return the name of the run that made the calls, and of the one that did not."""
    return (diff.a.name, diff.b.name) if calls.made_by == "a" else (diff.b.name, diff.a.name)


def side_by_side(diff: Diff, per: int | None = None) -> list[list[str]]:
    """Return rows of a name, A's figure, B's figure and the difference."""
    a, b = diff.a, diff.b
    figures = [
        ("model calls", a.calls, b.calls),
        ("input tokens", a.input_tokens, b.input_tokens),
        ("output tokens", a.output_tokens, b.output_tokens),
    ]
    if a.cache_read_tokens or b.cache_read_tokens:
        cached = "cached, estimated" if diff.cache_estimated else "of them cached"
        figures.insert(2, (cached, a.cache_read_tokens, b.cache_read_tokens))
    if any(map(words.output_parts, (a, b))):
        for part, tokens in a.output_parts.items():
            if tokens or b.output_parts[part]:
                figures.append((f"of them {part.replace('_', ' ')}", tokens, b.output_parts[part]))
    if per:
        figures.append((f"input per {per:,} runs", a.input_tokens * per, b.input_tokens * per))
    rows = [[name, f"{ours:,}", f"{theirs:,}", signed(ours - theirs)] for name, ours, theirs in figures]
    for name, runs in [("cost", 1), *([(f"cost per {per:,} runs", per)] if per else [])]:
        ours, theirs, change = (None if cost is None else cost * runs for cost in (a.cost, b.cost, diff.cost))
        digits = words.decimals_for_all([ours, theirs])
        difference = "" if change is None else dollars(change, digits, sign=True)
        rows.append([name, dollars(ours, digits), dollars(theirs, digits), difference])
    if alone := diff.costs_alone:
        digits = words.decimals_for_all(alone)
        difference = dollars(round(alone[0] - alone[1], 12), digits, sign=True)
        rows.append(["cost alone, counted", *(dollars(cost, digits) for cost in alone), difference])
    return rows


def label(cause: Cause) -> str:
    """Return a cause's name in a few words."""
    if not cause.tools:
        return words.label(cause)
    return f"the {'schemas' if cause.kind == 'tool_schema' else 'results'} of {len(cause.tools):,} tools"


def waterfall(diff: Diff, *, full: bool = False) -> list[WaterfallStep]:
    """Return the causes and then their total. Unless `full`, similar and small ones are put together."""
    lines, seen = [], set()
    for cause in diff.causes if full else grouped(diff.causes):
        name = label(cause).removeprefix("the ")
        lines.append(WaterfallStep(f"other {name}" if (name, family(cause)) in seen else name, cause))
        seen.add((name, family(cause)))
    if not full and len(rest := [line.cause for line in lines[MOST_CAUSES:]]) > 1:
        lines[MOST_CAUSES:] = [WaterfallStep(f"{len(rest):,} smaller causes", summed(rest))]
    return [*lines, WaterfallStep("total input", summed(diff.causes))] if lines else []


def figures(diff: Diff, lines: Sequence[WaterfallStep], per: int | None = None) -> dict[str, list[str]]:
    """Return the waterfall's columns by heading, leaving out any that would be empty."""
    causes = [line.cause for line in lines]
    columns = {"tokens": [signed(cause.tokens) for cause in causes]}
    unpaired = "extra calls" if any(calls.made_by == "a" for calls in diff.unpaired) else "calls not made"
    for heading, name in (("re-sent", "resent"), ("retried", "retried"), (unpaired, "unpaired")):
        if any(values := [getattr(cause, name) for cause in causes]):
            columns[heading] = [signed(value) if value else "" for value in values]
    if costs := [cause.cost * (per or 1) for cause in causes if cause.cost is not None]:
        digits = words.decimals(costs)
        columns[f"per {per:,}" if per else "cost"] = [dollars(cost, digits, sign=True) for cost in costs]
    return columns


def _value(value: Any) -> str:
    return "not set" if value is None else elided(words.as_text(value), 120)


def _setting(diff: Diff, change: SettingChange) -> str:
    values = f"{_value(change.a)} in {diff.a.name}, {_value(change.b)} in {diff.b.name}"
    if change.calls == diff.paired_calls:
        return values
    others = f"; other values in {change.other_calls:,}" if change.other_calls else ""
    return f"{values} ({change.calls:,} of {diff.paired_calls:,} calls{others})"


def _unpaired(diff: Diff, calls: UnpairedCalls) -> str:
    maker, other = _names(diff, calls)
    size = count(calls.tokens, "token")
    if calls.purpose == "answer":
        often = "" if calls.calls == 1 else f" {calls.calls:,} times"
        return (
            f"{other} skipped the answer call{often}: it never sent the tool's result to the "
            f"model. {maker} spent {size} on it."
        )
    return (
        f"{maker} made {count(calls.calls, 'call')} that {other} did not, {_PURPOSES[calls.purpose]} ({size})"
    )


def _break_place(found: PrefixBreak) -> str:
    """Return where requests stop sharing a prefix, as the rest of a sentence about them."""
    return f"stop sharing a prefix near token {found.at_token:,}, in the {words.noun(found.kind)}"


def _prefix_break(found: PrefixBreak) -> str:
    """Return a broken prefix with the text before and after, and what it cost."""
    if found.cost is None:
        cost = ""
    elif found.cost:
        cost = f", at a cost of {dollars(found.cost)}"
    else:
        cost = ", at no cost: the cache would not have served them anyway"
    return (
        f"requests {_break_place(found)} (call {found.call}):\n"
        f"- {elided(found.before, 60)}\n+ {elided(found.after, 60)}\n"
        f"about {count(found.lost_tokens, 'unchanged token')} behind it missed the cache in "
        f"{count(found.calls, 'call')}{cost}"
    )


class Change(NamedTuple):
    """A Change is one difference in behaviour, with A's value, B's value and a description."""

    what: str
    a: Any
    b: Any
    description: str

    @property
    def heading(self) -> str:
        """Return `what` in words. A setting keeps the name that it has in the API."""
        return self.what.replace("_", " ") if self.what in _KEYS else self.what


def changes(diff: Diff) -> Iterator[Change]:
    """Yield the differences in behaviour."""
    a, b = diff.a, diff.b
    for miss in diff.cache_misses[:_MOST_MISSES]:
        lost = miss.place.lost_tokens
        run, sides = (a, (lost, 0)) if miss.made_by == "a" else (b, (0, lost))
        yield Change("cache_miss", *sides, f"only in {run.name}, {_prefix_break(miss.place)}")
    for calls in diff.unpaired:
        made = (calls.calls, 0) if calls.made_by == "a" else (0, calls.calls)
        yield Change("answer_call" if calls.purpose == "answer" else "calls", *made, _unpaired(diff, calls))
    for what, ours, theirs, thing in (
        ("retries", a.failed_attempts, b.failed_attempts, "failed attempt"),
        ("tool_calls", a.tool_calls, b.tool_calls, "tool call"),
    ):
        is_unseen = what == "tool_calls" and ("reply" in a.span_lacks or "reply" in b.span_lacks)
        if ours != theirs and not is_unseen:
            yield Change(what, ours, theirs, f"{count(ours, thing)} in {a.name}, {theirs:,} in {b.name}")
    for setting in diff.settings:
        yield Change(setting.name, setting.a, setting.b, _setting(diff, setting))
    for cause in diff.reworded:
        added, removed = (next(iter(texts), "") for texts in (cause.added, cause.removed))
        sizes = f'"{elided(added, 60)}" in {a.name}, "{elided(removed, 60)}" in {b.name}'
        yield Change("text", added, removed, f"{words.label(cause)}, at the same size: {sizes}")


def advice(diff: Diff) -> str | None:
    """Return the adapter's advice on shrinking the run that sends more."""
    larger, text = diff.larger, diff.advice
    return f"To shrink {larger.name}: {text}" if larger and text else None


def notes(diff: Diff) -> list[str]:
    """Return what a reader must know before trusting the diff's figures."""
    a, b = diff.a, diff.b
    found = []
    if tasks := list(dict.fromkeys(filter(None, (a.task, b.task)))):
        found.append(f"Task: {words.listed(tasks)}, {count(max(a.samples, b.samples), 'sample')}.")
    if left_out := [f"{n:,} of {run.name}" for run, n in zip((a, b), diff.left_out, strict=True) if n]:
        shared = count(a.samples, "sample")
        found.append(f"Compared on the {shared} that the runs share, leaving out {words.listed(left_out)}.")
    if a.calls and b.calls and not diff.same_models:
        models = "; ".join(f"{run.name}: {words.listed(run.models)}" for run in (a, b))
        found.append(f"The models differ ({models}), so the same text may differ in tokens and price.")
    if diff.costs_alone:
        found.append(words.COST_ALONE_NOTE)
    if diff.cache_estimated:
        found.append("Counted costs are estimates: their cached tokens follow the provider's rules.")
    return list(dict.fromkeys(found + words.notes([a, b])))
