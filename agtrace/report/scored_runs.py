"""This module defines what `agtrace.score` returns."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agtrace.report import scores_export, scores_verdicts
from agtrace.report.notebook import NO_MATH
from agtrace.report.scores_terminal import print_scores
from agtrace.report.terminal import captured
from agtrace.scoring.history import EarlierScores
from agtrace.scoring.scoreboard import Scoreboard

_WIDTH = 80


@dataclass(frozen=True)
class ScoredRuns:
    """ScoredRuns are the result of scoring runs, in each form that `agtrace score` can print."""

    _board: Scoreboard
    _earlier: Sequence[list[EarlierScores]]

    @property
    def verdicts(self) -> dict[str, str]:
        """Return one sentence for each run, by its name: the baseline first, and then the best."""
        return dict(scores_verdicts.verdicts(self._board))

    def json(self) -> dict[str, Any]:
        """Return the data of `agtrace score --json`."""
        return scores_export.scores_json(self._board, self._earlier)

    def csv(self) -> str:
        """Return CSV with a row for each repeat of a sample, in each run."""
        return scores_export.scores_csv(self._board)

    def markdown(self) -> str:
        """Return the verdicts and the tables as Markdown."""
        return scores_export.scores_markdown(self._board)

    def text(self, *, full: bool = False) -> str:
        """Return what the command prints. `full` adds every measure and the paired tests."""
        return captured(partial(print_scores, board=self._board, earlier=self._earlier, full=full), _WIDTH)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<ScoredRuns of {[run.name for run in self._board.standings]}>"

    def _repr_html_(self) -> str:
        return f'<pre class="{NO_MATH}">{html.escape(self.text())}</pre>'
