"""The report's table of estimates, in HTML. Each row draws its interval, and long arrays fold."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from itertools import groupby

import numpy as np

from pybugs.pictures.estimates import decimals, rounded
from pybugs.results.convergence import LARGEST_RHAT
from pybugs.results.table import figure

MOST_OPEN, MOST_ROWS = 12, 1000  # of one variable
FULL_TABLE = 40  # rows, beyond which short arrays fold too
HEADER = ["", "median", "95% interval", "", "mean", "sd", "mcse", "ess_bulk", "ess_tail", "rhat"]
STYLE = """
.estimates { width: 100%; font-size: .9rem; white-space: nowrap }
.estimates :is(th, td) { padding: .1rem .5rem }
.estimates tr > :nth-child(4) { width: 20%; min-width: 7rem }
.estimates td:nth-child(n+5) { color: #666 }
.estimates .doubtful td:last-child { color: #c75b12; font-weight: bold }
svg { display: block; width: 100%; height: 1.2rem; overflow: visible; stroke: #1f77b4 }
svg circle { fill: white; stroke-width: 1.5 }
"""

type Row = Mapping[str, float]


def folded(title: str, about: str, html: str) -> str:
    """What opens on a click, with no script."""
    return f"<details><summary><b>{escape(title)}</b> {escape(about)}</summary>{html}</details>\n"


def by_variable(labels: Iterable[str]) -> list[tuple[str, list[str]]]:
    return [(name, list(own)) for name, own in groupby(labels, lambda x: x.partition("[")[0])]


def estimates_table(summary: Mapping[str, Row], named: Callable[[str], str]) -> str:
    """Scalars and short arrays in one table, and then each array that is long or constant."""
    shown: list[str] = []
    parts = []
    variables = sorted(by_variable(summary), key=lambda variable: len(variable[1]) > 1)
    varies = {name: any(summary[x]["sd"] != 0 for x in labels) for name, labels in variables}
    for name, labels in variables:
        rows = _rows({named(label): summary[label] for label in labels[:MOST_ROWS]})
        short = len(rows) == 1 or len(rows) <= min(MOST_OPEN, FULL_TABLE - len(shown))
        if short and (varies[name] or not any(varies.values())):
            shown += rows
            continue
        left = len(labels) - MOST_ROWS
        more = f'<p class="note">{left:,} more are in the fit\'s summary.</p>' if left > 0 else ""
        parts.append(folded(name, _in_brief([summary[x] for x in labels]), _table(rows) + more))
    return (_table(shown) if shown else "") + "".join(parts)


def _table(rows: Sequence[str]) -> str:
    header = "".join(f"<th>{title}</th>" for title in HEADER)
    return f'<table class="estimates"><tr>{header}</tr>\n{"".join(rows)}</table>\n'


def _in_brief(rows: Sequence[Row]) -> str:
    means, rhats = np.transpose([(row["mean"], row["rhat"]) for row in rows])
    count = f"{len(rows):,} nodes" if len(rows) > 1 else "1 node"
    if all(row["sd"] == 0 for row in rows):
        return f"{count}, constant"
    low, high, worst = np.fmin.reduce(means), np.fmax.reduce(means), np.fmax.reduce(rhats)
    mixing = "" if math.isnan(worst) else f"; R-hat up to {worst:.3f}"
    return f"{count}, with means from {figure(low, 3)} to {figure(high, 3)}{mixing}"


def _rows(rows: Mapping[str, Row]) -> list[str]:
    """The nodes of a variable share a scale, which takes in 0 unless that would squeeze them."""
    ends = [row[key] for row in rows.values() for key in ("q2.5", "q97.5")]
    ends = list(filter(math.isfinite, ends)) or [0]
    low, high = min(ends), max(ends)
    if len(rows) == 1 or max(low, -high) < high - low:
        low, high = min(low, 0), max(high, 0)
    return [_row(label, row, low, high) for label, row in rows.items()]


def _row(label: str, row: Row, low: float, high: float) -> str:
    interval, rhat = (row["q50"], row["q2.5"], row["q97.5"]), row["rhat"]
    if row["sd"] == 0:
        cells = [figure(row["mean"]), *[""] * (len(HEADER) - 2)]
    else:
        median, first, last, mean = rounded([*interval, row["mean"]], decimals(*interval))
        cells = ["-", "-", ""]  # a running summary has no quantiles
        if not math.isnan(interval[0]):
            cells = [median, f"{first} to {last}", _bar(*interval, low, high)]
        cells += [mean, figure(row["sd"], 3), figure(row["mcse"], 2)]
        cells += [figure(np.round(row[key])) for key in ("ess_bulk", "ess_tail")]
        cells.append(f"{rhat:.3f}" if rhat < 100 else figure(rhat, 2))
    opening = '<tr class="doubtful">' if rhat >= LARGEST_RHAT else "<tr>"
    return f"{opening}<td>{'</td><td>'.join([escape(label), *cells])}</td></tr>\n"


def _bar(median: float, first: float, last: float, low: float, high: float) -> str:
    if low == high or not math.isfinite(last - first):
        return ""
    dot, start, end, zero = (f"{(x - low) / (high - low):.1%}" for x in (median, first, last, 0))
    axis = f'<line x1="{zero}" x2="{zero}" y2="100%" stroke="#999"/>' if low <= 0 <= high else ""
    line = f'<line x1="{start}" x2="{end}" y1="50%" y2="50%" stroke-width="2"/>'
    return f'<svg>{axis}{line}<circle cx="{dot}" cy="50%" r="3"/></svg>'
