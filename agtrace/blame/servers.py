"""This module finds the code of the MCP servers that a program started, from their command lines.

Clients start servers with few of their own variables, so a server cannot be asked to note its own code.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from agtrace.blame import javascript
from agtrace.startup_cost import compile_on_use

_MAX_FILES = 400
_MAX_BYTES = 16 * 2**20
_SPEAKS_MCP = compile_on_use(r"modelcontextprotocol|tools/list|(?:import|from|require)\b[^\n]{0,60}mcp")
_PYTHON_IMPORT = compile_on_use(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]{0,2000}\)|[\w., ]+)", re.MULTILINE
)
_NODE_IMPORT = compile_on_use(r"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']""")
_SDK = compile_on_use(r"(?:fast)?mcp(?:$|[./_]types|[./])|@modelcontextprotocol/")


def server_files(command: list[str], cwd: str, variables: dict[str, str]) -> list[str]:
    """Return the script that a command runs and the files that it imports, if they speak MCP.

    Imports are followed within the project or package, and into other packages with `mcp` in their names.
    """
    folders = _import_folders(command, cwd, variables)
    waiting = list(_entry_files(command, cwd, folders))
    folders = [*(path.parent for path in waiting if path.name != "__main__.py"), *folders]
    files: dict[Path, None] = {}
    find_module = cache(lambda name: _python_module(name, folders))
    speaks_mcp, size = False, 0
    while waiting and len(files) < _MAX_FILES:
        if (path := waiting.pop(0)) in files or size + path.stat().st_size > _MAX_BYTES:
            continue
        files[path] = None
        source = path.read_text(encoding="utf-8", errors="replace")
        size += len(source)
        speaks_mcp = speaks_mcp or bool(_SPEAKS_MCP.search(source))
        is_node = javascript.is_javascript(str(path), source)
        waiting += _node_imports(path, source) if is_node else _python_imports(path, source, find_module)
    return list(map(str, files)) if speaks_mcp else []


def _import_folders(command: list[str], cwd: str, variables: dict[str, str]) -> list[Path]:
    """Return where the command's Python looks for modules. An editable install adds a folder by a .pth."""
    name = command[0] if command else ""
    program = Path(cwd, name if os.sep in name else shutil.which(name, path=variables["PATH"]) or name)
    installed = sorted(program.parent.parent.glob("lib/python*/site-packages"))
    editable = [
        Path(line)
        for folder in installed
        for pth in folder.glob("*.pth")
        for line in pth.read_text(errors="replace").splitlines()
        if line.startswith(os.sep)
    ]
    return [
        *(Path(cwd, entry) for entry in ["", *variables["PYTHONPATH"].split(os.pathsep)]),
        *installed,
        *editable,
    ]


def _entry_files(command: list[str], cwd: str, folders: list[Path]) -> Iterator[Path]:
    for before, argument in pairwise(command):
        if before == "-m":
            for module in (argument, f"{argument}.__main__"):
                yield from _python_module(module, folders)
        elif (path := Path(cwd, argument)).is_file():
            path = path.resolve()  # npm's commands are links into their packages
            with path.open("rb") as file:
                if path.name.endswith((".py", *javascript.SUFFIXES)) or file.read(2) == b"#!":
                    yield path


def _python_module(name: str, folders: list[Path]) -> list[Path]:
    """Return a module's file, if it has one. A project has thousands of imports, so this avoids pathlib."""
    stems = (f"{folder}{os.sep}{name.replace('.', os.sep)}" for folder in folders)
    files = (file for stem in stems for file in (f"{stem}.py", f"{stem}{os.sep}__init__.py"))
    return next(([Path(file)] for file in files if os.path.isfile(file)), [])  # noqa: PTH113


def _python_imports(path: Path, source: str, find_module: Callable[[str], list[Path]]) -> Iterator[Path]:
    is_launcher = path.suffix != ".py"
    for package, names in _PYTHON_IMPORT.findall(source):
        dots = len(package) - len(package := package.lstrip("."))
        modules = [f"{package}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names)]
        for module in filter(None, [package, *modules]):
            if dots:
                yield from _python_module(module, list(path.parents[dots - 1 : dots]))
            elif not _SDK.match(module):
                top = module.partition(".")[0]
                is_own = is_launcher or "mcp" in top or top in path.parts
                yield from (f for f in find_module(module) if is_own or "site-packages" not in f.parts)


def _node_imports(path: Path, source: str) -> Iterator[Path]:
    for name in set(_NODE_IMPORT.findall(source)):
        if name.startswith("."):
            stems = [path.parent / name]
        elif "mcp" in name.lower() and not _SDK.match(name):
            stems = [folder / "node_modules" / name for folder in path.parents]
        else:
            continue
        # TypeScript imports "./a.js" for a.ts.
        files = (
            Path(os.path.normpath(f"{start}{suffix}"))
            for stem in stems
            for start in (re.sub(r"\.[cm]?[jt]s$", "", str(stem)), stem / "index", stem / "dist" / "index")
            for suffix in (stem.suffix, path.suffix, *javascript.SUFFIXES)
        )
        if file := next((f for f in files if f.suffix in javascript.SUFFIXES and f.is_file()), None):
            yield file
