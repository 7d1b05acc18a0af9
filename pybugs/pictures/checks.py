"""Panels that set observed values against their replicates, which are draw × cell."""

import math
from typing import TYPE_CHECKING

import numpy as np

from pybugs.pictures.panels import MOST_BARS, MOST_POINTS, drawable, quantiles, spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS, MOST_GROUPS, SMALLEST_GROUP = 150, 10, 8


def is_counts(replicates: np.ndarray, observed: np.ndarray) -> bool:
    return all(((own >= 0) & (own == own.round())).all() for own in (observed, replicates))


def is_binary(replicates: np.ndarray, observed: np.ndarray) -> bool:
    return all(((own == 0) | (own == 1)).all() for own in (observed, replicates))


def distribution(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    """Empirical distribution functions, which suit counts and measurements alike."""
    at = spaced(len(observed), MOST_POINTS)
    shares = np.r_[0, (at + 1) / len(observed)]
    steps = np.r_[0, at]
    some = np.sort(drawable(replicates[spaced(len(replicates), 40)]), axis=1)
    lines = axes.step(some[:, steps].T, shares, where="post", color="C0", alpha=0.25, linewidth=0.7)
    lines[0].set_label("replicates")
    axes.step(np.sort(observed)[steps], shares, where="post", color="black", label="observed")
    axes.set_ylabel("share at or below")
    axes.legend(fontsize=8, frameon=False, loc="lower right")


def cells(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    shown = np.argsort(replicates.mean(axis=0))[spaced(len(observed), MOST_CELLS)]
    low, lower, _, upper, high = np.transpose([quantiles(replicates[:, cell]) for cell in shown])
    at = np.arange(len(shown)) + 1
    axes.vlines(at, low, high, color="C0", alpha=0.35, linewidth=2)
    axes.vlines(at, lower, upper, color="C0", linewidth=2)
    axes.plot(at, observed[shown], ".", color="black", markersize=4)
    which = "cells" if len(shown) == len(observed) else f"{len(shown)} of {len(observed):,} cells"
    axes.set(xticks=[], xlabel=f"{which} by predicted mean; 50% and 95% intervals")


def _replicated(axes: Axes, at: np.ndarray, statistics: np.ndarray) -> None:
    """The 50% and 95% intervals of each column."""
    low, lower, _, upper, high = quantiles(statistics, axis=0)
    axes.vlines(at, low, high, color="C0", alpha=0.35, linewidth=4, label="replicates, 95%")
    axes.vlines(at, lower, upper, color="C0", linewidth=4, label="50%")


def calibration(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    """The mean observed against the mean predicted, in equal groups of cells by prediction."""
    predicted = replicates.mean(axis=0)
    count = np.clip(len(observed) // SMALLEST_GROUP, min(3, len(observed)), MOST_GROUPS)
    groups = np.array_split(np.argsort(predicted), count)
    at, seen, replicated = (
        np.stack([values[..., group].mean(axis=-1) for group in groups], axis=-1)
        for values in (predicted, observed, replicates)
    )
    axes.axline((at[0], at[0]), slope=1, color="0.5", linewidth=0.7, linestyle="--")
    _replicated(axes, at, replicated)
    axes.plot(at, seen, "o", color="black", markersize=4, label="observed")
    what = ("probability", "share") if is_binary(replicates, observed) else ("mean", "mean")
    axes.set(xlabel=f"predicted {what[0]}, in {count} groups", ylabel=f"observed {what[1]}")
    axes.legend(fontsize=8, frameon=False, loc="upper left")


def rootogram(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    """How often each count occurs, on a scale of square roots so that rare ones show."""
    rare = 1 / (10 * len(observed))  # what few replicates reach shares the bar at that end
    first, last = np.quantile(drawable(replicates), [rare, 1 - rare], method="nearest")
    first, last = min(first, observed.min()), np.fmin(last, 2 * observed.max() + 5)
    span = max(last, observed.max()) - first + 1
    width = math.ceil(span / MOST_BARS)
    bars = math.ceil(span / width)

    def frequencies(values: np.ndarray) -> np.ndarray:
        bins = np.clip((values - first) // width, 0, bars - 1).astype(int)
        return np.bincount(bins, minlength=bars)

    at = first + width * np.arange(bars) + (width - 1) / 2
    axes.bar(at, frequencies(observed), 0.9 * width, color="0.82", label="observed")
    low, _, median, _, high = quantiles(np.array(list(map(frequencies, replicates))), axis=0)
    axes.errorbar(
        at, median, [median - low, high - median], fmt="o", color="C0", markersize=3,
        linewidth=1, label="replicates, 95%",
    )  # fmt: skip
    top = math.sqrt(axes.get_ylim()[1])
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.fmax(y, 0)), np.square))
    ticks = sorted({round(float(f"{root**2:.1g}")) for root in np.linspace(0, top, 5)})
    axes.set(yticks=ticks, ylim=(0, (1.2 * top) ** 2), ylabel="frequency (root scale)")
    axes.set_xlabel("count" if width == 1 else f"count, in bars of {width:,}")
    axes.locator_params(axis="x", integer=True)
    axes.legend(fontsize=8, frameon=False, loc="upper right", ncols=2, columnspacing=1)


def total(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    """The number of ones."""
    totals = replicates.sum(axis=1)
    step = math.ceil((np.ptp(totals) + 1) / MOST_BARS)
    edges = np.arange(totals.min(), totals.max() + step + 1, step) - 0.5
    axes.hist(totals, edges.tolist(), color="C0", alpha=0.5, label="replicates")
    axes.axvline(observed.sum(), color="black", label="observed")
    axes.set(xlabel="number of ones", yticks=[], ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", integer=True)
    axes.legend(fontsize=8, frameon=False, loc="upper right")
