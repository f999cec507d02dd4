"""Rejection gives the density itself, not its cells, in no particular order."""

import numpy as np
from scipy import stats

from fplab.base import rejection

EDGES = [np.array([0, 0.3, 1]), np.array([0, 0.5, 0.6, 1])]


def draw(n, seed, density=lambda x: x[:, 0] * x[:, 1] ** 2):
    return rejection.draw(density, EDGES, np.outer(EDGES[0], EDGES[1] ** 2), n, seed)


def test_draws_follow_the_density_inside_coarse_cells():
    x, cells_alone = draw(100_000, 0), draw(100_000, 0, lambda x: np.full(len(x), 2))
    for k, power in enumerate((2, 3)):
        assert stats.kstest(x[:, k] ** power, "uniform").pvalue > 1e-3
        assert stats.kstest(cells_alone[:, k] ** power, "uniform").pvalue < 1e-10


def test_draws_are_independent_and_seeded():
    x = draw(140_000, 1)[:, 0]
    for lag in (1, 65_536):
        assert abs(np.corrcoef(x[:-lag], x[lag:])[0, 1]) < 4 / (len(x) - lag) ** 0.5
    assert np.array_equal(draw(9, 1), draw(9, 1)) and not np.array_equal(draw(9, 1), draw(9, 2))
