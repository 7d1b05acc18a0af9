"""CODA files, against R's own reader."""

import shutil
import subprocess

import numpy as np
import pytest

import pybugs

MODEL = """model {
  for (i in 1:2) { for (j in i:2) { M[i, j] ~ dnorm(10 * i + j, 1) } }
  inf ~ dpois(3)
}"""


def has_r_coda():
    check = ["Rscript", "-e", "library(coda)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


@pytest.fixture(scope="module")
def fit():
    settings = {"draws": 5, "warmup": 20, "thin": 3, "chains": 2, "seed": 1, "quiet": True}
    return pybugs.run(MODEL, monitor=["inf", "M"], **settings)


def test_layout_is_that_of_jags(fit, tmp_path):
    index, *chains = fit.to_coda(tmp_path / "a_")
    assert [path.name for path in chains] == ["a_chain1.txt", "a_chain2.txt"]
    assert index.read_text() == "inf 1 5\nM[1,1] 6 10\nM[1,2] 11 15\nM[2,2] 16 20\n"
    iterations, values = np.loadtxt(chains[1]).T
    assert iterations.tolist() == [21, 24, 27, 30, 33] * 4
    np.testing.assert_allclose(values[10:15], fit["M"][1, :, 0, 1], rtol=1e-14)


def test_a_failure_leaves_the_old_files(fit, tmp_path):
    (tmp_path / "index.txt").write_text("old")
    (tmp_path / "chain2.txt").mkdir()
    with pytest.raises(pybugs.BugsError, match="cannot write"):
        fit.to_coda(f"{tmp_path}/")
    assert (tmp_path / "index.txt").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chain2.txt", "index.txt"]


def test_r_reads_them(fit, tmp_path):
    if not has_r_coda():
        pytest.skip("needs R with coda")
    fit.to_coda(tmp_path / "CODA")
    program = """
    chains <- coda::mcmc.list(lapply(1:2, function(k)
      coda::read.coda(sprintf("CODAchain%d.txt", k), "CODAindex.txt", quiet = TRUE)))
    cat(coda::mcpar(chains[[1]]), format(chains[[2]][, "M[2,2]"], digits = 15))"""
    done = subprocess.run(["Rscript", "-e", program], cwd=tmp_path, capture_output=True, check=True)
    found = [float(word) for word in done.stdout.split()]
    np.testing.assert_allclose(found, [21, 33, 3, *fit["M"][1, :, 1, 1]], rtol=1e-12)
