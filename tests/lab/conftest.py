import pytest
from matplotlib import pyplot

import fplab as fp

pyplot.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def line():
    """N(0, 1 + t)."""
    return fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), 3)


@pytest.fixture(scope="session")
def plane():
    """N(0, 1 + t) × N(0, 100 + 100 t)."""
    return fp.solve(fp.SDE([0, 0], [1, 10], names=("q", "v")), fp.Gaussian([0, 0], std=[1, 10]), 3)
