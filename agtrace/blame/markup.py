"""This module places the tags, labels and joining words around text whose author is already known.

A string such as `<{name}>` or `, then ` proves nothing alone. It counts where, with others like it, it
explains all that is left of a line, next to placed text, and comes from code that took part in the prompt.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from agtrace.blame.attribution import SENTENCE
from agtrace.blame.files import Placed, SourceFile, SourceFiles
from agtrace.blame.schemas import Declarations
from agtrace.blame.templates import Template, words
from agtrace.blame.texts import quoted_mask

_MAX_LINE = 300
_MAX_LINES = 200
_MAX_WORDS = 16
_NAME = r"[\w.\[\]'-]{1,40}?(?:, [\w.\[\]'-]{1,40}?){0,5}?"
_VALUE = r"([^\n]{1,60}?)"
_OPENS_NAME = re.compile(r"[`<(\[{#/]\s*$")
_LINE = re.compile(r"[^\n]*\S")
_WORD = re.compile(r"\w")
_KEY = re.compile(r"""["'](\w+)["']:""")
_DATA_SYNTAX = re.compile(r"""(?:["']\w++["']|[\d\s{}\[\],:."']|true|false|null)++""")
_LONE_VALUE = re.compile(r"\W*([\w.-]*\w)\W*")


class _Form(NamedTuple):
    """A _Form is one line of a template, as a pattern. A group is a value that someone else wrote."""

    opening: str
    pattern: str
    size: int
    is_label: bool
    words: int
    file: SourceFile
    line: int


class Markup:
    """Markup places the short strings of the files that took part in a run's prompts."""

    def __init__(self, sources: SourceFiles, declarations: Declarations) -> None:
        self._sources = sources
        self._declarations = declarations
        self._forms: dict[str, list[_Form]] = {}
        """By their first character, or "0" for those that begin with a number."""
        self._files: set[SourceFile] = set()
        self._authors: set[str] = set()

    def add_authors(self, authors: set[str]) -> None:
        """Take the strings of these files, of the code beside them, and of their packages' calling code."""
        if authors <= self._authors:
            return
        self._authors |= authors
        for file in self._sources.collaborators(authors):
            if file not in self._files:
                self._files.add(file)
                for template in self._sources.templates(file):
                    for form in _forms(template, file):
                        self._forms.setdefault(form.opening[:1] or "0", []).append(form)

    def place(self, text: str, placed: list[Placed], quotes: list[str]) -> list[Placed]:
        """Return `placed` with the markup next to it, or at the text's ends. `quotes` are others' words."""
        if not self._forms:
            return placed
        authors = {found.file for found in placed}
        added: list[Placed] = []
        quoted: bytearray | None = None
        for before, after in zip([None, *placed], [*placed, None], strict=True):
            start, end = before.end if before else 0, after.start if after else len(text)
            neighbours = {found.file for found in (before, after) if found}
            head = [line.span() for line in _LINE.finditer(text, start, min(end, start + _MAX_LINE * 20))]
            tail = [line.span() for line in _LINE.finditer(text, max(start, end - _MAX_LINE * 20), end)]
            done: set[int] = set()
            for lines in (head, tail[::-1]):
                for first, last in lines[:_MAX_LINES]:
                    if last in done:
                        break
                    done.add(last)
                    beside = [n for n in (after, before) if n and (n.start == last or n.end == first)]
                    if found := _data_syntax(text, first, last, beside):
                        is_whole = True
                    else:
                        found, is_whole = self._line(text, first, last, neighbours, authors)
                    if quotes and (found or is_whole):  # most texts never get here, and the search is slow
                        quoted, quotes = quoted_mask(text, quotes), []
                    if quoted and quoted.find(1, first, last) >= 0:
                        break
                    added += found
                    if not is_whole:
                        break
        return sorted([*placed, *added], key=lambda found: found.start)

    def _line(
        self, text: str, start: int, end: int, neighbours: set[SourceFile], authors: set[SourceFile]
    ) -> tuple[list[Placed], bool]:
        """Return what is placed in the rest of one line, and whether that is all of it."""
        if not _WORD.search(text, start, end):
            return [], True
        if end - start > _MAX_LINE:
            return [], False

        dead_ends: set[int] = set()

        def cover(at: int, previous: SourceFile | None) -> list[Placed] | None:
            if not _WORD.search(text, at, end):
                return []
            if at in dead_ends:
                return None
            first = end - len(text[at:end].lstrip())
            for form, match, is_tied in self._options(text, first, end, previous, neighbours, authors):
                if (rest := cover(match.end(), form.file)) is not None:
                    return [*([] if is_tied else self._stretches(text, form, match)), *rest]
            dead_ends.add(at)
            return None if text[first].isalnum() else cover(first + 1, previous)

        if (found := cover(start, None)) is not None:
            return found, True
        if neighbours and (value := self._value(text, start, end)):
            return value, True
        # A label may open a line whose rest is someone else's.
        first = end - len(text[start:end].lstrip())
        for form, match, is_tied in self._options(text, first, end, None, neighbours, authors):
            if form.is_label and form.file in authors and not is_tied:
                return list(self._stretches(text, form, match)), False
        return [], False

    def _options(
        self,
        text: str,
        at: int,
        end: int,
        previous: SourceFile | None,
        neighbours: set[SourceFile],
        authors: set[SourceFile],
    ) -> Iterator[tuple[_Form, re.Match[str], bool]]:
        """Yield the forms that match here, best first, each with whether another file's is as good."""

        def rank(option: tuple[_Form, re.Match[str]]) -> tuple[int, ...]:
            form, file = option[0], option[0].file
            is_running = any(first <= form.line <= last for first, last in file.functions)
            return form.size, file is previous, file in neighbours, file in authors, file.active, is_running

        # Punctuation alone counts only from the folder of a file that wrote some of this text. A
        # whole sentence has been judged already, unless it fills a template of its own file.
        folders = {file.folder for file in authors}
        packages = {file.owner.package for file in authors}
        options = [
            (form, match)
            for form, match in self._matches(text, at, end)
            if (form.words or (form.file.folder in folders if folders else form.file.path in self._authors))
            and (form.file.owner.package in packages or form.file.path in self._authors or form.file.active)
            and (form.words < SENTENCE or match.lastindex or form.file in authors)
        ]
        for _, equals in groupby(sorted(options, key=rank, reverse=True), key=rank):
            (form, match), *others = equals
            yield form, match, any(other.file is not form.file for other, _ in others)

    def _matches(self, text: str, at: int, end: int) -> Iterator[tuple[_Form, re.Match[str]]]:
        for form in self._forms.get("0" if text[at].isdigit() else text[at], ()):
            if text.startswith(form.opening, at) and (match := re.compile(form.pattern).match(text, at, end)):
                yield form, match

    def _stretches(self, text: str, form: _Form, match: re.Match[str]) -> Iterator[Placed]:
        at = match.start()
        for start, end in (span for span in match.regs[1:] if span[0] >= 0):
            yield Placed(at, start, form.file, form.line)
            own = [f for f, m in self._matches(text, start, end) if m.end() == end and not m.lastindex]
            own = [f for f in own if f.file.owner.origin == "app" or f.file is form.file]
            yield from (
                [Placed(start, end, own[0].file, own[0].line)] if own else self._value(text, start, end)
            )
            at = end
        yield Placed(at, match.end(), form.file, form.line)

    def _value(self, text: str, start: int, end: int) -> list[Placed]:
        """Place a single word that fills a template, if the user's code has it as a string."""
        word = _LONE_VALUE.fullmatch(text, start, end)
        declared = word and len(word[1]) > 2 and self._declarations.quoted_value(word[1])
        return [Placed(*word.span(1), *declared)] if word and declared else []


def _data_syntax(text: str, start: int, end: int, beside: list[Placed]) -> list[Placed]:
    """Give the keys and brackets of serialised data to the file that has those keys and the value beside."""
    if end - start <= _MAX_LINE and _DATA_SYNTAX.fullmatch(text, start, end):
        keys = _KEY.findall(text, start, end)
        for neighbour in beside if keys else ():
            if all(f'"{key}"' in neighbour.file.text or f"'{key}'" in neighbour.file.text for key in keys):
                return [neighbour._replace(start=start, end=end)]
    return []


def _forms(template: Template, file: SourceFile) -> Iterator[_Form]:
    if template.role != "text":
        return
    literals, line = [""], template.line
    for fragment in template.fragments:
        literals[-1] += fragment.text
        if fragment.separator in ("{{", "}}"):
            literals[-1] += fragment.separator[0]
        elif fragment.separator[:1] in ("{", "%", "$") and fragment.separator[:2] not in ("{%", "{#"):
            literals.append("")
        else:
            # A placeholder that opens the line may be a number. Any other value there is left out.
            for spelling in [literals] if literals[0] or len(literals) < 2 else [literals, literals[1:]]:
                if form := _form(spelling, file, line):
                    yield form
            literals, line = [""], fragment.line + fragment.separator.count("\n")


def _form(literals: list[str], file: SourceFile, line: int) -> _Form | None:
    """Return the pattern for the fixed texts of a line, between each two of which is a placeholder."""
    is_numbered = len(literals) > 1 and not literals[0] and bool(literals[1])
    fixed = [literal for literal in literals if literal]
    joined = " ".join(fixed)
    if (size := len(joined.replace(" ", ""))) < 2 or joined.count(" ") > _MAX_WORDS + len(fixed):
        return None
    pattern = (r"\d+ ?" if is_numbered else "") + re.escape(fixed[0])
    for before, literal in pairwise(fixed):
        is_name = _OPENS_NAME.search(before) and not literal[0].isalnum()
        value = _NAME if is_name and not words(joined) else f"(?:{_NAME if is_name else '[0-9]+'}|{_VALUE})"
        pattern += rf" *{value} *{re.escape(literal)}"
    if _VALUE in pattern and not words(joined):
        return None  # punctuation around any text at all, which would fit anything
    pattern += r"(?!\w)" if joined[-1].isalnum() else ""
    is_label = joined.endswith(":") and len(fixed) == 1 and size > 3
    return _Form("" if is_numbered else fixed[0], pattern, size, is_label, len(words(joined)), file, line)
