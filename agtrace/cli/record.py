"""This module is `agtrace record`, for frameworks doing a task and for any command."""

import functools
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from click.core import ParameterSource

from agtrace.adapters.protocol import ApiName
from agtrace.cli._explain_options import prices_option, tokenizer_option
from agtrace.cli._export_option import export_option
from agtrace.cli._shared import (
    WrappingCommand,
    allow_option,
    complete_task,
    mask_option,
    store_option,
    with_option,
)
from agtrace.cli._task_options import TaskCommand, options_for
from agtrace.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

    from agtrace.cassettes.store import Store
    from agtrace.recorder.lifecycle import RunOptions

_FOR_PROGRAMS = ("export", "name", "force", "root", "resume", "masks", "allowed")


class _RecordCommand(WrappingCommand, TaskCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, [*args])
        except click.NoSuchOption as error:
            if "--" not in args:  # the option may be the command's, as in `record python -m app`
                before = args[: next((n for n, word in enumerate(args) if word == error.option_name), 0)]
                _refuse_bare_command(
                    self.make_context(None, before, resilient_parsing=True).params["frameworks"]
                )
            raise


class _Option(click.Option):
    def get_help_extra(self, ctx: click.Context) -> "OptionHelpExtra":
        """Leave the range out of `--help`. The message for a value outside it gives the range."""
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


_option = functools.partial(click.option, cls=_Option)
_COUNT = click.IntRange(min=1)


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


def _complete_framework(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from agtrace.adapters.registry import adapter_names

    return [name for name in adapter_names() if name.startswith(typed)]


@click.command("record", cls=_RecordCommand, short_help="Record frameworks doing a task, or any command.")
@click.argument("frameworks", metavar="[FRAMEWORK]...", nargs=-1, shell_complete=_complete_framework)
@_option("--name", metavar="NAME", help="The run's name.  [default: the framework's]")
@_option(
    "--task",
    metavar="TASK",
    shell_complete=complete_task,
    help="What to do: a built-in task, or your FILE.py.  [default: search; with --data, custom]",
)
@_option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="Call this real model, and pay for it. Repeat it for several.  [default: a free, scripted one]",
)
@_option(
    "--api",
    type=click.Choice(get_args(ApiName)),
    metavar="API",
    help="chat, responses, anthropic or gemini.  [default: the model's, or else each framework's]",
)
@_option(
    "--base-url", metavar="URL", help="Where the model is.  [default: $OPENAI_BASE_URL, or the API's own]"
)
@with_option
@_option("--limit", type=_COUNT, metavar="N", help="Take only the first N samples.")
@_option("--repeats", type=_COUNT, metavar="N", help="Run each sample N times.  [default: the task's]")
@_option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Samples at once, per framework.  [default: 1]",
)
@_option("--shard", metavar="I/N", help="Record the I-th of N parts. Copy the folders together to merge.")
@_option("--max-cost", type=_Number(min=0), metavar="DOLLARS", help="Stop when this much is spent.")
@prices_option
@tokenizer_option
@_option(
    "--max-steps",
    type=_COUNT,
    metavar="N",
    help="The most model calls for one answer.  [default: 20, or the task's own]",
)
@_option("--max-tokens", type=_COUNT, metavar="N", help="The longest reply.")
@_option("--temperature", type=_Number(min=0), metavar="T", help="The sampling temperature.")
@_option("--top-p", type=_Number(0, 1), metavar="P", help="Nucleus sampling.")
@_option("--model-seed", type=int, metavar="N", help="The sampling seed.")
@_option("--force", is_flag=True, help="Replace a paid recording, once the new one is whole.")
@_option("--resume", is_flag=True, help="Play what is recorded, and pay for whatever differs.")
@mask_option
@allow_option
@export_option
@store_option
@click.pass_context
def command(ctx: click.Context, /, root: str | None, name: str | None, force: bool, **given: Any) -> None:
    """Record frameworks doing a task, or any command. With no arguments, every framework does `search`.

    A FRAMEWORK is an adapter's name, or a Python file that sets ADAPTER. NAME==VERSION, and crewai,
    google-adk, strands and agent-framework, are installed with uv in environments of their own: see
    `agtrace env`.

    \b
    Example:
      agtrace record
      agtrace record base smolagents --task sudoku --model gpt-4.1 --max-cost 2
      agtrace record base tuned.py --task support.py --model gpt-4.1 --model gpt-4.1-mini
      agtrace record base crewai smolagents==1.20.0
      agtrace record --name before -- python my_agent.py
    """
    from agtrace.cassettes.store import Store
    from agtrace.recorder.lifecycle import RunOptions

    store, program = Store.at(root), given.pop("program")
    if not program:
        _refuse_bare_command(given["frameworks"])
    options = RunOptions(given.pop("masks"), given.pop("allowed"), force, given.pop("resume"))
    if not program:
        ctx.exit(_record_frameworks(store, name, options, **given))
    _refuse_framework_options(ctx)
    if not name:
        raise UsageError("A command's run needs a name: `agtrace record --name before -- python app.py`.")
    from agtrace.cli import _program

    ctx.exit(_program.record(store, name, program, options))


