"""Every form of data file gives the same arrays, or a refusal that points at the cause."""

import gzip
import io
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pybugs.data import inits_by_chain, load_data, load_inits, read_source
from pybugs.errors import BugsError

NAN = np.nan
M = [[1, 2, 3], [4, NAN, 6]]
CUBE = [[[111, 112], [121, 122], [131, 132]], [[211, 212], [221, 222], [231, 232]]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_data(found, **expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(found[name], np.array(values, float), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "list(M = structure(.Data = c(1, 2, 3, 4, NA, 6), .Dim = c(2, 3)))",
        "# rats (1990)\nlist(M=structure(.Data=c(1,2,3, # one\n4,NA,6.0E+00), .\nDim=c(2,3)))",
        "list(M = structure(c(1L, 4L, 2L, NA, 3L, 6L), dim = 2:3))",
        "M <- structure(.Data = c(1, 4, 2, NA_real_, 3, 6), .Dim = c(2, 3))",
        '"M" <-\nstructure(as.integer(c(1, 4, 2, NA, 3, 6)), .Dim = as.integer(c(2, 3)),\n'
        '.Dimnames = list(c("a#", "b)"), NULL))',
        "`M` = matrix(c(1:4, NA, 6), ncol = 3, byrow = TRUE);",
        "M <- array(c(1, 4, 2, NA, 3, 0x1.8p+2), dim = c(2, 3))",
        "all <- list(M = structure(c(1, 4, 2, NA, 3, 6), dim = 2:3))",
        'structure(list(structure(c(1, 4, 2, NA, 3, 6), dim = 2:3)), .Names = "M")',
        "M[,1] M[,3]\tM[ , 2] # study\n1 3 2\n\n4 6 NA # second\nEND",
        "M[,1] M[,2]\nM[,3]\n1 2\n3\n4 NA\n6\n",
        "M[,1] M[,2]\n1 2\n4 NA\nEND\nM[,3]\n3\n6\nEND\n",
        "M[,1],M[,2],M[,3]\n1,2,3\n4,,6\n",
        '"M[,1]";"M[,2]";"M[,3]"\n1;2;3\n4;NA;6\n',
        '{"M": [[1, 2, 3], [4, null, 6]]}',
        '{"data": {"M": [[1, 2, 3], [4, null, 6]]}}',
        '{"M": [[1, 2, 3], [4, "NA", 6]]}',
    ],
)
@pytest.mark.parametrize("windows", [False, True])
def test_a_matrix_is_the_same_in_every_form(saved, text, windows):
    text = "\ufeff" + text.replace("\n", "\r\n") if windows else text
    assert_data(load_data(saved(text)), M=M)


def test_three_dimensions(saved):
    by_row, by_column = (", ".join(map(str, np.ravel(CUBE, order))) for order in "CF")
    bugs = f"list(A = structure(.Data = c({by_row}), .Dim = c(2, 3, 2)))"
    assert_data(load_data(saved(bugs)), A=CUBE)
    assert_data(load_data(saved(f"A <- structure(c({by_column}), dim = c(2, 3, 2))")), A=CUBE)


def test_what_r_writes(saved):
    text = """a <- 3:1; b <- -1:1
    c <- c(x = TRUE, `y z` = FALSE); d <- c(-Inf, 1e-3, .5, NaN)
    e <- integer(0); f <- rep(1:2, each = 2); n <- 1; n <- 2L
    g <- structure(c(2L, 1L), levels = c("lo", "hi"), class = "factor")"""
    assert_data(
        load_data(saved(text)),
        a=[3, 2, 1], b=[-1, 0, 1], c=[1, 0], d=[-np.inf, 0.001, 0.5, NAN], e=[], f=[1, 1, 2, 2],
        n=2, g=[2, 1],
    )  # fmt: skip


def test_an_r_data_frame_is_its_columns_unless_used_by_name(saved):
    path = saved('X <- structure(list(a = 1:2, b = c(3, 4)), class = "data.frame")')
    assert_data(load_data(path), a=[1, 2], b=[3, 4])
    assert_data(load_data(path, {"X"}), X=[[1, 3], [2, 4]])


def test_a_list_and_a_table_share_a_file(saved):
    assert_data(
        load_data(saved("list(n = 2)\nr[] t[,1]\n1 2\n3 4\nEND\n")), n=2, r=[1, 3], t=[[2], [4]]
    )


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0.5,3\n1.25,NA\n",
        "# saved by numpy\n# x y\n5e-01 3.0e+00\n1.25 nan\n",
        "#note\n#,x,y\n#1,0.5,3\n3,1.25,\n# the end\n",
        "y,x\n3,0.5\n#N/A,1.25\n",
        "x\ty\n0.5\t3\n1.25\t\n",
        "x;y\n0,5;3\n1,25;\n",
        'x,y\n"0,5",3\n"1,25",#N/A\n',
        "sep=;\nx;y\n0,5;3\n1,25;NA\n",
        "Results of the trial\n\nx, y\n0.5, 3\n\n1.25, .\n\n",
        "Trial,,\nYear,2024,\n,,\nx,y,\n0.5,3,\n1.25,,\n,,\nSource: lab book,,\n",
        '# made by R\n"","x","y"\n"1",0.5,3\n"2",1.25,NA\n',
        '"x" "y"\n"a" 0.5 3\n"b" 1.25 NA\n',
        "   x   y\n 0.5   3\n1.25  NA\n",
        'site,x,y,remark\nSt Ives,0.5,3,"two\nlines"\nEly,1.25,n/a,\n',
        b"x,y,place\n0.5,3,Z\xfcrich\n1.25,,Bern\n",
        '[{"x": 0.5, "y": 3}, {"x": 1.25}]',
        '{"data": [{"x": 0.5, "y": 3}, {"x": 1.25}]}',
    ],
)
def test_tables_as_people_save_them(saved, text):
    assert_data(load_data(saved(text), {"x", "y"}), x=[0.5, 1.25], y=[3, NAN])


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("list(x = c(1, 2\n 3))", "2:2", "expected a comma"),
        ("list(x = c(1,, 3))", "1:14", "expected a value"),
        ("list(x = c(1, 2)", "1:1", "never closed"),
        ("list(x = c(1, na))", "1:15", "did you mean NA"),
        ("Data\n\nlist(x = 1)", "1:1", "needs # before it"),
        ("Rats\nx[] y[]\n1 2\nEND", "1:1", "needs # before it"),
        ("y <- 1\ninits <- list(x = 0)", "2:1", "x lies inside inits"),
        ("list(x = 1, 2)", "1:13", "no name"),
        ("list(x = 1, x = 2)", "1:13", "given again"),
        ('x <- system("ls")', "1:6", "never evaluated"),
        ('x <- c("a", "b")', "1:1", "holds the text 'a'"),
        ("x <- structure(1:5, .Dim = c(2, 3))", "1:6", "5 values, but 2 x 3 needs 6"),
        ("x <- structure(1:6, .dim = c(2, 3))", "1:6", "spelt .Dim"),
        ("x <- structure(1:6, Dim = c(2, 3))", "1:6", "spelt .Dim"),
        (
            "list(x = structure(.Data = 1:4, .Dim = c(2, 2)),\ny = structure(1:4, dim = c(2, 2)))",
            "2:5",
            "mixes arrays",
        ),
        ("d <- list(x = structure(.Data = 1:4, .Dim = c(2, 2)))", "1:15", "ambiguous"),
        ("x[] y[]\n1 2\n3\n4 5\n6\nEND", "3:1", "1 values, but the header has 2"),
        ("x[] y[]\n1 2\n3 o\nEND", "3:3", "expected a number"),
        ("x[] y[2,]\n1 2\nEND", "1:5", "heading such as"),
        ("x[,0]\n1\nEND", "1:1", "indices start at 1"),
        ("x,y\n1,2\n3,4,5\n", "3:1", "3 cells, but the header has 2"),
        ("x,y\n1,2\n3,1O\n", "3:3", "y holds '1O'"),
        ("x,y\n1,2020_1\n", "2:3", "not a number"),
        ('x,y\n1,"2\n3,4\n', "2:1", "quoted cell"),
        ("x;y\n1;1,200\n2;15\n", "2:3", "decimals or thousands"),
        ("x;y\n0,5;1.200\n2;15\n", "2:5", "decimals or thousands"),
        ("x;y\n0,5;1,200\n2;15\n", "2:5", "y holds '1,200'"),
        ("y\tx\n1.200\t2,5\n2.501\t3\n", "2:1", "y holds '1.200'"),
        ("y\n1.200\n950\n", "2:1", "decimals or thousands"),
        ("y\n1,5\n2,7\n", "2:1", "a row's number"),
        ("y\n1.5\n#DIV/0!\n2.5\n", "3:1", "y holds '#DIV/0!'"),
        ("y\n1.5\n#VALUE!\n", "3:1", "y holds '#VALUE!'"),
        ("x,y\n1,2\n# 3,4\n5,6\n", "3:1", "a remark or a row"),
        ("x,y\n1,2\n,\n5,6\n", "3:1", "blank row"),
        ("x y\n1 2\n \n5 6\n", "3:1", "blank row"),
        ("x,y\n,\n5,6\n", "2:1", "blank row"),
        ('{"n": 2, "d": [{"y": 9}, {"y": 8}]}', "1:11", "y lies inside d"),
        ('{"n": 2, "d": {"e": {"y": [9, 8]}}}', "1:11", "y lies inside d"),
        ("x,x\n1,2\n", "1:3", "two columns"),
        ("x\n1\n\n2\n", "3:1", "blank row"),
        ("site,x\na,1\nb,2\nTotal,3\n", "4:1", "labelled Total"),
        ("1,2\n3,4\n", "1:1", "no named values"),
        ('{"x": [1,\n 2,]}', "2:", "not valid JSON"),
        ('// exported\n{"x": [1, 2]}', "1:1", "no comments"),
        ('{"y": 1,\n "x": [[1, 2], [3]]}', "2:3", "ragged"),
        ("model { x ~ dnorm(0, 1) }", "1:1", "this is a model"),
    ],
)
def test_refusals_point_at_the_cause(saved, text, place, cause):
    with pytest.raises(BugsError) as refusal:
        load_data(saved(text), {"x", "y"})
    assert f"data.txt:{place}" in str(refusal.value)
    assert cause in str(refusal.value)


