"""Any file gives arrays or a BugsError. PYBUGS_FUZZ sets the number of damaged files."""

import io
import json
import os
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pybugs.data import inits_by_chain, load_data
from pybugs.data.entry import MAX_FILE_BYTES
from pybugs.errors import BugsError

SAMPLES = [
    "list(n = 3, y = c(1.5, NA), M = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2))) # z\n",
    '`a` <- 1:3\n"b" <- structure(as.integer(c(1L, 2L)), dim = 1:2, dimnames = list("a", NULL))\n',
    "m <- matrix(rep(0, 4), 2, byrow = T); a = array(1, c(1, 2)); .RNG.seed <- 0x1F\n",
    'list(list(a = 1), structure(list(a = c(x = 1)), .Names = c("a")))',
    "x[] Y[,1] Y[,2]\n1 2 3\n4 NA 6\nEND\n",
    'Title\n\nx,y,"a b",Y[,1]\n1,2.5,p,1\n3,,"q",2\n\nnote\n',
    "x;y\n1,5;2\n3;4.000\n",
    '{"n": 3, "M": [[1, null], [3, 4]], "s": "t"}',
    '[{"a": 1, "b": [1]}, {"a": 2}]',
]
PIECES = [
    *"()[]{},;:=\"'`#.-+ \t\n\\0", "<-", "NA", "NULL", "Inf", "1e999", "1e12", "c(", "c()", "list(",
    "list()", "structure(", "END", "x", "L", "²", "٣", "0x", '""', "Total", "9" * 30, "\n\n",
]  # fmt: skip


def damage(text, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text) + 1)
        piece = rng.choice([*rng.sample(PIECES, 3), "", rng.choice(SAMPLES)[at : at + 9]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 1, 3, 8, 99]) :]
    return text


def test_damaged_files_give_arrays_or_a_refusal(tmp_path):
    rng, path, outcomes = random.Random(1), tmp_path / "data", set()
    for _ in range(int(os.environ.get("PYBUGS_FUZZ", 1500))):
        text = damage(rng.choice(SAMPLES), rng)
        path.write_text(text, encoding="utf-8")
        used = rng.choice([None, {"x", "y", "a"}])
        try:
            for data in [*inits_by_chain(path, used), load_data(path, used)]:
                assert all(array.dtype == float for array in data.values())
            outcomes.add("read")
        except BugsError as error:
            assert "error: " in str(error)
            outcomes.add("refused")
        except Exception as error:
            raise AssertionError(repr(text)) from error
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("seed", range(20))
def test_arrays_survive_every_form(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5, rng.integers(1, 5)).tolist()
    array = rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, shape)
    array[rng.random(shape) < 0.2] = np.nan

    def join(values, between=", "):
        return between.join(map(repr, np.asarray(values).tolist())).replace("nan", "NA")

    indices = ["".join(f",{i + 1}" for i in index) for index in np.ndindex(*shape[1:])]
    rows = array.reshape(shape[0], -1)
    for text in [
        f"list(A = structure(.Data = c({join(array.ravel())}), .Dim = c({join(shape)})))",
        f"A <- structure(c({join(array.ravel('F'))}), .Dim = c({join(shape)}))",
        "\n".join([" ".join(f"A[{i}]" for i in indices), *(join(row, " ") for row in rows), "END"]),
        "\n".join([",".join(f'"A[{i}]"' for i in indices), *map(join, rows)]),
        json.dumps({"A": array.tolist()}),
    ]:
        (tmp_path / "data").write_text(text)
        assert_array_equal(load_data(tmp_path / "data")["A"], array, strict=True)


def boastful_npz():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


PAST_LIMITS = {
    "range": b"x <- 1:1e12",
    "ranges": b"x <- c(1:1e6, 1:4.95e7)",
    "rep": b"x <- rep(1:1000, 1e7)",
    "matrix": b"x <- matrix(0, 1e6, 1e6)",
    "empty array": b"x <- structure(numeric(0), .Dim = c(0, 1e300, 1e300))",
    "column": b"x[,999999999]\n1\nEND",
    "columns": b"x[,30000000] y[,30000000]\n1 1\nEND",
    "R brackets": b"x <- " + b"c(" * 100_000,
    "BUGS brackets": b"list(" * 100_000,
    "JSON brackets": b'{"x": ' + b"[" * 100_000,
    "closed JSON brackets": b'{"x": ' + b"[" * 200 + b"]" * 200 + b"}",
    "npz": boastful_npz(),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_limits_are_met_before_memory_is_spent(tmp_path, name):
    (tmp_path / "data").write_bytes(PAST_LIMITS[name])
    tracemalloc.start()
    try:
        with pytest.raises(BugsError, match=r"the limit is|nests? more than"):
            load_data(tmp_path / "data")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(BugsError, match="larger than the limit"):
        load_data(tmp_path / "data")
