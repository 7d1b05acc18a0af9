"""Rebuild the chapter's tables beside the printed figures: `python models/chapter.py [EXAMPLE …]`.

The book is Congdon, Applied Bayesian Modelling (2003), sections 3.1 and 3.2.
"""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy.special import xlogy

import pybugs
from pybugs.results.table import Table

HERE = Path(__file__).parent
Printed = Mapping[str, Sequence[float | None]]  # a row's name, and the book's figure for each model


def data_of(folder: str) -> dict[str, Any]:
    return json.loads((HERE / folder / "data.json").read_text())


def model(folder: str, program: str, **changes: Any) -> pybugs.Model:
    return pybugs.Model(HERE / folder / f"{program}.bug", data_of(folder) | changes)


def fit(folder: str, program: str, **changes: Any) -> pybugs.Fit:
    return model(folder, program, **changes).sample(5000, seed=1, criteria=True)


def means(found: pybugs.Fit) -> dict[str, float]:
    return {node: figures["mean"] for node, figures in found.summary().items()}


def beside(printed: Printed, ours: Mapping[str, Mapping[str, Any]], *notes: str) -> Table:
    header = ["", *(f"{name} {side}" for name in ours for side in ("book", "ours"))]
    rows = []
    for row, figures in printed.items():
        pairs = zip(figures, (own.get(row) for own in ours.values()), strict=True)
        rows.append([row, *("" if x is None else f"{x:.2f}" for pair in pairs for x in pair)])
    return Table(header, rows, notes)


def nodal() -> Table:
    """Example 3.1: nodal involvement"""
    ours, logits = {}, {}
    for name, folder in (("1", "nodal"), ("2", "nodal-grade")):
        found = fit(folder, "model")
        criteria = found.criteria(methods="all")
        logits[name] = model(folder, "logit").validate("loo", seed=1).figures
        ours[name] = means(found) | {
            "log m(y)": criteria.log_ml,
            "normal approximation": criteria.log_ml_identity,
            "Gelfand-Dey": criteria.log_ml_gelfand_dey,
            "Chib's method": criteria.log_ml_chib,
            "harmonic mean": criteria.log_ml_harmonic,
            "sum of log CPO": criteria.lpml,
            "leave-one-out TL": logits[name]["mean_log_likelihood"],
        }
    printed = {
        "b[1]": (-0.74, -0.79),
        "b[2]": (1.42, 1.63),
        "b[3]": (1.30, 1.26),
        "b[4]": (1.08, 0.96),
        "b[5]": (None, 0.55),
        "log m(y)": (-34.55, -36.23),
        "normal approximation": (-35.19, -36.89),
        "Gelfand-Dey": (None, None),
        "Chib's method": (-34.04, -35.28),
        "harmonic mean": (-28.8, -29.4),
        "sum of log CPO": (-29.10, -29.82),
        "leave-one-out TL": (-32.33, -34.07),
    }
    factor = math.exp(logits["1"]["elpd"] - logits["2"]["elpd"])
    return beside(
        printed,
        ours,
        "The book quotes log m(y) from Chib (1995). Its own normal approximation is 0.65 too low,",
        "and its run of Chib's method too high. The harmonic mean is far too high for everyone.",
        "TL is for the logit models. The book's pseudo Bayes factor, 5.87, averages",
        f"log-likelihoods; Geisser and Eddy's averages likelihoods, and is {factor:.1f}.",
    )


def hald() -> Table:
    """Example 3.2: Hald's cement, by Laud and Ibrahim's C"""
    printed = {"124": 11.40, "123": 11.45, "134": 11.79, "1234": 11.85}
    printed |= {"12": 11.98, "14": 13.60, "234": 14.11, "34": 13.57}
    data, ours = data_of("hald"), {}
    for subset in printed:
        included = [str(j) in subset for j in range(1, 5)]
        replicates = fit("hald", "full", x=np.multiply(data["x"], included)).predictive()["y"]
        ours[subset] = np.linalg.norm(replicates - data["y"], axis=2).mean()
    return beside(
        {subset: [figure] for subset, figure in printed.items()},
        {"C": ours},
        "Rows name the predictors. Like the book, this averages the distance of each replicate.",
        "Model 34 has a residual sum of squares of 176, so the printed 13.57 is not possible.",
    )


