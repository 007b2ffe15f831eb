"""This module defines `agtrace export`."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agtrace.cli._explain_options import prices_option, tokenizer_option
from agtrace.cli._shared import run_argument, say, store_option, task_option
from agtrace.cli._task_options import ScoringCommand, options_for_runs
from agtrace.errors import UsageError
from agtrace.progress import showing_progress

if TYPE_CHECKING:
    from agtrace.cassettes.run import Run
    from agtrace.otel.spans import Span
    from agtrace.scoring.scores import Scores

_Export = Callable[[Iterable["Span"]], int]


@click.command(
    "export", cls=ScoringCommand, short_help="Send runs to an OpenTelemetry backend, or to a file."
)
@run_argument("names", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write OTLP/JSON in place of sending: one request to FILE.json, one a line to FILE.jsonl or -.",
)
@click.option("--content", is_flag=True, help="Include prompts, replies and the reasons for scores.")
@click.option("--no-scores", is_flag=True, help="Leave scores out.")
@prices_option
@tokenizer_option
@task_option
@store_option
def command(
    names: tuple[str, ...],
    output: Path | None,
    content: bool,
    no_scores: bool,
    price_file: str | None,
    task: str | None,
    root: str | None,
    **given: Any,
) -> None:
    """Send each RUN over OTLP as one trace, with its usage, cost, causes of tokens and scores.

    The standard OTEL_EXPORTER_OTLP_* variables say where to; the default is http://localhost:4318.

    \b
    Example:
      OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:6006 agtrace export base smolagents
      agtrace export smolagents -o trace.json
    """
    from agtrace.billing.prices import Prices
    from agtrace.explain.named_runs import open_runs
    from agtrace.report import words
    from agtrace.report.trace import RunTrace

    runs, _ = open_runs(root, names, None, task)
    export, place = _writer(output, runs) if output else _sender()
    prices, scores = Prices.load(price_file), [] if no_scores else _scores(runs, given)
    traces = [
        RunTrace(run, prices, next((s for s in scores if s.run is run), None), content=content)
        for run in runs
    ]
    # Spans that are printed show their own progress.
    with contextlib.nullcontext() if place == "stdout" and sys.stdout.isatty() else showing_progress():
        count = export(itertools.chain.from_iterable(traces))
    held = "with" if content else "without"
    what = f"{words.count(count, 'span')} of {words.count(len(runs), 'run')}"
    say(f"Exported {what} to {place}, {held} prompts and replies.")
    totals = [trace.reader.totals() for trace in traces]
    for note in [*(gap.description for gap in words.gaps_of(totals)), *words.notes(totals)]:
        say(note)


def _writer(output: Path, runs: Sequence["Run"]) -> tuple[_Export, str]:
    """Return a function that writes spans to `output`, and the name of that place."""
    from agtrace.cassettes.manifest import MANIFEST
    from agtrace.otel.export import write_file, write_spans

    if output == Path("-"):
        return lambda spans: write_spans(spans, sys.stdout.buffer, one_request=False), "stdout"
    if output.suffix.lower() not in (".json", ".jsonl"):
        raise UsageError(f"-o takes a name that ends in .json or .jsonl, or -, not {str(output)!r}.")
    if not output.parent.is_dir():
        raise UsageError(f"Cannot write {output}: there is no folder {output.parent}.")
    target = output.resolve()
    if target.with_name(MANIFEST).exists() or any(target.is_relative_to(r.path.resolve()) for r in runs):
        raise UsageError(f"{output} is within a run, which it could damage. Write it somewhere else.")
    return lambda spans: write_file(spans, output), str(output)


def _sender() -> tuple[_Export, str]:
    """Return a function that sends spans to the backend, and the backend's address."""
    from agtrace.otel.sender import Sender

    sender = click.get_current_context().with_resource(contextlib.closing(Sender()))
    return sender.send, sender.endpoint


def _scores(runs: Sequence["Run"], given: dict[str, Any]) -> list["Scores"]:
    from agtrace.scoring.scores import scorable, score_runs

    options = options_for_runs(runs, given)
    chosen, reasons = scorable(runs)
    for reason in reasons:
        say(f"Exporting without scores. {reason}")
    return score_runs(chosen, options) if chosen else []
