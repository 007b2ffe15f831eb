"""This module is the `frameworks` command."""

import click

from agtrace.cli._shared import json_option, print_json, say
from agtrace.errors import UsageError


@click.command("frameworks")
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List the frameworks, their APIs, and what each can do.

    A sample that needs what its framework cannot do is stored as unsupported, and is not scored.

    \b
    Example:
      agtrace frameworks
      agtrace frameworks --json
    """
    from agtrace.adapters.registry import adapter_names, get_adapter
    from agtrace.adapters.support import FrameworkSupport
    from agtrace.report.frameworks import frameworks_json, print_frameworks

    frameworks, problems = [], []
    for name in adapter_names():
        try:
            frameworks.append(FrameworkSupport(name, get_adapter(name)))
        except UsageError as error:  # another package's broken adapter does not hide the rest
            problems.append(str(error))
    if as_json:
        print_json(frameworks_json(frameworks))
    else:
        print_frameworks(frameworks)
    for problem in problems:
        say(problem)
    if problems:
        ctx.exit(2)