def _refuse_bare_command(words: Sequence[str] | None) -> None:
    from agtrace.adapters.registry import adapter_names, split_version
    from agtrace.user_files import defines, name_or_file

    if not words or split_version(name_or_file(words[0]))[0] in adapter_names():
        return
    if isinstance(file := name_or_file(words[0]), Path) and file.is_file():
        if defines(file, "ADAPTER"):
            return
        if defines(file, "TASK"):
            raise UsageError(f"{words[0]} is a task, not an adapter. Put --task before it.")
    if split_version(file)[1]:
        return  # a mistyped name, which is no command
    if shutil.which(words[0]) or any("." in word or "/" in word for word in words):
        raise UsageError(
            f"{unknown_name('framework', words[0], adapter_names())} To record a command, put `--` before "
            "it: `agtrace record --name before -- python my_agent.py`."
        )


def _refuse_framework_options(ctx: click.Context) -> None:
    if ctx.params["frameworks"]:
        raise UsageError("Record either frameworks or a command. A command's run is named by --name.")
    for param in ctx.command.params:
        is_given = ctx.get_parameter_source(param.name or "") is ParameterSource.COMMANDLINE
        if isinstance(param, click.Option) and is_given and param.name not in _FOR_PROGRAMS:
            raise UsageError(f"{param.opts[0]} is for frameworks. A command makes its own requests.")


def _record_frameworks(
    store: "Store",
    name: str | None,
    run_options: "RunOptions",
    *,
    frameworks: tuple[str, ...],
    task: str | None,
    models: tuple[str, ...],
    api: ApiName | None,
    base_url: str | None,
    added: tuple[str, ...],
    limit: int | None,
    repeats: int | None,
    concurrency: int,
    shard: str | None,
    max_cost: float | None,
    max_steps: int | None,
    price_file: str | None,
    **given: Any,
) -> int:
    from agtrace.billing.prices import Prices
    from agtrace.cli import _frameworks
    from agtrace.runner.model import choose_model
    from agtrace.runner.plan import Shard, make_plan
    from agtrace.task_registry import get_task
    from agtrace.user_files import name_or_file

    sampling = {key: given.pop(key) for key in ("temperature", "top_p", "max_tokens")}
    sampling["seed"] = given.pop("model_seed")
    chosen_models = [
        choose_model(each, base_url, sampling, max_steps, api) for each in dict.fromkeys(models or [None])
    ]
    chosen_task = get_task(name_or_file(task or ("custom" if given.get("data") else "search")))
    options, part = options_for(chosen_task, given), Shard.parse(shard)
    names = _frameworks.choose(frameworks, name, chosen_models, added)
    plan = make_plan(chosen_task, options, scripted=not models, limit=limit, repeats=repeats, shard=part)
    return _frameworks.record(
        store,
        names,
        plan,
        chosen_models,
        Prices.load(price_file),
        run_options,
        concurrency=concurrency,
        max_cost=max_cost,
        added=added,
    )
