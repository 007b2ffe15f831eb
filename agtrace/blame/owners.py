"""This module says who owns a file, and names the file in a way that holds on any machine."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from agtrace.cassettes.sources import Source

_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_NODE_PACKAGE = re.compile(r"(.*[/\\]node_modules[/\\])(?:@[^/\\]+[/\\])?[^/\\]+")


class Owner(NamedTuple):
    """An Owner is the project or package that a file belongs to."""

    origin: Literal["framework", "app"]
    root: str
    """The folder that the file is named from, with a closing separator."""
    package: str = ""
    """The folder of the top-level package. Empty for the user's own file."""


@dataclass
class ProcessPaths:
    """A ProcessPaths holds the folders of a recorded process, which may differ from this process's."""

    cwd: str
    path: Sequence[str]
    stdlib: str
    agtrace: str
    agtrace_version: str

    def __post_init__(self) -> None:
        folders = [_folder(os.path.normpath(Path(self.cwd, entry))) for entry in ["", *self.path]]
        home = _folder(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises when there is none)
        # A name that starts above the home directory would hold the user's name.
        self._projects = [folder for folder in folders if folder == home or not home.startswith(folder)]
        self._targets = [f for f in self._projects if not _INSTALLED.match(f) and _metadata_folders(f)]
        self._stdlib, self._agtrace = _folder(self.stdlib), _folder(self.agtrace)
        self.locate = lru_cache(maxsize=2**15)(self._locate)
        """Return the absolute path of a file that the process named, and its owner."""

    def _locate(self, name: str) -> tuple[str, Owner | None]:
        file = os.path.normpath(os.path.join(self.cwd, name))  # noqa: PTH118
        return file, self.owner(file)

    def owner(self, file: str) -> Owner | None:
        """Return a file's owner, or None for the standard library and for agtrace's own machinery.

        The folder tasks/ counts as the user's code, and adapters/ as a framework's.
        """
        if file.startswith(self._agtrace):
            root, part = _folder(str(Path(self.agtrace).parent)), _top(file, self._agtrace)
            if part.endswith(f"{os.sep}tasks"):
                return Owner("app", root, self.agtrace)
            return Owner("framework", root, part) if part.endswith("adapters") else None
        if package := _NODE_PACKAGE.match(file):
            return Owner("framework", package[1], package[0])
        if installed := _INSTALLED.match(file):
            return Owner("framework", installed[0], _top(file, installed[0]))
        if self.stdlib and file.startswith(self._stdlib):
            return None
        for root in self._targets:  # as left by `pip install --target`
            if file.startswith(root) and _distribution(root, _name(file, root)):
                return Owner("framework", root, _top(file, root))
        roots = (root for root in self._projects if file.startswith(root))
        return Owner("app", next(roots, _folder(str(Path(file).parent))))

    def source(self, file: str, owner: Owner, line: int) -> Source:
        """Return a line of a file as a run stores it: by distribution, version and relative path."""
        name = _name(file, owner.root)
        if not owner.package:
            return Source(None, None, name, line)
        if file.startswith(self._agtrace):
            return Source("agtrace", self.agtrace_version, name, line)
        if _NODE_PACKAGE.fullmatch(owner.package):
            return Source(_name(owner.package, owner.root), _node_version(owner.package), name, line)
        package, version = _distribution(owner.root, name) or (Path(owner.package).stem, None)
        return Source(package, version, name, line)


def _folder(path: str) -> str:
    return path.rstrip(os.sep) + os.sep


def _top(file: str, root: str) -> str:
    return root + file[len(root) :].partition(os.sep)[0]


def _name(file: str, root: str) -> str:
    return file[len(root) :].replace(os.sep, "/").encode(errors="replace").decode()


@lru_cache(maxsize=256)
def _node_version(package: str) -> str | None:
    try:
        return str(json.loads(Path(package, "package.json").read_bytes())["version"])
    except (OSError, ValueError, LookupError, TypeError):
        return None  # such as a package that was bundled on another machine


@lru_cache(maxsize=256)
def _metadata_folders(root: str) -> list[Path]:
    return sorted(Path(root).glob("*.dist-info"))


@lru_cache(maxsize=4096)
def _distribution(root: str, name: str) -> tuple[str, str] | None:
    """Return the name and version of the distribution whose RECORD lists the file."""
    from importlib.metadata import PathDistribution

    likely = name.partition("/")[0].removesuffix(".py").lower() + "-"
    for folder in sorted(_metadata_folders(root), key=lambda path: not path.name.lower().startswith(likely)):
        distribution = PathDistribution(folder)
        try:
            if f"\n{name}," in f"\n{distribution.read_text('RECORD')}" and distribution.read_text("METADATA"):
                metadata = distribution.metadata
                return metadata["Name"], metadata["Version"]
        except (OSError, ValueError, KeyError):
            continue
    return None
