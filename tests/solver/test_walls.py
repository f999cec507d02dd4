import numpy as np
import pytest
from answers import (
    absorbed,
    assert_within_tol,
    circle,
    free,
    half_absorbed,
    half_reflected,
    l1,
    line,
    reflected,
)
from scipy import stats

import fplab as fp

BOXES = [(0.3, 1, 1, 1, 2), (1.9, -3, 0.5, 2, 5), (4e-4, 2e-3, 3e-3, 1e-3, 0.3), (0, 0, 1, 3, 10)]


@pytest.mark.parametrize(("x0", "mu", "sigma", "length", "t"), BOXES)
def test_reflecting_walls(x0, mu, sigma, length, t):
    truth = fp.solve(fp.SDE(mu, sigma, domain=fp.Interval(0, length)), fp.Point(x0), t)
    times = t * np.array([0.05, 0.2, 1])
    assert_within_tol(
        truth,
        times,
        lambda x, s: reflected(x, s, x0, mu, sigma, length),
        line(0, length, panels=100),
    )
    assert truth.mass(times) == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize(("x0", "mu", "sigma", "length", "t"), [*BOXES[:3], (1e-3, 0.5, 1, 1, 1)])
def test_absorbing_walls(x0, mu, sigma, length, t):
    sde = fp.SDE(mu, sigma, domain=fp.Interval(0, length, "absorbing"))
    truth, c = fp.solve(sde, fp.Point(x0), t), 2 * mu / sigma**2
    times = t * np.array([0.001, 0.05, 1])
    assert_within_tol(
        truth, times, lambda x, s: absorbed(x, s, x0, mu, sigma, length), line(0, length)
    )
    upper = np.expm1(-c * x0) / np.expm1(-c * length)
    assert truth.exit_probability("x_upper") == pytest.approx(upper, rel=1e-5)
    assert truth.exit_probability("x_lower") == pytest.approx(1 - upper, abs=1e-5)
    assert truth.mean_exit_time() == pytest.approx((length * upper - x0) / mu, rel=1e-5)


def test_zero_gradient_is_not_zero_flux():
    truth = fp.solve(fp.SDE(1, 1, domain=fp.Interval(0, 1)), fp.Uniform(0, 1), 10)
    assert truth.t_min == 0
    assert truth.score([0, 1e-9, 1e-4, 0.5, 1], 10) == pytest.approx(2, rel=1e-3)
    assert l1(truth, 10, np.ones_like, line(0, 1)) > 0.4
    assert not truth.density([-1e-9, 1 + 1e-9], 10).any()


@pytest.mark.parametrize(("x0", "mu", "sigma"), [(0.5, -1, 1), (2, 0.3, 0.7), (0, -5, 2)])
def test_reflecting_half_line(x0, mu, sigma):
    truth = fp.solve(fp.SDE(mu, sigma, domain=fp.Interval(0, np.inf)), fp.Point(x0), 4)
    assert_within_tol(
        truth,
        (0.004, 0.3, 4),
        lambda x, t: half_reflected(x, t, x0, mu, sigma),
        line(0, 25, panels=2000),
    )


@pytest.mark.parametrize(("x0", "mu", "sigma"), [(0.5, -1, 1), (2, 0.3, 0.7), (1, 0, 2)])
def test_absorbing_half_line_on_the_left(x0, mu, sigma):
    truth = fp.solve(
        fp.SDE(-mu, sigma, domain=fp.Interval(-np.inf, 0, "absorbing")), fp.Point(-x0), 4
    )
    assert_within_tol(
        truth,
        (0.004, 0.3, 4),
        lambda x, t: half_absorbed(-x, t, x0, mu, sigma),
        line(-40, 0, panels=2000),
    )
    assert truth.exit_flux(3.0, "x_upper") == pytest.approx(
        x0 / 3 * free(0, 3, x0, mu, sigma), rel=1e-4
    )
    assert truth.exit_probability("x_upper") == pytest.approx(
        min(1, np.exp(-2 * mu * x0 / sigma**2)), rel=1e-5
    )
    assert truth.mean_exit_time() == pytest.approx(-x0 / mu if mu < 0 else np.inf, rel=1e-5)


