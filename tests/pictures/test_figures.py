"""Figures for papers, plots on the user's axes, and the report's intervals."""

import re

import numpy as np
import pytest
from scipy import stats

import pybugs

MODEL = """model {
  for (i in 1:N) {
    z[i] ~ dbern(p[i]); logit(p[i]) <- a[site[i]] + b * x[i]
    n[i] ~ dpois(rate); y[i] ~ dnorm(b * x[i], 1)
  }
  for (j in 1:3) { a[j] ~ dnorm(0, 1) }
  b ~ dnorm(0, 4); rate ~ dgamma(1, 1)
}"""
SITES = ["$5 to $x_^", "<b>north</b>", "south"]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=48)
DATA = {"N": 48, "x": X, "site": np.arange(48) % 3 + 1, "y": X / 2 + RANDOM.normal(size=48)}
DATA |= {"z": RANDOM.binomial(1, 0.5, 48), "n": RANDOM.poisson(2, 48)}


def run(model=MODEL, sites=SITES):
    return pybugs.Model(model, DATA, coords={"a": sites}).sample(500, chains=2, seed=1, quiet=True)


@pytest.fixture(scope="module")
def fit():
    return run()


def rows(axes):
    return [label.get_text().replace(r"\$", "$") for label in axes.get_yticklabels()]


def test_a_forest_has_labels_a_reference_and_a_transformation(fit):
    picture = fit.plot.forest("a", transform=np.exp, log=True, reference=1)
    (axes,) = picture.axes
    low, median, high = np.quantile(np.exp(fit["a"]), [0.025, 0.5, 0.975], axis=(0, 1))
    assert rows(axes) == SITES and picture.png()
    np.testing.assert_allclose(axes.lines[0].get_xdata(), median)
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[..., 0].T, [low, high])
    assert (axes.get_xscale(), axes.lines[1].get_xdata()[0]) == ("log", 1)
    figures = [re.findall(r"[\d.]+", text) for text in rows(axes.child_axes[0])]
    np.testing.assert_allclose(np.array(figures, float).T, [median, low, high], atol=0.051)


def test_rows_can_be_renamed(fit):
    assert rows(fit.plot.forest("a[3], b").axes[0]) == ["a[south]", "b"]
    assert rows(fit.plot.forest("a[3], b", labels={"a[3]": "S"}).axes[0]) == ["S", "b"]
    assert rows(fit.plot.forest("b, rate", labels=["$x_^$", 2]).axes[0]) == ["$x_^$", "2"]
    assert fit.plot.forest("b", labels=["$x_^$"]).png()


def test_several_fits_are_matched_by_label_and_may_lack_nodes(fit):
    other = run(MODEL.replace("rate", "mean"), SITES[::-1])
    (axes,) = fit.plot.forest("a, rate", fits={"_one": fit, "two": other}).axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["_one", "two"]
    assert len(axes.lines[0].get_xdata()) == 4
    np.testing.assert_allclose(axes.lines[1].get_xdata(), np.median(other["a"], (0, 1))[::-1])


def test_a_curve_runs_in_order_of_x_inside_its_bands(fit):
    (axes,) = fit.plot.curve("p", "x", observed="z").axes
    (x, y), order = axes.lines[0].get_data(), np.argsort(X)
    np.testing.assert_allclose([x, y], [X[order], np.median(fit["p"], (0, 1))[order]])
    band = axes.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(
        np.unique(band[band[:, 0] == X[0], 1]), np.quantile(fit["p[1]"], [0.025, 0.975])
    )
    np.testing.assert_array_equal(axes.lines[1].get_data(), [X, DATA["z"]])


def test_the_prior_is_drawn_at_its_true_height(fit):
    x, y = fit.plot.prior_posterior("b").axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x, 0, 0.5), atol=0.05)


def test_checks_suit_the_data(fit):
    labels = [axes.get_xlabel() + axes.get_ylabel() for axes in fit.plot.predictive("z,n,y").axes]
    assert "ones" in labels[0] and "probability" in labels[1]
    assert "root scale" in labels[2] and "at or below" in labels[4]
    bars = fit.plot.rootogram("n").axes[0].patches
    assert [bar.get_height() for bar in bars] == list(np.bincount(DATA["n"], minlength=len(bars)))
    predicted, seen = fit.plot.calibration("z").axes[0].lines[1].get_data()
    assert seen.mean() == pytest.approx(DATA["z"].mean())
    assert predicted.mean() == pytest.approx(fit["p"].mean(), abs=4 * 0.5 / np.sqrt(48 * 300))


