"""Data that do not reach the model never pass for a result."""

import json

import numpy as np
import pytest

import pybugs
from pybugs.data.files import is_program

NORMAL = "model { for (i in 1:N) { y[i] ~ dnorm(mu, 1) }  mu ~ dnorm(0, 1) }"


@pytest.fixture
def table(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_text(text)
        return tmp_path / "data.csv"

    return save


def test_a_source_that_gives_nothing_is_refused_if_nothing_is_observed(table):
    with pytest.raises(pybugs.BugsError, match=r"data.csv.*data: yield, plot. To observe y,"):
        pybugs.Model(NORMAL, [{"N": 2}, table("yield,plot\n9,a\n10,b\n")])
    with pytest.raises(pybugs.BugsError, match="nothing is observed"):
        pybugs.Model(NORMAL, {"N": 2}).with_data({"yield": [9, 10]})
    assert pybugs.Model(NORMAL, [{"N": 1, "y": [1]}, {"spare": 1}]).check().warnings


def test_a_data_frame_under_an_unused_name_does_not_vanish():
    frame = pytest.importorskip("pandas").DataFrame({"y": [1.0, 2.0]})
    with pytest.raises(pybugs.BugsError, match="y lies inside d"):
        pybugs.Model(NORMAL, {"N": 2, "d": frame})
    assert pybugs.Model(NORMAL, [{"N": 2, "d": frame}, {"y": [3, 4]}]).data["y"].tolist() == [3, 4]


def test_the_verdict_owns_up_to_prior_draws(tmp_path):
    pytest.importorskip("h5netcdf")
    pybugs.run(NORMAL, {"N": 2}, seed=1, out=tmp_path / "fit.nc")
    fit = pybugs.load(tmp_path / "fit.nc")
    assert "prior draws" in str(fit) and "prior draws" in fit.as_dict()["verdict"]
    assert fit.as_dict()["prior_only"] and fit.converged


@pytest.mark.parametrize(
    ("code", "data", "prior_only"),
    [
        (NORMAL, {"N": 2, "y": [None, None]}, True),
        (NORMAL, {"N": 2, "y": [None, 1]}, False),
        ("model { s ~ dnorm(0, 1) I(0, ) }", None, True),
        ("model { t ~ dexp(r) I(3, )  r ~ dexp(1) }", None, False),
        ("model { x <- 2 }", None, False),
    ],
)
def test_what_counts_as_observed(code, data, prior_only):
    assert pybugs.run(code, data, draws=10, quiet=True).as_dict()["prior_only"] == prior_only


@pytest.mark.parametrize(
    ("loop", "y", "warning"),
    [
        ("for (i in 1:2) { y[i] ~ dnorm(m, 1)  e[i] <- y[i] - mean(y[]) }", [1, 2, 3], "1 to 2;"),
        ("for (i in 2:3) { y[i] ~ dnorm(m, 1) }", [1, 2, 3], "only rows 2 to 3"),
        ("for (i in 1:2) { y[i, 1] ~ dnorm(m, 1) }", [[1, 2], [3, 4]], "only columns 1 to 1"),
        ("for (i in 1:2) { y[i] ~ dnorm(m, 1) }", [1, 2, None], None),
        ("for (i in 2:3) { y[i] ~ dnorm(m * y[i - 1], 1) }", [1, 2, 3], None),
        ("for (i in 1:2) { y[i] ~ dnorm(m, 1) }  held <- y[3] - m", [1, 2, 3], None),
    ],
)  # fmt: skip
def test_rows_beyond_the_loops(loop, y, warning):
    warnings = pybugs.Model(f"model {{ {loop}  m ~ dnorm(0, 1) }}", {"y": y}).check().warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_the_model_may_settle_an_empty_row(table):
    path = table("y,n\n1.0,1.0\n,\n3.0,3.0\n")
    np.testing.assert_array_equal(pybugs.Model(NORMAL, [path, {"N": 3}]).data["y"], [1, np.nan, 3])
    np.testing.assert_array_equal(pybugs.Model(NORMAL, [path, {"N": 2}]).data["y"], [1, 3])
    for code in (NORMAL.replace("N", "length(y)"), NORMAL.replace("N", "1")):
        with pytest.raises(pybugs.BugsError, match=r"data.csv:3:1.*blank row"):
            pybugs.Model(code, path)


def test_compare_tells_data_from_programs(command, table, tmp_path):
    assert not is_program(table("y,remark\n1,~5 cm\n# y ~ dnorm(0, 1)\n"))
    (tmp_path / "a.txt").write_text(NORMAL)
    (tmp_path / "b.R").write_text(NORMAL.replace("(0, 1)", "(1, 1)"))
    (tmp_path / "data.txt").write_text("list(N = 3, y = c(1, 2, 0))")
    result = command("compare", "a.txt", "b.R", "data.txt", "--thorough", "--seed", 1, "--json")
    assert json.loads(result.stdout)["models"].keys() == {"a", "b"}
