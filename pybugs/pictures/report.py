"""One self-contained HTML page about a fit. It has no script and fetches nothing."""

import base64
from collections.abc import Callable
from html import escape
from itertools import islice
from pathlib import Path

from pybugs.criteria.figures import criteria_of
from pybugs.criteria.selection import selection_of
from pybugs.criteria.sensitivity import sensitivity_of
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.pictures import intervals
from pybugs.pictures.picture import Picture
from pybugs.pictures.plots import Plots
from pybugs.results.files import atomic, check_writable
from pybugs.results.mixing import LARGEST_RHAT

PLOTTED, MOST_UNFOLDED_LINES, WIDEST_INCHES = 6, 60, 12
BGR = "Widths of 80% intervals, which should settle, and their ratio, which should reach 1."
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { border-bottom: 1px solid #ddd; margin-top: 2.2rem }
nav a { margin-right: 1rem }
pre { background: #f6f7f9; padding: 1rem; overflow-x: auto; tab-size: 2 }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #eee }
tr > :first-child { text-align: left }
figure { margin: 1.2rem 0 }
figcaption, .note { color: #666; font-size: .9rem }
details { border-bottom: 1px solid #eee }
summary { cursor: pointer; padding: .3rem .4rem; color: #666; font-size: .9rem }
summary b { color: #222; margin-right: .6rem }
details > table { margin-bottom: 1rem }
#priors :is(table, p) { font-size: .9rem }
#priors table { white-space: nowrap }
#priors :is(th, td) { padding: .1rem .5rem }
img { max-width: 100% }
label img { cursor: zoom-in }
:checked + img { max-width: none; cursor: zoom-out }
.good, .bad { padding: .5rem 1rem; border-left: 4px solid; white-space: pre-wrap }
.good { background: #eef8ee; border-color: #2e7d32 }
.bad { background: #fdf1e7; border-color: #c75b12 }
"""


def write_report(fit: Draws, path: Path, criteria: bool) -> Path:
    check_writable(path)
    page = _page(fit, criteria)
    with atomic(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _page(fit: Draws, criteria: bool) -> str:
    source, plot = fit.model.text.source, Plots(fit, in_pyplot=False)
    sections: dict[str, Callable[[], str]] = {
        "Estimates": lambda: _estimates(fit),
        "Model": lambda: _text(source.text.strip()),
        "Graph": lambda: _figure(
            plot.graph(),
            "Shaded: observed. White: unknown. Dashed: computed. Rectangles: constants.",
        ),
        "Diagnostics": lambda: _diagnostics(fit, plot),
    }
    if criteria:
        sections["Priors"] = lambda: _priors(fit, plot)
        sections["Predictions"] = lambda: _figure(plot.predictive(), "Data and their replicates.")
        sections["Criteria"] = lambda: criteria_of(fit)._repr_html_()
    title = escape(Path(source.name).name)
    links = "".join(f'<a href="#{name.lower()}">{name}</a>' for name in sections)
    body = "\n".join(_section(name, content) for name, content in sections.items())
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title><style>{STYLE}{intervals.STYLE}</style></head>\n"
        f"<body><h1>{title}</h1>\n{_verdict(fit)}\n<nav>{links}</nav>\n{body}\n</body></html>\n"
    )


def _verdict(fit: Draws) -> str:
    verdict = ("good" if fit.converged else "bad", fit.verdict)
    notices = [verdict, *(("bad", warning) for warning in fit.warnings)]
    shown = "".join(f'<p class="{kind}">{escape(text)}</p>' for kind, text in notices)
    search = "<br>".join(map(escape, fit.record.findings.in_words()))
    return f'<p>{fit.record.in_brief}</p>{shown}<p class="note">{search}</p>'


def _estimates(fit: Draws) -> str:
    html, selection = intervals.estimates_table(fit.summary(), fit.label), selection_of(fit)
    html += '<p class="note">Each variable is drawn to its own scale. A grey line marks 0.</p>'
    return html if selection is None else html + selection._repr_html_()


def _text(program: str) -> str:
    html, lines = f"<pre>{escape(program)}</pre>", program.count("\n") + 1
    return (
        intervals.folded("Text", f"{lines:,} lines", html) if lines > MOST_UNFOLDED_LINES else html
    )


def _priors(fit: Draws, plot: Plots) -> str:
    """A long array is folded, and the picture begins with the nodes that have a finding."""
    found = sensitivity_of(fit, None, None)
    shown, folds, findings = [], "", found.findings
    for name, labels in intervals.by_variable(found):
        if len(labels) <= intervals.MOST_OPEN:
            shown += labels
        else:
            about = f"{len(labels):,} nodes, {sum(x in findings for x in labels):,} with a finding"
            folds += intervals.folded(name, about, found.table(labels)._repr_html_())
    plotted = sorted(found, key=lambda label: label not in findings)[:PLOTTED]
    return (
        "".join(f'<p class="bad">{escape(warning)}</p>' for warning in found.warnings)
        + (found.table(shown)._repr_html_() if shown else "")
        + folds
        + f'<p class="note">{"<br>".join(map(escape, found.notes))}</p>'
        + _figure(plot.prior_posterior(plotted), "A vague prior is drawn near the posterior only.")
    )


def _diagnostics(fit: Draws, plot: Plots) -> str:
    """The usual nodes, after those that mix worst, which a reader most needs to see."""
    stored = set(fit.names)
    rhats = {x: row["rhat"] for x, row in fit.summary().items() if x.partition("[")[0] in stored}
    doubtful = [label for label, rhat in rhats.items() if rhat >= LARGEST_RHAT]
    worst = sorted(doubtful, key=lambda label: -rhats[label])[: PLOTTED // 2]
    usual = [label for label, _ in islice(plot.varying(), PLOTTED)]
    nodes = list(dict.fromkeys([*worst, *usual]))[:PLOTTED]
    which = f"{len(nodes)} nodes" + (", those with the largest R-hat first" if worst else "")
    autocorrelation = _figure(plot.autocorrelation(nodes), "Autocorrelation within each chain.")
    return (
        _figure(plot(nodes, PLOTTED), f"Traces and densities of {which}; a colour is a chain.")
        + _figure(plot.rank(nodes), "Ranks, which are flat where the chains agree.")
        + intervals.folded("Autocorrelation", "", autocorrelation)
        + (
            intervals.folded("Brooks-Gelman-Rubin", "", _figure(plot.bgr(nodes), BGR))
            if fit.chains > 1
            else ""
        )
    )


def _section(name: str, content: Callable[[], str]) -> str:
    try:
        html = content()
    except BugsError as error:  # one part that does not apply should not cost the page
        html = f'<p class="note">Left out: {escape(error.reason)}.</p>'
    return f'<section id="{name.lower()}"><h2>{name}</h2>\n{html}</section>'


def _figure(picture: Picture, caption: str) -> str:
    encoded = base64.b64encode(picture.png()).decode()
    image = f'<img alt="{caption}" src="data:image/png;base64,{encoded}">'
    if picture.get_figwidth() > WIDEST_INCHES:
        image = f'<label><input type="checkbox" hidden>{image}</label>'
        caption += " A click shows it at full size."
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
