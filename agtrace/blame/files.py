"""This module reads the files that may have written a recording's prompts, from its processes' notes."""
# ruff: noqa: PTH116, PTH118, PTH119, PTH120, PTH123 (thousands of paths after every test: pathlib is too slow)

import contextlib
import json
import os
import re
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agtrace.blame import instructions, javascript
from agtrace.blame.index import FragmentIndex
from agtrace.blame.loaded import DATA_SUFFIXES, NOTES_SUFFIX
from agtrace.blame.owners import Owner, ProcessPaths
from agtrace.blame.servers import server_files
from agtrace.blame.templates import Template
from agtrace.cassettes.manifest import MANIFEST
from agtrace.cassettes.sources import Source

MAX_CODE_BYTES = 2 * 2**20
MAX_BUNDLE_BYTES = 32 * 2**20
"""The limit for JavaScript that made a call or is a server, since a whole agent may be one such file."""
MAX_DATA_BYTES = 2**19
MAX_TOTAL_DATA_BYTES = 4 * 2**20
MAX_LISTED = 2000
"""How many names are looked at under one project or package, nearest first."""

_COMPILED = (".so", ".pyd", ".pyc", ".node", ">")
_CREDENTIALS = re.compile(
    r"secret|credential|passw|service.?account|(?<![a-z])(?:(?:api|access|private)?(?:key|token)s?|o?auth|creds)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"(?:^|[/\\])\.(?!github|prompts)")
_NOT_PROMPTS = {"node_modules", "__pycache__", "site-packages", "venv"}


@dataclass(eq=False)
class SourceFile:
    """A SourceFile is a code or data file that may have written a prompt."""

    path: str
    owner: Owner
    paths: ProcessPaths
    started: int
    """When the process that used it began to be recorded."""
    used: bool = True
    """False for a data file that is merely near the code: nothing shows that it was read."""
    active: bool = False
    """Whether it was on the stack of a model call or, for a data file, was opened."""
    functions: list[tuple[int, int]] = field(default_factory=list)
    """The first and last lines of its functions that were on such a stack."""
    is_server: bool = False
    """Whether it is known only as the code of an MCP server that the program started."""
    name: str = ""
    """What to call it, if not its path within its owner."""

    @property
    def is_code(self) -> bool:
        """Return whether it is code rather than data."""
        return not self.path.lower().endswith(DATA_SUFFIXES)

    @cached_property
    def folder(self) -> str:
        """Return the folder that it is in."""
        return os.path.dirname(self.path)

    @cached_property
    def text(self) -> str:
        """Return its content, or nothing if it has gone."""
        try:
            return _read_text(self.path)
        except OSError:
            return ""

    def source(self, line: int) -> Source:
        """Return one of its lines as a run stores it."""
        source = self.paths.source(self.path, self.owner, line)
        return replace(source, file=self.name) if self.name else source


class Placed(NamedTuple):
    """A Placed is the characters `start:end` of a text, with the file and line that wrote them."""

    start: int
    end: int
    file: SourceFile
    line: int


class SourceFiles:
    """A SourceFiles holds the files named by the notes in `scratch`, and adds their strings to `index`."""

    def __init__(self, scratch: Path, index: FragmentIndex) -> None:
        self.files: dict[str, SourceFile] = {}
        self.calling_packages: set[str] = set()
        self.calling_folders: set[str] = set()
        self._scratch = scratch
        self._index = index
        self._mentioned: dict[str, None] = {}
        """The names of the files that prompts have mentioned, in order."""
        self._data_bytes = 0
        self._added: dict[str, list[SourceFile]] = {}
        """For each path that was looked at: its file, the originals it was built from, or nothing."""
        self._working_folders: dict[tuple[str, str], dict[str, Any]] = {}
        """By its working folder and home, the note of a child process."""
        records = list(_records(scratch))
        processes = [record for record in records if "command" not in record]
        for record in processes:
            self._add_stack(record)
        for record in processes:
            paths = _paths(record)
            for path in record["modules"]:
                self._add(path, paths, record["started"])
            for path in record["opened"]:
                if path.lower().endswith(DATA_SUFFIXES):
                    for file in self._add(path, paths, record["started"]):
                        file.active = True
        for record in records:
            if "command" in record:
                self._add_child(record)
        self._add_nearby_data()

    def templates(self, file: SourceFile) -> list[Template]:
        """Return the strings of one of the files."""
        return self._index.templates(file.path)

    def calling_files(self) -> list[SourceFile]:
        """Return the loaded code of the packages that were on the stack of a model call."""
        packages = self.calling_packages
        return [file for file in self.files.values() if file.is_code and file.owner.package in packages]

    def collaborators(self, authors: set[str]) -> list[SourceFile]:
        """Return these files, the library code in their folders, and their owners' code that made calls."""
        owners = {self.files[path].owner.package for path in authors}
        folders = {os.path.dirname(path) for path in authors if self.files[path].owner.package}
        return [
            file
            for path, file in self.files.items()
            if not file.is_server
            and (
                path in authors
                or (
                    file.is_code
                    and (os.path.dirname(path) in folders or (file.active and file.owner.package in owners))
                )
            )
        ]

    def add_mentioned(self, text: str) -> None:
        """Add the Markdown and text files that a prompt names, since a native program notes none."""
        for name in sorted(instructions.mentioned_files(text)) if self._working_folders else ():
            self._add_by_name(name)

    def is_current(self) -> bool:
        """Return whether reading the notes and the files again now would give the same."""
        now = SourceFiles(self._scratch, self._index)
        for name in self._mentioned:
            now._add_by_name(name)
        return now._state() == self._state()

    def _state(self) -> tuple[object, ...]:
        files = {
            path: (file.owner, file.used, file.active, set(file.functions), file.is_server, file.name)
            for path, file in self.files.items()
        }
        return files, set(self._working_folders)

    def _add_by_name(self, name: str) -> None:
        self._mentioned[name] = None
        for (cwd, home), record in self._working_folders.items():
            path = home + name[1:] if name.startswith("~/") else os.path.join(cwd, name)
            for file in self._add_instructions(path, record):
                file.active = True

    def _add_stack(self, record: dict[str, Any]) -> None:
        paths = _paths(record)
        for path, first, last in record["stack"]:
            files = self._add(path, paths, record["started"], may_be_bundle=True)
            for file in files:
                file.active = file.active or len(files) == 1
                file.functions.append((first, last))
                self.calling_packages.add(file.owner.package)
                self.calling_folders.add(os.path.dirname(file.path))

    def _add_child(self, record: dict[str, Any]) -> None:
        with contextlib.suppress(OSError, ValueError):
            for path in _files_of_server(json.dumps(record)):
                self._add(path, _paths(record), record["started"], may_be_bundle=True, is_server=True)
        if (folders := (record["cwd"], record["variables"]["HOME"])) not in self._working_folders:
            self._working_folders[folders] = record
            for path in instructions.usual_files(*folders):
                self._add_instructions(path, record)

    def _add_instructions(self, path: str, record: dict[str, Any]) -> list[SourceFile]:
        files = self._add(path, _paths(record), record["started"], used=False)
        for file in files:
            if not file.owner.package:
                file.name = file.name or instructions.short_name(
                    file.path, file.paths.cwd, record["variables"]["HOME"]
                )
        return files

    def _add(
        self,
        path: str,
        paths: ProcessPaths,
        started: int,
        *,
        used: bool = True,
        may_be_bundle: bool = False,
        is_server: bool = False,
    ) -> list[SourceFile]:
        path, owner = paths.locate(path)
        if path not in self._added:
            self._added[path] = []
            if not path.endswith(_COMPILED) and owner:
                with contextlib.suppress(OSError, ValueError):
                    file = SourceFile(path, owner, paths, started, used, is_server=is_server)
                    self._added[path] = self._read(file, may_be_bundle)
        return self._added[path]

    def _read(self, file: SourceFile, may_be_bundle: bool) -> list[SourceFile]:
        status = os.stat(file.path)
        # A file written during the recording is a log or a result, or no longer has the lines that ran.
        if not stat.S_ISREG(status.st_mode) or file.started < status.st_mtime_ns <= time.time_ns():
            return []
        is_javascript = file.path.endswith(javascript.SUFFIXES)
        if not file.is_code:
            if status.st_size > min(MAX_DATA_BYTES, MAX_TOTAL_DATA_BYTES - self._data_bytes) or _is_private(
                file
            ):
                return []
            self._data_bytes += status.st_size
        elif status.st_size > (MAX_BUNDLE_BYTES if is_javascript and may_be_bundle else MAX_CODE_BYTES):
            return []
        files = _originals(file) if is_javascript else []
        for original in files:
            self._register(original, hash(original.text), partial(str, original.text))
        if not files:
            self._register(file, (status.st_mtime_ns, status.st_size), lambda: _read_text(file.path))
        return [self.files[each.path] for each in files or [file]]

    def _register(self, file: SourceFile, stamp: object, read: Callable[[], str]) -> None:
        if file.path not in self.files:
            self._index.add(file.path, stamp, read, library=file.owner.origin != "app" and not file.is_server)
            self.files[file.path] = file

    def _add_nearby_data(self) -> None:
        """Add files that may have been read before recording began: those named in code or like prompts."""
        neighbours: dict[str, tuple[SourceFile, set[str]]] = {}
        for file in list(self.files.values()):
            if file.used and (not file.owner.package or file.owner.package in self.calling_packages):
                folder = file.owner.package or file.owner.root
                neighbours.setdefault(folder, (file, set()))[1].update(self._index.mentioned(file.path))
        for folder, (file, mentioned) in neighbours.items():
            for path in self._index.listing(folder, _data_files, cached=file.owner.origin != "app"):
                if os.path.basename(path) in mentioned or "prompt" in path[len(folder) :].lower():
                    self._add(path, file.paths, file.started, used=False)


def _paths(record: dict[str, Any]) -> ProcessPaths:
    return _known_paths(
        record["cwd"], tuple(record.get("path", ())), record.get("stdlib", ""), *record["agtrace"]
    )


_known_paths = lru_cache(maxsize=16)(ProcessPaths)
"""Every test of a suite has the same ones, and they remember the owner of each file."""


@lru_cache(maxsize=512)
def _files_of_server(note: str) -> list[str]:
    """Return a child's files if it is an MCP server. No two recordings have the same note."""
    record = json.loads(note)
    return server_files(record["command"], record["cwd"], record["variables"])


def _read_text(path: str) -> str:
    """Return a file's text. For many small files, this is three times faster than opening them as text."""
    with open(path, "rb", buffering=0) as file:
        text = file.read().decode(errors="replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _originals(built: SourceFile) -> list[SourceFile]:
    """Return the files that a source map names. Those of a library stay the library's, wherever they were."""
    files = []
    for path, text in javascript.originals(built.path, built.text):
        owner = built.paths.owner(path)
        if built.owner.package and not (owner and owner.package):
            inside = os.path.relpath(path, built.owner.package).replace(os.pardir + os.sep, "")
            path, owner = os.path.join(built.owner.package, inside), built.owner
        if owner:
            files.append(replace(built, path=path, owner=owner, functions=[]))
            files[-1].text = text.replace("\r\n", "\n")
    return files


def _records(scratch: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(scratch.glob(f"*{NOTES_SUFFIX}")):
        for line in path.read_bytes().splitlines():
            try:
                yield json.loads(line)  # not orjson, which refuses the surrogates of an undecodable path
            except ValueError:
                continue  # torn by a crash


def _is_private(file: SourceFile) -> bool:
    """Return whether a file may hold credentials, or belongs to a stored run and so holds every prompt."""
    path = Path(file.path)
    in_project = file.owner.package or file.path.startswith(file.paths.cwd + os.sep)
    names = file.path[len(file.owner.root) :], path.resolve().name
    is_hidden = any(map(_HIDDEN.search, names if in_project else (*names, file.path)))
    if is_hidden and not all(name.endswith(instructions.SUFFIXES) for name in names):
        return True
    return any(map(_CREDENTIALS.search, names)) or (path.parent / MANIFEST).exists()


def _data_files(root: str) -> list[str]:
    found, folders, left = [], deque([root]), MAX_LISTED
    while folders and left > 0:
        try:
            with os.scandir(folders.popleft()) as listing:
                # No one folder may use up the allowance.
                entries = sorted(islice(listing, MAX_LISTED // 4), key=lambda entry: entry.name)
        except OSError:
            continue
        left -= len(entries)
        for entry in entries:
            if entry.name.lower().endswith(DATA_SUFFIXES):
                found.append(entry.path)
            elif (
                entry.is_dir(follow_symlinks=False)
                and entry.name[0] != "."
                and entry.name not in _NOT_PROMPTS
            ):
                (folders.appendleft if "prompt" in entry.name.lower() else folders.append)(entry.path)
    return found
