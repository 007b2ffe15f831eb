"""This module makes an environment with uv, once, however many commands ask for it at the same time."""

import contextlib
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from agtrace.errors import UsageError
from agtrace.extras import ENVIRONMENT_MARKER
from agtrace.runner.environments.installed import CACHE_VARIABLE, PythonEnvironment, environments_folder

Notice = Callable[[str], None]
"""A Notice tells the user something now."""

_PROGRESS = ("Downloading ", "Building ")
_MAX_ERROR_CHARACTERS = 1500


def get_or_make(name: str, requirements: Sequence[str], made_for: str, notice: Notice) -> Path:
    """Return the folder of the environment for these requirements, and make it first if need be.

    `name` begins the folder's name, and `made_for` is what the user asked for. The requirements must have
    been checked to hold no URL, path or option. Raises a `UsageError` if uv cannot install them.
    """
    identity = [sys.base_prefix, sys.implementation.cache_tag, *sorted(requirements)]
    folder = environments_folder() / f"{name}-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:10]}"

    def is_ready() -> bool:
        return (folder / ENVIRONMENT_MARKER).exists() and PythonEnvironment(folder).meets(requirements)

    if is_ready():
        return folder
    if not (uv := shutil.which("uv")):
        raise UsageError(
            f"{made_for} needs an environment of its own, and agtrace makes that with uv, which is not on "
            "the PATH. Install it, as with `pip install uv`, and run this command again."
        )
    with _locked(folder, f"Waiting for another command that is installing {made_for}.", notice):
        if is_ready():
            return folder
        notice(f"Installing {made_for} in an environment of its own, which is kept for next time.")
        for unfinished in folder.parent.glob(f".{folder.name}-*"):  # left by a command that was killed
            shutil.rmtree(unfinished, ignore_errors=True)
        with tempfile.TemporaryDirectory(
            prefix=f".{folder.name}-", dir=folder.parent, ignore_cleanup_errors=True
        ) as staging:
            made = _install(str(Path(uv).absolute()), Path(staging), requirements, made_for, notice)
            shutil.rmtree(folder, ignore_errors=True)
            made.rename(folder)
    notice(f"It is in {folder}. Delete that folder to remove it.")
    return folder


@contextlib.contextmanager
def _locked(folder: Path, waiting: str, notice: Notice) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        notice(waiting)
        lock.acquire()
    except OSError as error:
        raise UsageError(
            f"Cannot make an environment in {folder.parent}: {error.strerror}. "
            f"Set {CACHE_VARIABLE} to a folder that you can write to."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _install(uv: str, staging: Path, requirements: Sequence[str], made_for: str, notice: Notice) -> Path:
    """Make an environment inside the staging folder, and return it."""

    def run(*arguments: str | Path) -> None:
        # It runs outside the current folder, whose project files could name any package index.
        with subprocess.Popen(
            [uv, "--color=never", *arguments],
            cwd=staging,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            output = []
            try:
                for line in process.stderr or ():
                    if line.startswith(_PROGRESS):
                        notice(f"  {line.strip()}")
                    else:
                        output.append(line)
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise _failure(made_for, "".join(output))

    environment = PythonEnvironment(made := staging / "environment")
    wanted, resolved = staging / "wanted.txt", made / "requirements.txt"
    run("venv", "--quiet", "--no-project", "--relocatable", "--python", sys.executable, made)
    wanted.write_text("\n".join(requirements), encoding="utf-8")
    # uv keeps the versions in its output file where it can. Runs in and out of the environment then differ
    # in the framework alone, and little has to be downloaded.
    resolved.write_text("\n".join(_installed_here()), encoding="utf-8")
    python = ("--python", environment.python)
    run("pip", "compile", "--quiet", "--no-header", "--no-annotate", *python, "-o", resolved, wanted)
    run("pip", "sync", *python, resolved)
    (made / ENVIRONMENT_MARKER).write_text(f"{made_for}\n", encoding="utf-8")
    return made


def _installed_here() -> Iterator[str]:
    from packaging.requirements import InvalidRequirement, Requirement

    for distribution in metadata.distributions():
        with contextlib.suppress(InvalidRequirement, KeyError, TypeError):  # its metadata is damaged
            yield str(Requirement(f"{distribution.name}=={distribution.version}"))


def _failure(made_for: str, output: str) -> UsageError:
    if re.search(r"network\s+was\s+disabled|Failed to (fetch|download)|error sending request", output):
        cause = "the package index cannot be reached. Run this command again once it can be"
    elif re.search(r"there\s+is\s+no\s+version\s+of|not\s+found\s+in\s+the\s+package", output):
        cause = "the package index has no such package or version. Check what you typed"
    elif "No solution found" in output:
        cause = "what it needs conflicts with what agtrace needs, or with this Python. Try another version"
    else:
        cause = "uv failed"
    said = output.strip()[-_MAX_ERROR_CHARACTERS:]
    return UsageError(f"{made_for} cannot be installed: {cause}. uv said:\n{said}")
