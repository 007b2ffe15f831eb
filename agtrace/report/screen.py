"""This module divides the lines of one screen among sections that can each be drawn longer or shorter."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text


@dataclass(eq=False)
class Section:
    """A Section is a part of a screen that can be drawn at several sizes, such as its number of rows."""

    draw: Callable[[int], list[Text]]
    size: int = 1
    """The size that it starts with, and is never drawn below."""
    largest: int = 1


def fill(
    sections: Sequence[Section], wishes: Iterable[tuple[Section, int]], height: int, width: int
) -> list[Text]:
    """Return the sections' lines, after growing each towards the size wished for while all still fit.

    The wishes are granted in order. A line that is wider than the screen counts as the lines that it takes.
    """
    drawn = {section: section.draw(min(section.size, section.largest)) for section in sections}
    heights = {section: _height(lines, width) for section, lines in drawn.items()}
    for section, wished in wishes:
        for size in range(min(wished, section.largest), section.size, -1):
            lines = section.draw(size)
            if sum(heights.values()) - heights[section] + _height(lines, width) <= height:
                section.size, drawn[section], heights[section] = size, lines, _height(lines, width)
                break
    return [line for lines in drawn.values() for line in lines]


def _height(lines: list[Text], width: int) -> int:
    return sum(max(1, -(-line.cell_len // width)) for line in lines)
