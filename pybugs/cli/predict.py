"""`pybugs predict`."""

from pathlib import Path

import click

from pybugs.cli.options import POSITIVE, echo_json, json_option, seed_option, table_options


@click.command("predict")
@click.argument("file", type=Path)
@click.argument("data", type=Path, nargs=-1, required=True)
@table_options
@click.option("--keep", multiple=True, metavar="a,b", help="Variables that keep their draws.")
@click.option("--draw", multiple=True, metavar="a,b", help="Variables to draw anew.")
@click.option("--draws", type=POSITIVE, metavar="N", help="Use about this many of the fit's draws.")
@seed_option
@click.option("--out", type=Path, metavar="FILE", help="Save the draws as .npz or .csv.")
@json_option
def command(
    file: Path, data: tuple[Path, ...], nodes: tuple[str, ...], quantiles: list[float] | None,
    hdi: float | None, full: bool, keep: tuple[str, ...], draw: tuple[str, ...], draws: int | None,
    seed: int | None, out: Path | None, as_json: bool,
) -> None:  # fmt: skip
    """Draw the nodes of the fit saved in FILE for the new rows in the DATA files."""
    from pybugs.afterwards.prediction import check_out
    from pybugs.api import load
    from pybugs.results.storage import check_apart

    if out:
        check_apart(check_out(out), data)
    fit = load(file)
    if not fit.converged:
        click.echo(f"warning: {fit.verdict}", err=True)
    found = fit.predict(data, nodes or None, keep=keep, draw=draw, draws=draws, seed=seed)
    if as_json:
        echo_json(found.as_dict(quantiles, hdi))
    else:
        click.echo(found.table(full, quantiles, hdi))
    if out:
        found.save(out)
