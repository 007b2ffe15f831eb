"""This module shortens long run names, so that they leave room for figures and still differ."""

from collections import Counter
from collections.abc import Sequence

from agtrace.providers.overlap import common_prefix

_LONGEST_NAME = 24
_SEPARATORS = "-_/. "


def short_names(names: Sequence[str]) -> list[str]:
    """Return a distinct short name for each name. A long one keeps the part that tells it from the others."""
    short = [_shortened(name, names) for name in names]
    times = Counter(short)
    return [name if times[name] == 1 else f"{name} ({number})" for number, name in enumerate(short, 1)]


def _shortened(name: str, names: Sequence[str]) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    differs_at = max((common_prefix(name, other) for other in names if other != name), default=0)
    start = 0
    if differs_at > _LONGEST_NAME - 6:
        earliest = min(differs_at - _LONGEST_NAME // 2, len(name) - _LONGEST_NAME + 1)
        earliest = max(earliest, differs_at - _LONGEST_NAME + 6)
        word_starts = (at for at in range(earliest, differs_at + 1) if name[at - 1] in _SEPARATORS)
        start = next(word_starts, earliest)
    kept = "…" * bool(start) + name[start:]
    return kept if len(kept) <= _LONGEST_NAME else kept[: _LONGEST_NAME - 1] + "…"
