"""Panels that show what was estimated: intervals, a curve, and the prior beside the posterior."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pybugs.pictures.panels import bulk, finite, levels_of, literal, quantiles, smoothed
from pybugs.results.table import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INTERVALS = "median, 50% and 95% intervals"
MARKERS = "osD^vP"  # so that fits differ in print too
WIDER = 8  # a prior so many times as wide as the posterior is not shown whole

type Rows = Mapping[str, np.ndarray]  # draws by label


def forest(axes: Axes, rows: Sequence[str], fits: Mapping[str, Rows], numbers: bool) -> None:
    """A line for each node of each fit that has it, with its figures on the right if `numbers`."""
    places, intervals, markers = [], [], []
    for number, nodes in enumerate(fits.values()):
        own = [row for row, label in enumerate(rows) if label in nodes]
        at = np.array(own) + (number - (len(fits) - 1) / 2) * 0.8 / len(fits)
        table = np.reshape([quantiles(nodes[rows[row]]) for row in own], (-1, 5))
        (low, lower, median, upper, high), colour = table.T, f"C{number}"
        axes.hlines(at, low, high, color=colour, linewidth=1)
        axes.hlines(at, lower, upper, color=colour, linewidth=3)
        shape = MARKERS[number % len(MARKERS)]
        markers += axes.plot(median, at, shape, color=colour, markerfacecolor="white", markersize=5)
        places += list(at)
        intervals += table[:, [2, 0, 4]].tolist()
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=INTERVALS)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines["left"].set_visible(False)
    if numbers:
        right = axes.secondary_yaxis("right")
        right.set_yticks(places, _interval_texts(intervals))
        right.tick_params(length=0, labelsize=8)
        right.spines["right"].set_visible(False)
    if len(fits) > 1:
        axes.legend(
            markers, list(map(literal, fits)), loc="lower center", bbox_to_anchor=(0.5, 1),
            ncols=min(len(fits), 3), frameon=False, fontsize=9,
        )  # fmt: skip


def decimals(median: float, low: float, high: float) -> int | None:
    """The places that show an interval's shorter side to two digits; None if powers of 10 must."""
    side = min(median - low, high - median) or high - low
    if not 1e-4 < side < 1e6 or max(abs(low), abs(high)) > 1e9:
        return None
    return max(0, 1 - int(np.floor(np.log10(side))))


def rounded(values: Sequence[float], places: int | None) -> list[str]:
    """An interval of whole numbers, which are the first three values, shows them as such."""
    whole = all(float(value).is_integer() for value in values[:3])
    if places is None:
        return [figure(value, 3) for value in values]
    return [f"{x:z.{0 if whole and float(x).is_integer() else places}f}" for x in values]


def _interval_texts(intervals: Sequence[Sequence[float]]) -> list[str]:
    """The rows share their decimal places, as far as that adds or takes no more than one."""
    places = [decimals(*interval) for interval in intervals]
    usual = int(np.median([own for own in places if own is not None] or 0) + 0.5)
    shared = (usual if own is not None and abs(own - usual) <= 1 else own for own in places)
    texts = ("{} ({}, {})".format(*rounded(*pair)) for pair in zip(intervals, shared))
    return [text.replace("-", "−") for text in texts]


def plain_log_scale(axes: Axes) -> None:
    """Ticks such as 0.5, 1 and 2, as ratios are read."""
    from matplotlib import ticker

    axes.set_xscale("log")
    decades = np.ptp(np.log10(axes.get_xlim()))
    steps = (1,) if decades > 2.5 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def curve(axes: Axes, x: np.ndarray, draws: np.ndarray, label: str | None) -> None:
    """`draws` has a column for each of `x`. Each curve on the same axes takes the next colour."""
    order = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
    low, lower, median, upper, high = quantiles(draws[:, order], axis=0)
    (line,) = axes.plot(x[order], median, label=label and literal(label))
    for ends in ((low, high), (lower, upper)):
        axes.fill_between(x[order], *ends, color=line.get_color(), alpha=0.2, linewidth=0)
    if label:
        axes.legend(fontsize=9, frameon=False)


def prior_and_posterior(axes: Axes, prior: np.ndarray | None, posterior: np.ndarray) -> None:
    """`prior` is None if it is improper."""
    posterior = finite(posterior)
    both = posterior if prior is None else np.r_[posterior, finite(prior)]
    if (levels := levels_of(both)) is not None:
        for name, colour, side, own in (
            ("prior", "0.7", -0.2, prior),
            ("posterior", "C0", 0.2, posterior),
        ):
            if own is not None:
                shares = (own[:, None] == levels).mean(axis=0)
                axes.bar(levels + side, shares, 0.4, color=colour, label=name)
        axes.locator_params(axis="x", integer=True)
        return
    low, high = bulk(posterior) if np.ptp(posterior) else bulk(both)
    x, y = smoothed(posterior, low, high)
    axes.fill_between(x, y, color="C0", alpha=0.5, linewidth=0, label="posterior")
    top = y.max()
    if prior is None:
        why = "prior cannot\nbe simulated"
        axes.text(1, 0.8, why, transform=axes.transAxes, ha="right", size=8, color="0.4")
    elif len(values := finite(prior)) and np.ptp(values):
        (first, last), width = bulk(values), high - low
        if last - first > WIDER * width:
            first, last = max(first, low - width / 2), min(last, high + width / 2)
        first, last = min(first, low), max(last, high)
        inside = values[(first <= values) & (values <= last)]
        x, y = smoothed(inside, first, last) if len(inside) else (np.r_[first, last], np.zeros(2))
        y = y * len(inside) / len(prior)
        axes.plot(x, y, color="0.25", linestyle="--", linewidth=1.2, label="prior", zorder=3)
        top = max(top, min(y.max(), 3 * top))
    axes.set(yticks=[], ylim=(-0.02 * top, 1.05 * top))
    axes.spines["left"].set_visible(False)
