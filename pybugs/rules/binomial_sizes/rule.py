"""Poisson counts that are seen only as the size of observed binomials (N-mixture models)."""

from dataclasses import replace

import numpy as np

from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import Expr, const, load
from pybugs.algebra.ragged import join, spans, starts_of
from pybugs.algebra.steps import Plate, Share, Term, cells_read, rows_of
from pybugs.algebra.traverse import substitute
from pybugs.graph import Family
from pybugs.kernels.program import bind
from pybugs.library.distribution import UNBOUNDED
from pybugs.posterior.collapse import Collapse, leaves_among, read_indirectly, rewritten, summed_by
from pybugs.posterior.density import Density
from pybugs.rules.binomial_sizes import sums
from pybugs.rules.rule import Integrating


def _binomial_sizes(density: Density) -> Collapse | None:
    space = density.space.fork()
    memory = space.memory
    parents = [
        family
        for family in density.unknown_families()
        if family.distribution.as_poisson and all(end.pure for end in family.bounds)
    ]
    children = [
        family
        for family in density.families
        if family.distribution.as_binomial and family.bounds == UNBOUNDED and family.observed.all()
        if _trials(family)[1].op == "load" and family.value.expr.range.integer
    ]
    if not parents or not children:
        return None
    ours = memory.mask(join([family.cells for family in parents])) & ~read_indirectly(density)
    size_of = np.full(memory.size, -1)  # for each node, the one count that its terms may read
    for family in parents:
        size_of[family.cells] = family.cells
    for family in children:
        size_of[family.cells] = _trials(family)[1].data
    for term in density.terms:
        rows, cells = term.reads()
        ours[cells[cells != size_of[term.owner[rows]]]] = False
    means = [Term(f.owner, _mean(f)) for f in parents]
    means += [Term(f.owner, _trials(f)[0]) for f in children]
    ours[cells_read([*means, *space.needed_by(means)])] = False
    cells = np.flatnonzero(ours)
    if not len(cells):
        return None
    count, node = len(cells), np.cumsum(ours) - 1
    log_rate, nodes, seen = const(0.0), [], []
    for family in (part for f in parents for part in f.where(ours[f.cells])):
        log_rate += summed_by(space, node[family.cells], count, log(_mean(family)))
    for family in (part for f in children for part in f.where(ours[size_of[f.cells]])):
        nodes.append(node[size_of[family.cells]])
        seen.append(memory.value[family.cells])
        log_rate += summed_by(space, nodes[-1], count, log(1 - _trials(family)[0]))
    log_rates, rates, totals, origins = (memory.allocate(count) for _ in range(4))
    terms: list[Term] = [Share(log_rates, log_rate)]
    for term in density.terms:
        touches = np.isin(size_of[term.owner], cells)
        terms += rows_of([term], [~touches])
        for part in rows_of([term], [touches]):
            least = {leaf: const(memory.low[leaf.data]) for leaf in leaves_among(part, ours)}
            terms.append(replace(part, expr=substitute(part.expr, least)))
    table, starts = _table(
        memory.low[cells], memory.high[cells], join(nodes), np.concatenate([[], *seen])
    )
    shared = {"count": count, "table": table, "starts": starts, "rates": rates, "totals": totals}
    shared |= {"origins": origins, "found": memory.allocate(2)}
    return Collapse(
        "summed out",
        "it is a Poisson count seen only through binomials",
        cells,
        rewritten(density, space, cells, terms),
        redraw=[bind(sums.draw_sizes, 80 * count, cells=cells, **shared)],
        clear=[Plate(log_rates, const(0.0))],
        value=[
            Plate(rates, exp(load(log_rates))),
            bind(sums.sum_counts, 450 * count, log_rates=log_rates, **shared),
            Term(cells, log(load(totals))),
        ],
    )


def _mean(family: Family) -> Expr:
    return family.trait(family.distribution.as_poisson)[0]


def _trials(family: Family) -> list[Expr]:
    """Their probability and their number."""
    return family.trait(family.distribution.as_binomial)


def _table(
    low: np.ndarray, high: np.ndarray, nodes: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Binomials that saw nothing change no ratio, and are left out."""
    nodes, seen = nodes[seen > 0], seen[seen > 0]
    sizes = np.bincount(nodes, minlength=len(low))
    starts = starts_of(sizes + 3)
    table = np.empty(starts[-1])
    table[starts[:-1]], table[starts[:-1] + 1], table[starts[:-1] + 2] = low, high, sizes
    table[spans(starts[:-1] + 3, sizes)] = seen[np.argsort(nodes, kind="stable")]
    return table, starts


BINOMIAL_SIZES = Integrating("binomial sizes", _binomial_sizes)
