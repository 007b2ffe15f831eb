"""This module puts figures and parts into words, the same for every view."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from agtrace.cassettes import exact_json
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.lacks import INPUT_LACKS, LACKS
from agtrace.cassettes.sources import Source
from agtrace.explain.calls import FailedAttempt
from agtrace.explain.causes import Cause
from agtrace.explain.parts import SCHEMAS, Kind, Origin, Part
from agtrace.explain.totals import Totals
from agtrace.explain.wording import count as count
from agtrace.providers.reply import Reply
from agtrace.report.text import elided

_WRAPPED = {"user": "the user's text", "assistant": "replies", "tool_result": "tool results"}
_OUTCOMES = {
    "failed": "failed",
    "truncated": "truncated",
    "refused": "refused",
    "outage": "lost to a provider outage",
    "unsupported": "unsupported",
}
_APIS = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Anthropic Messages"}
_NOUNS: dict[Kind, str] = {
    "instructions": "instructions",
    "user": "user text",
    "wrapper": "wrappers",
    "tool_schema": "tool schemas",
    "output_schema": "output schema",
    "assistant": "earlier replies",
    "tool_result": "tool results",
    "media": "images and files",
    "thinking": "earlier thinking",
    "builtin_tool": "built-in tools",
    "stored": "content on the server",
    "framing": "framing",
    "unexplained": "unexplained",
}


def noun(kind: Kind) -> str:
    """Return the plain name of a kind of part."""
    return _NOUNS[kind]


def label(part: Part | Cause) -> str:
    """Return a part's name in a few words."""
    match part.kind, part.origin:
        case "instructions", "framework":
            return "hidden instructions"
        case "instructions" | "user", _ if part.name in SCHEMAS:
            return f"{_NOUNS['tool_schema' if part.name == 'tool_schema' else 'output_schema']} as prose"
        case "user", "framework":
            return "hidden user messages"
        case "assistant", "app" | "framework":
            return "prefilled replies"
        case "wrapper", _ if part.name in _WRAPPED:
            return f"wrapper around {_WRAPPED[part.name]}"
        case "tool_schema", _ if part.name:
            return f"tool schema: {part.name}"
        case "tool_result", _ if part.name:
            return f"tool results: {part.name}"
        case "builtin_tool", _ if part.name:
            return f"built-in tool: {part.name}"
    return _NOUNS[part.kind]


def phrase(part: Part | Cause) -> str:
    """Return the label as it reads in a sentence."""
    match part.kind:
        case "tool_schema" if part.name:
            return f"the schema of the tool {part.name}"
        case "tool_result" if part.name:
            return f"the results of the tool {part.name}"
        case "builtin_tool" if part.name:
            return f"what the provider's {part.name} added"
        case "wrapper" | "output_schema":
            return f"the {label(part)}"
        case "framing":
            return "the provider's framing"
    return label(part)


def place(source: Source) -> str:
    """Return `file:line`, or the name alone of a source that has no lines, such as a remote MCP server."""
    return f"{source.file}:{source.line}" if source.line else source.file


def elsewhere(places: int) -> str:
    """Return words such as " and 2 other places", or nothing if there are none."""
    return f" and {count(places, 'other place')}" if places else ""


def said(reply: Reply) -> str:
    """Return a reply's text and its tool calls."""
    return "\n".join(filter(None, [reply.text, *(f"{c.name}({c.arguments})" for c in reply.tool_calls)]))


def status(code: int) -> str:
    """Return an HTTP status in words, where 0 means no reply."""
    return f"HTTP {code}" if code else "no reply"


def failure(attempt: FailedAttempt) -> str:
    """Return how an attempt failed, and whether it may have been billed."""
    bill = "bill unknown" if attempt.call.outcome == "unanswered" else "not billed"
    return f"Failed attempt, {bill}: {status(attempt.call.exchange.status)}"


def as_text(value: Any) -> str:
    """Return a string as it is, None as nothing, and any other value as JSON."""
    return "" if value is None else value if isinstance(value, str) else exact_json.dumps(value).decode()


