"""This module is `agtrace pack`, which compresses cassettes."""

import click

from agtrace.cli._shared import run_argument, store_option
from agtrace.errors import UsageError
from agtrace.progress import showing_progress


@click.command("pack", short_help="Compress a run's cassettes; every command still reads them.")
@run_argument("names", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "--undo", is_flag=True, help="Restore the plain cassettes, byte for byte, as stock vcrpy needs them."
)
@store_option
def command(names: tuple[str, ...], undo: bool, root: str | None) -> None:
    """Compress the cassettes of each RUN in place.

    \b
    Example:
      agtrace pack smolagents
    """
    from agtrace.cassettes.draft import locked
    from agtrace.cassettes.pack import pack, unpack
    from agtrace.cassettes.store import Store
    from agtrace.report.text import printable

    store = Store.at(root)
    for run in [run for name in names for run in store.tasks_of(name)]:
        if run.kind == "imported":
            raise UsageError(
                f"{run.name!r} was not recorded by agtrace, and its own tools could not read it packed."
            )
        with locked(run.path, run.name), showing_progress():
            before = sum(path.stat().st_size for path in run.files)
            after = sum(path.stat().st_size for path in (unpack if undo else pack)(run.files))
        click.echo(
            printable(f"{run.name}{f' ({run.task})' if run.task else ''}: {before:,} -> {after:,} bytes")
        )
