"""Reading stored runs: each command that explains them, and the reader of each format."""

import compileall
import filecmp
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import get_args

from benchmarks.speed import formats
from benchmarks.speed.bench import PROJECT, Bench, Work
from benchmarks.speed.long_runs import SESSION_CALLS, CacheFault, claude_sessions, write_drift, write_run
from benchmarks.speed.process import Measurement, require
from benchmarks.speed.table import Line, duration, faster, growth, times, verdict
from benchmarks.speed.task_runs import write_pair

_TRAVELPLANNER = PROJECT.parent / "shared" / "data" / "travelplanner"
_PLANS = 585


def show(bench: Bench) -> Iterator[Line]:
    work = Work("conversation", bench.sized(200))
    ours, litellm = bench.race(
        {
            "agtrace": bench.agtrace("show", bench.recording(work), prints=f"{work.size} calls to"),
            "litellm": bench.probe("litellm", work.workload, work.size, count=work.size),
        }
    ).values()
    yield faster(f"`show` on the {work.size}-turn run, whole process", ours.cpu, "litellm", litellm.cpu, 5)
    yield faster("", ours.cpu, "its counting alone", litellm.reported())


def diff(bench: Bench) -> Iterator[Line]:
    store = ["--dir", bench.new_path()]
    bench.agtrace("record", "smolagents", "base", *store)()
    ours, openai = bench.race(
        {
            "agtrace": bench.agtrace("diff", "smolagents", "base", *store, prints="code_agent.yaml"),
            "openai": partial(bench.run, sys.executable, "-c", "import openai"),
        }
    ).values()
    yield times("`diff smolagents base`, whole process", ours.cpu, "`import openai`", openai.cpu, 1)


def plans(bench: Bench) -> Iterator[Line]:
    title = f"Score {_PLANS} TravelPlanner plans, a plan"
    if not _TRAVELPLANNER.is_dir():
        yield Line(title, "not run", "needs `../shared/data`")
        return
    (ours,) = bench.race({"agtrace": bench.probe("plans", _TRAVELPLANNER, count=_PLANS)}, rounds=3).values()
    each = ours.reported() / _PLANS
    official = "official evaluator about 60 ms, not measured in this run"
    yield Line(title, duration(each), official, "", "at most 2 ms", verdict(each <= 0.002))


def _timed(bench: Bench, module: str, *arguments: object, count: int) -> Callable[[], Measurement]:
    command = [sys.executable, "-m", f"benchmarks.speed.{module}", *arguments]
    return partial(bench.run, *command, prints=f'"calls": {count},')


def long_diff(bench: Bench) -> Iterator[Line]:
    turns = bench.sized(1000)
    drift, recorded = write_drift(store := bench.new_path(), turns)
    *ours, parsing = bench.race(
        {
            "diff": bench.agtrace("diff", drift, recorded, prints="Be brief."),
            "check": bench.agtrace("check", drift, "--baseline", recorded, "--max-increase=5", prints="ok"),
            "orjson": _timed(bench, "long_runs", "parse", drift, recorded, count=2 * turns),
        },
        rounds=3,
    ).values()
    shutil.rmtree(store)
    for command, result in zip(("diff", "check"), ours, strict=True):
        title = f"`{command}` of a {turns:,}-turn conversation and its drift, wall time"
        yield times(title, result.wall, "orjson alone", parsing.reported(), 2)
        yield times("the same in CPU time, on both cores", result.cpu, "orjson alone", parsing.reported())


def claude(bench: Bench) -> Iterator[Line]:
    """Ten times the size is ten sessions in one run, since one of 10 MB fits in no model's context."""
    calls, store = bench.sized(SESSION_CALLS), bench.new_path()
    changes = ("--cache", "--drop-tools=unused", "--trim-results=2000")
    runs = {"one": claude_sessions(1, calls), "ten": claude_sessions(10, calls)}
    runs |= {fault: claude_sessions(1, calls, fault) for fault in get_args(CacheFault)}
    contestants = {("tokenising", "one"): _timed(bench, "long_runs", "tokenise", calls, count=calls)}
    for name, exchanges in runs.items():
        run = write_run(store / name.replace(" ", "-"), exchanges)
        contestants["show", name] = bench.agtrace("show", run, prints="--drop-tools unused")
        contestants["whatif", name] = bench.agtrace("whatif", run, *changes, prints="the same replies")
    results = bench.race(contestants, rounds=3)
    shutil.rmtree(store)
    tokenising = results["tokenising", "one"].reported()
    for command in ("show", "whatif"):
        title, ours = f"`{command}` on a {calls}-call Claude session", results[command, "one"].cpu
        yield times(title, ours, "ctok on its text", tokenising, 3)
        for fault in get_args(CacheFault):
            yield times(
                f"the same with {fault}", results[command, fault].cpu, "ctok on its text", tokenising, 3
            )
        yield growth("on ten such sessions in one run", results[command, "ten"].cpu, calls, ours, 10)


