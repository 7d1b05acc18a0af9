"""`pybugs validate`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.options import (
    NATURAL,
    POSITIVE,
    by_option,
    echo_result,
    json_option,
    model_arguments,
    sampler_option,
    scheduler_option,
)


@click.command("validate")
@model_arguments
@click.option(
    "--method", type=click.Choice(["loo", "psis", "kfold", "half", "repeated"]),
    help="loo refits for each observation, psis only where importance sampling is unreliable."
    " [default: loo, or kfold with --folds or --groups]",
)  # fmt: skip
@click.option("--folds", type=click.IntRange(min=2), metavar="K", help="For kfold. [default: 10]")
@click.option("--groups", metavar="NAME", help="A variable of the data that assigns the folds.")
@click.option(
    "--repeats", type=POSITIVE, metavar="N", help="Random halves for repeated. [default: 20]"
)
@click.option("--nodes", metavar="a,b", help="The observed nodes to leave out. [default: all]")
@by_option
@click.option("--inits", type=Path, multiple=True, metavar="FILE", help="Starting values.")
@click.option("--chains", type=POSITIVE, default=2, metavar="N", help="Of a refit. [default: 2]")
@click.option("--warmup", type=NATURAL, default=500, metavar="N", help="[default: 500]")
@click.option("--draws", type=POSITIVE, default=2000, metavar="N", help="A chain. [default: 2000]")
@click.option("--thin", type=POSITIVE, default=1, metavar="N", help="Sweeps for each draw.")
@click.option("--seed", type=NATURAL, metavar="N", help="The same seed gives the same splits.")
@click.option("--jobs", type=POSITIVE, metavar="N", help="Refits at once. [default: all cores]")
@scheduler_option
@sampler_option
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
@json_option
def command(
    model: Path, data: tuple[Path, ...], as_json: bool, quiet: bool, **options: Any
) -> None:
    """Cross-validate MODEL on the DATA files by refitting it."""
    from pybugs.api import Model

    result = Model(model, data).validate(progress=not quiet, **options)
    echo_result(result, as_json)
