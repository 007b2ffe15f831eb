"""This module writes the JSON of `show`, `diff`, `ls` and `check`.

Users' programs read these keys, so each is written out here. None comes from the name of a field.
"""

import math
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.sources import Source
from agtrace.explain.budget import Verdict
from agtrace.explain.calls import ExplainedCall, FailedAttempt
from agtrace.explain.causes import Cause
from agtrace.explain.comparison import ComparedRun
from agtrace.explain.diff import Diff
from agtrace.explain.overview import Overview, OverviewSum
from agtrace.explain.parts import Part
from agtrace.explain.run import RunReader
from agtrace.explain.savings.saving import Saving
from agtrace.explain.totals import Totals
from agtrace.explain.waste import Waste, WasteSum
from agtrace.providers.reply import Usage
from agtrace.report import comparison_words, diff_words, words

Json = dict[str, Any]
_PREVIEW = 200


def _preview(text: str, full: bool) -> str:
    return text if full or len(text) <= _PREVIEW else text[: _PREVIEW - 3] + "..."


def gaps_json(gaps: Iterable[Gap]) -> list[Json]:
    """Return the JSON of some gaps."""
    return [{"what": gap.what, "description": gap.description} for gap in gaps]


def _totals(totals: Totals) -> Json:
    return {
        "name": totals.name,
        "calls": totals.calls,
        "input_tokens": totals.input_tokens,
        "output_tokens": totals.output_tokens,
        "output_parts": totals.output_parts,
        "cost": None if totals.is_unsupported else totals.cost,
        "cost_alone": totals.cost_alone,
        "outage_cost": round(totals.outage_cost, 12),
        "basis": totals.basis,
        "gaps": gaps_json(totals.gaps),
        "counted_calls": totals.counted_calls,
        "failed_attempts": totals.failed_attempts,
        "cache_read_tokens": totals.cache_read_tokens,
        "cache_write_tokens": totals.cache_write_tokens,
        "reasoning_tokens": totals.reasoning_tokens,
        "api": ", ".join(totals.apis) or None,
        "models": totals.models,
        "unpriced_models": sorted(totals.unpriced_models),
        "price_lists": sorted(totals.price_lists),
        "price_dates": sorted(totals.price_dates),
        "task": totals.task,
        "replies": totals.replies,
        "complete": totals.complete,
        "samples": totals.samples,
        "outcomes": totals.outcomes,
        "error": totals.error,
        "messages": totals.messages,
        "tool_calls": totals.tool_calls,
        "resent_tokens": totals.resent_tokens,
        "other_input_tokens": totals.other_input_tokens,
        "retried_calls": totals.retried_calls,
        "span_calls": totals.span_calls,
        "span_lacks": dict(sorted(totals.span_lacks.items())),
        "cut_short_calls": totals.cut_short_calls,
        "refusals": totals.refusals,
        "estimated_calls": totals.estimated_calls,
        "other_traffic": totals.other_traffic,
        "set_aside": totals.set_aside,
        "framework": totals.framework,
        "adapter_lines": totals.adapter_lines,
        "advice": totals.advice,
        "dropped_settings": dropped_settings_json(totals),
    }


def dropped_settings_json(totals: Totals) -> list[Json]:
    """Return the settings that a run's framework was given and did not send."""
    return [
        {"name": each.name, "asked": each.asked, "sent": each.sent, "calls": each.calls}
        for each in totals.dropped_settings
    ]


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
        "cache_write_1h_tokens": usage.cache_write_1h_tokens,
    }


def _waste(waste: Waste) -> Json:
    return {
        "fresh_tokens": waste.fresh_tokens,
        "resent_tokens": waste.resent_tokens,
        "growth": [
            {"turn": turn, "calls": t.calls, "input_tokens": t.input_tokens, "resent_tokens": t.resent_tokens}
            for turn, t in waste.growth.items()
        ],
        "doubled": [
            {
                "first_as": d.first_as,
                "again_as": d.again_as,
                "text": d.text,
                "calls": d.calls,
                "tokens": d.tokens,
            }
            for d in waste.doubled
        ],
        "unused_tools": [{"name": t.name, "calls": t.calls, "tokens": t.tokens} for t in waste.unused_tools],
        "failed_attempts": {str(status): number for status, number in waste.failed_attempts.items()},
        "retried_calls": waste.retried_calls,
        "retried_tokens": waste.retried_tokens,
        "tool_loops": [
            {"name": t.name, "arguments": t.arguments, "times": t.times} for t in waste.tool_loops
        ],
        "prefix_breaks": [
            {
                "kind": found.kind,
                "file": found.file,
                "index": found.index,
                "call": found.call,
                "at_token": found.at_token,
                "before": found.before,
                "after": found.after,
                "calls": found.calls,
                "lost_tokens": found.lost_tokens,
                "cost": found.cost,
            }
            for found in waste.prefix_breaks
        ],
    }


