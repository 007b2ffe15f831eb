"""This module is the `show` command."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

import click

from agtrace.cli._explain_options import (
    explaining_options,
    options_to_repeat,
)
from agtrace.cli._shared import run_argument
from agtrace.errors import UsageError
from agtrace.progress import showing_progress

if TYPE_CHECKING:
    from agtrace.billing.prices import Prices
    from agtrace.cassettes.run import Run


@click.command("show")
@run_argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "--call",
    "calls",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="Show only this call, counting from 1. May be repeated.",
)
@click.option("--raw", is_flag=True, help="Print each request as it was sent.")
@explaining_options
def command(
    references: tuple[str, ...],
    calls: tuple[int, ...],
    raw: bool,
    as_json: bool,
    full: bool,
    price_file: str | None,
    task: str | None,
    root: str | None,
) -> None:
    """Show what a run cost, where that went, and what would save most.

    A run is a name in the store, a run's folder, a vcrpy, Ruby VCR, go-vcr or HAR file, or a folder of them.

    \b
    Example:
      agtrace show smolagents
      agtrace show smolagents --call 2 --raw
    """
    from agtrace.billing.prices import Prices
    from agtrace.cassettes.lean_run import lean
    from agtrace.cassettes.store import Store
    from agtrace.explain.run import RunReader

    if calls and as_json:
        raise UsageError("--call does not apply to --json, which holds every call.")
    prices = Prices.load(price_file)
    runs = list(map(lean, Store.at(root).open_all(references, task)))
    if as_json:
        import shutil
        import tempfile

        from agtrace.report.as_json import show_json

        # Held back until it is whole, so that a damaged cassette leaves no half document on stdout.
        with tempfile.SpooledTemporaryFile(2**26) as document:
            with showing_progress():
                for piece in show_json((RunReader(run, prices) for run in runs), full=full, raw=raw):
                    document.write(piece)
            document.seek(0)
            shutil.copyfileobj(document, sys.stdout.buffer)
        sys.stdout.flush()
        return

    options = options_to_repeat(task, price_file, root)
    for position, run in enumerate(runs):
        if position:
            click.echo()
        if calls or raw:
            _print_calls(run, prices, calls, full=full, raw=raw)
        else:
            _print_run(run, prices, [references[position], *options], full=full)
    if len(runs) > 1:
        from agtrace.explain.comparison import compare
        from agtrace.report.comparison import print_rows

        click.echo()
        with showing_progress():
            rows = compare(runs, prices)
        print_rows(rows)


def _print_run(run: "Run", prices: "Prices", reference: list[str], *, full: bool) -> None:
    from agtrace.explain.overview import overview
    from agtrace.explain.run import RunReader
    from agtrace.report.show import RunScreen
    from agtrace.report.show_calls import print_attempt
    from agtrace.report.terminal import console, print_lines

    with showing_progress():
        found = overview(run, prices)
    out = console()
    print_lines(out, RunScreen(out, found, full=full, reference=reference).lines())
    for attempt in RunReader(run, prices).attempts() if full else ():
        print_attempt(out, attempt, full=True, raw=False)


def _print_calls(run: "Run", prices: "Prices", numbers: Collection[int], *, full: bool, raw: bool) -> None:
    """Print the calls with these numbers, or all, each after the attempts that failed before it."""
    from agtrace.explain.calls import ExplainedCall
    from agtrace.explain.run import RunReader
    from agtrace.report import words
    from agtrace.report.show_calls import print_attempt
    from agtrace.report.terminal import console, paragraph, print_gaps, print_notes

    out, reader = console(), RunReader(run, prices)
    attempts = reader.attempts()
    if numbers:
        with showing_progress():
            chosen = [
                a for a in attempts if (a.number if isinstance(a, ExplainedCall) else a.after + 1) in numbers
            ]
        if max(numbers) > (made := reader.totals().calls):
            raise UsageError(f"There is no call {max(numbers)}: {run.name} has {made}.")
        attempts = iter(chosen)
    paragraph(out, run.name + (f", task {run.task}" if run.task else ""), "dim")
    for attempt in attempts:
        print_attempt(out, attempt, full=full, raw=raw)
    print_gaps(out, reader.totals().gaps)
    print_notes(out, words.notes([reader.totals()]))