def author(origin: Origin, source: Source | None, other_places: int = 0) -> str:
    """Return who wrote a text, and where."""
    if source is None:
        return "author unknown" if origin == "unknown" else f"by the {origin}"
    package = " ".join(filter(None, (source.package, source.version)))
    return f"{place(source)} ({package or 'your own'}){elsewhere(other_places)}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """Return names as "a, b and c", with those past `most` as a count."""
    shown = list(names)
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def signed(number: int) -> str:
    """Return a number with its sign."""
    return f"{number:+,}" if number else "0"


def times(multiple: float) -> str:
    """Return a multiple with as many digits as it takes not to read as 1 or 0."""
    digits = 1 if multiple >= 2 else 2
    while digits < 6 and multiple not in (0, 1) and round(multiple, digits) in (0, 1):
        digits += 1
    return f"{multiple:,.{digits}f}x"


def decimals(amounts: Iterable[float | None]) -> int:
    """Return enough decimals to give the largest amount of money three digits, or one if it is tiny."""
    largest = max((abs(amount) for amount in amounts if amount), default=1)
    zeros = -math.floor(math.log10(largest))
    return max(2, zeros, min(6, zeros + 2))


def decimals_for_all(amounts: Iterable[float | None]) -> int:
    """Return enough decimals to give even the smallest amount two digits."""
    known = [amount for amount in amounts if amount]
    return max(decimals(known), decimals([min(known, default=1) * 10]))


def dollars(amount: float | None, digits: int | None = None, *, sign: bool = False) -> str:
    """Return an amount of money, or "no price" for None."""
    if amount is None:
        return "no price"
    digits = digits or decimals([amount])
    if amount and not round(amount, digits):
        return "~$0"
    mark = "-" if amount < 0 else "+" if sign and amount else ""
    return f"{mark}${abs(amount):,.{digits}f}"


def outcome(run: Totals) -> str:
    """Return "ok", or in a few words what is wrong with the run."""
    bad = {key: number for key, number in run.outcomes.items() if key != "answered"}
    if not run.complete:
        return "incomplete"
    found = [key if number == run.samples else f"{number:,} {key}" for key, number in bad.items()]
    if run.gaps:
        found.append(count(len(run.gaps), "gap"))
    return ", ".join(found) or "ok"


def api_title(api: str) -> str:
    """Return an API's name as a sentence gives it."""
    return _APIS.get(api) or api.capitalize()


def gaps_of(runs: Iterable[Totals]) -> list[Gap]:
    """Return the gaps of several runs, each with its run's name."""
    return [gap for run in runs for gap in run.named(run.gaps)]


def output_parts(totals: Totals) -> str:
    """Return what the output is made of, or nothing if it is all text."""
    parts = {name: tokens for name, tokens in totals.output_parts.items() if tokens}
    named = (f"{tokens:,} {name.replace('_', ' ')}" for name, tokens in parts.items())
    return ", ".join(named) if parts.keys() - {"text"} else ""


def notes(runs: Sequence[Totals], *, full: bool = False) -> list[str]:
    """Return what a reader must know of these runs before trusting their figures. `full` cuts no list."""
    left_out = (note for run in runs for note in _reading_notes(run, full))
    return [
        *left_out,
        *_basis_notes(runs),
        *_ending_notes(runs),
        *(note for run in runs for note in _run_notes(run)),
        *_left_out_notes(runs),
        *_price_notes(runs),
    ]


COST_ALONE_NOTE = (
    "Cost alone is counted: it is what a run would cost with the prompt cache to itself. Compare runs by it, "
    "because a bill also depends on which run filled the cache."
)


def whose(names: Sequence[str], everyone: Sized) -> str:
    """Return words such as " of a and b", or nothing if the names are everyone's."""
    return "" if len(names) == len(everyone) else f" of {listed(names)}"


def unanswered(outcomes: Mapping[str, int]) -> str:
    """Return how many samples ended in each way other than with an answer."""
    return listed(f"{outcomes[key]:,} {words}" for key, words in _OUTCOMES.items() if outcomes.get(key))


def bad_endings(run: Totals) -> str:
    """Return how many replies were cut short or were refusals, or nothing if none was."""
    kinds = (
        (run.cut_short_calls, "cut short by a limit on tokens"),
        (run.refusals, "refused by the model or a content filter"),
    )
    return listed(f"{n:,} {'reply was' if n == 1 else 'replies were'} {how}" for n, how in kinds if n)


def dropped_settings(run: Totals) -> Iterator[str]:
    """Yield a sentence for each setting that the run's framework was given and did not send."""
    for setting in run.dropped_settings:
        given = "an output schema" if setting.asked is None else f"{setting.name} {setting.asked}"
        did = "did not send it" if setting.sent is None else f"sent {setting.sent}"
        calls = "" if setting.calls == run.calls else f" in {setting.calls:,} of {count(run.calls, 'call')}"
        yield f"{run.name} was given {given}, but {did}{calls}."


def _reading_notes(run: Totals, full: bool) -> Iterator[str]:
    """Yield a note on what a trace's spans lack, and one on the files that were skipped in a folder."""
    if run.span_calls:
        yield (
            f"{run.name} is read from OpenTelemetry spans, which do not show a client's own retries or any "
            "call that was not traced."
        )
    lacks = [
        text if calls == run.calls else f"in {calls:,} of {run.calls:,} calls, {text}"
        for lack, text in LACKS.items()
        if (calls := run.span_lacks.get(lack))
    ]
    if lacks:
        yield f"The spans of {run.name} lack: {'; '.join(lacks)}."
    if not INPUT_LACKS.isdisjoint(run.span_lacks):
        yield (
            f"Input that the spans of {run.name} do not show is unexplained and counts as fresh. A diff "
            "treats the same parts of the other run alike."
        )
    if skipped := run.skipped_files:
        names = listed(skipped, len(skipped)) if full else listed(skipped)
        yield f"Skipped {count(len(skipped), 'file')} of {run.name} with no sign of a recording: {names}."


