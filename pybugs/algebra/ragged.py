"""Index arithmetic for rows of differing lengths that lie end to end."""

import numpy as np


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each row starts, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def expand_rows(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each element, its row and its position in that row."""
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return rows, np.arange(len(rows)) - starts_of(sizes)[rows]


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """start, start + 1, … for each row, end to end."""
    rows, position = expand_rows(sizes)
    return starts[rows] + position


def groups_of(labels: np.ndarray) -> list[np.ndarray]:
    """The positions that hold each distinct label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []


def join(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *arrays])
