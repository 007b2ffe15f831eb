"""This module indexes the fragments of source files, and finds those that a text holds."""

import re
from collections.abc import Callable

from agtrace.blame.literals import Literals, read_literals
from agtrace.blame.loaded import DATA_SUFFIXES
from agtrace.blame.templates import ANCHOR_WORDS, Template, words

_CASSETTE = re.compile(r'^interactions:|"interactions"\s*:\s*\[', re.MULTILINE)
_LABEL = re.compile(r"\n[ \t]*+([^\n:]{1,30}+:) ")
_MAX_PER_ANCHOR = 8
_WINDOW = 2**14
_OVERLAP = 256


class FragmentIndex:
    """A FragmentIndex holds every fragment of the files read so far.

    It is kept for the life of the process, so that a second recording reads only the files that changed.
    """

    def __init__(self) -> None:
        self._files: dict[str, tuple[object, Literals]] = {}
        self._listings: dict[str, list[str]] = {}
        self._anchors: dict[tuple[bytes, ...], list[tuple[str, bytes]]] = {}
        """By three words in a row: the fragments that have them, each with its longest inner word."""
        self.places: dict[str, list[tuple[Template, int]]] = {}
        """For the text of a fragment: each template that has it, and its number there."""

    def add(self, path: str, stamp: object, read: Callable[[], str], *, library: bool) -> None:
        """Read a file into the index, unless it was read before with the same `stamp`."""
        if path in self._files:
            if self._files[path][0] == stamp:
                return
            for template in self._files.pop(path)[1].templates:
                template.path = ""  # no program has this file, so its fragments are never matched again
        source = read()
        is_cassette = path.lower().endswith(DATA_SUFFIXES) and _CASSETTE.search(source)
        literals = Literals() if is_cassette else read_literals(path, source)
        self._files[path] = stamp, literals
        for template in literals.templates:
            if library and template.docstring:
                self._add_opening(template)
            else:
                for number, text in enumerate(template.texts()):
                    if text:
                        self._add_fragment(text, template, number)

    def _add_opening(self, docstring: Template) -> None:
        """Index only a docstring's first line: libraries have many, and tools use them from the start."""
        opening = docstring.body.lstrip().partition("\n")[0].rstrip()
        if opening.count(" ") >= ANCHOR_WORDS:
            self._add_fragment(opening, docstring, -1)

    def _add_fragment(self, text: str, template: Template, number: int) -> None:
        if places := self.places.get(text):
            places.append((template, number))
            return
        self.places[text] = [(template, number)]
        parts = words(text)
        if (last := len(parts) - ANCHOR_WORDS) < 0:
            return
        # The middle is more distinctive than the ends, which may also be joined to what fills a placeholder.
        at = (last + 1) // 2
        while (
            len(texts := self._anchors.setdefault(tuple(parts[at : at + ANCHOR_WORDS]), [])) > _MAX_PER_ANCHOR
        ):
            if (at := (at + 1) % (last + 1)) == (last + 1) // 2:
                break
        texts.append((text, max(parts[1:-1], key=len)))

    def templates(self, path: str) -> list[Template]:
        """Return the strings of a file that was added."""
        return self._files[path][1].templates

    def mentioned(self, path: str) -> set[str]:
        """Return the names of the data files that a file's code spells out."""
        return self._files[path][1].mentioned

    def listing(self, folder: str, list_files: Callable[[str], list[str]], *, cached: bool) -> list[str]:
        """Return `list_files(folder)`, or with `cached` the result of an earlier call."""
        if not cached or folder not in self._listings:
            self._listings[folder] = list_files(folder)
        return self._listings[folder]

    def find(self, text: str) -> dict[str, set[tuple[int, int]]]:
        """Return each fragment in the text with its starts and ends, in time linear in the text's length."""
        found: dict[str, set[tuple[int, int]]] = {}
        for start in range(0, len(text), _WINDOW):
            end = start + _WINDOW + _OVERLAP
            for fragment in self._candidates(text[start:end]):
                for spelling in {fragment, fragment.replace('"', '\\"')}:  # the second: inside JSON
                    size = len(spelling)
                    at = text.find(spelling, max(0, start - size), end + size)
                    while at >= 0:
                        found.setdefault(fragment, set()).add((at, at + size))
                        at = text.find(spelling, at + size, end + size)
        return found

    def _candidates(self, text: str) -> set[str]:
        parts = words(text)
        anchors = filter(self._anchors.__contains__, zip(parts, parts[1:], parts[2:], strict=False))
        anchored = [entry for anchor in set(anchors) for entry in self._anchors[anchor]]
        if len(anchored) > _MAX_PER_ANCHOR:  # with fewer, searching is faster than filtering
            vocabulary = set(parts)
            anchored = [entry for entry in anchored if entry[1] in vocabulary]
        found = {fragment for fragment, _ in anchored}
        found.update(filter(self.places.__contains__, map(str.strip, text.split("\n"))))
        found.update(filter(self.places.__contains__, _LABEL.findall(f"\n{text}")))
        return found
