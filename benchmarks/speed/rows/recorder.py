"""Replaying and recording, beside the floor, cassetter and vcrpy."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import Bench, Work
from benchmarks.speed.process import Measurements
from benchmarks.speed.table import Line, added, duration, faster, growth, times, verdict

_WHOLE = "through the command, whole processes"
_SHUFFLED = ("--shuffled",)
_OTHER_TEXTS = {"source code": "source_code", "JSON": "json_records", "non-Latin text": "non_latin"}
_AGENTS = (sys.executable, "-m", "benchmarks.speed.agents")


def _beside_vcrpy(bench: Bench, ours: float, vcrpy: Measurements) -> Line:
    if vcrpy.capped:
        return Line("", duration(ours), f"vcrpy stopped after {bench.cap} s")
    return faster("", ours, "vcrpy", vcrpy.reported())


def _replay(
    bench: Bench, title: str, work: Work, of_floor: float, peers: dict[str, float | None]
) -> Iterator[Line]:
    """`peers` says how many times faster agtrace should be than each."""
    results = bench.race({name: bench.replay(name, work) for name in ("floor", "agtrace", "command", *peers)})
    ours = results["agtrace"].reported()
    yield times(title, ours, "floor", results["floor"].reported(), of_floor)
    if "cassetter" in peers:
        yield faster("", ours, "cassetter", results["cassetter"].reported(), peers["cassetter"])
    if "vcrpy" in peers:
        yield _beside_vcrpy(bench, ours, results["vcrpy"])
    yield times(_WHOLE, results["command"].cpu, "floor", results["floor"].cpu)


def replay_1000(bench: Bench) -> Iterator[Line]:
    """Yield the lines for shuffled calls: beside the peers on English words, and on other kinds of text."""
    work = Work("calls", bench.sized(1000), _SHUFFLED)
    title = f"Load and replay {work.size:,} calls, shuffled"
    yield from _replay(bench, title, work, 1.2, {"cassetter": 3, "vcrpy": None})
    for text, workload in _OTHER_TEXTS.items():
        contestants = {
            name: bench.replay(name, work._replace(workload=workload)) for name in ("floor", "agtrace")
        }
        floor, ours = bench.race(contestants, rounds=3).values()
        yield times(f"the same, on {text}", ours.reported(), "floor", floor.reported(), 1.2)


def replay_5000(bench: Bench) -> Iterator[Line]:
    """Yield the lines for a larger run, on which the cost of starting counts for less."""
    work = Work("calls", bench.sized(5000), _SHUFFLED)
    yield from _replay(bench, f"Load and replay {work.size:,} calls, shuffled", work, 1.2, {"cassetter": 10})


def replay_conversation(bench: Bench) -> Iterator[Line]:
    work = Work("conversation", bench.sized(200))
    title = f"Replay one {work.size}-turn conversation"
    yield from _replay(bench, title, work, 1.4, {"cassetter": None, "vcrpy": None})


def _recorded(bench: Bench, *arguments: object) -> Path:
    """Record one of the programs in `agents`, and return the run's folder."""
    path = bench.new_path()
    bench.agtrace("record", "--dir", path.parent, "--name", path.name, "--", *_AGENTS, *arguments)()
    return path


def drift(bench: Bench) -> Iterator[Line]:
    """Yield the time and the memory of a drift in which every request of a long conversation has changed."""
    turns = bench.sized(2000)
    run, program = _recorded(bench, "conversation", turns), (*_AGENTS, "conversation", turns)
    to_drift, done = ("--dir", bench.folder, "--drift", "drifted"), f'"calls": {turns}'
    contestants = {
        "replay": bench.agtrace("replay", run, "--", *program, prints=done),
        "drift": bench.agtrace("replay", run, *to_drift, "--", *program, " Be brief.", prints=done),
    }
    replayed, drifted = bench.race(contestants, rounds=3).values()
    yield times(f"`--drift` on {turns:,} turns, wall time", drifted.wall, "replay", replayed.wall, 3)
    yield times("the same in CPU time, on both cores", drifted.cpu, "replay", replayed.cpu)
    peak = drifted.megabytes
    yield Line("its peak memory", f"{peak:.0f} MB", "", "", "under 500 MB", verdict(peak < 500))


def replay_processes(bench: Bench) -> Iterator[Line]:
    """Yield how the time grows for a program that starts a process for each job."""
    many = max(10, bench.sized(200))
    contestants = {
        size: bench.agtrace("replay", _recorded(bench, "jobs", size), "--", *_AGENTS, "jobs", size, "forked")
        for size in (many // 10, many)
    }
    small, large = bench.race(contestants, rounds=3, allowance=4).values()
    yield growth(f"Replay with a process for each of {many} jobs", large.cpu, many // 10, small.cpu, 10)


def _beside_live(work: Work, ours: Measurements, live: Measurements) -> Iterator[Line]:
    title = f"Record {work.size:,} calls with blame, wall time"
    yield times(title, ours.reported("wall"), "live", live.reported("wall"), 1.5)
    yield times("the same in CPU time, on both cores", ours.reported(), "live", live.reported())


def record(bench: Bench) -> Iterator[Line]:
    """Yield the lines for recording. Blame searches on a second core, so each has wall time and CPU time."""
    small, large = Work("calls", bench.sized(1000)), Work("calls", bench.sized(10_000))
    names = ("agtrace", "live", "command", "cassetter")
    ours, live, command, cassetter = bench.race(
        {n: bench.record(n, small) for n in names}, allowance=12
    ).values()
    yield from _beside_live(small, ours, live)
    yield faster("wall time", ours.reported("wall"), "cassetter", cassetter.reported("wall"), 2)
    yield faster("CPU time", ours.reported(), "cassetter", cassetter.reported())
    yield times(f"{_WHOLE}, wall time", command.wall, "live", live.wall)
    yield times("the same in CPU time", command.cpu, "live", live.cpu)
    more, live = bench.race({n: bench.record(n, large) for n in names[:2]}, rounds=1).values()
    yield from _beside_live(large, more, live)
    yield growth("flat per call, in CPU time", more.reported(), small.size, ours.reported(), 10)


def first_chunk(bench: Bench) -> Iterator[Line]:
    work = Work("slow_streams", bench.sized(20))
    results = bench.race({name: bench.record(name, work) for name in ("live", "agtrace", "cassetter")})
    live, ours, cassetter = (result.reported("wait") for result in results.values())
    yield added("First chunk of a stream while recording, wall time", ours, "live", live, 0.005)
    yield faster("", ours, "cassetter", cassetter)
    live, ours, _ = (result.reported("first_wait") for result in results.values())
    yield added("the same, for the recording's very first call", ours, "live", live, 0.005)


def load(bench: Bench) -> Iterator[Line]:
    work = Work("calls", bench.sized(5000))
    run = bench.recording(work)
    paths = {"agtrace": run, "cassetter": bench.recording(work, "cassetter"), "vcrpy": run / "0001.yaml"}
    probes = {name: bench.probe(f"load_{name}", path, count=work.size) for name, path in paths.items()}
    results = bench.race(probes, allowance=4)
    ours = results["agtrace"].reported()
    yield times(
        f"Load and index {work.size:,} calls", ours, "cassetter", results["cassetter"].reported(), 0.5
    )
    yield _beside_vcrpy(bench, ours, results["vcrpy"])