def test_files_that_cannot_be_read(saved, tmp_path):
    for path, cause in [
        (tmp_path / "absent.csv", "cannot read"),
        (tmp_path, "cannot read"),
        (saved(" \n", "blank"), "is empty"),
        (saved("x,y\n1,2\n".encode("utf-16"), "wide"), "UTF-16"),
        (saved(b"PK\x03\x04 cut short", "cut"), "cannot be read as .npz"),
        (saved(gzip.compress(b"x,y\n1,2\n"), "packed"), "rdata|unpack it"),
        (saved('{"x": 1, "x": 2}', "twice"), "given twice"),
    ]:
        with pytest.raises(BugsError, match=cause):
            load_data(path)


def test_a_latin_1_comment_does_no_harm(saved):
    assert read_source(saved(b"# Z\xfcrich\r\nx <- 1")).text.endswith("rich\nx <- 1")


def test_files_merge_where_they_agree(saved):
    first, second = saved("list(n = 2, y = c(1, NA))", "a"), saved("n <- 2; y <- c(NA, 5)", "b")
    assert_data(load_data([first, str(second), {"k": 3}]), n=2, y=[1, 5], k=3)
    with pytest.raises(BugsError, match=r"n is given again.*a:1:6"):
        load_data([first, {"n": 3}])


