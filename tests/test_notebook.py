"""The %%bugs magic and rich display, in a real Jupyter kernel."""

import pytest

pytest.importorskip("ipykernel")
manager = pytest.importorskip("jupyter_client.manager")

MODEL = "model {\n  y ~ dbin(p, n)\n  p ~ dbeta(1, 1)\n}"


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    kernel, client = manager.start_new_kernel(cwd=str(tmp_path_factory.mktemp("notebook")))

    def run(code):
        """The cell's status, and its outputs by MIME type or stream."""
        shown = {}

        def keep(message):
            content = message["content"]
            shown.update(content.get("data", {}))
            if message["msg_type"] == "stream":
                shown[content["name"]] = shown.get(content["name"], "") + content["text"]
            if message["msg_type"] == "error":
                shown["stderr"] = "\n".join(content["traceback"])
            if "image/png" in content.get("data", {}):
                shown["pictures"] = shown.get("pictures", 0) + 1

        reply = client.execute_interactive(code, output_hook=keep, timeout=600)
        return reply["content"]["status"], shown

    try:
        run.mistake_before_loading = run("import pybugs; pybugs.run('model { p ~ dbta(1, 1) }')")
        assert run("%load_ext pybugs\ny = 7\nsizes = {'n': 10}\np = 0.1")[0] == "ok"
        yield run
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_a_cell_samples_and_shows_a_table(cell):
    status, shown = cell(f"%%bugs fit y sizes --seed 1 --draws 1000 --monitor p\n{MODEL}")
    assert status == "ok"
    assert "<table" in shown["text/html"]
    mean, error = map(
        float, cell("print(*map(fit.summary()['p'].get, ['mean', 'mcse']))")[1]["stdout"].split()
    )
    assert abs(mean - 8 / 12) < 4 * error


def test_a_cell_compiles_with_a_file_and_plots_show(cell):
    pytest.importorskip("matplotlib")
    cell("open('my data.R', 'w').write('y <- 1; n <- 4')")
    assert cell(f"%%bugs model 'my data.R' --compile\n{MODEL}")[0] == "ok"
    assert "image/png" in cell("model.sample(100, quiet=True).plot.trace()")[1]
    assert "image/png" in cell("model.draw()")[1]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"%%bugs fit y sizes\n{MODEL.replace('dbeta', 'dbta')}", "cell:4:"),
        (f"%%bugs fit y size\n{MODEL}", "did you mean sizes"),
        (f"%%bugs fit --chians 2\n{MODEL}", "--chains"),
        (f"%%bugs y sizes\n{MODEL}", "would replace y"),
    ],
)
def test_a_mistake_stops_the_cell_without_a_traceback(cell, code, message):
    status, shown = cell(code)
    assert status == "error"
    assert message in shown["stderr"]
    assert "Traceback" not in shown["stderr"]


def test_a_mistake_shows_its_message_alone_without_the_extension(cell):
    status, shown = cell.mistake_before_loading
    reason, line, carets = shown["stderr"].splitlines()
    assert status == "error"
    assert reason.startswith("model:1:13: error:") and "dbeta" in reason
    assert line.index("dbta") == carets.index("^")


def test_other_errors_keep_their_traceback(cell):
    assert "Traceback" in cell("pybugs.run()")[1]["stderr"]


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("for _ in range(3): drawn.plot.trace()", 3),
        ("drawn.plot.trace()", 1),
        ("for _ in range(2): display(drawn.plot.forest())", 2),
        ("for _ in range(2): drawn.plot.density().show()", 2),
        ("import matplotlib.pyplot as plt; drawn.plot.forest(ax=plt.subplots()[1])", 1),
        ("drawn.plot.trace('nothing')", 0),
    ],
)
def test_each_plot_shows_once(cell, code, count):
    pytest.importorskip("matplotlib")
    cell("drawn = pybugs.run('model { a ~ dnorm(0, 1) }', draws=50, quiet=True)")
    assert cell(code)[1].get("pictures", 0) == count
