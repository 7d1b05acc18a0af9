"""Plots, the drawing of the graph, and the report."""

import html
import os
import random
import re
import shutil
import subprocess

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner

import pybugs
from pybugs.cli import main
from pybugs.pictures.layout import lay_out
from pybugs.pictures.plots import Plots

pytest.importorskip("matplotlib")

MARKUP = "</pre><script>document.title = 'ran'</script><img src=x> & $x$"
MODEL = f"""model {{ # {MARKUP}
  for (i in 1:N) {{
    a[i] ~ dnorm(mu, 1)
    for (j in 1:2) {{ m[i, j] <- a[i] + x[j]; y[i, j] ~ dnorm(m[i, j], 4) }}
  }}
  mu ~ dnorm(0, 0.1)
  k ~ dbin(0.3, 4)
}}"""
DATA = {"N": 3, "x": [0, 1], "y": [[1, 2], [0, None], [3, 4]]}


@pytest.fixture(scope="module")
def fit():
    return pybugs.run(MODEL, DATA, draws=2400, chains=2, seed=1, criteria=True, quiet=True)


@pytest.mark.parametrize("kind", ["trace", "density", "rank", "autocorrelation", "bgr"])
def test_a_panel_for_each_node(fit, kind):
    picture = getattr(fit.plot, kind)(["k", "a[2:3]"])
    assert [axes.get_title() for axes in picture.axes] == ["k", "a[2]", "a[3]"]
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_small_unknowns_come_first_and_omissions_are_stated(fit):
    picture = fit.plot.trace(most=3)
    assert [axes.get_title() for axes in picture.axes] == ["k", "mu", "a[1]"]
    assert "first 3 nodes" in picture.get_supxlabel()


def test_a_long_trace_keeps_its_extremes(fit):
    shown = fit.plot.trace("mu").axes[0].lines[1].get_ydata()
    assert len(shown) < fit.length
    assert (shown.min(), shown.max()) == (fit["mu"][1].min(), fit["mu"][1].max())


def test_densities_and_probabilities_add_up(fit):
    smooth, bars = fit.plot.density(["mu", "k"]).axes
    x, y = smooth.lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(x * y, x) == pytest.approx(fit["mu"][0].mean(), abs=0.02)
    assert bars.patches[0].get_height() == (fit["k"][0] == 0).mean()


def test_caterpillar_and_pairs(fit):
    (axes,) = fit.plot.caterpillar("a", sort=True).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a[2]", "a[1]", "a[3]"]
    np.testing.assert_allclose(axes.lines[0].get_xdata(), np.sort(np.median(fit["a"], (0, 1))))
    assert len(fit.plot.pairs("a").axes) == 6


def test_the_predictive_check_shows_the_observed_cells(fit):
    _, cells = fit.plot.predictive().axes
    assert sorted(cells.lines[0].get_ydata()) == [0, 1, 2, 3, 4]


@pytest.mark.filterwarnings("error")
def test_awkward_draws_can_be_drawn():
    text = "model { g ~ dgamma(0.001, 0.001); big <- 1 / g; l <- log(g); same <- 0 * step(g) }"
    odd = pybugs.run(text, draws=50, chains=1, seed=1, quiet=True)
    for kind in ["density", "trace", "rank", "autocorrelation", "forest", "prior_posterior"]:
        assert getattr(odd.plot, kind)(["g", "big", "l", "same"]).png()


def test_refusals(fit):
    with pytest.raises(pybugs.BugsError, match="did you mean mu"):
        fit.plot.trace("Mu")
    with pytest.raises(pybugs.BugsError, match="no varying nodes"):
        pybugs.run("model { a <- 1 }").plot.trace()


