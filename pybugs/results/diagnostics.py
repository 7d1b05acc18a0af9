"""Effective sample sizes and R-hat after Vehtari et al. (2021), on node × chain × draw arrays."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from pybugs.engine.stores import FIRST_BATCH, ORIGIN, SQUARES, RunningSums
from pybugs.native import Floats, Ints, routine, shift

FIGURES = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "ess_bulk", "ess_tail", "rhat")
MEAN, SD, LOWER, MEDIAN, UPPER, MCSE, ESS_BULK, ESS_TAIL, RHAT = range(len(FIGURES))
FEWEST_DRAWS = 4  # a chain, for diagnostics

# Each node's half chains give these series. The first four need an ESS.
_SERIES = _RAW, _RANKS, _LOW_TAIL, _HIGH_TAIL, _FOLDED = tuple(range(5))
_MOST_DIRECT_LAGS = 100  # beyond them an FFT is quicker
_HOPELESS_PAIR = 1.95  # autocorrelations at two lags that foretell a longer sum than that


@lru_cache(maxsize=2)
def _normal_scores(count: int) -> np.ndarray:
    """For ranks 1, 1.5, 2, …, since ties share their mean rank."""
    shares = (np.arange(2, count + 2) / 2 - 0.375) / (count + 0.25)
    lower = np.array(list(map(NormalDist().inv_cdf, shares.tolist())))
    return np.concatenate([lower, -lower[-2::-1]])


@routine
def _rank_series(
    values: Floats, order: Ints, nodes: int, count: int, scores: Floats, ranks: Floats,
    folded: Floats,
) -> None:  # fmt: skip
    """Normal scores of the values, and of their distances from the median, from one sort."""
    for node in range(nodes):
        x, by = shift(values, node * count), shift(order, node * count)
        own, first = shift(ranks, node * count), 0
        while first < count:
            last = first
            while last + 1 < count and x[by[last + 1]] == x[by[first]]:
                last += 1
            for k in range(first, last + 1):
                own[by[k]] = scores[first + last]
            first = last + 1
        own, down, up = shift(folded, node * count), count // 2 - 1, count // 2
        median = (x[by[down]] + x[by[up]]) / 2
        while down >= 0 or up < count:
            left = median - x[by[down]] if down >= 0 else math.inf
            right = x[by[up]] - median if up < count else math.inf
            nearest, low, high = min(left, right), down, up
            while low >= 0 and not median - x[by[low]] > nearest:
                low -= 1
            while high < count and not x[by[high]] - median > nearest:
                high += 1
            score = scores[(up - down - 1) + (high - low - 2)]
            for k in range(low + 1, down + 1):
                own[by[k]] = score
            for k in range(up, high):
                own[by[k]] = score
            down, up = low, high


@routine
def _autocovariance(series: Floats, halves: int, n: int, lag: int) -> float:
    total = 0.0
    for half in range(halves):
        early, late = shift(series, half * n), shift(series, half * n + lag)
        for k in range(n - lag):
            total += early[k] * late[k]
    return total / (halves * n)


@routine
def _centre(
    series: Floats, count: int, halves: int, n: int, within: Floats, between: Floats
) -> None:
    """Subtract each half chain's mean; give the variances within and between half chains."""
    for at in range(count):
        own, grand, squares = shift(series, at * halves * n), 0.0, 0.0
        for half in range(halves):
            x, total = shift(own, half * n), 0.0
            origin = x[0]  # so that a constant half comes out as exact zeros
            for k in range(n):
                total += x[k] - origin
            mean = origin + total / n
            for k in range(n):
                x[k] -= mean
            step = mean - grand
            grand += step / (half + 1)
            squares += step * (mean - grand)
        within[at], between[at] = _autocovariance(own, halves, n, 0), squares / (halves - 1)


@routine
def _geyer(
    series: Floats, halves: int, n: int, within: float, between: float, covariances: Floats,
    known: int,
) -> float:  # fmt: skip
    """ESS by the initial monotone sequence; -1 if it needs `covariances`, and none are known."""
    size, variance = float(halves * n), within + between
    if not 0 < variance < math.inf:
        return size if variance == 0 else math.nan
    offset, time, least, lag = within * n / (n - 1), -1.0, math.inf, 0
    while True:
        if lag < known:
            even, odd = covariances[lag], covariances[lag + 1]
        elif lag < _MOST_DIRECT_LAGS and not _HOPELESS_PAIR < least < math.inf:
            even = _autocovariance(series, halves, n, lag) if lag else offset
            odd = _autocovariance(series, halves, n, lag + 1)
        else:
            return -1.0
        even = 1 - (offset - even) / variance if lag else 1.0
        pair = even + 1 - (offset - odd) / variance
        if pair <= 0 or lag >= n - 4:
            time += even if even > 0 or pair >= 0 else 0.0
            return size / max(time, 1 / math.log10(size))
        least = min(least, pair)
        time += 2 * least
        lag += 2


@routine
def _geyer_each(
    series: Floats, count: int, halves: int, n: int, within: Floats, between: Floats,
    covariances: Floats, known: int, ess: Floats,
) -> None:  # fmt: skip
    for at in range(count):
        own, lags = shift(series, at * halves * n), shift(covariances, at * known)
        ess[at] = _geyer(own, halves, n, within[at], between[at], lags, known)