def ships() -> Table:
    """Example 3.3: damage to ships"""
    programs = {"A": "model", "B": "pseudo", "C": "variance-power", "D": "variance-regression"}
    y, ours = np.array(data_of("ships")["y"]), {}
    for name, program in programs.items():
        found = fit("ships", program)
        mu = np.maximum(found["mu"], 1e-300)
        ours[name] = means(found) | {
            "mean deviance": 2 * (xlogy(y, y / mu) - y + mu).sum(axis=2).mean(),
            "the same, + 0.5": 2 * (y * np.log((y + 0.5) / (mu + 0.5)) - y + mu).sum(axis=2).mean(),
        }
        if name != "B":
            ours[name]["Gelfand-Ghosh"] = found.criteria(refit=False).gelfand_ghosh
    printed = {
        "alpha": (-6.42, None, -6.37, -6.43),
        "beta[2]": (-0.54, None, -0.57, -0.53),
        "beta[3]": (-0.71, None, -0.75, -0.65),
        "gamma[3]": (0.82, None, 0.79, 0.86),
        "delta[2]": (0.39, None, 0.39, 0.39),
        "nu": (None, 1.73, 2.94, None),
        "k": (None, None, -0.52, None),
        "a.0": (None, None, None, 1.25),
        "a.1": (None, None, None, 0.88),
        "mean deviance": (None, None, None, None),
        "the same, + 0.5": (42, 49, 26, 25.5),
        "Gelfand-Ghosh": (55.4, None, 49.8, None),
    }
    return beside(
        printed,
        ours,
        "The book's deviances match only with 0.5 added to y and mu inside the logarithm.",
        "Its Gelfand-Ghosh losses probably share that offset; ours have k = 1.",
    )


def pens() -> Table:
    """Example 3.4: sales of pens (recalled data)"""
    ours = {}
    for name, program in (("linear", "model"), ("logs", "logs")):
        found = fit("pens", program)
        halves = found.model.validate(groups=np.arange(40) % 2, draws=5000, seed=1)
        ours[name] = {
            "log-likelihood at the means": -found.criteria().dhat / 2,
            "mean validation log-likelihood": halves.folds[1].mean_log_likelihood,
        }
    printed = {
        "log-likelihood at the means": (-22.2, -25.7),
        "mean validation log-likelihood": (-21.7, -22.6),
    }
    return beside(
        printed, ours, "The book's split is unpublished. Ours validates on the even rows."
    )


def wards() -> Table:
    """Example 3.5: counts in wards (simulated data)"""
    ours = {}
    for name, program in (("1", "model"), ("2", "both")):
        criteria = fit("wards", program).criteria()
        ours[name] = {
            "log-likelihood": -criteria.dhat / 2,
            "Laplace": criteria.log_ml_laplace,
            "log m(y)": criteria.log_ml,
        }
    printed = {
        "log-likelihood": (-137.3, -133.8),
        "Laplace": (-147.2, -147.5),
        "log m(y)": (None, None),
    }
    return beside(printed, ours, "The book's data are unpublished, so the columns cannot agree.")


EXAMPLES = {example.__name__: example for example in (nodal, hald, ships, pens, wards)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(EXAMPLES)))
def main(names: tuple[str, ...]) -> None:
    """Print the chapter's tables, or those of the examples named."""
    for name in names or EXAMPLES:
        click.echo(f"{EXAMPLES[name].__doc__}\n\n{EXAMPLES[name]()}\n")


if __name__ == "__main__":
    main()
