"""What one pair of axes shows. Draws are chain × draw, and a chain keeps its colour throughout."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 2000  # a chain or a curve; more would not be visible
MOST_BARS, MOST_LAGS, MOST_CELLS, RANK_BINS, GRID = 40, 40, 150, 20, 256
# Beyond this, matplotlib's own arithmetic on the limits overflows.
LARGEST = 1e150


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)


def _drawable(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < LARGEST, values, np.nan)


def _finite(values: np.ndarray) -> np.ndarray:
    return values[abs(values) < LARGEST]


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def quantiles(draws: np.ndarray) -> np.ndarray:
    levels = [0.025, 0.25, 0.5, 0.75, 0.975]
    return _drawable(np.quantile(np.clip(draws, -LARGEST, LARGEST), levels))


def trace(axes: Axes, draws: np.ndarray) -> None:
    at = np.arange(draws.shape[1])
    if len(at) <= MOST_POINTS:
        axes.plot(at + 1, _drawable(draws).T, linewidth=0.5, alpha=0.75)
        return
    # The extremes of each stretch, so that a brief excursion stays in view.
    starts = _spaced(len(at), MOST_POINTS // 2)[:-1]
    ends = [extreme.reduceat(_drawable(draws), starts, axis=1) for extreme in (np.fmin, np.fmax)]
    zigzag = np.stack(ends, axis=2).reshape(len(draws), -1)
    axes.plot(np.repeat(starts + 1, 2), zigzag.T, linewidth=0.5, alpha=0.75)


def smoothed(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel estimate, reflected at the ends so that a boundary keeps its height."""
    from scipy.ndimage import gaussian_filter1d

    counts, edges = np.histogram((values - low) / (high - low), GRID, (0, 1))
    step = (high - low) / GRID
    spread = min(values.std(), float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.34 or np.inf)
    width = np.clip(0.9 * spread * len(values) ** -0.2 / step, 0.5, GRID)
    heights = gaussian_filter1d(counts / (len(values) * step), width, mode="reflect")
    return low + (high - low) * (edges[1:] + edges[:-1]) / 2, heights


def density(axes: Axes, draws: np.ndarray) -> None:
    values = _finite(draws)
    levels = np.unique(values)
    if len(levels) <= 1 or (len(levels) <= MOST_BARS and (levels == levels.round()).all()):
        width = 0.8 / len(draws)
        for at, chain in enumerate(draws):
            shares = (chain[:, None] == levels).mean(axis=0)
            axes.bar(levels + (at + 0.5) * width - 0.4, shares, width)
        axes.locator_params(axis="x", integer=True)
        return
    # A long tail would squeeze the bulk into one bin.
    low, high = np.quantile(values, [0.02, 0.98])
    reach = (high - low) or np.inf
    low, high = max(levels[0], low - reach), min(levels[-1], high + reach)
    for chain in map(_finite, draws):
        x, y = smoothed(chain, low, high) if chain.size else (chain, chain)
        axes.plot(x, y, linewidth=1)
    axes.set(yticks=[], ylim=(0, None))
    axes.spines["left"].set_visible(False)


def rank(axes: Axes, draws: np.ndarray) -> None:
    # Ties are broken at random, or a discrete node would never look flat.
    order = np.lexsort((np.random.default_rng(0).random(draws.size), draws.ravel()))
    bins = (order.argsort() * RANK_BINS // draws.size).reshape(draws.shape)
    counts = np.array([np.bincount(chain, minlength=RANK_BINS) for chain in bins])
    scale, edges = 0.9 / counts.max(), np.linspace(0, draws.size, RANK_BINS + 1)
    for chain, heights in enumerate(counts, 1):
        axes.stairs(chain + heights * scale, edges, baseline=chain, fill=True, alpha=0.8)
        axes.axhline(chain + counts.mean() * scale, color="black", linewidth=0.6, linestyle="--")
    axes.set(yticks=np.arange(len(draws)) + 1, ylabel="chain", xlabel="rank")


def autocorrelation(axes: Axes, draws: np.ndarray) -> None:
    centred = _drawable(draws) - _drawable(draws).mean(axis=1, keepdims=True)
    length = draws.shape[1]
    lags = range(min(length, MOST_LAGS + 1))
    sums = np.array([(centred[:, lag:] * centred[:, : length - lag]).sum(axis=1) for lag in lags])
    with np.errstate(invalid="ignore"):
        axes.plot(lags, sums / sums[0], linewidth=1)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel="lag", ylim=(min(-0.2, axes.get_ylim()[0]), 1.05))


def scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    at = _spaced(x.shape[1], max(1, MOST_POINTS // len(x)))
    axes.plot(_drawable(x[:, at]).T, _drawable(y[:, at]).T, ".", markersize=2, alpha=0.4)


def replicated_whole(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    """Empirical distribution functions, which suit counts and measurements alike."""
    at = _spaced(len(observed), MOST_POINTS)
    shares = np.r_[0, (at + 1) / len(observed)]
    steps = np.r_[0, at]
    some = np.sort(_drawable(replicates[_spaced(len(replicates), 40)]), axis=1)
    lines = axes.step(some[:, steps].T, shares, where="post", color="C0", alpha=0.25, linewidth=0.7)
    lines[0].set_label("replicates")
    axes.step(np.sort(observed)[steps], shares, where="post", color="black", label="observed")
    axes.set_ylabel("share at or below")
    axes.legend(fontsize=8, frameon=False, loc="lower right")
    tidy(axes)


def replicated_cells(axes: Axes, replicates: np.ndarray, observed: np.ndarray) -> None:
    shown = np.argsort(replicates.mean(axis=0))[_spaced(len(observed), MOST_CELLS)]
    low, lower, _, upper, high = np.transpose([quantiles(replicates[:, cell]) for cell in shown])
    at = np.arange(len(shown)) + 1
    axes.vlines(at, low, high, color="C0", alpha=0.35, linewidth=2)
    axes.vlines(at, lower, upper, color="C0", linewidth=2)
    axes.plot(at, observed[shown], ".", color="black", markersize=4)
    cells = "cells" if len(shown) == len(observed) else f"{len(shown)} of {len(observed):,} cells"
    axes.set(xticks=[], xlabel=f"{cells} by predicted mean, with 50% and 95% intervals")
    tidy(axes)
