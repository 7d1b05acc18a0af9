"""`by=`: which observations are left out together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pybugs.algebra.ragged import join
from pybugs.engine.built import BuiltModel
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Family

type By = str | ArrayLike | None  # a loop's counter, a variable of the data, or labels


def units_of(model: BuiltModel, families: Sequence[Family], by: By) -> tuple[np.ndarray, list[str]]:
    """The unit of each node, in the order of their cells, and the units' names.

    Units are numbered as they first appear. A node that has no label is a unit of its own.
    """
    owners = np.sort(join([family.owner for family in families]))
    labels, codes = _labelled(model, families, owners, by)
    _, first, back = np.unique(
        np.where(codes < 0, len(labels) + owners, codes), return_index=True, return_inverse=True
    )
    stem = by if isinstance(by, str) else "unit"
    names = [
        model.graph.label(owners[at]) if codes[at] < 0 else f"{stem} = {labels[codes[at]]}"
        for at in np.sort(first)
    ]
    return np.argsort(np.argsort(first))[back], names


def _labelled(
    model: BuiltModel, families: Sequence[Family], owners: np.ndarray, by: By
) -> tuple[list[str], np.ndarray]:
    """The distinct labels, and for each node the position of its own, or -1."""
    found = np.full(len(owners), -1)
    if isinstance(by, str) and (inside := [f for f in families if by in f.frame.counters]):
        labels, codes = _coded(join([family.frame.counters[by] for family in inside]))
        found[np.searchsorted(owners, join([family.owner for family in inside]))] = codes
        return labels, found
    if isinstance(by, str) and by not in model.data:
        known = {*model.data, *(name for f in families for name in f.frame.counters)}
        raise BugsError(
            f"{by} is neither a variable of the data nor the counter of a loop around an "
            f"observed node (text counts only if the model indexes by it){suggestion(by, known)}"
        )
    labels, codes = _coded(np.atleast_1d(model.data[by] if isinstance(by, str) else by))
    if isinstance(by, str) and (levels := model.recipe.labels.levels.get(by)):
        labels = [label if label == "nan" else levels[int(label) - 1] for label in labels]
    for name in {family.statement.target.name for family in families}:
        variable = model.graph.variables[name]
        axes = range(len(variable.shape) - codes.ndim + 1)
        fitting = [k for k in axes if tuple(variable.shape[k : k + codes.ndim]) == codes.shape]
        if fitting:
            own = np.isin(owners, variable.cells)
            index = np.unravel_index(owners[own] - variable.start, variable.shape)
            found[own] = codes[index[fitting[0] : fitting[0] + codes.ndim]]
    if (found < 0).all() and codes.size != len(owners):
        raise BugsError(
            f"by has {codes.size:,} labels, which fit neither the {len(owners):,} observations nor "
            "a dimension of an observed variable"
        )
    return labels, codes.ravel() if (found < 0).all() else found


def _coded(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    texts = np.char.mod("%.15g", values) if values.dtype.kind in "iuf" else values.astype(str)
    labels, codes = np.unique(texts, return_inverse=True)
    return labels.tolist(), np.where(texts == "nan", -1, codes.reshape(values.shape))
