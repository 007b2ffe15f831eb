"""This task is Sudoku-Bench (Sakana AI): a conversation in which the model places one digit a turn."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agtrace.adapters.protocol import Job, Turn
from agtrace.cassettes.sample import SampleRecord
from agtrace.errors import UsageError
from agtrace.task_files.hub import download
from agtrace.task_files.tables import as_text
from agtrace.task_support.protocol import Ask, BaseTask, Option, Options, Sample, Score, Script
from agtrace.tasks.sudoku.game import EMPTY, FAULTS, Game, with_hints
from agtrace.tasks.sudoku.prompts import prompts_for
from agtrace.tasks.sudoku.puzzles import Puzzle, own_puzzles, read_puzzles

ALL_TURNS = -1


class SudokuTask(BaseTask):
    """A SudokuTask plays each puzzle until it is solved or a reply is wrong."""

    name = "sudoku"
    summary = "Sudoku-Bench: prefilled rules, then one placement a turn"
    headline = "final_solved"
    repeats = 5
    options = (
        Option("data", "a local copy of the puzzles (JSONL, CSV or Parquet).", metavar="FILE"),
        Option("size", "the rows of the puzzles to take, such as 4, 6 or 9, or `all`.", default="4"),
        Option("empty-cells", "blanks left after hints are filled in; 0 gives no hints.", int, 5),
        Option("seed", "chooses the hints.", int, 0),
        Option("history-turns", "earlier turns sent again; -1 sends all.", int, 5),
        Option("prompt", "a file with a template to use in place of ours.", metavar="FILE"),
    )

    def samples(self, options: Options, *, scripted: bool) -> list[Sample]:
        for name, least in (("empty_cells", 0), ("history_turns", ALL_TURNS)):
            if options[name] < least:
                raise UsageError(f"--{name.replace('_', '-')} cannot be below {least}.")
        puzzles = _of_size(_load(options["data"], scripted), str(options["size"]))
        return [
            Sample(
                puzzle.id,
                {
                    "author": puzzle.author,
                    "columns": puzzle.columns,
                    "board": with_hints(
                        puzzle.board, puzzle.solution, options["empty_cells"], options["seed"]
                    ),
                    "solution": puzzle.solution,
                    "history_turns": options["history_turns"],
                    **asdict(prompts),
                },
            )
            for puzzle, prompts in zip(puzzles, prompts_for(puzzles, options["prompt"]), strict=True)
        ]

    def solve(self, sample: Sample, ask: Ask) -> list[str]:
        """Play the game and return every reply, so that a later scorer can judge them again."""
        data, game = sample.data, _game(sample)
        opening = [Turn("user", data["rules"]), Turn("assistant", data["acknowledgement"])]
        turns: list[Turn] = []
        while not game.over:
            kept = len(turns) if data["history_turns"] == ALL_TURNS else 2 * data["history_turns"]
            prompt = data["before_board"] + game.grid() + data["after_board"]
            reply = as_text(ask(Job(prompt, history=[*opening, *turns[max(0, len(turns) - kept) :]])))
            turns += [Turn("user", prompt), Turn("assistant", reply)]
            game.play(reply)
        return [turn.text for turn in turns if turn.role == "assistant"]

    def answer_ending_in(self, record: SampleRecord, last_reply: str | None) -> list[str]:
        *earlier, returned = record.answer or [*_placements_before_failing(record), ""]
        return earlier if last_reply is None else [*earlier, returned or last_reply]

    def script(self, sample: Sample, job: Job) -> Script:
        index = _board_in(job.prompt, sample.data).index(EMPTY)
        return Script(_placement(sample.data, index, sample.data["solution"][index]))

    def scorer(self, options: Options) -> Callable[[Sample, Any], Score]:
        return _score


def _load(data: str | None, scripted: bool) -> list[Puzzle]:
    if data:
        return read_puzzles([Path(data)])
    return (
        own_puzzles() if scripted else read_puzzles(download("SakanaAI/Sudoku-Bench", "challenge_100/test-*"))
    )


def _of_size(puzzles: list[Puzzle], size: str) -> list[Puzzle]:
    chosen = [p for p in puzzles if size.lower() in ("all", str(p.rows), f"{p.rows}x{p.columns}")]
    if not chosen:
        sizes = ", ".join(map(str, sorted({puzzle.rows for puzzle in puzzles})))
        raise UsageError(f"No puzzle has the size {size!r}. Give --size one of: {sizes}, all.")
    return chosen


def _board_in(prompt: str, data: dict[str, Any]) -> str:
    return "".join(prompt.removeprefix(data["before_board"]).split())[: len(data["board"])]


def _placement(data: dict[str, Any], index: int, digit: str) -> str:
    row, column = divmod(index, data["columns"])
    return f"<ANSWER>\nr{row + 1}c{column + 1}: {digit}\n</ANSWER>"


def _placements_before_failing(record: SampleRecord) -> list[str]:
    """A sample that raised has no stored replies, but its last prompt shows each digit that they placed."""
    data, prompts = record.data, record.given.get("user", [])
    cells = enumerate(zip(data["board"], _board_in(prompts[-1], data) if prompts else "", strict=False))
    return [_placement(data, index, now) for index, (at_first, now) in cells if now != at_first]


def _game(sample: Sample) -> Game:
    return Game(sample.data["board"], sample.data["solution"], sample.data["columns"])


def _score(sample: Sample, answer: Any) -> Score:
    game = _game(sample)
    for reply in answer if isinstance(answer, list) else []:
        if not game.over:
            game.play(as_text(reply))
    return Score(
        {
            "final_solved": float(game.solved),
            "num_correct_placements": float(game.correct),
            **{fault: float(game.fault == fault) for fault in FAULTS},
        },
        "" if game.solved else game.reason or "The game was not played to its end.",
        {"final_board": game.board},
        failures=[] if game.solved else [FAULTS.get(game.fault or "", "the game was not played to its end")],
    )


TASK = SudokuTask()
