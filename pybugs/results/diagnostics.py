"""Effective sample sizes and R-hat after Vehtari et al. (2021), on node × chain × draw arrays."""

from __future__ import annotations

from functools import lru_cache
from statistics import NormalDist

import numpy as np


def split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, draws.shape[2] - half :]], axis=1)


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> np.ndarray:
    """For ranks 1, 1.5, 2, …, since ties share their mean rank."""
    ranks = np.arange(2, 2 * count + 1) / 2
    return np.array(list(map(NormalDist().inv_cdf, ((ranks - 0.375) / (count + 0.25)).tolist())))


def rank_normalised(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    order = np.argsort(flat, axis=1)
    ordered, position = np.take_along_axis(flat, order, axis=1), np.arange(flat.shape[1])
    new = np.ones((len(flat), flat.shape[1] + 1), bool)
    new[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    first = np.maximum.accumulate(np.where(new[:, :-1], position, 0), axis=1)
    last = np.minimum.accumulate(np.where(new[:, 1:], position, len(position))[:, ::-1], axis=1)
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, _normal_scores(flat.shape[1])[first + last[:, ::-1]], axis=1)
    return scores.reshape(draws.shape)


def plain_rhat(draws: np.ndarray) -> np.ndarray:
    n, within = draws.shape[2], draws.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(all="ignore"):
        return np.sqrt(draws.mean(axis=2).var(axis=1, ddof=1) / within + (n - 1) / n)


def plain_ess(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence."""
    _, chains, n = draws.shape
    means = draws.mean(axis=2)
    spectrum = np.fft.rfft(draws - means[:, :, None], 1 << (2 * n - 1).bit_length())
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :n] / n
    within = covariance[:, :1] * n / (n - 1)
    variance = covariance[:, :1] + (means.var(axis=1, ddof=1)[:, None] if chains > 1 else 0)
    with np.errstate(all="ignore"):
        rho = 1 - (within - covariance) / variance
    rho[:, 0] = 1
    pairs = rho[:, : n - n % 2].reshape(len(rho), -1, 2).sum(axis=2)
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, max(1, (n - 3) // 2) :] = False
    following = rho[np.arange(len(rho)), np.minimum(2 * kept.sum(axis=1), n - 1)]
    time = (
        2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(following, 0)
    )
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))


FIGURES = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "ess_bulk", "ess_tail", "rhat")


def figures(draws: np.ndarray) -> np.ndarray:
    """A row of FIGURES for each node; NaN where one does not exist."""
    table = np.full((len(draws), len(FIGURES)), np.nan)
    flat = draws.reshape(len(draws), -1)
    constant = (flat == flat[:, :1]).all(axis=1)
    with np.errstate(all="ignore"):
        table[:, 0] = np.where(constant, flat[:, 0], flat.mean(axis=1))
        table[:, 1] = np.where(constant, 0, flat.std(axis=1, ddof=flat.shape[1] > 1))
        quantiles = np.quantile(flat, [0.025, 0.5, 0.975, 0.05, 0.95], axis=1)
    table[:, 2:5], table[constant, 5] = quantiles[:3].T, 0
    moving = ~constant & np.isfinite(table[:, 1])
    if draws.shape[2] >= 4 and moving.any():
        halves, (median, low, high) = (
            split(draws[moving]),
            quantiles[[1, 3, 4]][:, moving, None, None],
        )
        scores = rank_normalised(halves)
        table[moving, 5] = table[moving, 1] / np.sqrt(plain_ess(halves))
        table[moving, 6] = plain_ess(scores)
        table[moving, 7] = np.fmin(
            plain_ess((halves <= low) * 1.0), plain_ess((halves <= high) * 1.0)
        )
        table[moving, 8] = np.fmax(
            plain_rhat(scores), plain_rhat(rank_normalised(abs(halves - median)))
        )
    return table
