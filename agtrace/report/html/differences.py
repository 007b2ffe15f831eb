"""This module stores a diff in the page, in the words and figures of `agtrace diff`."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from agtrace.explain.causes import Cause
from agtrace.explain.diff import Diff
from agtrace.explain.parts import DESCRIBED
from agtrace.report import diff_words, words
from agtrace.report.html.prompts import DESCRIPTION_REMARK
from agtrace.report.html.records import Records
from agtrace.report.text import elided, printable

_MOST_TEXTS, _MOST_CHANGES = 8, 30
_MAX_CHARACTERS, _CHARACTERS_WHEN_FULL = 50_000, 200
ROOM_FOR_TEXTS = 0.15
"""The share of the page that the texts of all the diffs may take."""


def diff_record(diff: Diff, records: Records, limit: float) -> dict[str, object]:
    """Return one diff as the page's script reads it. Past this fullness, its texts are cut short."""
    lines = diff_words.waterfall(diff)
    figures = diff_words.figures(diff, lines)
    changes = [
        [elided(change.heading, 60), printable(change.description)] for change in diff_words.changes(diff)
    ]
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = [["", f"{len(changes) - _MOST_CHANGES:,} more; `agtrace diff` has all."]]
    said_of_the_runs = words.notes([diff.a, diff.b])
    return {
        "headline": printable(diff_words.headline(diff)),
        "totals": diff_words.side_by_side(diff),
        "costs": diff_words.cost_rows(diff),
        "columns": list(figures),
        "lines": [
            {
                "label": elided(line.label, 100),
                "tokens": line.cause.tokens,
                "figures": [column[position] for column in figures.values()],
                **(_evidence(line.cause, records, limit) if line.cause.text or line.cause.source else {}),
            }
            for position, line in enumerate(lines)
        ],
        "changes": changes,
        "advice": printable(diff_words.advice(diff) or ""),
        "notes": [printable(note) for note in diff_words.notes(diff) if note not in said_of_the_runs],
    }


def _evidence(cause: Cause, records: Records, limit: float) -> dict[str, object]:
    """Return the texts and the source that a bar of the waterfall opens on."""

    def stored(texts: Sequence[str]) -> list[int]:
        has_room = records.fullness < limit
        most = _MAX_CHARACTERS if has_room else _CHARACTERS_WHEN_FULL
        return [records.text(text.strip(), most) for text in texts[:_MOST_TEXTS]]

    added, removed = stored(cause.added), stored(cause.removed)
    return {
        "origin": cause.origin,
        "author": elided(words.author(cause.origin, cause.source, cause.other_places), 300),
        "file": elided(PurePosixPath(cause.source.file).name, 100) if cause.source else "",
        "kind": cause.kind,
        "described": cause.kind in DESCRIBED,
        "remark": " ".join(_remarks(cause)),
        "added": added,
        "removed": removed,
        "common": stored([cause.common] if cause.common else []),
        "moreTexts": cause.more_texts + len(cause.added) + len(cause.removed) - len(added) - len(removed),
    }


def _remarks(cause: Cause) -> Iterator[str]:
    """Yield each way in which the cause's texts are not exactly what was sent."""
    if cause.kind in DESCRIBED:
        yield DESCRIPTION_REMARK
        return
    if cause.added and cause.removed:
        yield "These are excerpts: agtrace leaves out the lines and words that both runs sent."
    if cause.kind == "tool_schema":
        yield "Schemas are shown in agtrace's rendering as TypeScript, not as they were sent."
    if cause.kind == "output_schema":
        yield "The schema is shown in agtrace's rendering, not as it was sent."
    if any("_*" in text for text in (*cause.added, *cause.removed, cause.common)):
        yield "agtrace writes call_* and the like in place of ids that the server made."