def _source(source: Source | None) -> Json | None:
    if not source:
        return None
    return {"package": source.package, "version": source.version, "file": source.file, "line": source.line}


def _saving(saving: Saving) -> Json:
    return {
        "what": saving.what,
        "cost": saving.cost,
        "description": saving.description,
        "source": _source(saving.source),
        "changes_prompt": saving.changes_prompt,
        "whatif": saving.whatif,
        "evidence": saving.evidence,
    }


def _part(part: Part | Cause, full: bool = False) -> Json:
    return {
        "kind": part.kind,
        "origin": part.origin,
        "tokens": part.tokens,
        "preview": _preview(part.text, full),
        "source": _source(part.source),
        "name": part.name,
        "resent": part.resent if isinstance(part, Cause) else part.tokens * part.resent,
    }


def _cause(cause: Cause, full: bool = False) -> Json:
    kept = None if full else 5
    return _part(cause, full) | {
        "retried": cause.retried,
        "unpaired": cause.unpaired,
        "cost": cause.cost,
        "added": [_preview(text, full) for text in cause.added[:kept]],
        "removed": [_preview(text, full) for text in cause.removed[:kept]],
    }


def _undone(diff: Diff) -> list[Json]:
    names = {"a": diff.a.name, "b": diff.b.name}
    return [{"run": names[work.by], "what": work.what, "samples": work.samples} for work in diff.undone]


def diff_json(diff: Diff, score: str | None = None, *, full: bool = False, per: int | None = None) -> Json:
    """Return the JSON of `diff`. `per` projects the difference to that many runs."""
    cost = diff.cost
    projected = per and {
        "runs": per,
        "input_tokens": diff.tokens * per,
        "cost": cost and round(cost * per, 9),
    }
    return {
        "a": _totals(diff.a),
        "b": _totals(diff.b),
        "headline": diff_words.headline(diff),
        "multiple": diff.multiple,
        "undone": _undone(diff),
        "across_apis": diff.across_apis,
        "api_tokens": diff.api_tokens,
        "gaps": gaps_json(diff.gaps),
        "cache_effect": diff.cache_effect,
        "cache_estimated": diff.cache_estimated,
        "causes": [_cause(cause, full) for cause in diff.causes],
        "cost_causes": [{"what": cause.what, "cost": cause.cost} for cause in diff.cost_causes],
        "changes": [
            {"what": c.what, "a": c.a, "b": c.b, "description": c.description}
            for c in diff_words.changes(diff)
        ],
        "per": projected,
        "score": score,
        "advice": diff.advice,
        "notes": diff_words.notes(diff),
    }


def row_json(row: ComparedRun) -> Json:
    """Return the JSON of one run in `ls`."""
    cause = row.diff.top_cause if row.diff and row.diff.comparable else None
    commands = [missing.command for missing in comparison_words.missing_baselines([row]) if missing.command]
    return _totals(row.totals) | {
        "outcome": comparison_words.outcome(row),
        "baseline": row.is_baseline,
        "baseline_name": row.baseline.name if row.baseline and not row.lacks_baseline else None,
        "baseline_command": shlex.join(commands[0]) if commands else None,
        "multiple": row.multiple,
        "undone": _undone(row.diff) if row.diff else [],
        "top_cause": cause and _cause(cause),
    }


def verdict_json(verdict: Verdict) -> Json:
    """Return the JSON of `check`."""
    return {
        "passed": verdict.passed,
        "gaps": gaps_json(verdict.gaps),
        "run": _totals(verdict.run),
        "findings": [
            {
                "limit": found.limit,
                "allowed": found.allowed,
                "actual": None if found.actual == math.inf else found.actual,
                "passed": found.passed,
            }
            for found in verdict.findings
        ],
        "diff": verdict.diff and diff_json(verdict.diff),
        "new_framework_text": list(map(_part, verdict.diff.new_framework_text if verdict.diff else ())),
        "new_unplaced_text": list(map(_part, verdict.diff.new_unplaced_text if verdict.diff else ())),
    }


