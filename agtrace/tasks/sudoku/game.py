"""This module plays by Sudoku-Bench's rules: one placement a turn, until one is wrong or malformed."""

import random
import re
from dataclasses import dataclass

EMPTY = "."
FAULTS = {
    "format_violation": "a reply has no well-formed answer",
    "illegal_move": "a move is to a cell that is filled or off the grid",
    "wrong_digit": "a digit is wrong",
}
"""By the name of its metric, each way to lose the game."""

# As strict as the official harness, so that format violations compare. Nine digits keep `int` cheap.
_PLACEMENT = re.compile(r"<ANSWER>\s*+r(\d{1,9})c(\d{1,9}):\s*+(\d{1,9})\s*+</ANSWER>")


def last_placement(reply: str) -> tuple[int, int, str] | None:
    """Return the row, column and digit of the last well-formed answer."""
    if not (placements := _PLACEMENT.findall(reply)):
        return None
    row, column, digit = placements[-1]
    return int(row), int(column), digit


def with_hints(board: str, solution: str, empty_cells: int, seed: int) -> str:
    """Return the board with all but `empty_cells` blanks filled in, as the official harness chooses them."""
    blanks = [index for index, cell in enumerate(board) if cell == EMPTY]
    random.Random(seed).shuffle(blanks)
    left = set(blanks[-empty_cells:] if empty_cells else blanks)
    return "".join(EMPTY if index in left else digit for index, digit in enumerate(solution))


@dataclass
class Game:
    """A Game is the state of one puzzle as the model's replies are played."""

    board: str
    solution: str
    columns: int
    correct: int = 0
    fault: str | None = None
    reason: str = ""

    @property
    def solved(self) -> bool:
        """Return whether every cell is filled in correctly."""
        return self.board == self.solution

    @property
    def over(self) -> bool:
        """Return whether the puzzle is solved or a reply was wrong."""
        return self.fault is not None or self.solved

    def grid(self) -> str:
        """Return the board as the model sees it, a row on each line."""
        starts = range(0, len(self.board), self.columns)
        return "\n".join(" ".join(self.board[start : start + self.columns]) for start in starts)

    def play(self, reply: str) -> None:
        """Place the digit that the reply gives, or end the game with a fault."""
        turn = f"Turn {self.correct + 1}"
        if not (placement := last_placement(reply)):
            self.fault = "format_violation"
            self.reason = f"{turn}: no <ANSWER>rXcY: Z</ANSWER> in the reply, which ends {reply[-60:]!r}."
            return
        row, column, digit = placement
        cell, index = f"r{row}c{column}", (row - 1) * self.columns + column - 1
        if not (1 <= column <= self.columns and 0 <= index < len(self.board)):
            self.fault, self.reason = "illegal_move", f"{turn}: there is no cell {cell}."
        elif self.board[index] != EMPTY:
            self.fault, self.reason = "illegal_move", f"{turn}: {cell} is already filled."
        elif digit != self.solution[index]:
            self.fault, self.reason = "wrong_digit", f"{turn}: {cell} is {self.solution[index]}, not {digit}."
        else:
            self.board = self.board[:index] + digit + self.board[index + 1 :]
            self.correct += 1
