"""Splitting draws into groups that are each nearer to normal: modes, spikes and plateaus."""

import numpy as np

_LEAST_GAIN = 0.25  # in log density a draw; two equal modes give that 4.7 sds apart
_DEEPEST = 10


def clusters(points: np.ndarray) -> list[np.ndarray]:
    """Positions of points. Each group has enough for a covariance."""
    fresh = np.flatnonzero(np.diff(points, axis=0, prepend=np.nan).any(axis=1))
    found = _split(points, fresh, _DEEPEST)  # a chain that stood still has not found a spike
    return found if len(found) > 1 else [np.arange(len(points))]


def _split(points: np.ndarray, own: np.ndarray, depth: int) -> list[np.ndarray]:
    """By one coordinate: low from high, or near its median from far (Kittler and Illingworth)."""
    fewest = 3 * points.shape[1] + 20
    if not depth or len(own) <= 2 * fewest:
        return [own]
    best, parts = _LEAST_GAIN, []
    for column in points[own].T:
        gaps = column - np.median(column)
        for key, centred in ((gaps, True), (abs(gaps), False)):
            order = np.argsort(key)
            gains = _gains(key[order], centred)[fewest:-fewest]
            if gains.max() > best:
                best, parts = gains.max(), np.split(own[order], [fewest + 1 + np.argmax(gains)])
    return [group for part in parts for group in _split(points, part, depth - 1)] or [own]


def _gains(values: np.ndarray, centred: bool) -> np.ndarray:
    """What a normal for each side gains over one for all, with a cut after each sorted value."""
    counts = np.arange(1, len(values) + 1)
    shares, costs = counts / len(values), []
    with np.errstate(all="ignore"):
        for side in (values, values[::-1]):
            side = side - side[0] if centred else side
            variances = np.cumsum(side**2) / counts - centred * (np.cumsum(side) / counts) ** 2
            costs.append(shares * (np.log(variances) / 2 - np.log(shares)))
        gains = costs[0][-1] - costs[0] - np.append(costs[1][-2::-1], 0)
    return np.where(np.isfinite(gains), gains, 0)
