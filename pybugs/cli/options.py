"""Arguments, options and output that commands share."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
REFUSED, INTERRUPTED = 1, 130  # exit statuses
POSITIVE, NATURAL = click.IntRange(min=1), click.IntRange(min=0)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _sampler(context: click.Context, option: click.Parameter, name: str) -> str:
    from pybugs.plan.registry import SAMPLERS

    return click.Choice(list(SAMPLERS)).convert(name, option, context)


def _quantiles(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    return [click.FloatRange(0, 1)(part, option, context) for part in text.split(",")]


table_options = together(
    click.option(
        "--nodes", multiple=True, metavar="a,b[1:3]", help="Show these, whether monitored or not."
    ),
    click.option(
        "--quantiles", callback=_quantiles, metavar="0.05,0.95", help="[default: 0.025,0.5,0.975]"
    ),
    click.option(
        "--hdi", type=click.FloatRange(0, 1, min_open=True, max_open=True), metavar="0.9",
        help="Add the shortest interval that has this probability.",
    ),
    click.option("--full", is_flag=True, help="Do not shorten long arrays in the table."),
)  # fmt: skip
model_arguments = together(
    click.argument("model", type=Path), click.argument("data", type=Path, nargs=-1)
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
seed_option = click.option(
    "--seed", type=NATURAL, metavar="N", help="The same seed gives the same draws."
)
sampler_option = click.option(
    "--sampler", default="auto", callback=_sampler, metavar="auto|gibbs",
    help="gibbs keeps to single-node conjugate, enumeration and slice updates.",
)  # fmt: skip
thorough_option = click.option(
    "--thorough", is_flag=True,
    help="Refit unreliable cases and integrate out latent nodes, however long it takes.",
)  # fmt: skip
by_option = click.option(
    "--by", metavar="NAME",
    help="Leave out whole sites, persons or studies: a loop's counter, or a variable of the data.",
)  # fmt: skip
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
)
place_options = together(
    click.option("--jobs", type=POSITIVE, metavar="N", help="Threads. [default: all cores]"),
    scheduler_option,
    click.option("--quiet", "-q", is_flag=True, help="Show no progress and no warnings."),
)
sampling_options = together(
    click.option(
        "--inits", type=Path, multiple=True, metavar="FILE",
        help="Starting values; repeat it, and chains take the files in turn.",
    ),
    click.option("--chains", type=POSITIVE, default=4, metavar="N", help="[default: 4]"),
    click.option(
        "--warmup", type=NATURAL, default=1000, metavar="N",
        help="Sweeps to tune and discard. [default: 1000]",
    ),
    click.option(
        "--draws", type=POSITIVE, metavar="N",
        help="Draws to keep of each chain. [default: until R-hat < 1.01 and ESS >= 400,"
        " doubling from 1,000 up to a cap of 128,000]",
    ),
    click.option("--thin", type=POSITIVE, default=1, metavar="N", help="Sweeps for each draw."),
    seed_option,
    sampler_option,
    place_options,
)  # fmt: skip


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def echo_result(result: Any, as_json: bool) -> None:
    if as_json:
        echo_json(result.as_dict())
    else:
        click.echo(result)


def echo_json(result: Any) -> None:
    """With null for figures that do not exist."""
    click.echo(json.dumps(_plain(result), allow_nan=False))
