"""Survival curves of right-censored times, over those of their replicates."""

from typing import TYPE_CHECKING

import numpy as np

from pybugs.criteria.follow_up import FollowUp, kaplan_meier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES, MOST_MARKS = 50, 200


def _curve(times: np.ndarray, ended: np.ndarray, origin: float) -> tuple[np.ndarray, np.ndarray]:
    at, left = kaplan_meier(times, ended)
    shares = np.r_[1, left]
    return np.r_[origin, at, times.max()], np.r_[shares, shares[-1]]


def survival_curves(axes: Axes, cohort: FollowUp) -> None:
    """Kaplan-Meier estimates. Ticks on that of the data mark the censored times."""
    known = ~np.isnan(cohort.low)
    times, ended = cohort.low[known], (cohort.low == cohort.high)[known]
    origin, step = min(0, times.min()), -(-len(cohort.replicates) // MOST_CURVES)
    for drawn, limits in zip(cohort.replicates[::step, known], cohort.limits()[1][::step, known]):
        curve = _curve(np.minimum(drawn, limits), drawn < limits, origin)
        (line,) = axes.step(*curve, where="post", color="C0", alpha=0.25, linewidth=0.7)
    line.set_label("replicates")
    at, shares = _curve(times, ended, origin)
    axes.step(at, shares, where="post", color="black", label="observed")
    if len(marks := np.unique(times[~ended])) <= MOST_MARKS:
        axes.plot(marks, shares[np.searchsorted(at, marks, "right") - 1], "k|", markersize=6)
    axes.set(xlim=(origin, origin + 1.03 * (times.max() - origin)), ylim=(0, 1.03))
    axes.set(xlabel="time", ylabel="share surviving")
    axes.legend(fontsize=8, frameon=False, loc="upper right" if shares[-1] < 0.6 else "lower left")
