"""JAGS command scripts."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pybugs import BugsError
from pybugs.cli import main
from pybugs.data import load_data
from pybugs.script import run_script

MODEL = """model {
  mu ~ dnorm(0, 1)
  for (i in 1:2) { for (j in 1:2) { Y[i, j] ~ dnorm(mu, 1); shifted[i, j] <- mu + 10 * i + j } }
}"""
START = 'model in "m.bug"\ndata in d.R\ncompile, nchains(2)\n'
SCRIPT = f"""/* Monitors that start at different times,
   and are thinned differently. */
load glm
{START}parameters in "i.R", chain(2)
initialize
update 10  /* burn-in */
monitor mu , thin(3)
monitor set shifted
monitor Y[1, 1:2], thin(2)
monitor mu, type(mean)
update 7, by(1)
coda mu, stem("early")
monitor shifted[2,1], type(variance)
update 4
coda *
parameters to state.R, chain(2)
data to "again.R"
exit
update 5
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.bug").write_text(MODEL)
    Path("d.R").write_text("Y <- structure(c(1, 2, NA, 5), .Dim = c(2, 2))\n")
    Path("i.R").write_text("mu <- 3\n")


def run(script):
    Path("run.cmd").write_text(script)
    return run_script("run.cmd", seed=1, quiet=True)


def read_coda(stem, chain):
    rows = np.loadtxt(f"{stem}chain{chain}.txt")
    index = map(str.split, Path(f"{stem}index.txt").read_text().splitlines())
    return {name: rows[int(first) - 1 : int(last)].T for name, first, last in index}


def test_monitors_share_one_chain():
    run(SCRIPT)
    nodes = read_coda("CODA", 2)
    assert list(nodes) == [
        "mu",
        *(f"shifted[{i},{j}]" for j in "12" for i in "12"),
        "Y[1,1]",
        "Y[1,2]",
    ]
    mu = nodes["shifted[2,1]"][1] - 21
    assert nodes["mu"][0].tolist() == [11, 14, 17, 20]
    np.testing.assert_allclose(nodes["mu"][1], mu[::3])
    np.testing.assert_array_equal(read_coda("early", 2)["mu"], nodes["mu"][:, :3])
    table = dict(map(str.split, Path("CODAtable2.txt").read_text().splitlines()))
    assert float(table["mu"]) == pytest.approx(mu.mean())
    assert float(table["shifted[2,1]"]) == pytest.approx(mu[7:].var(ddof=1))
    state = load_data("state.R")
    assert state["mu"] == pytest.approx(mu[-1])
    np.testing.assert_allclose(state["Y"], [[np.nan, nodes["Y[1,2]"][1, -1]], [np.nan, np.nan]])
    np.testing.assert_array_equal(load_data("again.R")["Y"], load_data("d.R")["Y"])


@pytest.mark.skipif(not shutil.which("jags"), reason="needs JAGS")
def test_files_have_the_layout_that_jags_writes():
    def layout():
        texts = {path.name: path.read_text() for path in Path().glob("*.txt")}
        for name in texts:
            Path(name).unlink()
        return {
            name: text
            if "index" in name
            else sorted(text.split()[::2])
            if "table" in name
            else text.split()[::2]
            for name, text in texts.items()
        }

    run(SCRIPT)
    ours = layout()
    Path("resumed.cmd").write_text(
        START.replace("d.R", "again.R") + "parameters in state.R\ninitialize\nupdate 1\n"
    )
    subprocess.run(["jags", "resumed.cmd"], check=True, capture_output=True)
    subprocess.run(["jags", "run.cmd"], check=True, capture_output=True)
    assert ours == layout()


def test_the_command_samples_the_posterior():
    Path("run.cmd").write_text(START + "monitor mu, thin(2)\nmonitor deviance\nupdate 4000\ncoda *")
    result = CliRunner().invoke(main, ["script", "run.cmd", "--seed", "1"])
    assert result.exit_code == 0, result.output
    assert "deviance" in result.stdout
    mu = read_coda("CODA", 1)["mu"][1]
    assert abs(mu.mean() - 2) < 4 * 0.5 / np.sqrt(len(mu))


