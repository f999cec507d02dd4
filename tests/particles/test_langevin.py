"""The corrector alone settles where its closed form says."""

import numpy as np
import pytest

import fplab as fp


@pytest.fixture(scope="module")
def spread():
    """The variance is 2 at t = 1."""
    return fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=1)


@pytest.mark.parametrize("eta", [0.2, 1.0, 3.0])
def test_the_variance_settles_above_the_true_one(spread, miss, eta):
    x = fp.langevin(spread, 1, 70, 100_000, eta=eta, seed=0)
    assert miss(x**2, 2 / (1 - eta / 4)) < 4
    assert miss(x**2, 2) > 6


def test_a_small_step_keeps_the_density_and_the_result_knows_its_time():
    truth = fp.stationary(fp.SDE(1, 1, domain=fp.Interval(0, 1)))
    x = fp.langevin(truth, None, 50, 20_000, eta=1e-3, seed=1)
    assert fp.compare(x, truth).p_value > 1e-3
    assert np.array_equal(x, fp.langevin(truth, None, 50, 20_000, eta=1e-3, seed=1))


def test_a_step_of_twice_the_variance_is_refused(spread):
    with pytest.raises(fp.Diverged, match="eta = 4 makes the corrector diverge"):
        fp.langevin(spread, 1, 10, 10, eta=4)
    with pytest.raises(fp.InputError, match="needs eta="):
        fp.langevin(spread, 1, 10, 10)
