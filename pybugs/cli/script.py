"""`pybugs script`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.options import place_options, sampler_option, seed_option


@click.command("script")
@click.argument("file", type=Path)
@seed_option
@sampler_option
@place_options
def command(file: Path, **settings: Any) -> None:
    """Run a JAGS command script, writing the files that JAGS would."""
    from pybugs.script import run_script

    run_script(file, show=click.echo, **settings)
