"""CODA files as JAGS writes them, which R's `coda::read.coda` opens."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pybugs.data.writing import r_numbers
from pybugs.engine.settings import Settings
from pybugs.errors import BugsError
from pybugs.results.files import atomic


@dataclass(frozen=True)
class Series:
    """A node's chain × draw values, the first from iteration `first` and then every `thin`."""

    label: str
    draws: np.ndarray
    first: int
    thin: int


def nodes_by_column(nodes: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """The nodes of one variable, first index fastest."""

    def last_index_first(label: str) -> list[int]:
        return [int(index) for index in label.partition("[")[2][:-1].split(",")[::-1] if index]

    return ((label, nodes[label]) for label in sorted(nodes, key=last_index_first))


def write_coda(
    variables: Iterable[Mapping[str, np.ndarray]], settings: Settings, stem: str | os.PathLike[str]
) -> list[Path]:
    first, thin = settings.warmup + 1, settings.thin
    series = [Series(*node, first, thin) for nodes in variables for node in nodes_by_column(nodes)]
    if not series:
        raise BugsError("the fit has no stored draws to write; name the variables with monitor")
    return write_series(series, os.fspath(stem))


def write_series(series: Sequence[Series], stem: str, first: int = 1) -> list[Path]:
    """Chains are numbered from `first`. Chain 0 pools the others, and has an index of its own."""
    ends = np.cumsum([one.draws.shape[1] for one in series]).tolist()
    index = (f"{x.label} {start + 1} {end}\n" for x, start, end in zip(series, [0, *ends], ends))
    chains = {f"chain{k + first}": _chain_text(series, k) for k in range(len(series[0].draws))}
    return _write({"index" if first else "index0": index, **chains}, stem)


def write_tables(rows: Sequence[tuple[str, np.ndarray]], stem: str, first: int = 1) -> list[Path]:
    """Write STEMtable1.txt, ... from labels that have one figure for each chain."""
    tables = {
        f"table{k + first}": [f"{label} {r_numbers(str(figures[k]))}\n" for label, figures in rows]
        for k in range(len(rows[0][1]))
    }
    return _write(tables, stem)


def _chain_text(series: Sequence[Series], chain: int) -> Iterator[str]:
    templates: dict[range, str] = {}
    for one in series:
        values = one.draws[chain].tolist()
        iterations = range(one.first, one.first + len(values) * one.thin, one.thin)
        if iterations not in templates:
            templates[iterations] = "".join(f"{iteration}  %.15g\n" for iteration in iterations)
        yield r_numbers(templates[iterations] % tuple(values))


def _write(texts: Mapping[str, Iterable[str]], stem: str) -> list[Path]:
    """No file replaces an old one until all are written, since an index must fit its chains."""
    paths = [Path(f"{stem}{part}.txt") for part in texts]
    with ExitStack() as stack:
        for path, pieces in zip(paths, texts.values()):
            file = stack.enter_context(atomic(path))
            file.writelines(piece.encode() for piece in pieces)
            file.flush()
    return paths
