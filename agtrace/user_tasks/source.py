"""This module reads a task file's source: where each argument of `Task` is, and what decides a request."""

import ast
from pathlib import Path

from agtrace.user_files import code_digest, definitions_used, parse, shown


class TaskSource:
    """A TaskSource is the syntax of a task file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._statements = parse(path).body
        calls = (
            node
            for statement in definitions_used([ast.Name("TASK")], self._statements)
            for node in ast.walk(statement)
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Task"
        )
        self._call = next(calls, ast.Call(ast.Name("Task"), [], [], lineno=1))
        self._arguments = {keyword.arg: keyword.value for keyword in self._call.keywords}
        self._call.keywords = [keyword for keyword in self._call.keywords if keyword.arg != "score"]
        scorer = [self._arguments["score"]] if "score" in self._arguments else []
        for_scorer = definitions_used(scorer, self._statements)
        others = [statement for statement in self._statements if statement not in for_scorer]
        kept = {*others, *definitions_used(others, self._statements)}

        self.job_digest = code_digest(
            path, [statement for statement in self._statements if statement in kept]
        )
        """A hash of all the code but the scorer and what only the scorer uses."""
        is_found = self._arguments and None not in self._arguments
        self.scorer_digest = code_digest(path, [*scorer, *for_scorer] if is_found else None)
        """A hash of the scorer and what it uses, or of all the code if `Task` is not called plainly."""

    def place(self, argument: str, index: int | None = None) -> str:
        """Return the file and line of an argument of `Task`, or of one item of it."""
        node: ast.expr = self._arguments.get(argument, self._call)
        if isinstance(node, ast.Name):
            definitions = definitions_used([node], self._statements)
            assigned = (each for each in definitions if isinstance(each, ast.Assign))
            node = next((a.value for a in assigned if ast.unparse(a.targets[0]) == ast.unparse(node)), node)
        if index is not None and isinstance(node, ast.List | ast.Tuple) and index < len(node.elts):
            node = node.elts[index]
        return f"{shown(self._path)}:{node.lineno}"
