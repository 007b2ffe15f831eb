"""This module holds the options and the output that the commands have in common."""

import functools
from typing import Any

import click

from agtrace.report.text import printable


def complete_task(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """Return the tasks that the shell should offer for what has been typed."""
    from agtrace.task_registry import task_names

    return [name for name in task_names() if name.startswith(typed)]


def _task_name(ctx: click.Context, param: click.Parameter, typed: str | None) -> str | None:
    """Return the task's name. If the user typed a task file, the command may run it."""
    if typed is None or ctx.resilient_parsing:
        return typed
    from agtrace.task_registry import name_of_file, trusting
    from agtrace.user_files import name_or_file

    if isinstance(file := name_or_file(typed), str):
        return file
    if file.is_file():
        ctx.with_resource(trusting(file))
    return name_of_file(file)


store_option = click.option(
    "--dir", "root", metavar="DIR", help="Where runs are kept.  [default: $AGTRACE_DIR or ./cassettes]"
)
task_option = click.option(
    "--task",
    metavar="TASK",
    shell_complete=complete_task,
    callback=_task_name,
    help="Which task to read: its name, or its FILE.py.  [default: the latest that all the runs have]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
realtime_option = click.option("--realtime", is_flag=True, help="Keep the recorded timing.")
resume_option = click.option(
    "--resume", is_flag=True, help="Play what is recorded, and record the rest live."
)
mask_option = click.option(
    "--mask",
    "masks",
    multiple=True,
    metavar="MASK",
    help="A regular expression, or a JSON path such as $.messages[0].content, to ignore when matching.",
)
allow_option = click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="HOST[:PORT]",
    help="Leave this host's traffic live and unrecorded, as for a database.",
)
with_option = click.option(
    "--with",
    "added",
    multiple=True,
    metavar="PACKAGE",
    help="Also install this in a framework's own environment, as in pandas or openai==2.9.0.",
)


def _complete_run(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from agtrace.cassettes.store import Store

    names = [name for name in Store.at(ctx.params.get("root")).names() if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


baseline_option = click.option(
    "--baseline",
    metavar="RUN",
    shell_complete=_complete_run,
    help="What to compare the others with.  [default: the plain SDK's run if it is named, else the first]",
)
run_argument = functools.partial(click.argument, shell_complete=_complete_run)


def say(message: str) -> None:
    """Print one of agtrace's own messages. They go to stderr, so that stdout holds only the result."""
    click.echo(f"agtrace: {printable(message)}", err=True)


def print_json(data: Any) -> None:
    """Print data as indented JSON."""
    import orjson

    from agtrace.cassettes import exact_json

    click.echo(exact_json.dumps(data, option=orjson.OPT_INDENT_2))


class WrappingCommand(click.Command):
    """A WrappingCommand passes what follows `--` to its callback as `program`, untouched."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if args[split:] == ["--"] and not ctx.resilient_parsing:
            raise click.UsageError("A command must follow `--`.", ctx)
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.UsageError as error:
            if "unexpected extra" in error.message and split == len(args):
                raise click.UsageError(f"{error.message}. A command goes after `--`.", ctx) from None
            raise
        ctx.params["program"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]
