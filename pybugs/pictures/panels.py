"""What one pair of axes shows. Draws are chain × draw, and a chain keeps its colour throughout."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 2000  # a chain or a curve; more would not be visible
MOST_BARS, MOST_LAGS, RANK_BINS, BGR_POINTS, GRID = 40, 40, 20, 50, 256
# Beyond this, matplotlib's own arithmetic on the limits overflows.
LARGEST = 1e150


def literal(text: object) -> str:
    """matplotlib would take what stands between two dollar signs for a formula."""
    return str(text).replace("$", r"\$")


def drawable(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < LARGEST, values, np.nan)


def finite(values: np.ndarray) -> np.ndarray:
    return values[abs(values) < LARGEST]


def spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def quantiles(draws: np.ndarray, axis: int | None = None) -> np.ndarray:
    levels = [0.025, 0.25, 0.5, 0.75, 0.975]
    return drawable(np.quantile(np.clip(draws, -LARGEST, LARGEST), levels, axis))


def trace(axes: Axes, draws: np.ndarray) -> None:
    at = np.arange(draws.shape[1])
    if len(at) <= MOST_POINTS:
        axes.plot(at + 1, drawable(draws).T, linewidth=0.5, alpha=0.75)
        return
    # The extremes of each stretch, so that a brief excursion stays in view.
    starts = spaced(len(at), MOST_POINTS // 2)[:-1]
    ends = [extreme.reduceat(drawable(draws), starts, axis=1) for extreme in (np.fmin, np.fmax)]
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


def levels_of(values: np.ndarray) -> np.ndarray | None:
    """The distinct values, if they are better shown as bars than as a density."""
    levels = np.unique(values)
    few = len(levels) <= 1 or (len(levels) <= MOST_BARS and (levels == levels.round()).all())
    return levels if few else None


def bulk(values: np.ndarray) -> tuple[float, float]:
    """The range without its long tails, which would squeeze the rest into one bin."""
    low, high = np.quantile(values, [0.02, 0.98])
    reach = (high - low) or np.inf
    return max(values.min(), low - reach), min(values.max(), high + reach)


def density(axes: Axes, draws: np.ndarray) -> None:
    values = finite(draws)
    if (levels := levels_of(values)) is not None:
        width = 0.8 / len(draws)
        for at, chain in enumerate(draws):
            shares = (chain[:, None] == levels).mean(axis=0)
            axes.bar(levels + (at + 0.5) * width - 0.4, shares, width)
        axes.locator_params(axis="x", integer=True)
        return
    low, high = bulk(values)
    for chain in map(finite, draws):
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
    centred = drawable(draws) - drawable(draws).mean(axis=1, keepdims=True)
    length = draws.shape[1]
    lags = range(min(length, MOST_LAGS + 1))
    sums = np.array([(centred[:, lag:] * centred[:, : length - lag]).sum(axis=1) for lag in lags])
    with np.errstate(invalid="ignore"):
        axes.plot(lags, sums / sums[0], linewidth=1)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel="lag", ylim=(min(-0.2, axes.get_ylim()[0]), 1.05))


def scatter(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    at = spaced(x.shape[1], max(1, MOST_POINTS // len(x)))
    axes.plot(drawable(x[:, at]).T, drawable(y[:, at]).T, ".", markersize=2, alpha=0.4)


def bgr(axes: Axes, draws: np.ndarray) -> None:
    """Brooks and Gelman's (1998) widths of 80% intervals, in the later half of ever more draws."""
    ends = spaced(draws.shape[1] + 1, BGR_POINTS + 1)[1:]
    halves = [np.clip(draws[:, end // 2 : end], -LARGEST, LARGEST) for end in ends]
    pooled, within = (
        np.array([np.ptp(np.quantile(half, [0.1, 0.9], axis), axis=0).mean() for half in halves])
        for axis in (None, 1)
    )
    with np.errstate(all="ignore"):
        widest = max(pooled.max(), within.max())
        axes.plot(ends, drawable(pooled / within), color="C3", linewidth=1.4, label="ratio")
        axes.plot(ends, pooled / widest, color="C2", linewidth=0.8, label="pooled")
        axes.plot(ends, within / widest, color="C0", linewidth=0.8, label="within chains")
    axes.axhline(1, color="black", linewidth=0.6, linestyle="--")
    axes.set(xlabel="draws", ylim=(0, max(1.25, axes.get_ylim()[1])))
