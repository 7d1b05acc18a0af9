"""The `pybugs` command. Each subcommand is the `command` of the module with its name."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from pybugs.cli.options import INTERRUPTED, REFUSED
from pybugs.errors import BugsError
from pybugs.version import __version__

_COMMANDS = (
    "run",
    "check",
    "summary",
    "predict",
    "report",
    "resume",
    "compare",
    "validate",
    "script",
)


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if "numpy" not in sys.modules:  # the process is ours
            # Starting BLAS's threads, which chains never use, and collecting garbage while
            # modules load or unload would both delay a short run.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            gc.set_threshold(200_000)
            atexit.register(gc.freeze)
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return importlib.import_module(f"pybugs.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BugsError as error:
            click.echo(error, err=True)
        except MemoryError:
            click.echo("error: out of memory; try fewer chains, draws or monitors", err=True)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            click.echo(f"error: {error}", err=True)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(INTERRUPTED)
        raise click.exceptions.Exit(REFUSED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pybugs")
def main() -> None:
    """Run BUGS programs."""
