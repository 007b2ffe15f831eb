"""This module lists the files that a coding agent may have read into its prompt, such as AGENTS.md.

A native program notes nothing, so these are found by where they lie, or because the prompt names them.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

SUFFIXES = (".md", ".mdc", "rules", "hints")

_INSTRUCTIONS = re.compile(
    r"(?!README|CHANGE|HISTORY|LICEN)[A-Z_]+(?:\.\w+)?\.md|.*instructions\.md|\.\w+(?:rules|hints)"
)
_FOLDERS = ("rules", "skills", "agents", "commands", "instructions", "steering")
_MENTION = re.compile(r"[\w./~-]{1,300}\.(?:md|mdc|txt)\b")
_SUFFIX = re.compile(r"\.(?:md|mdc|txt)\b")
_MAX_LISTED = 500
_MAX_MENTIONS = 50


def usual_files(cwd: str, home: str) -> Iterator[str]:
    """Yield the instruction files of a folder, the folders above it, `home`, and their hidden folders."""
    for folder in dict.fromkeys([Path(cwd), *Path(cwd).parents, Path(home or cwd)]):
        for entry in _entries(folder):
            if entry.name.startswith(".") and entry.is_dir():
                for inner in _entries(entry.path):
                    if inner.name in _FOLDERS:
                        yield from islice(_markdown_under(inner.path, 2), _MAX_LISTED)
                    elif _INSTRUCTIONS.fullmatch(inner.name):
                        yield inner.path
            elif _INSTRUCTIONS.fullmatch(entry.name):
                yield entry.path


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return sorted(islice(listing, _MAX_LISTED), key=lambda entry: entry.name)
    except OSError:
        return []


def _markdown_under(folder: str, depth: int) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.name.endswith(SUFFIXES):
            yield entry.path
        elif depth:
            yield from _markdown_under(entry.path, depth - 1)


def may_mention_file(body: bytes) -> bool:
    """Return whether `mentioned_files` could find anything in the texts of a request."""
    return bool(_SUFFIX.search(body.decode("latin-1")))


def mentioned_files(text: str) -> set[str]:
    """Return the paths of the Markdown and text files that a text names."""
    ends = islice(_SUFFIX.finditer(text), _MAX_MENTIONS)  # a search for the suffix is far faster
    return {
        name for end in ends for name in _MENTION.findall(text, max(0, end.start() - 300), end.end())[-1:]
    }


def short_name(path: str, cwd: str, home: str) -> str:
    """Return a name such as `../AGENTS.md` for a file above `cwd` or hidden in `home`, or else ""."""
    file = Path(path)
    if file.is_relative_to(cwd):
        return ""
    if home and file.is_relative_to(home) and file.relative_to(home).parts[0].startswith("."):
        return f"~/{file.relative_to(home).as_posix()}"
    return Path(os.path.relpath(path, cwd)).as_posix() if Path(cwd).is_relative_to(file.parent) else ""
