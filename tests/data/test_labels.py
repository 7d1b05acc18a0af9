"""Levels, dimnames and coords follow the indices, and a level keeps its number."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pybugs
from pybugs import BugsError, Model

SITES = """model {
  for (i in 1:length(y)) { y[i] ~ dnorm(a[site[i]], 100) }
  for (j in 1:max(site[])) { a[j] ~ dnorm(0, 0.001); twice[j] <- 2 * a[j]; other[j] ~ dnorm(0, 1) }
}"""
HEIGHTS = "for (i in 1:3) { h[i] <- height[site[i]] }"
NAMES, Y = ["south", "north", "West", "north"], [1.0, 2.0, 3.0, 2.0]
ORDER = ["West", "south", "north"]


def sampled(model):
    return model.sample(100, warmup=50, chains=2, seed=1, quiet=True)


def axes(model):
    return model.recipe.labels.axes


@pytest.fixture(scope="module")
def fit():
    return sampled(Model(SITES, {"site": NAMES, "y": Y}))


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"site": pd.Categorical(NAMES, ORDER), "y": Y}),
        pl.DataFrame({"site": pl.Series(NAMES, dtype=pl.Enum(ORDER)), "y": Y}),
        'list(y = c(1,2,3,2), site = structure(c(2L,3L,1L,3L), levels = c("West","south","north"),'
        ' class = "factor"))',
    ],
)
def test_a_factor_keeps_its_order(data, tmp_path):
    if isinstance(data, str):
        (tmp_path / "data").write_text(data)
        data = tmp_path / "data"
    model = Model(SITES, data)
    assert axes(model) == {"a": [ORDER], "twice": [ORDER]}
    assert model.data["site"].tolist() == [2, 3, 1, 3]


@pytest.mark.parametrize("kind", ["csv", "pandas", "polars", "R"])
def test_text_that_is_an_index_gets_sorted_levels(kind, tmp_path):
    data = pd.DataFrame({"site": NAMES, "y": Y})
    if kind == "polars":
        data = pl.DataFrame({"site": pl.Series(NAMES, dtype=pl.Categorical), "y": Y})
    elif kind != "pandas":
        in_r = f"list(y = c(1,2,3,2), site = c{tuple(NAMES)})"
        (tmp_path / "data").write_text(data.to_csv(index=False) if kind == "csv" else in_r)
        data = tmp_path / "data"
    model = Model(SITES, data)
    assert axes(model)["a"] == [["north", "south", "West"]]
    assert model.data["site"].tolist() == [2, 1, 3, 1]


def test_text_is_refused_in_arithmetic_and_among_numbers():
    with pytest.raises(BugsError, match="holds the text"):
        Model(SITES.replace("a[site[i]]", "a[site[i]] + site[i]"), {"site": NAMES, "y": Y})
    with pytest.raises(BugsError, match="holds the text 'x'"):
        Model(SITES, {"site": ["1", "2", "x", "2"], "y": Y})


def test_a_label_is_an_index(fit):
    assert fit["a[West]"].mean() == pytest.approx(3, abs=0.05)
    for name in ("a[3]", "a['West']", 'a[ "West" ]'):
        assert np.array_equal(fit[name], fit["a[West]"])
    assert fit.summary()["a[West]"] == fit.summary()["a[3]"]
    assert [fit.label(node) for node in ("twice[1]", "other[1]")] == ["twice[north]", "other[1]"]
    assert "a[south]" in repr(fit) and "a[2]" in fit.as_dict()["summary"]
    with pytest.raises(BugsError, match=r"no label nort.*north"):
        fit["a[nort]"]


def test_labels_are_saved_and_reach_arviz(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pybugs.load(tmp_path / "fit.nc")
    assert loaded.coords == fit.coords
    assert np.array_equal(loaded.to_arviz().posterior["a"].sel(a_dim_0="West"), fit["a[3]"])


@pytest.mark.parametrize("wrap", [list, pd.Categorical])
def test_with_data_keeps_each_level_where_it_was(fit, wrap):
    model = fit.model.with_data({"site": wrap(["West", "east"]), "y": [3, 4]})
    assert axes(model)["a"] == [["north", "south", "West", "east"]]
    assert model.data["site"].tolist() == [3, 4]


def test_a_size_that_is_too_small_for_the_levels():
    model = Model(SITES.replace("max(site[])", "J"), {"site": NAMES, "y": Y, "J": 3})
    with pytest.raises(BugsError, match="site has 3 levels, of which this is 'West'"):
        model.with_data({"site": ["West"], "y": [1], "J": 1})


def test_levels_that_look_like_numbers():
    model = Model(SITES, {"site": pd.Categorical(["2001", "2003"]), "y": [1, 2]})
    assert model.with_data({"site": [2003, 2005]}).data["site"].tolist() == [2, 3]
    assert model.with_data({"site": [2, 1]}).data["site"].tolist() == [2, 1]
    assert model.recipe.labels.named("a[2]") == 'a["2003"]'
    assert model.recipe.labels.numbered("a[2003]") == "a[2]"


def test_columns_that_index_one_array_share_levels(tmp_path):
    text = (
        "for (i in 1:2) { y[i] ~ dnorm(a[%s] - a[%s], 1) }; for (j in 1:3) { a[j] ~ dnorm(0, 1) }"
    )
    data = Model(text % ("p[i]", "q[i]"), {"p": ["b", "c"], "q": ["a", "b"], "y": [1, 2]}).data
    assert (data["p"].tolist(), data["q"].tolist()) == ([2, 3], [1, 2])
    (tmp_path / "arms.csv").write_text("t[,1],t[,2],y\nb,a,1\nc,b,2\n")
    data = Model(text % ("t[i, 1]", "t[i, 2]"), tmp_path / "arms.csv").data
    assert data["t"].tolist() == [[2, 1], [3, 2]]


def test_data_by_level_are_matched_by_name_or_refused():
    sites, heights = {"site": ["b", "c", "a"]}, {"c": 3, "a": 1, "b": 2}
    table = pd.DataFrame({"name": [*heights], "height": heights.values()})
    factor = {"site": pd.Categorical(sites["site"])}
    for data in (
        [sites, table],
        *([one, {"height": pd.Series(heights)}] for one in (sites, factor)),
    ):
        assert sampled(Model(HEIGHTS, data))["h"].ravel().tolist() == [2, 3, 1]
    with pytest.raises(BugsError, match="does not say which is which"):
        Model(HEIGHTS, sites | {"height": [3, 1, 2]})
    model = Model(HEIGHTS, sites | {"height": [3, 1, 2]}, coords={"site": [*heights]})
    assert sampled(model)["h"].ravel().tolist() == [2, 3, 1]


def test_dimnames_and_coords(tmp_path):
    text = "for (i in 1:2) { y[i] ~ dnorm(inprod(X[i,], b[]), 1) }"
    text += "for (k in 1:2) { b[k] ~ dnorm(0, 1) }"
    (tmp_path / "data").write_text(
        "list(y = 1:2, X = structure(c(1,1,0,1), dim = c(2,2),"
        ' dimnames = list(NULL, c("one","x"))))'
    )
    frame = {"y": [1, 2], "X": pd.DataFrame({"one": [1, 1], "x": [0, 1]})}
    for data in (tmp_path / "data", frame):
        assert axes(Model(text, data))["b"] == [["one", "x"]]
    assert axes(Model(text, frame, coords={"b": ["p", "q"]}))["b"] == [["p", "q"]]
    for coords, message in [
        ({"b": ["p"]}, "1 labels"),
        ({"bb": []}, "not in"),
        ({"b": "pq"}, "list"),
    ]:
        with pytest.raises(BugsError, match=message):
            Model(text, frame, coords=coords)


def test_odd_labels_stay_text():
    odd = ["<b>[red]x", "a,b", "\x1b[2J\n", "O'Neil (1990)"]
    fit = sampled(Model(SITES, {"site": pd.Categorical(odd, odd), "y": Y}))
    assert "<b>" not in fit._repr_html_() and "\x1b" not in repr(fit) and "[red]x" in repr(fit)
    for at in range(1, 5):
        assert np.array_equal(fit[fit.label(f"a[{at}]")], fit[f"a[{at}]"])
