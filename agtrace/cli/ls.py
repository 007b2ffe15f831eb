"""This module is the `ls` command."""

import click

from agtrace.cli._explain_options import prices_option, tokenizer_option
from agtrace.cli._shared import json_option, print_json, say, store_option
from agtrace.progress import showing_progress


@click.command("ls")
@click.option("--task", help="List only the runs of this task.")
@json_option
@prices_option
@tokenizer_option
@store_option
@click.pass_context
def command(
    ctx: click.Context, task: str | None, as_json: bool, price_file: str | None, root: str | None
) -> None:
    """List the stored runs by task, each against the baseline.

    \b
    Example:
      agtrace ls
      agtrace ls --task search --json
    """
    from agtrace.billing.prices import Prices
    from agtrace.cassettes.store import Store
    from agtrace.explain.comparison import list_store

    store = Store.at(root)
    with showing_progress():
        listing = list_store(store, task, Prices.load(price_file))
    if as_json:
        from agtrace.report.as_json import row_json

        print_json({"runs": [row_json(row) for rows in listing.tasks.values() for row in rows]})
    elif listing.tasks:
        from agtrace.report.comparison import print_listing

        print_listing(listing)
    elif not listing.damaged:
        say(f"There are no runs in {store.root}. Try `agtrace record`.")
    for problem in listing.damaged:
        say(problem)
    if listing.damaged:
        ctx.exit(2)
