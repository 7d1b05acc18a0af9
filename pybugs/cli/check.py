"""`pybugs check`."""

from pathlib import Path

import click

from pybugs.cli.options import echo_result, json_option, model_arguments, sampler_option


@click.command("check")
@model_arguments
@sampler_option
@json_option
def command(model: Path, data: tuple[Path, ...], sampler: str, as_json: bool) -> None:
    """Show MODEL's graph and samplers, without sampling."""
    from pybugs.api import Model

    outline = Model(model, data).check(sampler)
    for warning in outline.warnings:
        click.echo(f"warning: {warning}", err=True)
    echo_result(outline, as_json)
