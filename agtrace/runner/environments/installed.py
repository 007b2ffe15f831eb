"""This module says which Python environments there are, and what is installed in each."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from agtrace.extras import ENVIRONMENT_MARKER

CACHE_VARIABLE = "AGTRACE_CACHE_DIR"


@dataclass(frozen=True)
class PythonEnvironment:
    """A PythonEnvironment is where a framework runs: beside agtrace, or in a folder of its own."""

    folder: Path | None = None
    """None for the environment that agtrace itself is installed in."""
    pinned: tuple[str, ...] = ()
    """The packages whose recorded versions a replay looks for. With none, it takes what is installed."""

    @property
    def python(self) -> Path:
        """Return the path of the interpreter."""
        return self.folder / "bin" / "python" if self.folder else Path(sys.executable)

    def versions(self, packages: Iterable[str]) -> dict[str, str]:
        """Return the version of each of these packages that is installed."""
        path = sys.path
        if self.folder:
            path = [sysconfig.get_path("purelib", "venv", {"base": str(self.folder)})]
        found = {name: next(iter(metadata.distributions(name=name, path=path)), None) for name in packages}
        return {name: distribution.version for name, distribution in found.items() if distribution}

    def meets(self, requirements: Iterable[str]) -> bool:
        """Return whether it can be run, and holds a fitting version for each of these requirements."""
        from packaging.requirements import Requirement

        needed = [
            each for each in map(Requirement, requirements) if not each.marker or each.marker.evaluate()
        ]
        versions = self.versions(each.name for each in needed)
        return self.python.exists() and all(
            each.name in versions and each.specifier.contains(versions[each.name], prereleases=True)
            for each in needed
        )

    def made_for(self) -> str:
        """Return the words with which the user asked for this environment of its own."""
        assert self.folder
        return (self.folder / ENVIRONMENT_MARKER).read_text(encoding="utf-8", errors="replace").strip()


def environments_folder() -> Path:
    """Return the folder that holds the environments. It need not exist yet."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "agtrace")
    return Path(os.environ.get(CACHE_VARIABLE) or usual).expanduser().resolve() / "environments"


def own_environments() -> list[PythonEnvironment]:
    """Return the finished environments, the newest first."""
    markers = environments_folder().glob(f"[!.]*/{ENVIRONMENT_MARKER}")
    return [PythonEnvironment(each.parent) for each in sorted(markers, key=os.path.getmtime, reverse=True)]
