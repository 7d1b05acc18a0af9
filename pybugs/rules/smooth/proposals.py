"""Fitting the independence proposal, and deciding how far to rely on it. Rows are draws."""

import math

import numpy as np

from pybugs import thresholds
from pybugs.rules.smooth.independence import wild_odds

_FREEDOMS = (3.0, 5.0, 8.0, 14.0, 30.0)
_SKEWS = np.array([0, -0.1, 0.1, -0.2, 0.2, -0.33, 0.33, -0.48, 0.48, -0.65, 0.65])
_PROPOSAL_COUNTS = (0, 1, 2, 4)
_NUTS_SHARES = 0.5 ** np.arange(5)


def _unbend(y: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z with y = z + skew (√(1 + z²) - 1), and dy/dz."""
    bent = y + skew
    z = (bent - skew * np.sqrt(bent * bent + 1 - skew * skew)) / (1 - skew * skew)
    return z, 1 + skew * z / np.sqrt(1 + z * z)


def fit_proposal(draws: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, float]:
    """The `shape` that `independence` reads, and the degrees of freedom."""
    centre, scale = np.median(draws, axis=0), draws.std(axis=0) + 1e-300
    y = (draws - centre) / scale
    z, stretch = _unbend(y[:: len(y) // 500 + 1], _SKEWS[:, None, None])
    fits = -z.shape[1] * np.log(z.std(axis=1) + 1e-300) - np.log(stretch).sum(axis=1)
    skew = _SKEWS[np.argmax(fits - thresholds.SKEW_EVIDENCE * (_SKEWS != 0)[:, None], axis=0)]
    z, stretch = _unbend(y, skew)
    slopes = gradients * scale * stretch + skew / (1 + z * z) ** 1.5 / stretch
    mean, covariance = _moments(z, slopes)
    lower = np.linalg.cholesky(covariance)
    squares, size = np.square(np.linalg.solve(lower, (z - mean).T)).sum(axis=0), len(mean)

    def likelihood(freedom: float) -> float:
        half = (freedom + size) / 2
        constant = math.lgamma(half) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom - 1)
        return constant - half * float(np.log1p(squares / (freedom - 1)).mean())

    # One step heavier than fits best: light tails cost far more than heavy ones.
    freedom = _FREEDOMS[max(int(np.argmax([likelihood(f) for f in (*_FREEDOMS, 100.0)])) - 1, 0)]
    lower *= math.sqrt(1 - 1 / freedom)
    return np.concatenate(
        [centre, scale, skew, mean, lower.ravel(), [wild_odds(size, freedom)]]
    ), freedom


def _moments(z: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gradients average to zero, so they serve as control variates for mean and covariance."""
    (count, size), x, g = z.shape, z - z.mean(axis=0), gradients - gradients.mean(axis=0)
    plain = x.T @ x / count + 1e-9 * np.eye(size)
    slope = np.linalg.solve(g.T @ g + 1e-9 * np.eye(size), g.T @ x)
    rest = x - g @ slope
    covariance = -0.5 * (slope + slope.T) + rest.T @ rest / max(count - size - 1, 1)
    ratios = np.linalg.eigvals(np.linalg.solve(plain, covariance)).real
    if not (0.3 < ratios.min() and ratios.max() < 4):  # at a hard bound they do not
        return z.mean(axis=0), plain
    return z.mean(axis=0) - gradients.mean(axis=0) @ slope, covariance


def best_mixture(
    draws: np.ndarray,
    weights: np.ndarray,
    proposed: np.ndarray,
    proposal_cost: float,
    nuts_cost: float,
) -> tuple[int, float]:
    """Proposals in an update, and the chance of a NUTS transition, for the least work a draw.

    From the log weights of the draws and of fresh proposals follows how long the chain would stay
    at each draw, and so the autocorrelation time of each coordinate.
    """
    gaps = np.nan_to_num(proposed, nan=-np.inf)[None, :] - weights[:, None]
    refusal = 1 - np.exp(np.minimum(gaps, 0)).mean(axis=1)
    importance = np.minimum(np.square((draws - draws.mean(axis=0)) / draws.std(axis=0)), 6)
    importance = importance / importance.sum(axis=0)
    options = {(0, 1.0): nuts_cost * thresholds.NUTS_TIME}
    for count in _PROPOSAL_COUNTS[1:]:
        least = thresholds.LEAST_NUTS_WORK * count * proposal_cost / nuts_cost
        for share in _NUTS_SHARES[least <= _NUTS_SHARES]:
            stay = refusal**count * (1 - share * 2 / (1 + thresholds.NUTS_TIME))
            time = float((((1 + stay) / (1 - stay)) @ importance).max())
            # The tails hold worse than the draws have shown, and slow draws cost memory.
            options[count, float(share)] = (count * proposal_cost + share * nuts_cost) * time**1.25
    return min(options, key=options.__getitem__)
