"""`pybugs validate`."""

from pathlib import Path
from typing import Any

import click

import pybugs
from pybugs.cli.options import (
    NATURAL,
    POSITIVE,
    echo_json,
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
@click.option("--inits", type=Path, multiple=True, metavar="FILE", help="Starting values.")
@click.option("--chains", type=POSITIVE, metavar="N", help="For each refit. [default: 2]")
@click.option("--warmup", type=NATURAL, metavar="N", help="[default: 500]")
@click.option("--draws", type=POSITIVE, metavar="N", help="Of each chain. [default: 2000]")
@click.option("--thin", type=POSITIVE, metavar="N", help="Sweeps for each draw.")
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
    result = pybugs.Model(model, data).validate(progress=not quiet, **options)
    if as_json:
        echo_json(result.as_dict())
    else:
        click.echo(result)
