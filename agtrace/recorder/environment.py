"""This module builds the environment under which a child process stays in its session."""

import json
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agtrace.intercept.scope import SESSION_VARIABLE
from agtrace.recorder.plan import SessionPlan
from agtrace.redaction.environment import SEED_VARIABLE, sharing_seed
from agtrace.redaction.secrets import REDACTED
from agtrace.startup_cost import compile_on_use

_STARTUP = str(Path(__file__).with_name("startup"))
_ISOLATED_PYTHON = compile_on_use(
    r"(?:^|[\s;&|('\"])((?:[^\s;&|('\"]*[/\\])?(?:python|pypy)[\d.]*t?(?:\.exe)?)['\"]?"
    r"((?:\s+(?:-[WX]\s*\S+|-[bBdiOPqRsuvxIES]+))+)"
)

_SHELL = compile_on_use(r"(.*/)?(ba|da|z|k)?sh")
_INLINE_CODE = compile_on_use(r"^\S*(python|pypy)\S*(\s+-\w+)*\s+-c ")
_NETWORK_WORDS = compile_on_use(r"http|socket|url|request|open|ssl|asyncio|subprocess|system|exec|runpy|path")


def joining_variables(base: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """Return what to add to the environment `base`, so that a Python child joins the session."""
    paths = [path for path in base.get("PYTHONPATH", "").split(os.pathsep) if path != _STARTUP]
    joined = os.pathsep.join([_STARTUP, *paths] if any(paths) else [_STARTUP])
    return {SESSION_VARIABLE: str(scratch), SEED_VARIABLE: sharing_seed(), "PYTHONPATH": joined}


def key_variables(base: Mapping[str, str], plan: SessionPlan) -> dict[str, str]:
    """Return the dummy keys to set over the environment `base`. A call that escapes cannot pay with them."""
    missing = [name for name in plan.dummy_keys if name not in base]
    return dict.fromkeys([*missing, *filter(base.__contains__, plan.withheld_keys)], REDACTED)


def node_variables(base: Mapping[str, str]) -> dict[str, str]:
    """Return what to add to the environment `base`, so that Node.js sends all its HTTP through the proxy."""
    hook = f"--require {json.dumps(str(Path(_STARTUP, 'redirect.cjs')), ensure_ascii=False)}"
    options = base.get("NODE_OPTIONS", "")
    return {"NODE_OPTIONS": options if hook in options else f"{hook} {options}".strip()}


def escapes_capture(command: Any) -> str | None:
    """Return why this command's Python would never load agtrace, if so. This also looks inside `sh -c`."""
    words = list(map(os.fsdecode, [command] if isinstance(command, str | bytes | os.PathLike) else command))
    is_script = len(words) == 1 or any(map(_SHELL.fullmatch, words))
    line = " ".join(word if is_script or os.sep in word or " " not in word else "ARGUMENT" for word in words)
    if _INLINE_CODE.search(line) and not _NETWORK_WORDS.search(" ".join(words[1:] or words)):
        return None  # such as a tool that does sums in a sandbox
    for interpreter, options in _ISOLATED_PYTHON.findall(line):
        flags = re.findall("[IES]", re.sub(r"-[WX]\s*\S+", "", options))
        if flags and ("S" in flags or not _starts_capture_itself(interpreter)):
            return (
                f"Capture cannot start under `python -{'S' if 'S' in flags else flags[0]}`, which skips "
                "start-up hooks. Leave that flag out: `-P -s` gives most of its isolation."
            )
    return None


def _starts_capture_itself(interpreter: str) -> bool:
    return interpreter == sys.executable and Path(sysconfig.get_path("purelib"), "agtrace.pth").exists()