def test_censored_times_get_survival_curves():
    text = "for (i in 1:4) { t[i] ~ dexp(r) C(limit[i], ) }; r ~ dgamma(1, 1)"
    data = {"t": [1, None, 3, 4], "limit": [0, 2, 0, 0]}
    plot = pybugs.run(text, data, draws=100, seed=1, quiet=True).plot
    for picture in (plot.survival(), plot.predictive()):
        (seen,) = (line for line in picture.axes[0].lines if line.get_label() == "observed")
        np.testing.assert_allclose(seen.get_ydata(), [1, 0.75, 0.375, 0, 0])


def test_bgr_ends_at_the_ratio_of_widths(fit):
    later = fit["b"][:, 250:]
    pooled, within = (np.diff(np.quantile(later, [0.1, 0.9], axis), axis=0) for axis in (None, 1))
    ratio = fit.plot.bgr("b").axes[0].lines[0].get_ydata()[-1]
    assert ratio == pytest.approx(pooled[0] / within.mean())


ONE_PANEL = "trace density rank autocorrelation bgr forest caterpillar prior_posterior calibration"


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        *((kind, (1, 1)) for kind in [*ONE_PANEL.split(), "graph"]),
        ("rootogram", (1, 1)), ("__call__", (1, 2)), ("predictive", (1, 2)), ("pairs", (2, 2)),
    ],
)  # fmt: skip
def test_a_plot_goes_on_the_axes_given(fit, pyplot, kind, shape):
    figure, given = pyplot.subplots(*shape)
    assert getattr(fit.plot, kind)(ax=given) is given
    assert figure.axes[0].has_data() and pyplot.get_fignums() == [figure.number]


def test_plots_are_pyplots_and_the_report_leaves_none(fit, pyplot, tmp_path):
    page = fit.report(tmp_path / "a.html").read_text()
    assert not pyplot.get_fignums()
    assert fit.plot.trace() is pyplot.gcf()
    assert "a[&lt;b&gt;north&lt;/b&gt;]" in page and "<b>north" not in page
    opening, folded = re.search(r"(?s)<h2>Estimates(.*?)<details>(.*?)</details>", page).groups()
    assert (opening.count("<svg>"), folded.count("<svg>")) == (5, 48)
    shown = re.search(r"<td>b</td><td>(.*?)</td><td>(.*?) to (.*?)</td>", opening).groups()
    exact = np.quantile(fit["b"], [0.5, 0.025, 0.975])
    np.testing.assert_allclose(np.array(shown, float), exact, atol=0.0051)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.forest("a", labels=["x"]), "1 labels for 3 rows"),
        (lambda plot: plot.forest("a", log=True), "transform=np.exp"),
        (lambda plot: plot.forest("a", transform="exp"), "a function"),
        (lambda plot: plot.forest("a", fits=[plot.fit]), "a name for each"),
        (lambda plot: plot.forest("rates"), "did you mean rate"),
        (lambda plot: plot.curve("b"), "vector"),
        (lambda plot: plot.curve("p", [1, 2]), "2 values for 48 points"),
        (lambda plot: plot.curve("p", "p"), "fixed by the data"),
        (lambda plot: plot.rootogram("y"), "for counts"),
        (lambda plot: plot.survival(), "censored"),
        (lambda plot: plot.trace("a", ax=[]), "3 panels"),
        (lambda plot: plot.trace("a", ax="left"), "matplotlib axes"),
    ],
)
def test_a_refusal_leaves_no_figure(fit, pyplot, draw, message):
    with pytest.raises(pybugs.BugsError, match=message):
        draw(fit.plot)
    assert not pyplot.get_fignums()


def test_arrows_that_bend_around_a_long_chain_stay_on_the_page():
    chain = "; ".join(f"x{k} ~ dnorm(x{k - 1} + x0, 1)" for k in range(1, 9))
    picture = pybugs.Model(f"x0 ~ dnorm(0, 1); {chain}").draw()
    picture.png()
    for patch in picture.axes[0].patches:
        assert all(picture.bbox.contains(*xy) for xy in patch.get_window_extent().corners())
