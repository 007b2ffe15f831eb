"""This package is the command line. Each public module is a command, and imports its work only when run."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
from typing import Any

import click

from agtrace import __version__
from agtrace.cli._deferred_package import defer_init
from agtrace.cli._shared import say
from agtrace.errors import AgtraceError
from agtrace.explain.parallel import using_all_cores


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # Older versions of click suggest no command, and newer ones only those that are already loaded.
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing:
            import difflib

            if close := difflib.get_close_matches(args[0], names, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")

        # A command makes many objects and few cycles, and what is left at exit need not be walked.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        defer_init("genai_prices")  # its list needs neither the HTTP client nor the event loop of its updater
        try:
            with using_all_cores():
                return super().invoke(ctx)
        except AgtraceError as error:
            say(str(error))
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails too
            ctx.exit(141)  # as for SIGPIPE; 1 would read as a broken budget
        except OSError as error:
            say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            ctx.exit(2)
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="agtrace")
def main() -> None:
    """Record an agent's API requests once, replay them for free, and explain every extra token.

    \b
    Example:
      agtrace record
      agtrace diff smolagents base
    """
