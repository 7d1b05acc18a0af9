"""`x[t - 1:3]` is `x[(t - 1):3]` in BUGS and `x[t - (1:3)]` in JAGS. A program gets one reading."""

from collections.abc import Mapping, Sequence

import numpy as np

from pybugs.algebra.memory import UNDEFINED
from pybugs.errors import BugsError
from pybugs.graph.assembly import graph_as_read
from pybugs.graph.graph import Graph
from pybugs.graph.scope import IndexVector
from pybugs.syntax import Doubt, Text

type Built = tuple[Graph, dict[str, np.ndarray]]


def graph_of(
    text: Text, data: Mapping[str, np.ndarray], *, seed: int = 0, deviance: bool = False
) -> Built:
    """The graph, and the data together with the results of the data block.

    `seed` is for a data block that simulates. `deviance` asks for the variable of that name.
    """
    if text.as_jags is None:
        return graph_as_read(text, data, seed=seed, deviance=deviance)

    def attempt(reading: Text) -> Built | BugsError:
        try:
            return graph_as_read(reading, data, seed=seed, deviance=deviance)
        except BugsError as error:
            return error

    bugs, jags = attempt(text), attempt(text.as_jags)
    if isinstance(bugs, BugsError):
        if isinstance(jags, BugsError):
            raise jags if text.dialect == "JAGS" else bugs
        chosen = jags
    elif isinstance(jags, BugsError):
        _refuse_if_mostly_empty(text, bugs[0], jags)
        chosen = bugs
    else:
        chosen = jags if _prefers_jags(text, bugs[0], jags[0]) else bugs
    if text.dialect == ("BUGS" if chosen is jags else "JAGS"):
        _warn(chosen[0], text.doubts, as_jags=chosen is jags)
    return chosen


def _warn(graph: Graph, doubts: Sequence[Doubt], as_jags: bool) -> None:
    graph.scope.warnings[:0] = [
        f"{doubt.place}: read as {doubt.jags}, as in JAGS; BUGS would read {doubt.bugs}"
        if as_jags
        else f"{doubt.place}: read as {doubt.bugs}, as in BUGS; JAGS would read {doubt.jags}"
        for doubt in doubts
    ]


def _index(graph: Graph, doubt: Doubt) -> IndexVector:
    return graph.scope.index_vectors.get(doubt.place, IndexVector())


def _refuse_if_mostly_empty(text: Text, bugs: Graph, error: BugsError) -> None:
    """A slip in a JAGS program must not turn it into a BUGS program that sums nothing.

    One like `x[1:j-1]`, which is empty only at first, stands.
    """
    for doubt in text.doubts:
        if _index(bugs, doubt).empty_share > 0.5 and text.dialect != "BUGS":
            other = f"{doubt.place.text} is read as {doubt.jags}, since {doubt.bugs} would be empty"
            raise BugsError(f"{error.reason} ({other})", error.place, error.note)


def _prefers_jags(text: Text, bugs: Graph, jags: Graph) -> bool:
    """Between two readings that both make a model."""
    indices = {d: (_index(bugs, d), _index(jags, d)) for d in text.doubts if not d.in_header}
    bugs_empties = any(ours.empty_share > other.empty_share for ours, other in indices.values())
    jags_empties = any(ours.empty_share < other.empty_share for ours, other in indices.values())
    if bugs_empties != jags_empties:
        return bugs_empties
    if text.dialect:
        return text.dialect == "JAGS"
    differing = [doubt for doubt, (ours, other) in indices.items() if ours != other]
    # A loop over 1:n+m that leaves the first m cells undefined in JAGS was written for BUGS.
    if differing and _holes(jags) <= _holes(bugs):
        doubt = differing[0]
        meanings = f"{doubt.place.text} means {doubt.bugs} in BUGS and {doubt.jags} in JAGS"
        raise BugsError(f"{meanings}, and both fit here; write the one that you mean", doubt.place)
    _warn(bugs, [d for d in text.doubts if d.in_header or d in differing], as_jags=False)
    return False


def _holes(graph: Graph) -> int:
    return int(np.count_nonzero(graph.memory.kind == UNDEFINED))
