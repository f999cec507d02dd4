"""Comparisons at absorbing, periodic and singular edges, and in heavy tails."""

import cases
import numpy as np
import pytest
from scipy import stats

import fplab as fp


@pytest.fixture(scope="module")
def drained():
    """Brownian motion from 1, absorbed at 0."""
    return fp.solve(fp.SDE(0, 1, domain=fp.Interval(0, np.inf, "absorbing")), fp.Point(1), 1)


def killed(n, rng):
    """Its exact draws at t = 1: a bridge from 1 to x meets the wall with probability exp(−2x)."""
    x = rng.normal(1, 1, n)
    return np.where(rng.random(n) < np.exp(-2 * x), np.nan, x)


def test_the_absorbed_share_is_judged(drained):
    x = killed(100_000, np.random.default_rng(0))
    found = fp.compare(x, drained, 1)
    assert found.p_value > 1e-3 and found.not_finite == 0
    assert float(found.absorbed_expected) == pytest.approx(2 * stats.norm.sf(1), 1e-5)
    x[:2000] = np.nan
    tests = fp.compare(x, drained, 1).tests
    assert tests.sel(test="absorbed") < 1e-10 < 1e-3 < tests.drop_sel(test="absorbed").min()


def test_p_value_stays_uniform_with_absorption(drained):
    rng = np.random.default_rng(1)
    values = np.array([fp.compare(killed(200, rng), drained, 1).p_value for _ in range(100)])
    assert stats.kstest(values, "uniform").pvalue > 1e-3 > stats.kstest(values**2, "uniform").pvalue


def test_points_without_nan_are_survivors_unless_told_otherwise(drained):
    x = killed(10_000, np.random.default_rng(2))
    alive = x[np.isfinite(x)]
    assert fp.compare(alive, drained, 1).p_value > 1e-3
    assert fp.compare(alive, drained, 1, survivors=False).p_value < 1e-100
    assert fp.compare(x, drained, 1, survivors=True).p_value == 0
    assert fp.compare(np.append(alive, -1e-9), drained, 1).p_value < 1e-10


def test_no_survivors_leave_no_distances(drained):
    found = fp.compare([np.nan] * 100, drained, 1)
    assert found.p_value < 1e-40 and np.isnan(found.ks) and found.absorbed == 1


def test_a_periodic_axis_wraps_and_a_flat_density_is_calibrated():
    truth = fp.stationary(fp.SDE(1, 1, domain=fp.Interval(0, 2, "periodic")))
    rng = np.random.default_rng(3)
    values = [float(fp.compare(rng.uniform(-4, 6, 300), truth).p_value) for _ in range(100)]
    assert stats.kstest(values, "uniform").pvalue > 1e-3
    assert fp.compare(rng.uniform(-4, 5, 10_000), truth).p_value < 1e-6


def test_an_unbounded_density():
    case, rng = cases.square_root(1.0, 0.25, 1.0, 0.5, (1.0,)), np.random.default_rng(4)
    truth, x = case.solve(), case.law(1.0).frozen.rvs(1_000_000, random_state=rng)
    assert fp.compare(x, truth, 1).p_value > 1e-3
    assert fp.compare(np.maximum(x, 1e-6), truth, 1).p_value < 1e-6


def test_heavy_tails():
    truth = fp.stationary(fp.SDE("-x", "sqrt(1 + x^2)"))
    x = stats.t(3, scale=3**-0.5).rvs(1_000_000, random_state=5)
    assert fp.compare(x, truth).p_value > 1e-3
    assert fp.compare(x.clip(-10, 10), truth).p_value < 1e-6


def test_a_reverse_run_that_is_conditioned_on_later_survival_is_refused(drained):
    kept = fp.sample(drained, fp.EulerMaruyama(50), 5000, cutoff=0.5, seed=0, keep=[0.5, 1])
    with pytest.raises(fp.InputError, match=r"t = 0\.5 given survival until t = 1"):
        fp.compare(kept, drained, 0.5)
    assert fp.compare(kept, drained, 1).p_value > 1e-3
    assert fp.compare(kept.values[0], drained, 0.5).p_value < 1e-10


def test_a_reverse_run_far_from_the_wall_is_compared():
    sde = fp.SDE(0, 1, domain=fp.Interval(0, np.inf, "absorbing"))
    truth = fp.solve(sde, fp.Point(5), 1)
    x = fp.sample(truth, fp.EulerMaruyama(50), 2000, cutoff=0.5, seed=0)
    assert 0 < x.attrs["absorbed"] < 1e-5 and fp.compare(x, truth).p_value > 1e-3


@pytest.mark.parametrize("dim", [1, 2])
def test_a_periodic_axis_wraps_while_the_density_is_far_from_its_ends(dim):
    domain = [fp.Interval(0, 6, "periodic"), fp.Interval(0, np.inf, "absorbing")][:dim]
    sde = fp.SDE([0] * dim, 0.08, domain=domain)
    truth, rng = fp.solve(sde, fp.Gaussian([3] * dim, std=0.06), 1), np.random.default_rng(6)
    x = rng.normal(3, 0.1, (10_000, dim))
    x[:, 0] += 6 * rng.integers(-2, 3, len(x))
    assert fp.compare(x, truth, 1).p_value > 1e-3
    assert fp.compare(x + 0.02, truth, 1).p_value < 1e-10
    x[0, 0] = np.inf
    assert fp.compare(x, truth, 1).not_finite == 1