def _sent(attempt: ExplainedCall | FailedAttempt, raw: bool) -> Json:
    exchange = attempt.call.exchange
    sent = {
        "file": exchange.file,
        "index": exchange.index,
        "sample": attempt.sample,
        "status": exchange.status,
    }
    return (
        sent | {"url": exchange.url, "request": exchange.request_body.decode(errors="replace")}
        if raw
        else sent
    )


def _call(explained: ExplainedCall, *, full: bool = False, raw: bool = False) -> Json:
    call = explained.call
    return _sent(explained, raw) | {
        "number": explained.number,
        "api": call.api,
        "model": call.model,
        "usage": explained.usage and _usage(explained.usage),
        "counted_input_tokens": call.counted_input_tokens,
        "counted_cache_read_tokens": explained.pricing.cache.read_tokens,
        "counted_cache_write_tokens": explained.pricing.cache.write_tokens,
        "input_tokens": explained.input_tokens,
        "output_tokens": explained.output_tokens,
        "output_parts": explained.totals.output_parts,
        "basis": explained.bill.basis,
        "estimated": call.estimated,
        "cost": explained.cost and round(explained.cost, 12),
        "turn": explained.turn,
        "conversation": explained.conversation,
        "ending": explained.ending,
        "retried": explained.retried,
        "messages": call.messages,
        "tool_calls": [tool.name for tool in call.reply.tool_calls],
        "settings": call.settings,
        "parts": [_part(part, full) | {"inferred": part.inferred} for part in explained.parts],
    }


def _overview(overview: Overview) -> Json:
    def cost(dollars: float) -> float | None:
        return None if overview.unpriced_tokens else round(dollars, 12)

    return {
        "masks": overview.masks,
        "bill": [
            {
                "what": line.item,
                "tokens": line.tokens,
                "cost": None if overview.totals.cost is None else line.cost,
            }
            for line in overview.bill
        ],
        "agents": [
            {
                "name": agent.name,
                "source": _source(agent.source),
                "calls": agent.totals.calls,
                "input_tokens": agent.totals.input_tokens,
                "output_tokens": agent.totals.output_tokens,
                "cost": agent.totals.cost,
            }
            for agent in overview.agents
        ],
        "tools": [
            {
                "name": share.group.name,
                "tools": share.group.tools,
                "calls": share.called.total(),
                "schema_tokens": share.schema_tokens,
                "result_tokens": share.result_tokens,
                "cost": cost(share.cost),
            }
            for share in overview.tools
        ],
        "conversations": [
            {
                "sample": conversation.sample,
                "agent": overview.agent_name(conversation.agent) or None,
                "calls": conversation.calls,
                "input_tokens": conversation.input_tokens,
            }
            for conversation in overview.conversations
        ],
        "savings": list(map(_saving, overview.savings)),
    }


def show_json(readers: Iterable[RunReader], *, full: bool = False, raw: bool = False) -> Iterator[bytes]:
    """Yield the JSON of `show` in pieces, a call to a line, so that no run has to fit in memory."""
    yield b'{"runs": ['
    for position, reader in enumerate(readers):
        yield b'%b\n{"name": %b, "calls": [' % (b"," * bool(position), orjson.dumps(reader.run.name))
        waste, overview, failed, comma = WasteSum(), OverviewSum(reader), [], b""
        for attempt in reader.attempts():
            waste.add(attempt)
            overview.add(attempt)
            if isinstance(attempt, FailedAttempt):
                failed.append(_sent(attempt, raw) | {"error": attempt.error, "after_call": attempt.after})
            else:
                yield b"%b\n%b" % (comma, orjson.dumps(_call(attempt, full=full, raw=raw)))
                comma = b","
        found = overview.overview()
        summary = found.totals
        rest = {
            "complete": summary.complete,
            "task": summary.task,
            "totals": _totals(summary),
            "gaps": gaps_json(summary.gaps),
            "failed_attempts": failed,
            **_overview(found),
            "waste": _waste(waste.waste()),
            "notes": words.notes([summary]),
        }
        yield b"\n]," + orjson.dumps(rest, option=orjson.OPT_INDENT_2)[1:]
    yield b"]}\n"
