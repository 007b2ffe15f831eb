"""This module reads a recording in any known format, compressed or not."""

import codecs
import contextlib
import functools
import importlib
import itertools
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from types import ModuleType
from typing import Any

from agtrace.cassettes import formats
from agtrace.cassettes.document import Document, read_entries
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.files import known_damage, read_at_most
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.interaction import HEADER, from_interaction
from agtrace.cassettes.limits import MAX_READ_BYTES
from agtrace.cassettes.long_lines import LineParser
from agtrace.cassettes.pack import open_cassette
from agtrace.errors import InputError
from agtrace.startup_cost import garbage_collection_paused

_OPENING_BYTES = 1024


class NotACassetteError(InputError):
    """The file is well-formed YAML or JSON, and holds something other than a recording."""


@functools.cache
def format_readers() -> list[ModuleType]:
    """Return the modules in `formats/`."""
    found = pkgutil.iter_modules(formats.__path__)
    return [importlib.import_module(f"{formats.__name__}.{module.name}") for module in found]


def trace_reader(head: bytes) -> ModuleType | None:
    """Return the reader for a file that begins with these bytes, if it is a file of traces."""
    of_traces = (reader for reader in format_readers() if hasattr(reader, "read_records"))
    return next((reader for reader in of_traces if reader.opens(head[:_OPENING_BYTES])), None)


def is_trace(path: Path) -> bool:
    """Return whether a file holds traces. One that cannot be opened does not."""
    try:
        with open_cassette(path) as file:
            return bool(trace_reader(file.peek(_OPENING_BYTES)))
    except (InputError, OSError):
        return False


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    """Open a file, and name it in any error from the block."""
    try:
        with open_cassette(path) as file:
            yield file
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def unreadable_file(error: InputError) -> Gap:
    """Return the gap for a file, in a folder of other tools' recordings, that could not be read."""
    return Gap("unreadable_file", f"A file that may hold calls could not be read: {error}.")


def read_traces(paths: Sequence[Path], gaps: list[Gap], *, in_folder: bool = False) -> Iterator[Exchange]:
    """Yield the model calls in files of traces. They are read together, since a trace may be in several.

    With `in_folder`, a file that cannot be read is added to `gaps`. Otherwise it raises an `InputError`.
    """
    from agtrace.cassettes.traces.collection import SpanCollection

    with contextlib.closing(SpanCollection()) as spans:
        for path in paths:
            found: list[Gap] = []
            try:
                # Parsing makes many short-lived lists and dictionaries, and no cycles.
                with _opened(path) as file, garbage_collection_paused():
                    if reader := trace_reader(file.peek(_OPENING_BYTES)):
                        spans.add(reader.read_records(file, found), str(path))
            except InputError as error:
                if not in_folder:
                    raise
                gaps.append(unreadable_file(error))
            gaps += _named(found, path)
        yield from spans.exchanges()
        gaps += spans.gaps


def _named(gaps: list[Gap], path: Path) -> list[Gap]:
    return [Gap(gap.what, f"{path}: {gap.description}") for gap in gaps]


def read_cassette(path: Path, gaps: list[Gap] | None = None) -> Iterator[Exchange]:
    """Yield the exchanges of one file, or raise an `InputError` that names the file and the cause.

    Cassettes that agtrace wrote are read a line at a time, and other files whole. Traffic in the file that
    cannot be given as exchanges is added to `gaps`.
    """
    name = str(path)
    found: list[Gap] = []
    with _opened(path) as file:
        start = file.readline(100).removeprefix(codecs.BOM_UTF8) + file.readline(100)
        if HEADER.startswith(start.replace(b"\r", b"")):
            lines = _lines(file, found)
            exchanges: Iterable[Exchange] = read_entries(lines, from_interaction, "interaction")
        else:
            exchanges = _in_any_format(document := Document(read_at_most(file, MAX_READ_BYTES, start)))
            found = document.gaps
        for exchange in exchanges:
            exchange.file = name
            yield exchange
    if gaps is not None:
        gaps += _named(found, path)


def _in_any_format(document: Document) -> Iterable[Exchange]:
    for reader in format_readers():
        exchanges: Iterable[Exchange] | None = reader.read(document) if hasattr(reader, "read") else None
        if exchanges is not None:
            return exchanges
    if problem := known_damage(document.content) or document.syntax_error:
        raise InputError(problem)
    raise NotACassetteError("not a vcrpy cassette, nor a recording in another format that agtrace reads")


def _lines(file: BufferedReader, gaps: list[Gap]) -> Iterator[Any]:
    """Yield the interactions of a cassette that opens as agtrace's own do."""
    parser = LineParser()
    for number in itertools.count(3):
        if not (line := file.readline(MAX_READ_BYTES + 1)):
            return
        if len(line) > MAX_READ_BYTES:
            raise InputError(f"line {number} holds more than the limit of {MAX_READ_BYTES >> 20} MiB")
        try:
            interactions = [parser.parse(line)]
        except ValueError:
            interactions = _irregular_line(line, number, file, gaps)
        yield from interactions


def _irregular_line(line: bytes, number: int, file: BufferedReader, gaps: list[Gap]) -> list[Any]:
    """Return the interactions in a line that a crash cut short or someone edited, reading on if need be."""
    if line.isspace() or line.startswith(b"#"):
        return []
    text = HEADER + b"\n" * (number - 3) + line  # the blank lines keep YAML's line numbers true
    stands_alone = b'- {"'.startswith(line[:4]) and file.peek(1)[:1] != b" "
    if not stands_alone:
        return _interactions_in(read_at_most(file, MAX_READ_BYTES, text))
    try:
        return [interaction for interaction in _interactions_in(text) if interaction]
    except InputError as error:
        if not line.endswith(b"\n"):
            gaps.append(Gap("truncated_cassette", "The file ends partway through an exchange."))
            return []
        cause = str(error).partition(": ")[2]
        raise InputError(f"line {number}: the exchange is cut short or damaged ({cause})") from None


def _interactions_in(text: bytes) -> list[Any]:
    document = Document(text)
    interactions = document.fields.get("interactions") or []
    if document.syntax_error or not isinstance(interactions, list):
        raise InputError(known_damage(text) or document.syntax_error or "`interactions` is not a list")
    return interactions
