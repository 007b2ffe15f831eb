"""This module finds the lines of prompt that run A sent and run B never did."""

from agtrace.explain.parts import DESCRIBED, Origin, Part, without_digits
from agtrace.explain.tally import Entry, Tally

_ORIGINS = ("framework", "unknown")


class NewTextFinder:
    """A NewTextFinder compares the text that a framework wrote or may have written, over all samples.

    It compares by line and ignores numbers, because wrappers count steps and quote ids.
    """

    def __init__(self) -> None:
        self._in_a: dict[int, Entry] = {}
        self._contents_b: set[int] = set()
        self._lines_b: set[int] = set()
        self._framework_lines_b: set[int] = set()

    def add(self, a: Tally, b: Tally) -> None:
        """Take in one sample of each run."""
        for entry in a.entries:
            if entry.part.origin in _ORIGINS and entry.part.kind not in DESCRIBED:
                self._in_a[entry.content] = entry
        for entry in b.entries:
            self._in_a.pop(entry.content, None)  # B sent it too, whoever it names as the author
            if entry.part.origin in (*_ORIGINS, "app") and entry.content not in self._contents_b:
                self._contents_b.add(entry.content)
                lines = set(map(_line_key, entry.part.text.splitlines()))
                self._lines_b |= lines
                if entry.part.origin == "framework":
                    self._framework_lines_b |= lines

    def written_by(self, origin: Origin) -> tuple[Part, ...]:
        """Return A's parts of this origin, each cut down to its new lines."""
        seen = {_line_key(""), *(self._framework_lines_b if origin == "framework" else self._lines_b)}
        parts = []
        for entry in self._in_a.values():
            if entry.part.origin != origin or entry.content in self._contents_b:
                continue
            # The end of a shortened text cannot be compared, so the text counts as new.
            lines = entry.part.text.splitlines()
            if new := [line for line in lines if entry.shortened or _line_key(line) not in seen]:
                seen.update(map(_line_key, new))
                parts.append(entry.part._replace(text="\n".join(new)))
        return tuple(parts)


def _line_key(line: str) -> int:
    return hash(without_digits(line.strip()))
