"""Problems with no closed form, against solutions that `stored/make.py` made at tol = 1e-10."""

import numpy as np
import pytest
from stored.make import HERE, PROBLEMS, simulation_gap

pytestmark = pytest.mark.parametrize("name", PROBLEMS)


def stored(name):
    with np.load(HERE / f"{name}.npz") as file:
        return file["density"], file["score"]


def misses(name, truth):
    """The worst L1 distance, and the worst root mean square of the score's relative error."""
    problem, found = PROBLEMS[name], []
    for t, density, score in zip(problem.times, *stored(name), strict=True):
        bulk = density > 1e-8 * density.max()
        x, s, weights = problem.points[bulk], score[bulk], density[bulk]
        l1 = np.abs(truth.density(problem.points, t) - density).sum() * problem.cell
        squares = (weights @ (v**2).sum(axis=1) for v in (truth.score(x, t) - s, s))
        found.append([l1, np.sqrt(next(squares) / next(squares))])
    return np.max(found, axis=0)


def test_the_default_solution_matches_the_stored_one(name):
    truth = PROBLEMS[name].solve()
    l1, score = misses(name, truth)
    assert l1 < min(1e-6, 2 * truth.error.l1 + 1e-10) and score < 1e-5


def test_a_ten_thousandth_more_noise_would_show(name):
    l1, score = misses(name, PROBLEMS[name].solve(gain=1.0001))
    assert l1 > 1e-5 and score > 1e-5


def test_the_stored_solution_matches_a_forward_simulation(name):
    problem, (densities, _) = PROBLEMS[name], stored(name)
    right, wrong = (simulation_gap(problem, densities, 20_000, gain) for gain in (1, 1.1))
    assert right < 4 < wrong
