import pytest


@pytest.fixture(autouse=True)
def pyplot():
    module = pytest.importorskip("matplotlib.pyplot")
    module.switch_backend("agg")
    yield module
    module.close("all")
