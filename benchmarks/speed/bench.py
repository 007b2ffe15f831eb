"""What the rows share: a folder, the model, the recordings, and ways to run a contestant."""

import itertools
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agtrace.cassettes.store import Store
from agtrace.otel.spans import read_spans
from benchmarks.speed.process import Key, Measurement, Measurements, interleaved, measure, require
from benchmarks.speed.server import Server

PROJECT = Path(__file__).resolve().parents[2]
AGTRACE = Path(sys.executable).with_name("agtrace")


class Work(NamedTuple):
    workload: str
    size: int
    flags: tuple[str, ...] = ()

    def command(self, contestant: str = "live") -> list[object]:
        program = [sys.executable, "-m", "benchmarks.speed.client"]
        return [*program, contestant, self.workload, self.size, *self.flags]


class Bench:
    def __init__(
        self, folder: Path, server: Server, *, quick: bool, rounds: int | None, wider: int, against: str
    ) -> None:
        self.folder, self.server, self.quick, self.wider = folder, server, quick, wider
        self.against = against
        """The checkout or git revision of agtrace that a row may be compared with."""
        self.cap = 3 if quick else 10
        """Seconds of wall time after which vcrpy is stopped."""
        self._rounds = rounds
        self._numbers = itertools.count()
        self._recordings: dict[tuple[str, str, int], Path] = {}
        inherited = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH")  # no real key, and no proxy
        self._environment = {name: os.environ[name] for name in inherited if name in os.environ} | {
            "PYTHONPATH": str(PROJECT),
            "OPENAI_API_KEY": "sk-benchmark-0123456789abcdef",
            "OPENAI_BASE_URL": server.url,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }

    def sized(self, size: int) -> int:
        return max(2, size // 10) if self.quick else size

    def race(
        self, contestants: Mapping[Key, Callable[[], Measurement]], rounds: int = 5, allowance: float = 6
    ) -> dict[Key, Measurements]:
        if self._rounds:
            return interleaved(contestants, self._rounds, float("inf"))
        return interleaved(contestants, max(1, rounds // 5) if self.quick else rounds, allowance)

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"run-{next(self._numbers)}{suffix}"

    def run(self, *command: object, prints: str = "", cap: float | None = None) -> Measurement:
        measured = measure(command, self.folder, self._environment, cap)
        printed = " ".join(measured.output.split())
        require(measured.capped or prints in printed, f"{command} did not print {prints!r}: {printed[-500:]}")
        return measured

    def agtrace(self, *arguments: object, prints: str = "") -> Callable[[], Measurement]:
        return partial(self.run, AGTRACE, *arguments, prints=prints)

    def probe(self, *arguments: object, count: int) -> Callable[[], Measurement]:
        command = [sys.executable, "-m", "benchmarks.speed.probes", *arguments]
        return partial(self.run, *command, prints=f'"calls": {count},')

    def _calling(self, command: list[object], *, live: bool, cap: float | None = None) -> Measurement:
        """The client checks its answers, and this checks where they came from."""
        before = self.server.answered
        measured = self.run(*command, cap=cap)
        expected = measured.reported("calls") if live else 0
        require(self.server.answered - before == expected, f"{command} did not make {expected} live calls.")
        return measured

    def replay(self, contestant: str, work: Work) -> Callable[[], Measurement]:
        """`command` and `proxy` are agtrace's commands around the plain client."""
        if contestant == "floor":
            return partial(self._calling, work.command("floor"), live=False)
        path = self.recording(work, "cassetter" if contestant == "cassetter" else "agtrace")
        if contestant == "command":
            command = [AGTRACE, "replay", path, "--", *work.command()]
        elif contestant == "proxy":
            command = [AGTRACE, "proxy", "--replay", "--name", path, "--", *work.command()]
        else:
            played = path / "0001.yaml" if contestant == "vcrpy" else path
            command = [*work.command(contestant), "--path", played]
        return partial(self._calling, command, live=False, cap=self.cap if contestant == "vcrpy" else None)

    def record(self, contestant: str, work: Work) -> Callable[[], Measurement]:
        return partial(self._record, contestant, work)

    def _record(self, contestant: str, work: Work) -> Measurement:
        path = self.new_path(".toml" if contestant == "cassetter" else "")
        named = ["--dir", self.folder, "--name", path.name, "--", *work.command()]
        command = {
            "command": [AGTRACE, "record", *named],
            "proxy": [AGTRACE, "proxy", "--upstream", self.server.url, *named],
        }.get(contestant, [*work.command(contestant), "--record", "--path", path])
        measured = self._calling(command, live=True)
        if path.is_dir():
            blamed = contestant != "proxy" and work.workload != "unrelated"
            _check_recording(path, measured.reported("calls"), self._environment["OPENAI_API_KEY"], blamed)
        key = ("agtrace" if contestant == "command" else contestant, work.workload, work.size)
        if self._recordings.setdefault(key, path) != path and path.is_dir():
            shutil.rmtree(path)
        return measured

    def recording(self, work: Work, contestant: str = "agtrace") -> Path:
        key = (contestant, work.workload, work.size)
        if key not in self._recordings:
            self._record(contestant, work._replace(flags=tuple(set(work.flags) - {"--shuffled"})))
        return self._recordings[key]


def _check_recording(path: Path, calls: int, key: str, blamed: bool) -> None:
    run = Store(path.parent).open(path.name)
    stored = sum(key not in str(exchange.request_headers) for exchange in run.exchanges())
    require(run.complete and stored == calls, f"{stored} of {calls} calls were stored and redacted.")
    spans = sum(span.name.startswith("chat") for span in read_spans(run))
    require(spans == calls, f"{spans} of {calls} calls have a span.")
    require(not blamed or "workloads.py" in str(list(run.journal("sources"))), "Blame found no author.")