def test_the_graph_has_roles_and_plates(fit):
    from pybugs.pictures.drawing import kinds_and_plates

    kinds, plates = kinds_and_plates(fit.model.graph)
    assert [kinds[name] for name in "yamx"] == ["observed", "unknown", "computed", "constant"]
    assert [plates[name] for name in ("mu", "a", "x")] == [set(), {"i in 1:N"}, {"j in 1:2"}]
    texts = {text.get_text() for text in fit.plot.graph().axes[0].texts}
    assert texts == {*kinds, "i in 1:N", "j in 1:2"}


@pytest.mark.parametrize("seed", range(25))
def test_a_variable_lies_in_its_own_plates_and_no_others(seed):
    rng = random.Random(seed)
    graph = nx.relabel_nodes(nx.gnp_random_graph(12, 0.15, seed, directed=True), str)
    plates = {name: frozenset(rng.sample("ijkl", rng.randint(0, 3))) for name in graph}
    points, boxes = lay_out(graph, plates)
    for name, (x, y) in points.items():
        around = {b.label for b in boxes if b.left < x < b.right and b.top < y < b.bottom}
        assert around == plates[name]
        beside = [other for key, (other, row) in points.items() if row == y and key != name]
        assert all(abs(x - other) > 0.99 for other in beside)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    saved = tmp_path_factory.mktemp("report") / "fit.nc"
    fit.save(saved)
    result = CliRunner().invoke(main, ["report", str(saved)])
    assert result.exit_code == 0, result.output
    return saved.with_suffix(".html")


def test_the_report_is_whole_and_self_contained(page):
    text = page.read_text()
    assert re.findall("<h2>(.*?)</h2>", text) == [
        "Estimates", "Model", "Graph", "Diagnostics", "Priors", "Predictions", "Criteria",
    ]  # fmt: skip
    assert "Left out" not in text
    assert "waic" in text
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', text)) == {"#", "data:"}


def test_a_report_leaves_out_only_what_does_not_apply(tmp_path):
    text = pybugs.run("model { a <- 7 }").report(tmp_path / "a.html").read_text()
    assert "Left out: there are no varying nodes" in text
    assert ">7</td>" in text


def test_the_report_and_the_json_say_what_was_searched_and_found(tmp_path):
    text = "model { x ~ dnorm(0.25, 1)  y ~ dnorm(x * x, 4) }"
    fit = pybugs.run(text, {"y": 4}, draws=200, seed=1, quiet=True)
    page = fit.report(tmp_path / "a.html", criteria=False).read_text()
    assert "climbs from wide starts" in page and "It found 2 modes" in page
    (mode,) = fit.as_dict()["search"]["modes"]
    assert mode["share"] == pytest.approx(0.27, abs=0.05) and mode["markers"][0]["label"] == "x"


def test_a_report_shows_the_nodes_that_did_not_converge(tmp_path, monkeypatch):
    text = """model {
      for (i in 1:8) { a[i] ~ dnorm(0, 1) }
      for (i in 1:9) { z[i] ~ dnorm(0, 1.0E-6) }
      y ~ dnorm(z[9] * z[9], 1)
    }"""
    starts = [{"z": [0] * 8 + [side]} for side in (-100, 100)]
    model = pybugs.Model(text, {"y": 1e4})  # single moves cannot jump between its modes
    split = model.sample(500, chains=2, inits=starts, sampler="gibbs", seed=1, quiet=True)
    plotted, rank = [], Plots.rank
    monkeypatch.setattr(
        Plots, "rank", lambda self, nodes: plotted.extend(nodes) or rank(self, nodes)
    )
    page = split.report(tmp_path / "a.html", criteria=False).read_text()
    assert "NOT CONVERGED" in page
    assert plotted[0] == "z[9]"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_users_text_stays_text(page, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=120)
    assert "<title>model</title>" in done.stdout
    assert "<script" not in done.stdout
    assert done.stdout.count("<img ") == done.stdout.count("<figure>") == 7
    assert html.unescape(re.search("(?s)<pre>(.*?)</pre>", done.stdout)[1]) == MODEL
