"""Data given from Python."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pybugs.data import load_data
from pybugs.errors import BugsError


@pytest.mark.parametrize(
    "value",
    [
        [[1, None], [3, 4]],
        ((True, np.nan), [Fraction(3), np.int8(4)]),
        [np.array([1, np.nan]), range(3, 5)],
        np.ma.masked_equal([[1, -99], [3, 4]], -99),
        list(np.ma.masked_equal([[1, -99], [3, 4]], -99)),
        np.array([[1, None], [3, 4]]),
        np.asfortranarray([[1, np.nan], [3, 4]], np.float32),
    ],
)
def test_missing_values(value):
    array = load_data({"y": value})["y"]
    assert_array_equal(array, np.array([[1, np.nan], [3, 4]]), strict=True)
    assert array.flags.c_contiguous


def test_the_callers_array_is_copied():
    y = np.ones(3)
    assert not np.shares_memory(load_data({"y": y})["y"], y)


def pandas_frame():
    pd = pytest.importorskip("pandas")
    group = pd.Categorical(["high", None, "low"], ["low", "high"])
    count, flag = pd.array([1, None, 3], "Int64"), pd.array([True, None, False], "boolean")
    when = pd.to_datetime(["2020-01-01"] * 3)
    return pd.DataFrame({"y": count, "ok": flag, "g": group, "site": list("abc"), "when": when})


def polars_frame():
    pl = pytest.importorskip("polars")
    group = pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "high"]))
    columns = {"y": [1, None, 3], "ok": [True, None, False], "g": group, "site": list("abc")}
    return pl.DataFrame(columns)


@pytest.mark.parametrize("make", [pandas_frame, polars_frame])
def test_data_frames(make):
    frame = make()
    data = load_data(frame, {"y", "ok", "g"})
    assert list(data) == ["y", "ok", "g"]
    expected = [[1, np.nan, 3], [1, np.nan, 0], [2, np.nan, 1]]
    assert_array_equal(list(data.values()), expected)
    assert_array_equal(load_data({"X": frame[["y", "ok", "g"]]})["X"], np.transpose(expected))
    with pytest.raises(BugsError, match="site holds the text 'a'"):
        load_data(frame, {"site"})


def test_a_structured_array_is_a_table():
    table = np.array([(1, 2.5), (3, 4.5)], [("n", int), ("y", float)])
    assert_array_equal(load_data(table)["y"], [2.5, 4.5])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"y": [[1, 2], [3]]}, "y is ragged"),
        ({"y": [1, "two"]}, "text 'two'"),
        ({"y": {1, 2}}, "holds a set"),
        ({"y": [{"a": 1}]}, "named members"),
        ({"n": 1, "truth": {"mu": 1}}, "mu lies inside truth"),
        ({"y": np.array([1j])}, "complex"),
        ({"y": [10**400]}, "not a real double"),
        ({"y": np.array(["2020-01-01"], "datetime64[D]")}, "datetime64"),
        ({"y": range(10**12)}, "limit"),
        ({"y": np.broadcast_to(0.0, (10**6, 10**6))}, "limit"),
        (np.ones(3), "mapping of names"),
        (3, "mapping of names"),
    ],
)
def test_refusals(given, cause):
    with pytest.raises(BugsError, match=cause):
        load_data(given)


def test_a_list_that_holds_itself():
    y = []
    y.append(y)
    with pytest.raises(BugsError, match="nests more than"):
        load_data({"y": y})