def readers(bench: Bench) -> Iterator[Line]:
    for name, form in formats.FORMATS.items():
        calls, file, small = bench.sized(form.calls), bench.new_path(), bench.new_path()
        formats.write(name, file, calls)
        formats.write(name, small, 1)
        contestants = ["agtrace", "parser", *(["decoder"] if form.decode else [])]
        ours, parser, *decoders = bench.race(
            {one: _timed(bench, "formats", one, name, file, small, count=calls) for one in contestants},
            rounds=3,
        ).values()
        file.unlink()
        yield times(f"Read {calls:,} calls from {name}", ours.reported(), form.parser, parser.reported(), 2)
        for decoder in decoders:
            yield times("", ours.reported(), "with its strings and JSON", decoder.reported())


@cache
def _pair(bench: Bench, calls: int) -> tuple[Path, Path]:
    return write_pair(bench.new_path(), calls)


def _peak_memory(run: Path, megabytes: float) -> Line:
    stored = sum(path.stat().st_size for path in run.rglob("*.yaml")) / 1e9
    title = f"its peak memory, at {stored:.2f} GB a run"
    return Line(title, f"{megabytes:.0f} MB", "", "", "under 500 MB", verdict(megabytes < 500))


def scale(bench: Bench) -> Iterator[Line]:
    sizes = [100, 1000] if bench.quick else [1000, 10_000, 100_000]
    contestants: dict[tuple[str, int], Callable[[], Measurement]] = {}
    for size in sizes:
        contestants |= {
            ("diff", size): bench.agtrace("diff", *_pair(bench, size), prints=f"{size:,} {size:,}"),
            ("score", size): bench.agtrace("score", *_pair(bench, size), prints="50.0%"),
        }
    results = bench.race(contestants, rounds=3, allowance=3)
    for command in ("diff", "score"):
        for small, large in pairwise(sizes):
            title = f"`{command}` on two runs of {large:,} calls, wall time"
            yield growth(title, results[command, large].wall, small, results[command, small].wall, 10)
        yield _peak_memory(_pair(bench, sizes[-1])[0], results[command, sizes[-1]].megabytes)


def _other_version(bench: Bench) -> list[object]:
    """Return the command of the checkout or the git revision that `--against` names."""
    (folder := bench.new_path()).mkdir()
    if (package := Path(bench.against, "agtrace")).is_dir():
        shutil.copytree(package, folder / "agtrace")
    else:
        archive = bench.new_path(".tar")
        git = subprocess.run(["git", "-C", PROJECT, "archive", "-o", archive, bench.against, "agtrace"])
        require(not git.returncode, f"{bench.against} is neither a checkout of agtrace nor a git revision.")
        shutil.unpack_archive(archive, folder, filter="data")
    compileall.compile_dir(folder, quiet=1)
    program = f"import sys; sys.path.insert(0, {str(folder)!r}); from agtrace.cli import main; main()"
    return [sys.executable, "-c", program]


def report(bench: Bench) -> Iterator[Line]:
    other, large = _other_version(bench), 1000 if bench.quick else 100_000
    small, pages = large // 10, [bench.new_path(".html") for _ in range(3)]
    tenth, ours, theirs = bench.race(
        {
            "a tenth": bench.agtrace("report", *_pair(bench, small), "-o", pages[0]),
            "agtrace": bench.agtrace("report", *_pair(bench, large), "-o", pages[1]),
            "other": partial(bench.run, *other, "report", *_pair(bench, large), "-o", pages[2]),
        },
        rounds=3,
        allowance=3,
    ).values()
    require(all(b"wordy" in page.read_bytes() for page in pages), "A report is empty.")
    name = Path(bench.against).name
    yield faster(f"`report` on two runs of {large:,} calls, wall time", ours.wall, name, theirs.wall, 3)
    yield faster("its CPU time", ours.cpu, name, theirs.cpu)
    yield growth("flat per call", ours.cpu, small, tenth.cpu, 10)
    yield _peak_memory(_pair(bench, large)[0], ours.megabytes)


def pack(bench: Bench) -> Iterator[Line]:
    work = Work("conversation", bench.sized(200))
    original = bench.recording(work)
    copy = shutil.copytree(original, bench.new_path() / original.name)
    packing = bench.agtrace("pack", copy)()
    before, after = (sum(path.stat().st_size for path in run.glob("*.yaml*")) for run in (original, copy))
    shown = [bench.agtrace("show", run, prints=f"{work.size} calls to")() for run in (original, copy)]
    require(shown[0].output.replace(".zst", "") == shown[1].output.replace(".zst", ""), "`show` differs.")
    bench.agtrace("replay", copy, "--", *work.command())()
    bench.agtrace("pack", "--undo", copy)()
    require(filecmp.cmp(original / "0001.yaml", copy / "0001.yaml", False), "Unpacking changed the run.")
    yield Line(
        f"`pack` on the {work.size}-turn run, in {duration(packing.cpu)}",
        f"{after / 1e6:.2f} MB",
        f"unpacked {before / 1e6:.1f} MB",
        f"{before / after:.0f}x smaller",
        "100x smaller",
        verdict(before / after >= 100),
    )
