"""Averages on the log scale, and Pareto-smoothed importance sampling (Vehtari et al. 2024).

Matrices have a row for each observation and a column for each draw.
"""

import math

import numpy as np

from pybugs.native import Floats, routine, shift
from pybugs.results.diagnostics import MCSE, SD, figures

_SHORTEST_TAIL = 5
_CACHED = 50_000  # values that stay in the processor's cache from one pass to the next


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    top = values.max(axis=-1, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(all="ignore"):
        shifted = values - top
        return top[..., 0] + np.log(np.exp(shifted, out=shifted).mean(axis=-1))


def efficiency(series: np.ndarray, chains: int) -> np.ndarray:
    """Effective draws for each draw, at most 1, for rows that hold chain after chain."""
    table = figures(series.reshape(len(series), chains, -1))
    with np.errstate(all="ignore"):
        return np.fmin((table[:, SD] / table[:, MCSE]) ** 2 / series.shape[1], 1)


def log_mean_error(values: np.ndarray, chains: int) -> np.ndarray:
    """The Monte Carlo error of `log_mean_exp`."""
    with np.errstate(all="ignore"):
        ratios = np.exp(values - log_mean_exp(values)[:, None])
        return ratios.std(axis=1) / np.sqrt(efficiency(ratios, chains) * values.shape[1])


def sum_error(pointwise: np.ndarray) -> float:
    """The standard error of a sum over observations, as a sample from their population."""
    with np.errstate(all="ignore"):
        count = len(pointwise)
        return math.sqrt(count * np.var(pointwise, ddof=1)) if count > 1 else math.nan


def largest_reliable_k(draws: int) -> float:
    return min(0.7, 1 - 1 / math.log10(max(draws, 11)))


@routine
def _mean_logs(excess: Floats, rows: int, n: int, grid: Floats, points: int, found: Floats) -> None:
    """The mean of log(1 - θ x) for each row and each of its θ, by products to spare logarithms."""
    for row in range(rows):
        x = shift(excess, row * n)
        for at in range(row * points, (row + 1) * points):
            theta, total, product = grid[at], 0.0, 1.0
            for k in range(n // 2):
                product *= (1 - theta * x[k]) * (1 - theta * x[n - 1 - k])
                if not 1e-60 < product < 1e60:
                    total, product = total + math.log(product), 1.0
            if n % 2:
                product *= 1 - theta * x[n // 2]
            found[at] = (total + math.log(product)) / n


def fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shapes and scales for rising rows, after Zhang and Stephens (2009), with a prior on shape."""
    n = excess.shape[1]
    points = 30 + math.isqrt(n)
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = offsets[:, None] / (3 * excess[:, int(n / 4 + 0.5) - 1]) + 1 / excess[:, -1]
    shapes = np.empty((len(excess), points))
    _mean_logs(excess, *excess.shape, np.ascontiguousarray(grid.T), points, shapes)
    shapes = shapes.T
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    weights = np.nan_to_num(np.exp(profile - np.fmax.reduce(profile, axis=0)))
    theta = (weights * grid).sum(axis=0) / weights.sum(axis=0)
    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return (n * shape + 5) / (n + 10), -shape / theta


def _reduced(values: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
    """The lowest values, falling, and sums over the draws. The weights are 1 / L, at most 1."""
    mean, work = values.mean(axis=1), np.partition(values, length, axis=1)
    ordered = np.sort(work[:, : length + 1], axis=1)[:, ::-1]
    lowest = ordered[:, -1]
    np.subtract(lowest[:, None], work, out=work)
    variance = np.vecdot(work, work) / values.shape[1] - (lowest - mean) ** 2
    body = np.exp(work, out=work)[:, length:].sum(axis=1)
    log_mean = lowest + np.log(np.reciprocal(work, out=work).mean(axis=1))
    if (overflowed := ~np.isfinite(log_mean)).any():
        log_mean[overflowed] = log_mean_exp(values[overflowed])
    return ordered, body, log_mean, mean, variance


@np.errstate(all="ignore")
def pointwise_figures(log_likelihood: np.ndarray, relative_ess: float = 1.0) -> np.ndarray:
    """Rows of log E L, E log L, var log L, and then what `_leave_one_out` gives."""
    draws = log_likelihood.shape[1]
    length = min(math.ceil(min(draws / 5, 3 * math.sqrt(draws / relative_ess))), draws - 1)
    parts = np.array_split(
        log_likelihood, min(len(log_likelihood), log_likelihood.size // _CACHED + 1)
    )
    ordered, body, *moments = map(np.concatenate, zip(*(_reduced(x, length) for x in parts)))
    return np.array([*moments, *_leave_one_out(ordered, body, draws)])


def _leave_one_out(
    ordered: np.ndarray, body: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The smoothed estimate of log p(y[i] | the others), its Pareto k, and the unsmoothed one."""
    length, lowest = ordered.shape[1] - 1, ordered[:, -1:]
    cutoff, tail = np.exp(lowest - ordered[:, :1]), np.exp(lowest - ordered[:, 1:])
    total = body + tail.sum(axis=1)
    raw = lowest[:, 0] + np.log(draws / total)
    if length < _SHORTEST_TAIL:
        return raw, np.where(total == draws, 0, np.inf), raw
    k, scale = fit_pareto(tail - cutoff)
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = np.expm1(-k[:, None] * log_survival) * (scale / k)[:, None]
    smooth = np.minimum(cutoff + quantiles, 1)
    ratio = (draws - length + (smooth / tail).sum(axis=1)) / (body + smooth.sum(axis=1))
    smoothed = lowest[:, 0] + np.log(ratio)
    # A likelihood with few distinct values has no tail to fit; it is harmless if weights are even.
    fitted = np.isfinite(smoothed) & np.isfinite(k)
    unfitted = np.where(total >= length, 0, np.inf)
    return np.where(fitted, smoothed, raw), np.where(fitted, k, unfitted), raw
