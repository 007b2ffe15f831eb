"""This module is `agtrace replay`, which runs a program or a framework again from its recording."""

import click

from agtrace.cli._shared import (
    WrappingCommand,
    allow_option,
    mask_option,
    realtime_option,
    resume_option,
    run_argument,
    store_option,
    task_option,
    with_option,
)
from agtrace.errors import UsageError


@click.command(
    "replay", cls=WrappingCommand, short_help="Run again from a recording, with no key and no network."
)
@run_argument("name")
@task_option
@click.option(
    "--adapter",
    metavar="FILE.py|NAME==VERSION",
    help="Run this adapter file, which a run that was recorded with one needs. Or run this version of the "
    "run's framework, and install it if need be.",
)
@with_option
@mask_option
@allow_option
@realtime_option
@resume_option
@click.option("--drift", metavar="NEW", help="Accept changed requests, and save them as the run NEW.")
@click.option("--force", is_flag=True, help="With --drift: replace NEW even if it is a paid recording.")
@store_option
@click.pass_context
def command(
    ctx: click.Context,
    name: str,
    program: list[str],
    task: str | None,
    adapter: str | None,
    added: tuple[str, ...],
    masks: tuple[str, ...],
    allowed: tuple[str, ...],
    realtime: bool,
    resume: bool,
    drift: str | None,
    force: bool,
    root: str | None,
) -> None:
    """Run a framework or a program again, answering its requests from the run NAME.

    Tools, and code that the model wrote, really run. Exits 1 on a miss, an unplayed call or a changed answer.

    \b
    Examples:
      agtrace replay smolagents
      agtrace replay smolagents --adapter smolagents==1.20.0 --drift older
      agtrace replay before -- python my_agent.py
      agtrace replay before --drift edited -- python my_agent.py
    """
    from agtrace.cassettes.store import Store
    from agtrace.recorder.lifecycle import RunOptions

    if resume and drift:
        raise UsageError("--resume goes live and --drift does not: choose one.")
    if force and not drift:
        raise UsageError("--force applies only to --drift. To record afresh, use `agtrace record --force`.")
    store = Store.at(root)
    run = store.open(name, task)
    run.require_traffic()
    options = RunOptions(masks, allowed, force, resume, realtime)
    if run.kind == "task":
        from agtrace.adapters.registry import typed_framework
        from agtrace.cli import _frameworks

        if program or resume:
            raise UsageError(
                f"{run.name!r} is a framework's run, which takes no command and no --resume. "
                "To finish it, run its `agtrace record` command again."
            )
        named = typed_framework(adapter) if adapter else None
        ctx.exit(_frameworks.replay(store, run, options, drift, named, added))
    if adapter or added:
        option = "--adapter" if adapter else "--with"
        raise UsageError(f"{option} is for a framework's run, and {run.name!r} is not one.")
    from agtrace.cli import _program

    ctx.exit(_program.replay(store, run, program, options, drift))
