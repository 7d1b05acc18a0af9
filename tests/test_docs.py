"""The examples in the README and the docs run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the pages' fragments take for granted.
GIVEN = {
    "data.md": """
import pandas, pathlib, pybugs
pathlib.Path("model.bug").write_text("for (i in 1:N) { y[i] ~ dnorm(mu, K) }; mu ~ dnorm(0, 1)")
pathlib.Path("sizes.txt").write_text("list(N = 2)")
frame = pandas.DataFrame({"y": [1, 2]})
""",
    "pictures.md": """
import matplotlib, pybugs
matplotlib.use("agg")
text = "for (i in 1:2) { u[i] ~ dnorm(b[i], tau); b[i] ~ dnorm(0, 1) }; tau ~ dgamma(5, 5)"
fit = pybugs.run(text, draws=200, seed=1)
""",
}


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    """Those that name the shipped models; the others name files of the reader's."""
    return re.findall(r"^(?:    )?pybugs (\w+ models/.*)$", page.read_text(encoding="utf-8"), re.M)


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_python_examples_run(page, checkout):
    script = checkout / "example.py"
    script.write_text("\n".join([GIVEN.get(page.name, ""), *blocks(page)]), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=checkout, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("line", [line for page in PAGES for line in commands(page)])
def test_commands_run(line, checkout, command):
    done = command(*shlex.split(line, comments=True))
    assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+\.md)[#)]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
