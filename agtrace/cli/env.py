"""This module is `agtrace env`, which lists the frameworks' own environments, or makes one."""

import click

from agtrace.cli._shared import say, with_option
from agtrace.errors import UsageError


@click.command("env", short_help="List the frameworks' own environments, or make one.")
@click.argument("framework", metavar="[FRAMEWORK[==VERSION]]", required=False)
@with_option
def command(framework: str | None, added: tuple[str, ...]) -> None:
    """Make an environment for FRAMEWORK with uv, without recording. With no FRAMEWORK, list those there are.

    `record` makes an environment when it needs one, but `replay` never does. To remove one, delete its
    folder. They are kept in $AGTRACE_CACHE_DIR, or else in ~/.cache/agtrace.

    \b
    Examples:
      agtrace env
      agtrace env smolagents==1.20.0 --with pandas
    """
    from agtrace.adapters.registry import get_adapter, typed_framework
    from agtrace.runner.environments.choosing import may_have_own, named_environment

    if framework is None:
        if added:
            raise UsageError("--with needs a framework, as in `agtrace env crewai --with pandas`.")
        return _list_environments()
    named = typed_framework(framework)
    adapter = get_adapter(named)
    if not may_have_own(named):
        hint = f" Name a version for one, as in `{named}==1.2.3`." if adapter.extra else ""
        raise UsageError(f"{framework} runs beside agtrace, and not in an environment of its own.{hint}")
    if folder := named_environment(named, adapter.apis[0], added, say).folder:
        click.echo(folder)
    else:
        say(f"{framework} is installed beside agtrace, so it needs no environment of its own.")


def _list_environments() -> None:
    from agtrace.report.text import printable
    from agtrace.runner.environments.installed import environments_folder, own_environments

    environments = own_environments()
    for each in environments:
        click.echo(printable(f"{each.folder}  {each.made_for()}"))
    if environments:
        say("Delete a folder to remove its environment. No run is lost by that.")
    else:
        say(f"There is no environment in {environments_folder()}. `agtrace record crewai` would make one.")
