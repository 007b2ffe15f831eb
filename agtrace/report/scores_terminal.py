"""This module prints scores on the terminal."""

from collections.abc import Sequence

from rich.console import Console

from agtrace.report import scores as score_words
from agtrace.report import scores_notes, scores_verdicts
from agtrace.report.scores import ScoreTable
from agtrace.report.terminal import paragraph, print_gaps, print_lines, print_notes, table, text, wrapped
from agtrace.scoring.history import EarlierScores
from agtrace.scoring.scoreboard import Scoreboard

_MOST_EARLIER = 3
_NARROWEST_NAME = 22
"""This many characters hold the longest name of a built-in framework."""


def print_scores(
    out: Console, board: Scoreboard, earlier: Sequence[list[EarlierScores]], *, full: bool = False
) -> None:
    """Print the verdicts, the ranking, what went wrong and the notes. `full` adds every measure and test."""
    paragraph(out, score_words.title(board), "bold")
    out.line()
    for name, sentence in scores_verdicts.verdicts(board):
        content = text(sentence)
        content.stylize("bold", 0, len(name))
        print_lines(out, wrapped(out, content, lead="- "))
    _print_table(out, score_words.overview(board))
    if frontier := scores_verdicts.frontier_sentence(board):
        out.line()
        paragraph(out, frontier)
    for each in score_words.summary_tables(board, full=full):
        _print_table(out, each)
    for each in score_words.detail_tables(board) if full else ():
        _print_table(out, each)
    print_gaps(out, scores_notes.gaps(board))

    most = _MOST_EARLIER if full or len(board.standings) == 1 else 1
    history = [
        f"Earlier: {scores_notes.earlier_sentence(run.scores, before)}"
        for run, kept in zip(board.standings, earlier, strict=True)
        for before in kept[-most:]
    ]
    more = [] if full or not board.rows or not board.baseline.scores.run else ["--full has every measure."]
    print_notes(out, [*scores_notes.notes(board, full=full), *history, *more])


def _print_table(out: Console, content: ScoreTable) -> None:
    if content.rows:
        out.line()
        paragraph(out, content.title, "bold")
        _print_rows(out, content)


def _print_rows(out: Console, content: ScoreTable) -> None:
    if content.quotes and len(content.columns) == 2:  # two texts side by side would squeeze each other
        for names, quoted in content.rows:
            paragraph(out, f"{names}: {quoted}", lead="- ")
    else:
        out.print(table(content.columns, content.rows, narrowest=_NARROWEST_NAME))