def test_penalties_and_deviances_are_pooled_over_the_chains():
    means = "".join(f"monitor {node}, type(mean)\n" for node in ("pD", "popt", "deviance"))
    run(f"load dic\n{START}monitor pD\n{means}update 40000\ncoda *")
    assert Path("CODAindex0.txt").read_text() == "pD 1 40000\n"
    trace = np.loadtxt("CODAchain0.txt")[:, 1]
    # The posterior is N(2, 1/4), and has variance 1/3 without one observation.
    error = 2 * trace.std() / np.sqrt(len(trace))  # allowing for autocorrelation
    assert abs(trace.mean() - 3 / 4) < 4 * error
    labels, figures = zip(*map(str.split, Path("CODAtable0.txt").read_text().splitlines()))
    assert labels == ("Y[1,1]", "Y[2,1]", "Y[2,2]") * 3
    pd, popt, deviance = np.array(figures, float).reshape(3, 3)
    assert pd.sum() == pytest.approx(trace.mean())
    assert abs(popt[1] - 2 / 3) < 8 * error  # of the observation whose weights are mildest
    expected = np.log(2 * np.pi) + (np.array([1, 2, 5]) - 2) ** 2 + 1 / 4
    assert (abs(deviance - expected) < 4 * 2 * 3 / np.sqrt(2 * len(trace))).all()


def test_penalties_that_do_not_exist_are_skipped(caplog):
    run(START.replace("(2)", "(1)") + "monitor mu\nmonitor pD\nupdate 5\ncoda *")
    assert "need at least 2" in caplog.text and not Path("CODAchain0.txt").exists()


def test_scripts_run_others_and_change_folder():
    Path("sub").mkdir()
    Path("sub/rest.cmd").write_text("monitor mu # mean\nupdate 5\ncoda *\nsamplers to s.txt\n")
    fits = run(f"{START}cd sub\nrun rest.cmd\nmodel clear\ncd ..\n{START}monitor mu\nupdate 9")
    assert [fit.length for fit in fits] == [5, 9]
    assert Path("sub/CODAindex.txt").read_text() == "mu 1 5\n"
    assert "mu" in Path("sub/s.txt").read_text()


def test_a_saved_state_starts_the_next_model():
    save = f"{START}update 5\nparameters to s.R\nmodel clear\n"
    (fit,) = run(f"{save}{START}parameters in s.R\nmonitor mu\nupdate 5")
    assert fit.record.inits[1]["mu"] == load_data("s.R")["mu"]


def test_a_model_with_no_unknowns():
    Path("m.bug").write_text("model { a <- Y[2, 2] + 1 }")
    run(START + "monitor a\nupdate 3\ncoda *")
    assert read_coda("CODA", 2)["a"].tolist() == [[1, 2, 3], [6, 6, 6]]


@pytest.mark.parametrize(
    ("script", "line", "cause"),
    [
        (START + "monitor mu\nupdate 100000000000\ncode *", 6, "did you mean coda"),
        (START + "monitor nu", 4, "no variable nu"),
        (START + "monitor mu, thin(0)", 4, "thin must be"),
        (START + "monitor mu, type(median)", 4, "not median"),
        (START + "update ten", 4, "such as: update 1000"),
        (START + "parameters in i.R, chain(3)", 4, "2 at most"),
        (START + "monitor mu\nupdate 100000000000\ncoda *, stem(absent/x)", 6, "cannot write"),
        ("\nupdate 10", 2, "compile comes first"),
        ("compile", 1, "model in comes first"),
        ("data in absent.R", 1, "cannot read"),
        ("system touch x", 1, "does not run shell commands"),
        ("/* open\nupdate 1", 1, "never closed"),
        ("run run.cmd", 1, "32 deep"),
    ],
)
def test_mistakes_are_refused_at_their_line_before_sampling(script, line, cause):
    with pytest.raises(BugsError) as refusal:
        run(script)
    assert str(refusal.value).startswith(f"run.cmd:{line}:1: error: ")
    assert cause in str(refusal.value)
