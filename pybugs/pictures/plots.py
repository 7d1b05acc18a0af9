"""`fit.plot`: pictures of the draws. matplotlib is imported only when one is drawn."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pybugs.algebra.memory import UNKNOWN
from pybugs.criteria.follow_up import FollowUp
from pybugs.criteria.priors import prior_nodes
from pybugs.criteria.replicates import Predictive, predictive
from pybugs.draws import Draws
from pybugs.engine.monitors import listed_names
from pybugs.errors import BugsError, suggestion
from pybugs.pictures import checks, estimates, panels
from pybugs.pictures.panels import literal
from pybugs.pictures.sheet import Sheet, axes_in
from pybugs.pictures.survival import survival_curves

type Names = str | Sequence[str] | None
type Transform = Callable[[np.ndarray], np.ndarray] | None
type Replicated = tuple[np.ndarray, np.ndarray]  # draw × observed cell, and the observed values
REPLICATES = 400


@dataclass(frozen=True)
class Plots:
    """Each method draws at most `most` nodes on a new pyplot figure, and returns that.

    `names` are variables, cells or slices. By default, the smallest unknowns come first.
    `ax` is matplotlib axes to draw on instead, one for each panel, and is then what is returned.
    """

    fit: Draws
    in_pyplot: bool = True

    # The chains

    def __call__(self, names: Names = None, most: int = 6, *, ax: Any = None) -> Any:
        """The trace of each node beside its density."""
        nodes, note = self._nodes(names, most, ax, 2)
        sheet = self._sheet(ax, 2 * len(nodes), (9, 1.7 * len(nodes) + 0.4), [2, 1])
        for (label, draws), left, right in zip(nodes.items(), sheet.axes[::2], sheet.axes[1::2]):
            panels.trace(left, draws)
            panels.density(right, draws)
            left.set_title(self._title(label, 70), size=10, loc="left")
        return sheet.finished(note)

    def trace(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """Each chain's draws in order."""
        return self._each(panels.trace, *self._nodes(names, most, ax), ax)

    def density(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """Each chain's density, or the probabilities of a discrete node."""
        return self._each(panels.density, *self._nodes(names, most, ax), ax)

    def rank(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """Each chain's ranks among all draws, which are flat if the chains agree."""
        return self._each(panels.rank, *self._nodes(names, most, ax), ax)

    def autocorrelation(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """Each chain's correlation with its own past, by lag."""
        return self._each(panels.autocorrelation, *self._nodes(names, most, ax), ax)

    def bgr(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """WinBUGS's "bgr diag": both widths should settle, and their ratio should reach 1."""
        if self.fit.chains < 2:
            raise BugsError("the bgr plot compares chains, and this fit has one")
        return self._each(panels.bgr, *self._nodes(names, most, ax), ax, legend=True)

    def pairs(self, names: Names = None, most: int = 6, *, ax: Any = None) -> Any:
        """Each node against each other one, with densities on the diagonal. `ax` is a square."""
        nodes, note = self._nodes(names, most if ax is None else min(most, len(np.atleast_1d(ax))))
        labels, side = list(nodes), len(nodes)
        across = side if ax is None else max(side, math.isqrt(np.size(ax)))
        sheet = self._sheet(ax, across**2, (1.5 * side + 1, 1.5 * side + 1), [1] * side)
        for (row, column), axes in zip(np.ndindex(across, across), sheet.axes):
            if not column <= row < side:
                axes.remove() if ax is None else axes.set_axis_off()
                continue
            if row == column:
                panels.density(axes, nodes[labels[row]])
            else:
                panels.scatter(axes, nodes[labels[column]], nodes[labels[row]])
            axes.set_xlabel(self._title(labels[column], 16) if row == side - 1 else "")
            axes.set_ylabel(self._title(labels[row], 16) if column == 0 and row else "")
        return sheet.finished(note)

    # Estimates

    def forest(
        self, names: Names = None, most: int = 60, *,
        labels: Sequence[str] | Mapping[str, str] | None = None, reference: float | None = None,
        transform: Transform = None, log: bool = False, fits: Mapping[str, Draws] | None = None,
        sort: bool = False, numbers: bool = True, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Medians with 50% and 95% intervals, a row for each node.

        labels: a text for each row, or a mapping from nodes such as "d[2]" to texts.
        reference: where to draw a vertical line, on the scale shown.
        transform, log: a function of the draws, such as `np.exp`; whether the axis is logarithmic.
        fits: fits to draw together, by the names for the legend. This one is added if absent.
        sort, numbers: whether rows go by their medians; whether figures stand beside them.
        """
        if not isinstance(fits := fits or {}, Mapping):
            raise BugsError('fits needs a name for each, as in {"fixed": one, "random": other}')
        if not any(fit is self.fit for fit in fits.values()):
            fits = {"this fit": self.fit, **fits}
        names = list(self._nodes(None, most + 1)[0]) if names is None else names
        found, usual = _nodes_of_each(fits, names)
        rows, note = _first(usual, most, "nodes")
        if isinstance(labels, Mapping):
            labels = {self.fit.label(node): x for node, x in labels.items()}
        texts = _row_texts(rows, labels)
        shown = {
            name: {x: _transformed(nodes[x], transform) for x in rows if x in nodes}
            for name, nodes in found.items()
        }
        if log and any((draws < 0).any() for own in shown.values() for draws in own.values()):
            raise BugsError("a logarithmic axis cannot show draws below 0; add transform=np.exp")
        order = list(rows)
        if sort:
            order.sort(key=lambda x: next(np.median(own[x]) for own in shown.values() if x in own))
        height = len(order) * (0.06 + 0.17 * len(shown)) + (0.9 if len(shown) == 1 else 1.2)
        width = 4.5 + 1.2 * numbers + 0.07 * max(map(len, texts.values()))
        sheet = self._sheet(ax, 1, (width, height))
        (axes,) = sheet.axes
        estimates.forest(axes, order, shown, numbers)
        axes.set_yticks(range(len(order)), [literal(texts[x]) for x in order])
        if reference is not None:
            axes.axvline(reference, color="0.4", linewidth=0.8, linestyle="--", zorder=0)
        if log:
            estimates.plain_log_scale(axes)
        return sheet.finished(note)

    def caterpillar(
        self, names: Names = None, most: int = 60, *, sort: bool = False, ax: Any = None
    ) -> Any:
        """A forest plot without its numbers, under WinBUGS's name for it."""
        return self.forest(names, most, sort=sort, numbers=False, ax=ax)

    def prior_posterior(self, names: Names = None, most: int = 12, *, ax: Any = None) -> Any:
        """Each node's posterior with its prior. A vague prior is shown near the posterior only."""
        nodes, note = self._nodes(names, most, ax)
        prior = prior_nodes(self.fit, list(nodes))
        both = {label: (prior.get(label), draws) for label, draws in nodes.items()}
        return self._each(estimates.prior_and_posterior, both, note, ax, legend=True)

    def curve(
        self, node: str | np.ndarray, x: Any = None, *, observed: Any = None,
        transform: Transform = None, label: str | None = None, ax: Any = None,
    ) -> Any:  # fmt: skip
        """The median of a vector against `x`, with 50% and 95% bands.

        node: a variable or slice, or its draws as chain × draw × points.
        x: a value for each point, or the name of such data; by default 1, 2 and so on.
        observed: values to mark at `x`, or their name, or a tuple of other x and such values.
        transform, label: a function of the draws; the curve's name in a legend.
        """
        draws = _transformed(self.fit[node] if isinstance(node, str) else node, transform)
        if draws.ndim != 3:
            raise BugsError("a curve needs the draws of a vector, such as mu or mu[2, ]")
        points = draws.shape[2]
        across = np.arange(1.0, points + 1) if x is None else self._values("x", x, points)
        if observed is not None:
            where, marked = observed if isinstance(observed, tuple) else (across, observed)
            where = self._values("observed", where)
            marked = self._values("observed", marked, len(where))
        sheet = self._sheet(ax, 1, (5.5, 3.6))
        (axes,) = sheet.axes
        estimates.curve(axes, across, draws.reshape(-1, points), label)
        if observed is not None:
            colour = axes.lines[-1].get_color() if label else "black"
            axes.plot(where, marked, ".", color=colour, markersize=5 if len(where) < 500 else 1.5)
        for name, set_label in ((x, axes.set_xlabel), (node, axes.set_ylabel)):
            if isinstance(name, str):
                set_label(literal(name))
        return sheet.finished()

    # Checks

    def predictive(self, names: Names = None, most: int = 4, *, ax: Any = None) -> Any:
        """Observed variables against their replicates, in two panels that suit their values."""
        drawn = self._replicates(names)
        found, note = _first(_pairs(drawn), _fitting(names, most, ax, 2), "variables")
        sheet = self._sheet(ax, 2 * len(found), (9, 2.8 * len(found)), [2, 3])
        for (name, pair), left, right in zip(found.items(), sheet.axes[::2], sheet.axes[1::2]):
            if cohort := _survivors(drawn).get(name):
                survival_curves(left, cohort)
                checks.cells(right, *pair)
            elif checks.is_binary(*pair):
                checks.total(left, *pair)
                checks.calibration(right, *pair)
            else:
                (checks.rootogram if checks.is_counts(*pair) else checks.distribution)(left, *pair)
                checks.cells(right, *pair)
            left.set_title(name, size=10, loc="left")
        return sheet.finished(note)

    def calibration(self, names: Names = None, most: int = 4, *, ax: Any = None) -> Any:
        """For binary data above all: what was observed against what was predicted, in groups."""
        return self._check(checks.calibration, _pairs(self._replicates(names)), names, most, ax)

    def rootogram(self, names: Names = None, most: int = 4, *, ax: Any = None) -> Any:
        """For counts: how often each value was observed, and how often it is replicated."""
        pairs = _pairs(self._replicates(names))
        if not (counts := {name: pair for name, pair in pairs.items() if checks.is_counts(*pair)}):
            raise BugsError(f"a rootogram is for counts, unlike {', '.join(pairs)}")
        return self._check(checks.rootogram, counts, names, most, ax)

    def survival(self, names: Names = None, most: int = 4, *, ax: Any = None) -> Any:
        """Kaplan-Meier curves of right-censored times, over those of replicates censored alike."""
        if not (found := _survivors(self._replicates(names))):
            raise BugsError("survival curves need times of which some are censored on the right")
        return self._check(survival_curves, found, names, most, ax)

    def graph(self, *, ax: Any = None) -> Any:
        """The model's variables, arrows and plates."""
        from pybugs.pictures.drawing import draw_graph

        return draw_graph(self.fit.model.graph, ax, self.in_pyplot)

    def _title(self, node: str, width: int) -> str:
        return literal(textwrap.fill(self.fit.label(node), width))

    def _sheet(
        self, ax: Any, count: int, size: tuple[float, float], widths: Sequence[float] = (1,)
    ) -> Sheet:
        return Sheet(ax, count, size, widths, self.in_pyplot)

    def _each(
        self, panel: Callable[..., None], shown: Mapping[str, Any], note: str, ax: Any,
        legend: bool = False,
    ) -> Any:  # fmt: skip
        """A panel for each of `shown`, whose values are its argument or a tuple of them."""
        count = len(shown)
        columns = min(count, 2 if count == 4 else 3)
        size = (3.3 * columns, 2.1 * math.ceil(count / columns) + 0.5) if count > 1 else (5, 3.2)
        sheet = self._sheet(ax, count, size, [1] * columns)
        for (label, own), axes in zip(shown.items(), sheet.axes):
            panel(axes, *(own if isinstance(own, tuple) else [own]))
            axes.set_title(self._title(label, 36), size=10)
        if legend:
            sheet.add_legend()
        return sheet.finished(note)

    def _nodes(
        self, names: Names, most: int, ax: Any = None, panels_each: int = 1
    ) -> tuple[dict[str, np.ndarray], str]:
        most = _fitting(names, most, ax, panels_each)
        chosen = self.varying() if names is None else iter(self.fit.nodes(names).items())
        if not (nodes := dict(islice(chosen, max(most, 0) + 1))):
            raise BugsError("there are no varying nodes with stored draws to plot")
        return _first(nodes, most, "nodes")

    def _replicates(self, names: Names) -> Predictive:
        if not (found := predictive(self.fit, names, REPLICATES, self.fit.seed)).observed:
            raise BugsError("a predictive check needs an observed node")
        return found

    def _check(
        self, panel: Callable[..., None], found: Mapping[str, Any], names: Names, most: int, ax: Any
    ) -> Any:
        return self._each(panel, *_first(found, _fitting(names, most, ax, 1), "variables"), ax)

    def _values(self, role: str, given: Any, count: int | None = None) -> np.ndarray:
        """Numbers as given, or those that the data or the model fix under that name."""
        if isinstance(given, str):
            graph, data = self.fit.model.graph, self.fit.model.data
            given = data[given] if given in data else graph.memory.value[graph.select(given)[1]]
            if np.isnan(given).all():
                raise BugsError(f"{role} must be fixed by the data")
        values = np.asarray(given, float).ravel()
        if count not in (None, len(values)):
            raise BugsError(f"{role} has {len(values):,} values for {count:,} points")
        return values

    def varying(self) -> Iterator[tuple[str, np.ndarray]]:
        """The nodes that are plotted by default, in that order."""
        graph = self.fit.model.graph

        def interest(name: str) -> tuple[bool, int]:
            variable = graph.variables.get(name)
            unknown = variable is not None and (graph.memory.kind[variable.cells] == UNKNOWN).any()
            size = self.fit[name][0, 0].size
            return not unknown and size > 1, size

        for name in sorted(self.fit.names, key=interest):
            for label, draws in self.fit.nodes([name]).items():
                if np.isfinite(draws).any() and (draws != draws.flat[0]).any():
                    yield label, draws


def _pairs(drawn: Predictive) -> dict[str, Replicated]:
    pairs = {}
    for name, observed in drawn.observed.items():
        seen = ~np.isnan(observed)
        pairs[name] = drawn.comparable(name)[:, seen].reshape(-1, seen.sum()), observed[seen]
    return pairs


def _survivors(drawn: Predictive) -> dict[str, FollowUp]:
    cohorts = {name: drawn.cohort(name) for name in drawn.observed}
    return {name: own for name, own in cohorts.items() if own and own.is_right_censored}


def _fitting(names: Names, most: int, ax: Any, panels_each: int) -> int:
    """Where the user names no nodes, as many are drawn as the axes given can hold."""
    if names is not None or ax is None:
        return most
    return min(most, max(1, len(axes_in(ax)) // panels_each))


def _first[T](found: Mapping[str, T], most: int, what: str) -> tuple[dict[str, T], str]:
    """So many, with a note if there are more."""
    if most < 1:
        raise BugsError(f"most must be at least 1, not {most}")
    note = f"the first {most} {what}; choose others with names= or more with most="
    return dict(islice(found.items(), most)), note if len(found) > most else ""


def _nodes_of_each(
    fits: Mapping[str, Draws], names: str | Sequence[str]
) -> tuple[dict[str, dict[str, np.ndarray]], dict[str, str]]:
    """Each fit's draws by row, and each row's text. Rows go by their labels, not their numbers.

    Rival models differ in their nodes, so a name is refused only if no fit has it.
    """
    found: dict[str, dict[str, np.ndarray]] = {title: {} for title in fits}
    texts: dict[str, str] = {}
    for name in listed_names(names):
        refusals = []
        for title, fit in fits.items():
            try:
                nodes = fit.nodes([name])
            except BugsError as error:
                refusals.append(error)
                continue
            found[title] |= {fit.label(node): draws for node, draws in nodes.items()}
            texts |= {fit.label(node): _bare_label(fit, node) for node in nodes}
        if len(refusals) == len(fits):
            raise refusals[0]
    if not texts:
        raise BugsError("there are no nodes to plot")
    one_variable = len({row.partition("[")[0] for row in texts}) == 1
    return found, texts if one_variable else {row: row for row in texts}


def _bare_label(fit: Draws, node: str) -> str:
    """`north` for `a[3]`, if it has that label."""
    if fit.label(node) == node:
        return node
    name, _, inside = node.rstrip("]").partition("[")
    indices = enumerate(map(int, inside.split(",")))
    return ", ".join(fit.record.recipe.labels.at(name, axis, [at])[0] for axis, at in indices)


def _row_texts(
    rows: dict[str, str], labels: Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    if labels is None or isinstance(labels, Mapping):
        for label in labels or ():
            if label not in rows:
                raise BugsError(f"labels names {label}, which is no row{suggestion(label, rows)}")
        return rows | {row: str(text) for row, text in (labels or {}).items()}
    texts = [labels] if isinstance(labels, str) else list(map(str, labels))
    if len(texts) != len(rows):
        raise BugsError(f"there are {len(texts):,} labels for {len(rows):,} rows")
    return dict(zip(rows, texts))


def _transformed(draws: Any, transform: Transform) -> np.ndarray:
    if transform is not None and not callable(transform):
        raise BugsError(f"transform is a function, such as np.exp, not {transform!r}")
    return np.asarray(draws if transform is None else transform(draws), float)