def _basis_notes(runs: Sequence[Totals]) -> Iterator[str]:
    if scripted := [run.name for run in runs if run.basis == "scripted"]:
        yield (
            f"Replies{whose(scripted, runs)} were scripted, and tokens are counted, not billed. "
            "Cost is what a real model would charge for them."
        )
    if billed := [run.name for run in runs if run.basis == "billed" and run.calls]:
        yield f"Tokens{whose(billed, runs)} are as the provider billed them."
    for run in runs:
        if run.replies == "drift":
            yield f"{run.name} holds today's requests with another run's replies: counted, not billed."
        elif run.counted_calls:
            yield (
                f"The tokens of {run.name} are counted, not billed, in {run.counted_calls:,} of "
                f"{count(run.calls, 'call')}."
            )
    if estimated := [run for run in runs if run.estimated_calls]:
        yield (
            f"Parts{whose([run.name for run in estimated], runs)} are estimates in "
            f"{count(sum(run.estimated_calls for run in estimated), 'call')}, where the tokenizer is not "
            "public or the request does not show it all. A size inferred from the bill is marked ~."
        )


def _names_by(runs: Sequence[Totals], describe: Callable[[Totals], str]) -> dict[str, list[str]]:
    """Return the names of the runs that share each description. An empty one is left out."""
    names: dict[str, list[str]] = {}
    for run in runs:
        if description := describe(run):
            names.setdefault(description, []).append(run.name)
    return names


def _ending_notes(runs: Sequence[Totals]) -> Iterator[str]:
    for samples in dict.fromkeys(run.samples for run in runs):
        as_long = [run for run in runs if run.samples == samples]
        for endings, names in _names_by(as_long, _unanswered_and_why).items():
            each = " each" * (len(names) > 1)
            yield f"Of {count(samples, 'sample')}{each} of {listed(names, len(names))}, {endings}."


def _unanswered_and_why(run: Totals) -> str:
    if not (bad := unanswered(run.outcomes)) or not run.error:
        return bad
    if run.error_samples == sum(run.outcomes.values()) - run.outcomes.get("answered", 0):
        share = ""
    else:
        share = f"commonest, in {run.error_samples:,}: " if run.error_samples > 1 else "one reason: "
    return f"{bad} ({share}{elided(run.error, 200).rstrip('.')})"


def _run_notes(run: Totals) -> Iterator[str]:
    if not run.complete:
        yield f"{run.name} is incomplete: its recording did not finish."
    if run.outage_cost:
        yield (
            f"The lost samples of {run.name} were billed {dollars(run.outage_cost)}, and are left out of "
            "comparisons."
        )
    # The note on endings says as much, if each such reply ended a sample.
    ended_by_them = run.outcomes.get("truncated", 0) + run.outcomes.get("refused", 0)
    if run.cut_short_calls + run.refusals > ended_by_them and (endings := bad_endings(run)):
        yield f"In {run.name}, {endings}."
    yield from dropped_settings(run)


def _left_out_notes(runs: Sequence[Totals]) -> Iterator[str]:
    for left_out, names in _names_by(runs, _left_out).items():
        yield f"Not in the totals of {'each of ' * (len(names) > 1)}{listed(names, len(names))}: {left_out}."


def _left_out(run: Totals) -> str:
    gaps = {gap.what for gap in run.gaps}
    other = " that agtrace does not read" if "unread_api" in gaps else " other than model calls"
    left_out = [
        count(number, thing) + why
        for number, thing, why in (
            (run.failed_attempts, "failed attempt", "" if "unanswered_attempt" in gaps else " (not billed)"),
            (run.set_aside, "exchange", " set aside on resuming"),
            (run.other_traffic, "request", other),
        )
        if number
    ]
    return listed(left_out)


def _price_notes(runs: Sequence[Totals]) -> Iterator[str]:
    if lists := sorted({name for run in runs for name in run.price_lists}):
        dates = sorted({date for run in runs for date in run.price_dates})
        span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
        yield f"Prices are from {listed(lists)}{f', as listed for {span}' if span else ''}."
    if unpriced := sorted({model or "an unnamed model" for run in runs for model in run.unpriced_models}):
        yield f"There is no price for {listed(unpriced)}; give one with --prices FILE or AGTRACE_PRICES=FILE."