@pytest.mark.parametrize(
    ("x0", "mu", "sigma", "length"), [(0.1, 3, 0.4, 1), (7, -1, 1, 2 * np.pi), (0, 20, 0.3, 5)]
)
def test_periodic_axis(x0, mu, sigma, length):
    sde = fp.SDE(mu, sigma, domain=fp.Interval(0, length, "periodic"))
    truth = fp.solve(sde, fp.Gaussian(x0, std=0.1 * sigma), 2)
    exact = lambda x, t: circle(x, t + 0.01, x0 - 0.01 * mu, mu, sigma, length)  # noqa: E731
    assert_within_tol(truth, (0, 0.1, 2), exact, line(0, length))
    assert truth.density(0.2 + 3 * length, 2) == pytest.approx(truth.density(0.2, 2))


def test_one_wall_of_each_kind():
    """Unfolded at the reflecting wall, the mean exit time solves ½T'' + μT' = −1 with T'(0) = 0."""
    mu, x0 = -2.0, 0.4
    truth = fp.solve(
        fp.SDE(mu, 1, domain=fp.Interval(0, 2, ("reflecting", "absorbing"))), fp.Point(x0), 1
    )
    exact = (2 - x0) / mu + (np.exp(-4 * mu) - np.exp(-2 * mu * x0)) / (2 * mu**2)
    assert truth.mean_exit_time() == pytest.approx(exact, rel=1e-5)
    assert truth.exit_probability("x_upper") == pytest.approx(1, abs=1e-5)


def test_uniform_start_between_absorbing_walls():
    truth = fp.solve(fp.SDE(1, 1, domain=fp.Interval(0, 1, "absorbing")), fp.Uniform(0, 1), 1)
    upper = 1 / -np.expm1(-2) - 0.5
    assert truth.exit_probability("x_upper") == pytest.approx(upper, rel=1e-5)
    assert truth.mean_exit_time() == pytest.approx(upper - 0.5, rel=1e-5)


def test_a_start_is_cut_at_a_wall_only_a_little():
    sde = fp.SDE(0, 1, domain=fp.Interval(0, 1))
    truth = fp.solve(sde, fp.Gaussian(0.4, std=0.12), 1)
    cut = stats.truncnorm(-0.4 / 0.12, 0.6 / 0.12, 0.4, 0.12)
    assert_within_tol(truth, [0], lambda x, _: cut.pdf(x), line(0, 1))
    with pytest.raises(fp.InputError, match=r"outside the domain"):
        fp.solve(sde, fp.Gaussian(0.4, std=0.2), 1)


def test_long_absorption_keeps_the_shape_and_then_ends():
    truth = fp.solve(
        fp.SDE(0, 1, domain=fp.Interval(0, 1, "absorbing")), fp.Point(0.5), 500, t_min=0.1
    )
    assert truth.mass(10) == pytest.approx(4 / np.pi * np.exp(-5 * np.pi**2), rel=1e-4)
    assert truth.cdf(1 / 3, 10) == pytest.approx(0.25, abs=1e-5)
    assert truth.mass(500) == 0
    with pytest.raises(fp.Unresolved, match="mass is left"):
        truth.sample(1, 500)


def test_a_flux_too_small_to_know_is_refused():
    truth = fp.solve(fp.SDE(0, 1, domain=fp.Interval(0, 1, "absorbing")), fp.Point(0.1), 1)
    assert truth.exit_flux(0.02, "x_upper") == pytest.approx(
        45 * free(0.9, 0.02, 0, 0, 1), rel=1e-3
    )
    with pytest.raises(fp.Unresolved, match="lost in the tail"):
        truth.exit_flux(0.002, "x_upper")
    assert np.isnan(truth.exits([0.002, 0.5]).flux.sel(wall="x_upper").values).tolist() == [
        True,
        False,
    ]


AXES = {
    "reflecting": lambda x, t, x0, mu, sigma: reflected(x, t, x0, mu, sigma, 1),
    "absorbing": lambda x, t, x0, mu, sigma: absorbed(x, t, x0, mu, sigma, 1),
    "periodic": lambda x, t, x0, mu, sigma: circle(x, t, x0, mu, sigma, 1),
}


