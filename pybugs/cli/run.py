"""`pybugs run`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.options import model_arguments, sampling_options
from pybugs.cli.showing import Showing, showing_options


@click.command("run")
@model_arguments
@click.option(
    "--monitor", multiple=True, metavar="a,b[1:3]",
    help="Variables or slices to report. [default: every unobserved node]",
)  # fmt: skip
@sampling_options
@click.option(
    "--out", type=Path, metavar="FILE", help="Save as .nc, .npz or .csv, with checkpoints."
)
@showing_options
def command(model: Path, data: tuple[Path, ...], monitor: tuple[str, ...], **options: Any) -> None:
    """Sample MODEL given the DATA files, and summarise the draws."""
    from pybugs.api import Model, run

    showing = Showing.taken_from(options)
    if showing.derive:  # a mistake should not wait for the end of the run
        from pybugs.afterwards.deriving import Derivations

        Derivations(Model(model, data), showing.derive).graph()
    if showing.by:
        from pybugs.criteria.observations import Observations

        Observations.of(Model(model, data), None, showing.by)
    criteria = showing.criteria or showing.report is not None
    named = [text for text in monitor if text.strip(", ")] or None
    showing.show(run(model, data, monitor=named, criteria=criteria, **options), out=options["out"])
