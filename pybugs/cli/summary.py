"""`pybugs summary`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.showing import Showing, showing_options


@click.command("summary")
@click.argument("file", type=Path)
@click.option("--out", type=Path, metavar="FILE", help="Save it again, as .nc, .npz or .csv.")
@showing_options
def command(file: Path, out: Path | None, **options: Any) -> None:
    """Summarise a saved fit or a checkpoint."""
    from pybugs.api import load

    showing, fit = Showing.taken_from(options), load(file)
    for warning in fit.warnings:
        click.echo(f"warning: {warning}", err=True)
    showing.derive_in(fit)
    if out:
        fit.save(out, log_likelihood=showing.criteria)
    showing.show(fit, ran=False)
