"""`pybugs compare`."""

from pathlib import Path
from typing import Any

import click

from pybugs.cli.options import (
    by_option,
    echo_result,
    json_option,
    sampling_options,
    thorough_option,
)

_FITS = (".nc", ".checkpoint")


def _weights(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    positive: click.ParamType = click.FloatRange(min=0, min_open=True)
    return text and [positive.convert(part, option, context) for part in text.split(",")]


@click.command("compare")
@click.argument("files", type=Path, nargs=-1, required=True)
@click.option(
    "--data", type=Path, multiple=True, metavar="FILE",
    help="Data for the models, which may also stand among the FILES.",
)  # fmt: skip
@click.option(
    "--prior", callback=_weights, metavar="1,1",
    help="Prior weights of the models, in order. [default: equal]",
)  # fmt: skip
@click.option("--nodes", metavar="a,b", help="The observed nodes to score. [default: all]")
@click.option(
    "--refit/--no-refit", default=None,
    help="Refit where importance sampling is unreliable. [default: if that is cheap]",
)  # fmt: skip
@by_option
@thorough_option
@sampling_options
@json_option
def command(
    files: tuple[Path, ...], data: tuple[Path, ...], prior: list[float] | None, nodes: str | None,
    by: str | None, refit: bool | None, thorough: bool, as_json: bool, **sampling: Any,
) -> None:  # fmt: skip
    """Compare models of the same observations.

    FILES are fits saved as .nc, or programs, which are sampled first, and their data.
    """
    from pybugs.api import Model, load
    from pybugs.criteria.comparison import compare, prior_odds, require_same
    from pybugs.criteria.observations import Observations
    from pybugs.data.files import is_program

    rivals = [path for path in files if path.suffix.lower() in _FITS or is_program(path)]
    data += tuple(path for path in files if path not in rivals)
    if len(rivals) < 2 or len(set(rivals)) < len(rivals):
        raise click.UsageError("give two or more different programs or saved fits")
    prior_odds(prior, len(rivals))
    namings = (
        [path.stem for path in rivals],
        [path.parent.name for path in rivals],
        map(str, rivals),
    )
    by_name = (dict(zip(names, rivals)) for names in namings)
    paths = next(found for found in by_name if len(found) == len(rivals) and all(found))
    saved = {k: load(path) for k, path in paths.items() if path.suffix.lower() in _FITS}
    models = {
        name: saved[name].model if name in saved else Model(path, data)
        for name, path in paths.items()
    }
    require_same({name: Observations.of(one, nodes, by) for name, one in models.items()})
    # Each program may use only part of the data, and the table names the fits that are in doubt.
    fits, sampling["quiet"] = {}, True
    for name, model in models.items():
        fits[name] = saved[name] if name in saved else model.sample(criteria=True, **sampling)
        if name not in saved and fits[name].interrupted:
            raise KeyboardInterrupt
    result = compare(
        fits, prior=prior, nodes=nodes, refit=True if thorough and refit is None else refit,
        marginal=thorough or None, jobs=sampling["jobs"], by=by,
    )  # fmt: skip
    echo_result(result, as_json)
