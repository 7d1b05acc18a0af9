"""Inclusion probabilities and the most probable models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.results.diagnostics import FIGURES, figures
from pybugs.results.table import Table, Tabular, figure
from pybugs.rules.selection.structure import find_structures


@dataclass(frozen=True, repr=False)
class Selection(Tabular):
    """Indicators go by their labels, and a model by the labels of those that it includes."""

    inclusion: dict[str, float]
    mcse: dict[str, float]
    models: dict[tuple[str, ...], float]  # the most probable first
    visited: int  # how many distinct models the draws hold

    @property
    def median_model(self) -> tuple[str, ...]:
        """The indicators that are more likely in than out."""
        return tuple(label for label, share in self.inclusion.items() if share > 0.5)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        models = [{"includes": list(model), "probability": p} for model, p in self.models.items()]
        return {**vars(self), "models": models, "median_model": list(self.median_model)}

    def _tables(self) -> tuple[Table, Table]:
        rows = [
            [name, f"{p:.3f}", figure(self.mcse[name], 2)] for name, p in self.inclusion.items()
        ]
        best = [[_brief(model), f"{p:.3f}"] for model, p in self.models.items()]
        note = f"{self.visited:,} models visited; median model: {_brief(self.median_model)}"
        return (
            Table(["indicator", "inclusion", "mcse"], rows),
            Table(["model", "probability"], best, [note]),
        )


def selection_of(fit: Draws, models: int = 5) -> Selection | None:
    if not isinstance(models, int | np.integer) or models < 0:
        raise BugsError(f"models must be a whole number, 0 or more, not {models!r}")
    graph, density = fit.model.graph, fit.model.posterior.density
    if not fit.length or not len(binary := density.two_valued()):
        return None
    # Inlining narrows ranges in the memory, which the model's own plan must not see.
    space = replace(density.space, memory=density.space.memory.copy())
    if not (structures := find_structures(replace(density, space=space))):
        return None
    own = join([one.indicators.cells for one in structures])
    including = join([one.variants.including_values() for one in structures])
    # An indicator that the general samplers move still belongs with the rest of its variable.
    variables = [v for v in graph.variables.values() if np.isin(own, v.cells).any()]
    cells = np.intersect1d(join([variable.cells for variable in variables]), binary)
    nearest = np.abs(cells[:, None] - own).argmin(axis=1)
    labels = [graph.label(cell) for cell in cells.tolist()]
    stored = fit.nodes([v.name for v in variables if v.name in fit.names])
    if stored.keys() >= set(labels):
        draws = np.array([stored[label] for label in labels])
    else:
        columns = np.searchsorted(fit.model.posterior.cells, cells)
        draws = np.moveaxis(fit.unknown_draws()[:, :, columns], 2, 0)
    included = draws == including[nearest, None, None]
    errors = figures(np.ascontiguousarray(included, float))[:, FIGURES.index("mcse")]
    flat = included.reshape(len(cells), -1).T
    _, first, counts = np.unique(
        np.packbits(flat, axis=1), axis=0, return_index=True, return_counts=True
    )
    best = {
        tuple(np.array(labels)[flat[first[at]]].tolist()): float(counts[at] / len(flat))
        for at in np.argsort(-counts, kind="stable")[:models]
    }
    inclusion = dict(zip(labels, flat.mean(axis=0).tolist()))
    return Selection(inclusion, dict(zip(labels, errors.tolist())), best, len(counts))


def _brief(model: tuple[str, ...]) -> str:
    """`g[1 3] h` for g[1], g[3] and h."""
    indices: dict[str, list[str]] = {}
    for name, _, index in (label.rstrip("]").partition("[") for label in model):
        indices.setdefault(name, []).append(index)
    parts = (f"{name}[{' '.join(own)}]" if own[0] else name for name, own in indices.items())
    return " ".join(parts) or "(none)"
