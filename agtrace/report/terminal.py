"""This module prints on the terminal. What it prints stays text: no markup, emoji codes or escapes."""

import errno
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.text import Text

from agtrace.cassettes.gaps import Gap
from agtrace.report.text import GAPS_HEADING, elided, printable

_NARROWEST_TEXT = 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")  # rich would end a caller's process


def console(stderr: bool = False) -> Console:
    """Return a console that interprets nothing in what it prints."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def captured(draw: Callable[[Console], object], width: int) -> str:
    """Return what a function prints, as plain text."""
    written = io.StringIO()
    draw(
        _Console(
            file=written,
            width=width,
            color_system=None,
            markup=False,
            emoji=False,
            highlight=False,
            force_jupyter=False,
        )
    )
    return written.getvalue()


def text(content: str, style: str = "") -> Text:
    """Return styled text with its control characters spelled out."""
    return Text(printable(content), style)


def fitted(content: str, width: int, *, pad: bool = False) -> str:
    """Return the text on one line of at most `width` cells. A Chinese character takes two."""
    line = elided(content, max(4, width))
    if cell_len(line) > width:
        line = set_cell_size(line, max(1, width - 3)).rstrip() + "..."
    return set_cell_size(line, width) if pad else line


def end_fitted(content: str, width: int) -> str:
    """Return the text on one line of at most `width` cells, losing its start, as suits a path."""
    line = printable(" ".join(content.split()))
    if cell_len(line) <= width:
        return line
    return "..." + set_cell_size(line[::-1], max(1, width - 3)).rstrip()[::-1]


def one_line(out: Console, lead: str | Text, content: Text) -> Text:
    """Return the lead and as much of the content as fits beside it, on one line."""
    room = max(4, out.width - cell_len(str(lead)))
    body = Text(" ").join(line for line in content[: 4 * room].split("\n") if line)
    body.plain = body.plain.replace("\t", " ")
    if body.cell_len > room:
        body.truncate(room - 3)
        body.rstrip()
        body.append("...", "dim")
    line = Text.assemble(lead, body)
    line.rstrip()
    return line


def wrapped(
    out: Console,
    content: str | Text,
    style: str = "",
    *,
    indent: int = 0,
    lead: str | Text = "",
    most: int | None = None,
) -> list[Text]:
    """Return text wrapped under its own first word, in at most `most` lines with no spaces at their ends."""
    body = text(content, style) if isinstance(content, str) else content
    margin = Text(" " * indent) + (text(lead) if isinstance(lead, str) else lead)
    room = max(10, out.width - margin.cell_len)
    lines = list(body.wrap(out, room))
    if most is not None and len(lines) > most:
        del lines[most:]
        lines[-1].truncate(room - 3)
        lines[-1].rstrip()
        lines[-1].append("...")
    for position, line in enumerate(lines):
        lines[position] = Text.assemble(" " * margin.cell_len if position else margin, line)
        lines[position].rstrip()
    return lines


def print_lines(out: Console, lines: Iterable[Text]) -> None:
    """Print lines as they are, without wrapping them again."""
    for line in lines:
        out.print(line, soft_wrap=True)


def paragraph(
    out: Console, content: str | Text, style: str = "", *, indent: int = 0, lead: str | Text = ""
) -> None:
    """Print text wrapped under its own first word."""
    print_lines(out, wrapped(out, content, style, indent=indent, lead=lead))


def quote(out: Console, content: str, lead: Text, *, full: bool) -> bool:
    """Print the start of recorded text or, if `full`, all of it. Return whether it was cut."""
    if full:
        with out.capture() as styled:
            out.print(lead, end="", soft_wrap=True)
        margin = styled.get()  # rich would take seconds over a long prompt
        out.file.write(
            "".join(f"{margin}{line}".rstrip(" ") + "\n" for line in printable(content).split("\n"))
        )
        return False
    line = fitted(content, max(10, out.width - lead.cell_len))
    whole = Text.assemble(lead, (line, "dim"))
    whole.rstrip()
    out.print(whole, soft_wrap=True)
    return line.endswith("...") and not content.endswith("...")


def continued(command: Sequence[str], margin: str, width: int) -> list[str]:
    """Return a command of agtrace over lines as a shell continues them, with each option beside its value."""
    phrases = list(command[2:3])
    for argument in command[3:]:
        if argument.startswith("-"):
            phrases.append(argument)
        else:
            phrases[-1] += f" {argument}"
    lines = [margin + " ".join(command[:2])]
    for position, phrase in enumerate(phrases, 1):
        if cell_len(f"{lines[-1]} {phrase}") + 2 * (position < len(phrases)) > width:
            lines[-1:] = [f"{lines[-1]} \\", f"{margin} "]
        lines[-1] += f" {phrase}"
    return lines


def print_gaps(out: Console, gaps: Sequence[Gap]) -> None:
    """Print the gaps under a heading, if there are any."""
    if gaps:
        out.print()
        paragraph(out, GAPS_HEADING, "bold yellow")
    for gap in gaps:
        paragraph(out, gap.description, lead="  - ")


def print_notes(out: Console, notes: Sequence[str]) -> None:
    """Print the notes as one dim paragraph."""
    if notes:
        out.print()
        paragraph(out, " ".join(notes), "dim")


@dataclass
class _Table:
    columns: Sequence[str]
    rows: list[list[Text]]
    indent: int
    narrowest: int

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Text]:
        room = max(10, options.max_width - self.indent)
        headings = [text(heading.removeprefix(">")) for heading in self.columns]
        lines = [headings] * any(headings) + self.rows
        most = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        figures = [heading.startswith(">") for heading in self.columns]
        least = [width if figures[at] else min(width, self.narrowest) for at, width in enumerate(most)]
        for number, piece in enumerate(_pieces(least, figures, room) if lines else ()):
            gap = 1 if len(piece) > 2 and sum(least[at] + 2 for at in piece) - 2 > room else 2
            widths = {at: least[at] for at in piece}
            for at in piece:  # text takes what the figures leave, and gives way to them
                spare = room - sum(widths.values()) - gap * (len(piece) - 1)
                if not figures[at]:
                    widths[at] = min(most[at], max(4, widths[at] + spare))
            yield from [Text()] * bool(number)
            for line in lines:
                cells = [line[at].wrap(out, max(1, widths[at]), overflow="fold") for at in piece]
                for parts in zip_longest(*cells, fillvalue=Text()):
                    padded = (
                        _padded(part, widths[at], figures[at]) for at, part in zip(piece, parts, strict=True)
                    )
                    whole = Text(" " * self.indent, "dim" if line is headings else "") + Text(" " * gap).join(
                        padded
                    )
                    whole.rstrip()
                    yield whole


def _width(cell: Text) -> int:
    return max(map(cell_len, cell.plain.split("\n")))


def _padded(cell: Text, width: int, right: bool) -> Text:
    cell = cell.copy()
    cell.rstrip()
    cell.align("right" if right else "left", width)
    return cell


def _pieces(widths: Sequence[int], figures: Sequence[bool], room: int) -> list[list[int]]:
    """Return the columns split into as many tables as the width demands, each with the names of the rows."""
    names = figures.index(False)
    pieces = [[names]]
    for column in range(len(widths)):
        if column != names:
            if len(pieces[-1]) > 1 and sum(widths[at] + 1 for at in pieces[-1]) + widths[column] > room:
                pieces.append([names])
            pieces[-1].append(column)
    return list(map(sorted, pieces))


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    indent: int = 0,
    narrowest: int = _NARROWEST_TEXT,
) -> _Table:
    """Return a table to print. A heading that starts with `>` is over figures, which are never cut.

    Text is folded to no fewer than `narrowest` cells.
    """
    cells = [[text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return _Table(columns, cells, indent, narrowest)
