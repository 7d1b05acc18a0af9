"""`pybugs report`."""

from pathlib import Path

import click


@click.command("report")
@click.argument("file", type=Path)
@click.option("--out", type=Path, metavar="PAGE", help="[default: FILE, ending in .html]")
@click.option(
    "--criteria/--no-criteria", default=True,
    help="Include checks of priors and predictions, and the criteria, which may sample again.",
)  # fmt: skip
def command(file: Path, out: Path | None, criteria: bool) -> None:
    """Write one self-contained web page about a saved fit."""
    from pybugs.api import load

    fit = load(file)
    page = out or file.with_suffix(".html")
    if page.exists() and file.exists() and page.samefile(file):
        raise click.UsageError("the page would replace the fit; choose another --out")
    click.echo(fit.report(page, criteria=criteria))
