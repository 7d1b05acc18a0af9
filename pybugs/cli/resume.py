"""`pybugs resume`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.options import POSITIVE, place_options
from pybugs.cli.showing import Showing, showing_options


@click.command("resume")
@click.argument("file", type=Path)
@click.option("--draws", type=POSITIVE, metavar="N", help="Go on until each chain has this many.")
@click.option("--out", type=Path, metavar="FILE", help="Write here instead of FILE.")
@place_options
@showing_options
def command(file: Path, **options: Any) -> None:
    """Go on with the run that had --out FILE."""
    from pybugs.api import resume

    showing = Showing.taken_from(options)
    showing.show(resume(file, **options), out=options["out"])