def test_npz_keeps_its_shape_and_never_unpickles(saved):
    file = io.BytesIO()
    np.savez_compressed(file, M=np.asfortranarray(M), n=3, extra=np.array([{}]))
    path = saved(file.getvalue())
    assert_data(load_data(path, {"M", "n"}), M=M, n=3)
    with pytest.raises(BugsError, match="pickled"):
        load_data(path, {"extra"})


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_written_by_r(tmp_path):
    pytest.importorskip("rdata")
    program = """
    M <- matrix(c(1L, 4L, 2L, NA, 3L, 6L), 2, dimnames = list(c("a", "b"), NULL))
    K <- unname(M); n <- 2L; ok <- c(TRUE, NA); named <- c(a = 1, b = 2)
    frame <- data.frame(g = factor(c("z", "a")), y = c(NA, 7L), site = c("p", "q"))
    all <- c("M", "K", "n", "ok", "named", "frame")
    helper <- function(x) x + 1; form <- y ~ g; saveRDS(1:1e12, "huge.rds")
    save(list = c(all, "helper", "form"), file = "d.RData")
    saveRDS(mget(all), "d.rds", compress = "xz")
    dump(all, "dump.R"); dput(mget(all), "dput.R"); saveRDS(M, "M.rds", compress = FALSE)
    saveRDS(list(list(n = 1), list(n = 2)), "inits.rds")"""
    subprocess.run(["Rscript", "-e", program], cwd=tmp_path, check=True)
    expected = dict(M=M, K=M, n=2, ok=[1, NAN], named=[1, 2], g=[2, 1], y=[NAN, 7])  # noqa: C408
    for name in ["d.RData", "d.rds", "dump.R", "dput.R"]:
        assert_data(load_data(tmp_path / name, expected), **expected)
    assert_data(load_data(tmp_path / "M.rds"), M=M)
    with pytest.raises(BugsError, match="the limit is"):
        load_data(tmp_path / "huge.rds")
    assert inits_by_chain(tmp_path / "inits.rds") == [{"n": 1}, {"n": 2}]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.filterwarnings("error")