@pytest.mark.parametrize(
    "kinds", [("absorbing", "absorbing"), ("reflecting", "periodic"), ("absorbing", "reflecting")]
)
def test_walls_in_any_mix(kinds):
    sde = fp.SDE([1, -0.5], [1, 0.7], domain=[fp.Interval(0, 1, kind) for kind in kinds])
    truth = fp.solve(sde, fp.Point([0.3, 0.6]), 0.5, t_min=0.01)

    def exact(x, y, t):
        return np.outer(AXES[kinds[0]](x, t, 0.3, 1, 1), AXES[kinds[1]](y, t, 0.6, -0.5, 0.7))

    assert_within_tol(truth, (0.01, 0.1, 0.5), exact, line(0, 1, panels=40), line(0, 1, panels=40))
    if kinds == ("absorbing", "reflecting"):
        assert truth.exit_probability("x_upper") == pytest.approx(
            np.expm1(-0.6) / np.expm1(-2), rel=1e-5
        )


@pytest.mark.parametrize(("rho", "k"), [(0.8, (0, 0)), (-0.5, (1, -0.5)), (-0.3, (-2, 0.7))])
def test_reflection_with_correlated_noise(rho, k):
    """With b = a k, the density exp(2 k·x) has no current at all."""
    drift = np.array([[1, rho], [rho, 1]]) @ k
    sde = fp.SDE(drift, [[1, 0], [rho, np.sqrt(1 - rho**2)]], domain=[fp.Interval(0, 1)] * 2)

    def exact(x, y, _):
        return np.outer(*(reflected(z, 99, 0.5, c, 1, 1) for z, c in zip((x, y), k, strict=True)))

    truth = fp.solve(sde, fp.Gaussian([0.5, 0.4], std=0.1), 20) if rho > 0 else fp.stationary(sde)
    assert_within_tol(truth, [20], exact, line(0, 1, panels=40), line(0, 1, panels=40))
    assert truth.mass(20) == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize("dim", [1, 2])
def test_walls_under_a_force_that_changes_in_time(dim):
    """Any p is the density under the drift b = p'/2p + J/p, where J is the current it implies."""
    c = "(1 + sin(2*t))"
    # For p = (1 + c cos(πx)/4) on [0, 1], J = −c' sin(πx)/(4π).
    drift = f"(-{c}*pi*sin(pi*x)/8 - cos(2*t)*sin(pi*x)/(2*pi))/(1 + {c}*cos(pi*x)/4)"
    if dim == 1:
        sde, start = fp.SDE(drift, 1, domain=fp.Interval(0, 1)), fp.Density("1 + cos(pi*x)/4", 0, 1)
    else:
        sde = fp.SDE([drift, "0.5"], 1, domain=[fp.Interval(0, 1)] * 2)
        start = fp.Density("(1 + cos(pi*x)/4)*exp(y)", [0, 0], [1, 1])

    def exact(x, *rest):
        p = 1 + (1 + np.sin(2 * rest[-1])) * np.cos(np.pi * x) / 4
        return p if dim == 1 else np.outer(p, np.exp(rest[0]) / (np.e - 1))

    truth = fp.solve(sde, start, 2, tol=(1e-6, 1e-3)[dim - 1])
    assert_within_tol(truth, (0.3, 2), exact, *[line(0, 1, panels=30)] * dim)


def test_absorbing_walls_at_a_tight_tolerance():
    sde = fp.SDE(-0.355, 1.52, domain=fp.Interval(0, 1, "absorbing"))
    truth = fp.solve(sde, fp.Point(0.531), 2, tol=1e-9)
    assert_within_tol(
        truth, (0.02, 2), lambda x, t: absorbed(x, t, 0.531, -0.355, 1.52, 1), line(0, 1)
    )


@pytest.mark.parametrize("callables", [False, True])
def test_the_score_at_a_wall_is_right_or_untrusted_at_a_loose_tolerance(callables):
    drift = (lambda x, t: 0 * x + np.array([-3, 0])) if callables else [-3, 0]
    sde = fp.SDE(drift, 1, domain=[fp.Interval(0, 1), None])
    truth = fp.solve(sde, fp.Point([0.2, 0]), 0.3, t_min=0.01, tol=1e-2)
    x = np.geomspace(1e-7, 0.3, 60)
    for t in (0.012, 0.3):
        exact = (
            np.subtract(*(np.log(reflected(x + h, t, 0.2, -3, 1, 1)) for h in (1e-8, -1e-8))) / 2e-8
        )
        found = truth.score(np.column_stack([x, 0 * x]), t)[:, 0]
        assert np.isfinite(found[x > 0.03]).all()
        assert np.nanmax(np.abs(found - exact) / (np.abs(exact) + 6)) < 2e-2
