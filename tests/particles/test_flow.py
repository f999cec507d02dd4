"""The flow map and its Jacobian, against quantile levels and closed forms."""

import cases
import numpy as np
import pytest

import fplab as fp


@pytest.mark.parametrize("name", [name for name, case in cases.TUNED.items() if case.dim == 1])
@pytest.mark.parametrize("way", [1, -1])
def test_in_1d_each_point_keeps_its_quantile_level(solved, name, way):
    truth, law = solved(name), cases.CASES[name].law
    s, t = (truth.t_min, truth.t1)[::way]
    x = law(s).sample(200, np.random.default_rng(0), 1.3)
    assert law(t).cdf(fp.flow(truth, x, s, t)) == pytest.approx(law(s).cdf(x), abs=1e-6)
    assert np.abs(law(t).cdf(x) - law(s).cdf(x)).max() > 0.05


def test_the_jacobian_is_the_ratio_of_the_densities(solved):
    truth, law = solved("sinh-warped-1d"), cases.CASES["sinh-warped-1d"].law
    x = law(0.5).sample(30, np.random.default_rng(0))
    ratio = np.exp(law(0.5).log_density(x) - law(0.05).log_density(fp.flow(truth, x, 0.5, 0.05)))
    assert fp.flow_jacobian(truth, x[:, 0], 0.5, 0.05) == pytest.approx(ratio, rel=1e-4)
    assert fp.flow_jacobian(truth, x, 0.5, 0.5).tolist() == [[[1.0]]] * 30


def test_a_round_gaussian_turns_and_widens():
    truth = fp.solve(fp.SDE(["-2*y", "2*x"], 1), fp.Gaussian([0, 0], std=1), t=1)
    x, exact = np.array([[1.0, 0.5], [-2, 0]]), [[np.cos(2), -np.sin(2)], [np.sin(2), np.cos(2)]]
    exact = 2**0.5 * np.array(exact)
    assert fp.flow(truth, x, 0, 1) == pytest.approx(x @ exact.T, abs=1e-6)
    assert fp.flow_jacobian(truth, x, 0, 1) == pytest.approx(np.array([exact] * 2), abs=1e-5)
    assert fp.flow_jacobian(truth, x[0], 1, 0) == pytest.approx(np.linalg.inv(exact), abs=1e-5)


def test_each_point_may_have_its_own_times_and_untrusted_ones_are_nan():
    truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)
    x, s, t = np.array([[1, 1, 1, 50, np.nan], [0, 3, 2, 0, 0], [3, 1, 2, 1, 1]])
    exact = [2, 0.5**0.5, 1, np.nan, np.nan]
    assert fp.flow(truth, x, s, t) == pytest.approx(exact, abs=1e-6, nan_ok=True)
    assert fp.flow(truth, [], 0, 1).shape == (0,)
    with pytest.raises(fp.InputError, match="t = 4 is outside"):
        fp.flow(truth, 0, 0, 4)


def test_a_path_that_sinks_below_the_trusted_densities_is_nan():
    # Beside a narrow mode's edge the density is trusted at first, but not once it has widened.
    truth = fp.solve(fp.SDE(0, 1), fp.Mixture([1, 1e-9], [0, 40], stds=[3, 1e-3]), t=1)
    assert truth.trusted(40.004, 0)
    found = fp.flow(truth, [40.004, 3], 0, 1)
    assert np.isnan(found[0])
    assert found[1] == pytest.approx(10**0.5, abs=1e-5)


def test_paths_leave_through_an_absorbing_wall():
    sde = fp.SDE(0, 1, domain=fp.Interval(0, np.pi, walls="absorbing"))
    truth, x = fp.solve(sde, fp.Density("sin(x)", 0, np.pi), t=1), np.linspace(0.01, 3.1, 60)
    with np.errstate(invalid="ignore"):  # the mass between a path and the middle is kept
        exact = np.arccos(np.cos(x) * np.exp(0.5))
    assert fp.flow(truth, x, 0, 1) == pytest.approx(exact, abs=1e-5, nan_ok=True)
    assert fp.flow(truth, x, 1, 0) == pytest.approx(np.arccos(np.cos(x) / np.exp(0.5)), abs=1e-5)


def test_a_ring_wraps_and_a_reflecting_wall_holds():
    ring = fp.stationary(fp.SDE(1.5, 1, domain=fp.Interval(0, 1, walls="periodic")))
    assert fp.flow(ring, 0.9, 0, 3) == pytest.approx(0.4, abs=1e-6)
    box = fp.solve(
        fp.SDE(0, 1, domain=fp.Interval(0, np.pi)), fp.Density("2 + cos(x)", 0, np.pi), 1
    )
    x = np.array([0, 1e-4, 1, np.pi])
    y = fp.flow(box, x, 0, 1)
    assert 2 * y + np.sin(y) * np.exp(-0.5) == pytest.approx(2 * x + np.sin(x), abs=1e-6)
    assert fp.flow_jacobian(box, 0, 0, 1) == pytest.approx(3 / (2 + np.exp(-0.5)), rel=1e-5)


def test_a_chain_is_followed_in_its_own_time():
    truth = fp.solve(fp.ddpm([0.1, 0.5, 0.2]), fp.Gaussian(0, std=3), t=1)
    assert fp.flow(truth, 3, 0, 2 / 3) == pytest.approx((9 * 0.45 + 0.55) ** 0.5, rel=1e-6)
