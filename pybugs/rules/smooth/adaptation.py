"""What the block samplers learn from a window of draws. Arrays have a row for each draw."""

import math
from collections.abc import Callable

import numpy as np

from pybugs import thresholds


def in_fours(count: int) -> int:
    """Rounded up to a multiple of 4, since NUTS applies four directions at a time."""
    return -(-count // 4) * 4


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-14) ** power) @ vectors.T


def _geometric_mean(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Of the draws' covariance and the inverse of the gradients'; exact for a normal density."""
    ridge = np.eye(x.shape[1]) * (1e-5 if len(x) > 2 * x.shape[1] else 1e-3)
    spread, steepness = x.T @ x / len(x) + ridge, g.T @ g / len(g) + ridge
    half, inverse_half = _root(steepness, 0.5), _root(steepness, -0.5)
    return inverse_half @ _root(half @ spread @ half, 0.5) @ inverse_half


def fit_metric(
    draws: np.ndarray, gradients: np.ndarray, scales: np.ndarray, most: int, cheap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scales, and variances along up to `most` directions, after Seyboldt's nutpie.

    `scales` are the old ones, which are kept where nothing has moved. After the first `cheap`
    directions, each must gain more, since they cost as much as the gradient.
    """
    x, g = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
    with np.errstate(all="ignore"):
        new = np.sqrt(x.std(axis=0) / g.std(axis=0))
    scales = np.where(
        np.isfinite(new) & (new > 0), np.clip(new, 1e-3 * scales, 1e3 * scales), scales
    )
    x, g, size = x / scales, g * scales, len(scales)
    unit = math.sqrt(max(np.median(np.square(x).mean(axis=0)), 1e-8))
    x, g, most = x / unit, g / unit, min(most, len(x) // 2)
    basis = np.eye(size)
    if most < size:
        # Noise stretches draws and gradients alike, so what is left in their difference is real.
        basis = np.concatenate([x[: most // 2 + 2], g[-(most // 2 + 2) :]]).T[:, :size]
        for _ in range(3):
            basis = np.linalg.qr(x.T @ (x @ basis) - g.T @ (g @ basis))[0]
    values, vectors = np.linalg.eigh(_geometric_mean(x @ basis, g @ basis))
    oddness = np.abs(np.log(np.maximum(values, 1e-12)))
    order = np.argsort(-oddness)[:most]
    needed = np.full(len(order), thresholds.VERY_ODD_VARIANCE)
    needed[:cheap] = thresholds.ODD_VARIANCE
    if size <= thresholds.SMALL_BLOCK:
        needed[:] = thresholds.ODD_VARIANCE_IF_SMALL
    order = order[: in_fours((oddness[order] > np.log(needed)).sum())]
    return scales, np.maximum(values[order], 1e-12), (basis @ vectors[:, order]).T


def curvature_metric(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], q: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The same from differences of the gradient about a mode, if the density curves down there."""
    steps = 0.05 * scales
    hessian = np.array([function(q - step)[1] - function(q + step)[1] for step in np.diag(steps)])
    hessian /= 2 * steps[:, None]
    if not (np.isfinite(hessian).all() and (np.diag(hessian) > 0).all()):
        return None
    scales = np.diag(hessian) ** -0.5
    values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.T) * np.outer(scales, scales))
    return (scales, 1 / values, vectors.T) if values[0] > 1e-9 else None
