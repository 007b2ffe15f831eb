"""The command: `uv run --group bench python -m benchmarks.speed`."""

import compileall
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.speed.bench import PROJECT, Bench
from benchmarks.speed.process import NotDoneError
from benchmarks.speed.rows import analysis, proxy, recorder, startup, wide
from benchmarks.speed.server import Server
from benchmarks.speed.table import HEADINGS, MISSED, Line, as_markdown, as_text

_MAIN_ROWS = (
    recorder.replay_1000,
    recorder.replay_5000,
    recorder.replay_conversation,
    recorder.replay_processes,
    recorder.drift,
    recorder.record,
    recorder.first_chunk,
    recorder.load,
    analysis.show,
    analysis.diff,
    analysis.long_diff,
    analysis.claude,
    analysis.readers,
    startup.start_up,
    analysis.plans,
    analysis.scale,
    analysis.report,
    analysis.pack,
)
_WIDE_ROWS = (startup.frameworks, wide.shapes, wide.commands, proxy.proxy, wide.pytest_plugin)
_ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    row.__name__.replace("_", "-"): row for row in (*_MAIN_ROWS, *_WIDE_ROWS)
}


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())
    versions = ", ".join(f"{name} {version(name)}" for name in ("openai", "cassetter", "vcrpy", "litellm"))
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()}, load average {os.getloadavg()[0]:.1f} at "
        f"the start. Python {platform.python_version()}, {versions}."
    )


def _lines(name: str, bench: Bench) -> Iterator[Line]:
    try:
        for line in _ROWS[name](bench):
            yield line._replace(target="", verdict="") if bench.quick else line
    except NotDoneError as error:
        click.echo(f"{name}: {error}", err=True)
        yield Line(name, "failed", verdict=MISSED)


@click.command(epilog=f"Rows: {', '.join(_ROWS)}.")
@click.argument("rows", nargs=-1, type=click.Choice(list(_ROWS)), metavar="[ROW]...")
@click.option("--quick", is_flag=True, help="A tenth of each size, once, without targets or the wide rows.")
@click.option("--rounds", type=click.IntRange(1), help="Run every contestant this often, however slow.")
@click.option("--wider", type=click.IntRange(1), default=1, help="Multiply the sizes of the wide rows.")
@click.option(
    "--against",
    default="337ccd1",
    metavar="CHECKOUT|REVISION",
    help="The agtrace that `report` is timed beside.",
    show_default=True,
)
@click.option("--markdown", is_flag=True, help="Print the table as Markdown, and progress to stderr.")
def main(
    rows: tuple[str, ...], quick: bool, rounds: int | None, wider: int, against: str, markdown: bool
) -> None:
    """Time agtrace beside its peers. Exits with 1 if a target is missed or a contestant's work is wrong."""
    machine, started = _machine(), time.monotonic()
    for package in ("agtrace", "benchmarks/speed"):  # as installing does, and as the peers are
        compileall.compile_dir(PROJECT / package, quiet=1)
    click.echo(as_text(HEADINGS), err=markdown)
    lines = []
    with tempfile.TemporaryDirectory(prefix="agtrace-speed-") as folder, Server() as server:
        bench = Bench(Path(folder), server, quick=quick, rounds=rounds, wider=wider, against=against)
        for name in rows or list(_ROWS)[: len(_MAIN_ROWS) if quick else None]:
            for line in _lines(name, bench):
                click.echo(as_text(line), err=markdown)
                lines.append(line)
    if markdown:
        click.echo(as_markdown(lines))
    missed = sum(line.verdict == MISSED for line in lines)
    minutes = (time.monotonic() - started) / 60
    click.echo(f"\n{machine} It took {minutes:.1f} minutes, and missed {missed} of the targets.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
