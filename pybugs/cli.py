"""The `pybugs` command."""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from typing import Any

import click

import pybugs


@click.group()
def main() -> None:
    """Run BUGS programs."""


@main.command()
@click.argument("model", type=Path)
@click.argument("data", type=Path, nargs=-1)
@click.option("--inits", type=Path, multiple=True)
@click.option("--monitor")
@click.option("--draws", type=int, default=1000)
@click.option("--seed", type=int)
@click.option("--sampler", type=click.Choice(["auto", "gibbs"]), default="auto")
@click.option("--json", "as_json", is_flag=True)
def run(
    model: Path, data: tuple[Path, ...], monitor: str | None, as_json: bool, **rest: Any
) -> None:
    """Sample MODEL given the DATA files."""
    try:
        fit = pybugs.run(model, data, monitor=monitor.split(",") if monitor else None, **rest)
    except pybugs.BugsError as error:
        click.echo(error, err=True)
        sys.exit(1)
    summary = {
        node: {name: value if math.isfinite(value) else None for name, value in row.items()}
        for node, row in fit.summary().items()
    }
    click.echo(json.dumps({"summary": summary, "seed": fit.seed, "seconds": fit.seconds}))
