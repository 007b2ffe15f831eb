"""This module notes which code a recorded process uses. It is on the request path, so it imports little.

A Python that lacks agtrace loads this file by its path, so it needs only the standard library of Python 3.9.
`recorder/startup/notes.cjs` writes the same notes for Node.js.
"""
# ruff: noqa: PTH100, PTH109, PTH118, PTH120, PTH123 (importing pathlib would slow every child's start)

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any

NOTES_VARIABLE = "AGTRACE_NOTES"
"""This names the folder of the notes, for the processes that have no agtrace to ask."""
NOTES_SUFFIX = ".notes"
DATA_SUFFIXES = (
    *(".txt", ".md", ".mdx", ".rst", ".xml", ".yaml", ".yml", ".json", ".toml"),
    *(".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".mustache", ".hbs", ".prompt", ".prompty"),
    *(".mdc", ".markdown", ".liquid", ".njk", ".ejs", ".handlebars", ".template", "rules", "hints"),
)
"""The files, besides code, in which prompts are looked for."""

_MAX_OPENED = 5000
_MAX_CHILDREN = 500
_MAX_ARGUMENTS = 12


class CodeNotes:
    """A CodeNotes lists the code and files that a process uses, in a file of its own in the folder `scratch`.

    Make it when recording starts: files changed after that are taken for the program's output.
    The folder must exist, outside the run, since the notes hold absolute paths. No method raises.
    """

    def __init__(self, scratch: os.PathLike[str] | str) -> None:
        self._scratch = os.path.abspath(scratch)
        self._started = time.time_ns()
        self._module_count = 0
        self._modules: set[str] = set()
        self._functions: set[tuple[str, int, str]] = set()
        self._opened: set[str] = set()
        self._newly_opened: list[str] = []
        self._children: set[tuple[str, ...]] = set()

    def opened(self, path: object) -> None:
        """Note a file that was opened, given the first argument of an `open` audit event."""
        if isinstance(path, (str, bytes, os.PathLike)) and len(self._opened) < _MAX_OPENED:
            try:
                name = os.fsdecode(path)
                if (
                    name.lower().endswith(DATA_SUFFIXES)
                    and (name := os.path.abspath(name)) not in self._opened
                ):
                    self._opened.add(name)
                    self._newly_opened.append(name)
            except (OSError, TypeError, ValueError):
                pass

    def child(self, command: Sequence[str], cwd: str, variables: Mapping[str, str]) -> None:
        """Note a process that the program started, such as an MCP server, which may write no notes itself."""
        if (key := (cwd, *command)) in self._children or len(self._children) >= _MAX_CHILDREN:
            return
        self._children.add(key)
        record = {name: variables.get(name, "") for name in ("HOME", "PATH", "PYTHONPATH")}
        # Other arguments may be secrets.
        command = [
            word
            for at, word in enumerate(command[:_MAX_ARGUMENTS])
            if at == 0 or "-m" in (word, command[at - 1]) or os.path.isfile(os.path.join(cwd, word))  # noqa: PTH113
        ]
        try:  # noqa: SIM105
            self._append({"command": command, "cwd": cwd, "variables": record})
        except OSError:
            pass

    def note(self) -> None:
        """Note the caller's stack and any new modules. Call this in the thread of each model call."""
        known, functions = self._functions, []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            code = frame.f_code  # hashing it is slow, and `id` would call the audit hook
            if (place := (code.co_filename, code.co_firstlineno, code.co_name)) not in known:
                known.add(place)
                functions.append(code)
            frame = frame.f_back
        if functions or self._newly_opened or len(sys.modules) != self._module_count:
            self.flush(functions)

    def flush(self, functions: Sequence[CodeType] = ()) -> None:
        """Write the notes now. Doing so before the first model call saves it from listing every module."""
        try:  # noqa: SIM105
            self._write(functions)
        except OSError:
            pass  # the text stays unplaced, which is no reason to fail the call

    def _write(self, functions: Sequence[CodeType]) -> None:
        opened, self._newly_opened = self._newly_opened, []
        record: dict[str, Any] = {
            "cwd": os.getcwd(),
            "path": [entry for entry in sys.path if isinstance(entry, str)],
            "stdlib": os.path.dirname(os.__file__),
            "modules": self._new_modules(),
            "stack": [(code.co_filename, code.co_firstlineno, _last_line(code)) for code in functions],
            "opened": opened,
        }
        self._append(record)

    def _append(self, record: dict[str, Any]) -> None:
        version = getattr(sys.modules.get("agtrace"), "__version__", "")
        record.update(started=self._started, agtrace=[os.path.dirname(os.path.dirname(__file__)), version])
        with open(os.path.join(self._scratch, f"{os.getpid()}{NOTES_SUFFIX}"), "ab", buffering=0) as file:
            file.write(f"{json.dumps(record)}\n".encode())

    def _new_modules(self) -> list[str]:
        modules = sys.modules.copy()
        self._module_count = len(modules)
        names = modules.keys() - self._modules
        self._modules |= names
        # Not getattr, which would make a lazy module load.
        files = (
            object.__getattribute__(module, "__dict__").get("__file__")
            for module in map(modules.get, names)
            if issubclass(type(module), ModuleType)
        )
        return [file for file in files if isinstance(file, str)]


code_notes_in = lru_cache(maxsize=8)(CodeNotes)
"""This gives a process's notes in a folder. Samples share them, because new notes list every module."""


def _last_line(code: CodeType) -> int:
    """Return a function's last line, or 0 for a module's body, which would cover its whole file."""
    if code.co_name == "<module>" or not hasattr(code, "co_lines"):  # Python 3.9 lacks it
        return 0
    return max((line or 0 for *_, line in code.co_lines()), default=0)
