"""Measuring one fresh process, and taking turns between contestants."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

Key = TypeVar("Key")

_SECONDS_BETWEEN_SAMPLES = 2


class NotDoneError(Exception):
    """A contestant failed, or did not do the work that it was timed on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise NotDoneError(message)


@dataclass(frozen=True)
class Measurement:
    cpu: float
    """User and system seconds of the process and of the children that it waited for."""
    wall: float
    megabytes: float
    """The peak memory of those processes together, sampled, or of the largest if that is more."""
    output: str
    capped: bool

    def reported(self, name: str) -> Any:
        return json.loads(self.output)[name]


def measure(
    command: Sequence[object], folder: Path, environment: Mapping[str, str], cap: float | None = None
) -> Measurement:
    """The process is stopped after `cap` seconds of wall time."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        timer = threading.Timer(cap or threading.TIMEOUT_MAX, process.kill)
        timer.start()
        ended, sizes = threading.Event(), [0]
        threading.Thread(target=_sample_memory, args=[process.pid, ended, sizes]).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            timer.cancel()
            ended.set()
            process.kill()
        capped = cap is not None and wall >= cap
        output.seek(0)
        errors.seek(0)
        printed, complaint = (file.read().decode(errors="replace") for file in (output, errors))
    require(
        capped or not process.returncode, f"`{' '.join(words)}` failed:\n{(complaint or printed)[-2000:]}"
    )
    peak = max(*sizes, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Measurement(usage.ru_utime + usage.ru_stime, wall, peak / 1e6, printed, capped)


def _sample_memory(pid: int, ended: threading.Event, sizes: list[int]) -> None:
    """Add up the bytes of a process and its children. On Linux, a page that they share counts once."""
    while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
        with contextlib.suppress(psutil.Error):
            family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
            memory = [process.memory_full_info() for process in family]
            sizes.append(sum(getattr(one, "pss", one.uss) for one in memory))


class Measurements(list[Measurement]):
    """Those of one contestant. Each figure is their median."""

    @property
    def cpu(self) -> float:
        return statistics.median(one.cpu for one in self)

    @property
    def wall(self) -> float:
        return statistics.median(one.wall for one in self)

    @property
    def megabytes(self) -> float:
        return statistics.median(one.megabytes for one in self)

    @property
    def capped(self) -> bool:
        return any(one.capped for one in self)

    def reported(self, name: str = "seconds") -> float:
        return float(statistics.median(one.reported(name) for one in self))


def interleaved(
    contestants: Mapping[Key, Callable[[], Measurement]], rounds: int, allowance: float
) -> dict[Key, Measurements]:
    """Each in turn, round after round. One that has used `allowance` seconds of wall time sits out."""
    results = {name: Measurements() for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            if not results[name].capped and sum(one.wall for one in results[name]) < allowance:
                results[name].append(contestant())
    return results
