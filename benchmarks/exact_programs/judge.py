"""Whether chains agree with exact draws, on functions that are bounded whatever the tails."""

import numpy as np
from scipy import special

from .grid import Draws

ERRORS = 5.5
SLACK = 0.01  # of a probability, or of a node's range; several times the error of a reference
BATCHES = 32
LEVELS = np.arange(1, 100) / 100


def _cuts(exact: np.ndarray) -> np.ndarray:
    quantiles = np.unique(np.quantile(exact, LEVELS, method="inverted_cdf"))
    if exact.dtype.kind == "i":
        return np.unique([quantiles - 0.5, quantiles + 0.5])
    # Engines differ in what becomes of numbers that underflow.
    return quantiles[abs(quantiles) > 1e-100]


def _below(draws: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return np.hstack([0, np.searchsorted(np.sort(draws), cuts) / len(draws), 1])


def _interval_fault(batches: np.ndarray, exact: np.ndarray) -> str | None:
    """The interval between two percentiles whose probability is furthest off, if too far."""
    cuts = _cuts(exact)
    starts, ends = np.triu_indices(len(cuts) + 2, 1)
    below, truly = np.array([_below(batch, cuts) for batch in batches]), _below(exact, cuts)
    shares, right = below[:, ends] - below[:, starts], truly[ends] - truly[starts]
    found, variance = shares.mean(axis=0).clip(0, 1), shares.var(axis=0, ddof=1) / BATCHES
    effective = np.full(len(found), float(batches.size))
    np.divide(found * (1 - found), variance, out=effective, where=variance > 1e-20)
    # An interval that is seldom visited says little of its own error, so it is credited with no
    # more effective draws than is usual for the node.
    usual = min(np.median(effective[starts == 0]), batches.size)
    effective = 1 / (1 / np.minimum(effective, usual) + 1 / len(exact))
    # The binomial deviance is the square of the distance in errors, and holds near 0 and 1 too.
    nearest = found.clip(right - SLACK, right + SLACK)
    deviance = special.rel_entr(found, nearest) + special.rel_entr(1 - found, 1 - nearest)
    errors = np.sqrt(2 * effective * deviance.clip(0))
    if errors[worst := errors.argmax()] <= ERRORS:
        return None
    low, high = np.hstack([-np.inf, cuts, np.inf])[[starts[worst], ends[worst]]]
    return f"is in ({low:.4g}, {high:.4g}) with chance {found[worst]:.3f}, not {right[worst]:.3f}"


def _mean_fault(batches: np.ndarray, exact: np.ndarray) -> str | None:
    """The mean, with the outer 1% on each side pulled in so that it has an error."""
    low, high = np.quantile(exact, LEVELS[[0, -1]])
    means, tamed = batches.clip(low, high).mean(axis=1), exact.clip(low, high)
    variance = max(means.var(ddof=1) / BATCHES, tamed.var() / batches.size)
    error = (variance + tamed.var() / len(exact)) ** 0.5
    if low == high or abs(means.mean() - tamed.mean()) <= ERRORS * error + SLACK * (high - low):
        return None
    return f"has mean {means.mean():.4g}, not {tamed.mean():.4g}"


def faults(chains: Draws, exact: Draws) -> list[str]:
    """What is wrong with `chains`, which has a chain × draw array for each node of `exact`."""
    found = []
    for name, reference in exact.items():
        flat = chains[name].ravel()
        batches = flat[: flat.size // BATCHES * BATCHES].reshape(BATCHES, -1)
        if np.isnan(flat).any():
            found.append(f"{name} has draws that are not numbers")
        elif fault := _interval_fault(batches, reference) or _mean_fault(batches, reference):
            found.append(f"{name} {fault}")
    return found
