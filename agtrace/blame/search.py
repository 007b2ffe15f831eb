"""This module finds the file and line that wrote each part of a finished recording's prompts."""

import contextlib
import threading
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from agtrace.blame.attribution import Attributor
from agtrace.blame.files import SourceFiles
from agtrace.blame.index import FragmentIndex
from agtrace.blame.instructions import may_mention_file
from agtrace.blame.markup import Markup
from agtrace.blame.matches import TemplateMatch, find_matches
from agtrace.blame.mcp import may_list_tools
from agtrace.blame.schemas import Declarations
from agtrace.blame.texts import PromptText, distinct_texts, quoted_mask
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.cassettes.sources import Authored, source_line, text_id
from agtrace.progress import with_progress
from agtrace.startup_cost import garbage_collection_paused

PlacedText = tuple[str, list[Authored]]
"""A text's `text_id`, and the stretches of it whose author is known."""

_TEXTS_PER_BATCH = 300

_index = FragmentIndex()
_lock = threading.Lock()


def write_sources(run: Run, scratch: Path, writer: str = "") -> None:
    """Add to the run's `sources` journal who wrote each prompt text that it does not have yet.

    `scratch` is the folder that the recorded processes gave to `CodeNotes`; the caller removes it afterwards.
    Nothing is imported from the files named there, and those that cannot be read are passed over.
    """
    run = run.reopened()
    with _lock:
        sources = read_source_files(scratch)
        # A proxy's client, or a native program, may leave nothing to look for.
        if sources.files or any(map(_may_name_an_author, run.exchanges())):
            texts = distinct_texts(run)
            if not writer:  # a task's workers share the terminal with its progress bars
                texts = with_progress(texts, "Finding who wrote each text")
            store_sources(run, place_in(texts, sources), writer)


def _may_name_an_author(exchange: Exchange) -> bool:
    return may_mention_file(exchange.request_body) or may_list_tools(exchange)


def store_sources(run: Run, placed: Iterable[PlacedText], writer: str = "") -> None:
    """Add to the run's `sources` journal each of these texts that it does not have yet."""
    stored = {record["text"] for record in run.journal("sources")}
    with contextlib.closing(run.appender("sources", writer)) as journal:
        for identity, stretches in placed:
            if identity not in stored:
                journal.append(source_line(identity, stretches))


def read_source_files(scratch: Path) -> SourceFiles:
    """Return the files that the notes in `scratch` name, with their strings in this process's index."""
    with garbage_collection_paused():
        return SourceFiles(scratch, _index)


def place(texts: Iterable[PromptText], scratch: Path) -> Generator[PlacedText, None, None]:
    """Yield each text that has any placed stretches. Any thread may call this."""
    with _lock:
        yield from place_in(texts, read_source_files(scratch))


def place_in(texts: Iterable[PromptText], sources: SourceFiles) -> Iterator[PlacedText]:
    """Yield each text that these files wrote any part of."""
    attributor, declarations = Attributor(sources), Declarations(sources)
    markup = Markup(sources, declarations)
    searched = ((text, _likely_matches(text, sources, attributor)) for text in texts)
    while batch := list(islice(searched, _TEXTS_PER_BATCH)):
        markup.add_authors(attributor.authors)
        for text, matches in batch:
            placed = attributor.attribute(text.kind, matches)
            if text.server and not any(found.file.is_server for found in placed):
                yield text_id(text.text), [Authored(0, len(text.text), "framework", text.server)]
                continue
            if text.kind == "tool_schema":
                placed = declarations.place_tool(text.name, text.text, placed)
            elif text.kind == "output_schema":
                placed = declarations.place_json(text.text, placed, text.name)
            elif text.kind in ("instructions", "user"):
                quotes = [*text.replies, *text.given] if text.kind == "user" or matches else []
                placed = markup.place(text.text, declarations.place_json(text.text, placed), quotes)
            if placed:
                yield (
                    text_id(text.text),
                    [
                        Authored(start, end, file.owner.origin, file.source(line))
                        for start, end, file, line in placed
                    ],
                )


def _likely_matches(text: PromptText, sources: SourceFiles, attributor: Attributor) -> list[TemplateMatch]:
    if text.kind in ("instructions", "user"):
        sources.add_mentioned(text.text)
    found = list(find_matches(text.text, _index, sources.files)) if sources.files else []
    return attributor.collect(text.kind, _not_quoted(found, text, sources)) if found else []


def _not_quoted(found: list[TemplateMatch], text: PromptText, sources: SourceFiles) -> list[TemplateMatch]:
    replies, given = quoted_mask(text.text, text.replies), quoted_mask(text.text, text.given)
    said = "\n".join(text.replies) if text.kind == "assistant" else ""  # a framework may quote it in part
    if not (replies or given or said):
        return found
    kept = []
    for match in found:
        library = sources.files[match.template.path].owner.origin != "app"
        masks = [mask for mask in (replies, given if library else None) if mask]
        stretches = [s for s in match.stretches if all(mask.find(0, s.start, s.end) >= 0 for mask in masks)]
        if stretches := [s for s in stretches if not said or text.text[s.start : s.end] not in said]:
            kept.append(replace(match, stretches=stretches))
    return kept
