"""This module is the `report` command."""

from pathlib import Path
from typing import Any

import click

from agtrace.cli._explain_options import options_to_repeat, prices_option, tokenizer_option
from agtrace.cli._shared import baseline_option, run_argument, say, store_option, task_option
from agtrace.cli._task_options import ScoringCommand, options_for_runs
from agtrace.errors import UsageError
from agtrace.progress import showing_progress


@click.command("report", cls=ScoringCommand)
@run_argument("names", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
@baseline_option
@prices_option
@tokenizer_option
@task_option
@store_option
def command(
    names: tuple[str, ...],
    output: Path,
    baseline: str | None,
    price_file: str | None,
    task: str | None,
    root: str | None,
    **given: Any,
) -> None:
    """Write one offline HTML file that explains a run or compares several.

    \b
    Example:
      agtrace report base smolagents autogen -o report.html
    """
    from agtrace.billing.prices import Prices
    from agtrace.explain.named_runs import open_typed_runs
    from agtrace.report.html.data import RunNames, gather
    from agtrace.report.html.names import short_names
    from agtrace.report.html.page import render
    from agtrace.scoring.survey import Survey

    if output.suffix.lower() not in (".html", ".htm"):  # a typing mistake must not overwrite a cassette
        raise UsageError(f"-o takes the name of an HTML file, such as report.html, not {str(output)!r}.")
    if not output.parent.is_dir():
        raise UsageError(f"Cannot write {output}: there is no folder {output.parent}.")
    runs, place, typed = open_typed_runs(root, names, baseline, task, on_each_api=True)
    options = options_for_runs(runs, given)

    shared = options_to_repeat(task, price_file, root)
    other_names = [RunNames(run.name, [name, *shared]) for run, name in zip(runs, typed, strict=True)]
    for run, name in zip(runs, short_names([run.name for run in runs]), strict=True):
        run.name = name
    with showing_progress():
        survey = Survey(runs, place, Prices.load(price_file), options, is_baseline_named=bool(baseline))
        report = gather(survey, other_names)
    size = output.write_bytes(render(report).encode())
    say(f"Wrote {output} ({size / 1e6:.1f} MB). It holds the recorded prompts and replies.")
    for line in report.left_out:
        say(line)
