"""This module tells a user who lacks an optional package the command that installs it."""

import contextlib
import importlib.util
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from agtrace.errors import UsageError

ENVIRONMENT_MARKER = "agtrace.txt"
"""A framework's own environment has this file, which says what the user asked for."""


def in_own_environment() -> bool:
    """Return whether this process is a worker in a framework's own environment."""
    return Path(sys.prefix, ENVIRONMENT_MARKER).exists()


def requirements_of(extra: str | None) -> list[str]:
    """Return the requirements of one of agtrace's extras, or with None those of agtrace itself."""
    from importlib import metadata

    lines = metadata.requires("agtrace") or ()
    if extra is None:
        return [line for line in lines if "extra ==" not in line]
    in_extra = re.compile(rf"""(.*?) *; *extra == ["']{re.escape(extra)}["']""")
    return [found[1] for line in lines if (found := in_extra.fullmatch(line))]


def install_command(requirements: Iterable[str]) -> str:
    """Return the shell command that installs packages into the environment that agtrace runs in."""
    if importlib.util.find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])


def extra_advice(extra: str) -> str:
    """Return a sentence that says how to install one of agtrace's extras.

    The command names the extra's packages. `pip install agtrace[...]` would look for agtrace on PyPI, where
    it is not, and the clone that it came from may be gone.
    """
    if in_own_environment():
        return "Add it to the framework's own environment with --with PACKAGE."
    return f"Install agtrace's extra [{extra}] with: {install_command(requirements_of(extra))}"


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing module in the block into a `UsageError` with the command that installs the extra.

    `purpose` begins the message, as in "Reading Parquet".
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{purpose} needs {error.name}, which is missing. {extra_advice(extra)}") from None