def test_tables_and_workspaces_written_by_r(tmp_path):
    pytest.importorskip("rdata")
    program = """
    d <- data.frame(y = c(1.5, 2.5, 3.5, NA), x = c(2, 4, 6, 4))
    write.table(d, "table", dec = ","); write.table(d, "bare", dec = ",", quote = FALSE)
    write.table(d["y"], "one-table", dec = ",", row.names = FALSE)
    write.csv2(d["y"], "named"); write.csv2(d["y"], "one", row.names = FALSE)
    write.csv2(d[1:3, "y", drop = FALSE], "counting", row.names = FALSE)
    d$z <- scale(d$x, scale = FALSE); fit <- glm(y ~ x, data = d); test <- t.test(d$x)
    save.image("image"); save(d, fit, file = "ascii", ascii = TRUE)
    saveRDS(d, "ascii.rds", ascii = TRUE, compress = FALSE)"""
    subprocess.run(["Rscript", "-e", program], cwd=tmp_path, check=True)
    y = [1.5, 2.5, 3.5, NAN]
    for name in ["table", "bare", "one-table", "named", "one"]:
        assert_array_equal(load_data(tmp_path / name, {"y"})["y"], y, err_msg=name)
    assert_data(load_data(tmp_path / "counting"), y=y[:3])
    for name in ["image", "ascii", "ascii.rds"]:
        found = load_data(tmp_path / name, {"y", "z"})
        assert_array_equal(found["y"] + 1, np.add(y, 1))
        assert_array_equal(found["z"].ravel(), [-2, 0, 2, 0])


def test_inits_keep_the_seed_and_drop_the_generator(saved):
    text = '".RNG.name" <- "base::Super-Duper"\n.RNG.seed <- 11\n.RNG.state <- 1:3\nmu <- -3'
    inits = load_inits(saved(text))
    assert (inits, inits.seed, load_inits(inits).seed) == ({"mu": -3}, 11, 11)
    assert load_inits({"mu": 1}).seed is None
    with pytest.raises(BugsError, match="whole number"):
        load_inits({".RNG.seed": 0.5})


@pytest.mark.parametrize(
    "text",
    [
        "list(list(a = 1), list(a = 2))",
        "inits <- list(list(a = 1), list(a = 2))",
        "# chain 1\nlist(a = 1)\n# chain 2\nlist(a = 2)",
        '[{"a": 1}, {"a": 2}]',
    ],
)
def test_one_file_may_start_several_chains(saved, text):
    assert inits_by_chain([saved(text), {"a": 3}]) == [{"a": 1}, {"a": 2}, {"a": 3}]


def test_chains_in_one_file_may_start_different_nodes(saved):
    assert inits_by_chain(saved("list(list(a = 1), list(b = 2))")) == [{"a": 1}, {"b": 2}]
    assert inits_by_chain(saved("list(a = 1)\nb[]\n2\nEND")) == [{"a": 1, "b": [2]}]