def _effective_sizes(series: np.ndarray, within: np.ndarray, between: np.ndarray) -> np.ndarray:
    """For centred series × half chain × draw."""
    ess, n = np.empty(len(series)), series.shape[2]
    _geyer_each(series, *series.shape, within, between, series, 0, ess)
    if (slow := np.flatnonzero(ess < 0)).size:
        series, rest = series[slow], np.empty(len(slow))
        spectrum = np.fft.rfft(series, 1 << (2 * n - 1).bit_length()).view(float)
        squares = np.einsum("shk,shk->sk", spectrum, spectrum)
        covariances = np.fft.irfft(squares[:, ::2] + squares[:, 1::2])[:, :n] / series[0].size
        _geyer_each(series, *series.shape, within[slow], between[slow], covariances, n, rest)
        ess[slow] = rest
    return ess


def _quantiles(flat: np.ndarray, order: np.ndarray, shares: list[float]) -> np.ndarray:
    """A row for each share, by linear interpolation."""
    places, nodes = np.array(shares)[:, None] * (flat.shape[1] - 1), np.arange(len(flat))
    low, high = (
        flat[nodes, order[nodes, side(places).astype(int)]] for side in (np.floor, np.ceil)
    )
    return np.where(low == high, low, low + (high - low) * (places % 1))


@np.errstate(all="ignore")
def figures(draws: np.ndarray) -> np.ndarray:
    """A row of FIGURES for each node; NaN where one does not exist."""
    nodes, chains, length = draws.shape
    table = np.full((nodes, len(FIGURES)), np.nan)
    if not draws.size:
        return table
    flat = np.ascontiguousarray(draws, float).reshape(nodes, -1)
    order = np.argsort(flat, axis=1)
    quantiles = _quantiles(flat, order, [0.025, 0.5, 0.975, 0.05, 0.95, 0, 1])
    broken, constant = np.isnan(quantiles[-1]), quantiles[-2] == quantiles[-1]  # NaN sorts last
    table[:, MEAN] = np.where(constant, flat[:, 0], flat.mean(axis=1))
    table[:, SD] = np.where(constant, 0, flat.std(axis=1, ddof=int(flat.shape[1] > 1)))
    table[:, LOWER : UPPER + 1] = quantiles[:3].T
    if length >= FEWEST_DRAWS:
        n = length // 2
        if length % 2:  # the halves leave out the middle draw
            flat = np.delete(flat.reshape(draws.shape), n, axis=2).reshape(nodes, -1)
            order = np.argsort(flat, axis=1)
        series = np.empty((len(_SERIES), *flat.shape))
        scores = _normal_scores(flat.shape[1])
        _rank_series(flat, order, *flat.shape, scores, series[_RANKS], series[_FOLDED])
        series[_RAW] = flat
        series[_LOW_TAIL : _HIGH_TAIL + 1] = flat <= quantiles[3:5, :, None]
        within, between = np.empty((2, len(_SERIES), nodes))
        _centre(series, within.size, 2 * chains, n, within, between)
        halves = series[:_FOLDED].reshape(-1, 2 * chains, n)
        ess = _effective_sizes(halves, within.ravel(), between.ravel()).reshape(-1, nodes)
        rhat = np.sqrt((1 + between / within) * (n - 1) / n)
        table[:, MCSE], table[:, ESS_BULK] = table[:, SD] / np.sqrt(ess[_RAW]), ess[_RANKS]
        table[:, ESS_TAIL] = np.minimum(ess[_LOW_TAIL], ess[_HIGH_TAIL])
        table[:, RHAT] = np.fmax(rhat[_RANKS], rhat[_FOLDED])
    table[constant, MCSE:], table[constant, MCSE], table[broken] = np.nan, 0, np.nan
    return table


@np.errstate(all="ignore")
def running_figures(store: RunningSums, cells: slice) -> np.ndarray:
    """FIGURES from batch means, with the plain split R-hat and without quantiles."""
    sums, length, size = store.values[:, :, cells], store.length, store.batch_size
    table, count = np.full((sums.shape[2], len(FIGURES)), np.nan), len(sums) * length
    origins, totals = sums[:, ORIGIN] - sums[0, ORIGIN], sums[:, FIRST_BATCH:].sum(axis=1)
    means = origins + totals / length
    squares = (sums[:, SQUARES] - totals**2 / length).sum(axis=0) + count * means.var(axis=0)
    variance = np.maximum(squares, 0) / max(count - 1, 1)
    table[:, MEAN], table[:, SD] = sums[0, ORIGIN] + means.mean(axis=0), np.sqrt(variance)
    if length >= FEWEST_DRAWS:
        full = length // size
        batches = origins[:, None] + sums[:, FIRST_BATCH : FIRST_BATCH + full] / size
        table[:, MCSE] = np.sqrt(batches.var(axis=(0, 1), ddof=1) * size / count)
        table[:, ESS_BULK] = np.minimum(variance / table[:, MCSE] ** 2, count * math.log10(count))
        halves = np.concatenate([batches[:, : full // 2], batches[:, -(full // 2) :]]).mean(axis=1)
        within, n = np.maximum(variance - halves.var(axis=0), 0), full // 2 * size
        table[:, RHAT] = np.sqrt((1 + halves.var(axis=0, ddof=1) / within) * (n - 1) / n)
    return table
