"""This module is the `check` command."""

from typing import Any

import click

from agtrace.cli._explain_options import explaining_options
from agtrace.cli._shared import print_json, run_argument
from agtrace.progress import showing_progress


def _percent(value: str) -> float:
    return float(value.removesuffix("%"))


@click.command("check")
@run_argument("reference", metavar="RUN")
@click.option("--baseline", metavar="RUN", help="The run to compare with.")
@click.option(
    "--max-increase",
    type=_percent,
    metavar="PERCENT",
    help="Growth of input tokens.  [default: 0, if no limit is given]",
)
@click.option("--max-cost-increase", type=_percent, metavar="PERCENT", help="Growth of cost.")
@click.option("--max-extra-calls", type=int, metavar="N", help="Model calls more than the baseline made.")
@click.option(
    "--no-new-framework-text", is_flag=True, help="Fail on text from a framework that the baseline lacks."
)
@click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="Input tokens in all.")
@click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Model calls in all.")
@click.option("--max-cost", type=click.FloatRange(0), metavar="DOLLARS", help="Cost in all.")
@explaining_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    reference: str,
    baseline: str | None,
    as_json: bool,
    full: bool,
    price_file: str | None,
    task: str | None,
    root: str | None,
    **limits: Any,
) -> None:
    """Hold a run to a budget, and print the causes if it is over.

    Exits with 1 if a limit is broken, and with 2 if agtrace cannot tell, as when a run has a gap.

    \b
    Example:
      agtrace check after --baseline before --max-increase 5
      agtrace check after --max-calls 4 --max-cost 0.10
    """
    from agtrace.billing.prices import Prices
    from agtrace.explain.budget import Budget, check
    from agtrace.explain.named_runs import open_runs

    runs, place = open_runs(root, [reference], baseline, task)
    with showing_progress():
        against = None if baseline is None else runs[place]
        verdict = check(runs[0], Budget(**limits), against, Prices.load(price_file))
    if as_json:
        from agtrace.report.as_json import verdict_json

        print_json(verdict_json(verdict))
    else:
        from agtrace.report.check import print_verdict

        print_verdict(verdict, full=full)
    ctx.exit(0 if verdict.passed else 1 if verdict.broken else 2)
