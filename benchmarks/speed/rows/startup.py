"""What is paid before any work is done."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.bench import Bench
from benchmarks.speed.process import require
from benchmarks.speed.table import Line, added, times

_IDLE_CHILD = """
import sys, time
print('{"seconds": %f, "captured": %d}' % (time.process_time(), "agtrace" in sys.modules))
"""
_FRAMEWORK_IMPORTS = """
from agtrace.adapters.registry import default_adapter_names, get_adapter
assert [__import__(module) for name in default_adapter_names() for module in get_adapter(name).modules]
"""


def start_up(bench: Bench) -> Iterator[Line]:
    child = [sys.executable, "-c", _IDLE_CHILD]
    (empty := bench.new_path(".yaml")).write_text("interactions: []\n")
    ours, imports, captured, alone = bench.race(
        {
            "help": bench.agtrace("--help", prints="replay"),
            "imports": partial(bench.run, sys.executable, "-c", "import click, rich.console"),
            "captured": bench.agtrace("replay", empty, "--", *child),
            "alone": partial(bench.run, *child),
        },
        rounds=15,
    ).values()
    require(captured.reported("captured") and not alone.reported("captured"), "The child was not captured.")
    yield times("`agtrace --help`", ours.cpu, "`import click, rich.console`", imports.cpu, 1.5)
    title = "Start-up of a captured child that makes no HTTP call"
    yield added(title, captured.reported(), "uncaptured", alone.reported(), 0.02)


def frameworks(bench: Bench) -> Iterator[Line]:
    ours, imports = bench.race(
        {
            "record": lambda: bench.agtrace("record", "--dir", bench.new_path(), prints="smolagents")(),
            "imports": partial(bench.run, sys.executable, "-c", _FRAMEWORK_IMPORTS),
        },
        rounds=3,
    ).values()
    title = "`agtrace record` with no arguments, wall time"
    yield times(title, ours.wall, "importing the frameworks", imports.wall, 1.5)
