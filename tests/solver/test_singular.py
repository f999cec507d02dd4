"""Edges where the noise vanishes or the drift is unbounded, heavy tails, jumps and kinks."""

import numpy as np
import pytest
from answers import assert_within_tol, bessel, dry_friction, line, normalised, rule, two_media
from cases import SquareRoot
from scipy import integrate, special, stats

import fplab as fp

HALF_LINE = fp.Interval(0, np.inf)
EVERYWHERE = rule(np.sinh(np.linspace(-30, 30, 3000)))


@pytest.mark.parametrize(
    ("rate", "level", "vol", "x0"),
    [
        (1, 0.04, 0.4, 0.09),
        (3, 1, 1.2, 4),
        (0.5, 1, 1, 0.2),
        (2, 0.05, 1.3, 0.02),
        (1, 2, 0.3, 0.5),
        (1, 0.5, 1.5, 0),
    ],
)
def test_square_root_process_on_either_side_of_feller(rate, level, vol, x0):
    sde = fp.SDE(f"{rate}*({level} - x)", f"{vol}*sqrt(x)", domain=HALF_LINE)
    truth = fp.solve(sde, fp.Point(x0), 2)

    def exact(x, t):
        return SquareRoot(rate, level, vol, x0, t).frozen.pdf(x)

    assert_within_tol(truth, (0.002, 0.1, 2), exact, line(0, 40, [0], 8000))
    assert truth.cdf(1e-4, 2) == pytest.approx(
        SquareRoot(rate, level, vol, x0, 2).frozen.cdf(1e-4), abs=1e-6
    )


@pytest.mark.parametrize("x0", [0.6, 1])
@pytest.mark.parametrize("dimension", [0.7, 1.5, 1.9, 2, 2.1, 3, 8])
def test_bessel_drift(dimension, x0):
    truth = fp.solve(fp.SDE(f"{dimension - 1}/(2*x)", 1, domain=HALF_LINE), fp.Point(x0), 3)
    assert_within_tol(
        truth, (0.003, 0.3, 3), lambda x, t: bessel(x, t, x0, dimension), line(0, 20, [0], 2000)
    )


@pytest.mark.parametrize(
    ("mu", "sigma", "t", "domain"),
    [(0.05, 0.2, 10, HALF_LINE), (-1, 1.5, 2, HALF_LINE), (0.1, 0.5, 1, None)],
)
def test_geometric_brownian_motion(mu, sigma, t, domain):
    truth = fp.solve(fp.SDE(f"{mu}*x", f"{sigma}*x", domain=domain), fp.Point(100), t)

    def exact(x, s):
        return stats.lognorm.pdf(x, sigma * np.sqrt(s), scale=100 * np.exp((mu - sigma**2 / 2) * s))

    assert_within_tol(truth, (t / 100, t), exact, rule(np.geomspace(1e-12, 1e10, 5000)))
    assert truth.expect("x", t) == pytest.approx(100 * np.exp(mu * t), rel=1e-5)


@pytest.mark.parametrize(("a", "b"), [(2, 3), (0.3, 1.5), (0.8, 0.8)])
def test_wright_fisher_settles_to_a_beta_law(a, b):
    sde = fp.SDE(f"({a}*(1 - x) - {b}*x)/2", "sqrt(x*(1 - x))", domain=fp.Interval(0, 1))
    for truth in (fp.stationary(sde), fp.solve(sde, fp.Point(0.3), 60)):
        assert_within_tol(truth, [60], lambda x, _: stats.beta.pdf(x, a, b), line(0, 1, [0, 1]))


def test_absorption_where_the_noise_vanishes():
    sde = fp.SDE(0, "sqrt(x*(1 - x))", domain=fp.Interval(0, 1, "absorbing"))
    truth = fp.solve(sde, fp.Point(0.3), 1)
    assert truth.exit_probability("x_upper") == pytest.approx(0.3, rel=1e-5)
    assert truth.mean_exit_time() == pytest.approx(2 * stats.entropy([0.3, 0.7]), rel=1e-5)
    squared = fp.SDE(0.5, "2*sqrt(x)", domain=fp.Interval(0, np.inf, "absorbing"))
    assert fp.solve(squared, fp.Point(1), 2).mass(2) == pytest.approx(
        special.gammainc(0.75, 0.25), rel=1e-5
    )
    with pytest.raises(fp.Unresolved, match="atom"):
        fp.solve(fp.SDE(0, "sqrt(x)", domain=HALF_LINE), fp.Point(0.3), 1)


def heston_transform(u, t, kappa, theta, xi, rho, v0):
    """E exp(iuX), from its Riccati equation."""

    def rates(_, z):
        return [
            -(u * u + 1j * u) / 2 + (1j * u * rho * xi - kappa) * z[0] + xi**2 * z[0] ** 2 / 2,
            kappa * theta * z[0],
        ]

    slope, offset = integrate.solve_ivp(
        rates, (0, t), [0j, 0j], "DOP853", rtol=1e-11, atol=1e-13
    ).y[:, -1]
    return np.exp(offset + slope * v0)


@pytest.mark.parametrize(
    ("kappa", "theta", "xi", "rho"), [(2, 0.09, 0.3, -0.5), (1.5, 0.04, 0.4, -0.7)]
)
def test_heston(kappa, theta, xi, rho):
    noise = [["sqrt(v)", 0], [f"{xi * rho}*sqrt(v)", f"{xi * np.sqrt(1 - rho**2)}*sqrt(v)"]]
    sde = fp.SDE(
        ["-v/2", f"{kappa}*({theta} - v)"], noise, domain=[None, HALF_LINE], names=("x", "v")
    )
    truth = fp.solve(sde, fp.Point([0, 0.06]), 0.5)
    exact = heston_transform(5, 0.5, kappa, theta, xi, rho, 0.06)
    assert truth.expect("cos(5*x)", 0.5) == pytest.approx(exact.real, abs=1e-5)
    assert truth.expect("sin(5*x)", 0.5) == pytest.approx(exact.imag, abs=1e-5)
    assert truth.expect("v < 0.03", 0.5) == pytest.approx(
        SquareRoot(kappa, theta, xi, 0.06, 0.5).frozen.cdf(0.03), abs=1e-5
    )


@pytest.mark.parametrize(("freedom", "scale"), [(1, 1), (1.5, 300), (5, 0.01)])
def test_heavy_stationary_tails(freedom, scale):
    sde = fp.SDE(f"{(1 - freedom) / 2}*x", f"sqrt({freedom * scale**2} + x^2)")
    assert_within_tol(
        fp.stationary(sde), [0], lambda x, _: stats.t.pdf(x, freedom, scale=scale), EVERYWHERE
    )


def test_heavy_tails_grow_and_refuse_moments_that_they_lack():
    truth = fp.solve(fp.SDE("-x", "sqrt(1 + x^2)"), fp.Gaussian(1, std=0.3), 40)
    assert_within_tol(truth, [40], lambda x, _: 2 / np.pi / (1 + x**2) ** 2, EVERYWHERE)
    assert truth.expect("x^2", 1) == pytest.approx(1 + 0.09 / np.e, rel=1e-5)
    with pytest.raises(fp.Unresolved, match="far tail"):
        truth.expect("x^4", 40)


@pytest.mark.parametrize(("k", "place", "x0"), [(1, 0, 1), (3, np.pi / 7, 0), (0.5, -1234.5, -0.3)])
def test_a_jump_in_the_drift(k, place, x0):
    for drift in (f"-{k}*sign(x - {place})", lambda x, t: np.where(x > place, -k, k)):
        truth = fp.solve(fp.SDE(drift, 1), fp.Point(place + x0), 2)
        exact = lambda x, t: dry_friction(x - place, t, x0, k)  # noqa: E731
        assert_within_tol(truth, (0.01, 0.4, 2), exact, line(place - 14, place + 14, [place], 1000))


@pytest.mark.parametrize(("left", "right", "place"), [(1, 2, 0), (0.5, 0.1, 0.37), (3, 1, -20)])
def test_a_jump_in_the_noise(left, right, place):
    start = fp.Density(lambda x: two_media(x[:, 0] - place, 0.1, left, right), place - 9, place + 9)
    truth = fp.solve(fp.SDE(0, f"{left} if x < {place} else {right}"), start, 1)
    exact = lambda x, t: two_media(x - place, t + 0.1, left, right)  # noqa: E731
    assert_within_tol(truth, (0.01, 1), exact, line(place - 25, place + 25, [place], 3000))


POTENTIALS = {
    "kinks": (
        "-max(min(3*x, 1), -2) - x",
        lambda x: (
            x**2 / 2
            + np.where(x > 1 / 3, x - 1 / 6, np.where(x < -2 / 3, -2 * x - 2 / 3, 1.5 * x**2))
        ),
    ),
    "stairs": (
        "-floor(x) - 0.5",
        lambda x: np.floor(x) ** 2 / 2 + (np.floor(x) + 0.5) * (x - np.floor(x)),
    ),
    "spike": (
        "-x + 200*exp(-((x - 0.7)/1e-3)^2)",
        lambda x: x**2 / 2 - 0.1 * np.sqrt(np.pi) * special.erf((x - 0.7) / 1e-3),
    ),
    "ripples": ("-x + 5*cos(150*x)", lambda x: x**2 / 2 - np.sin(150 * x) / 30),
}


@pytest.mark.parametrize("name", POTENTIALS)
def test_rough_drifts_settle_to_their_gibbs_law(name):
    drift, potential = POTENTIALS[name]
    x, weights = line(-8, 8, [0.7, 1 / 3, -2 / 3], 3200)
    exact = np.exp(-2 * potential(x)) / (np.exp(-2 * potential(x)) @ weights)
    for truth in (
        fp.stationary(fp.SDE(drift, 1)),
        fp.solve(fp.SDE(drift, 1), fp.Gaussian(0, std=0.5), 40),
    ):
        assert_within_tol(truth, [40], lambda *_: exact, (x, weights))


def test_a_jump_along_a_line_in_the_plane():
    truth = fp.stationary(fp.SDE(["-x", "-2*sign(y - 0.3)"], 1))

    def exact(x, y, _):
        return np.outer(stats.norm.pdf(x, 0, 0.5**0.5), stats.laplace.pdf(y, 0.3, 0.25))

    assert_within_tol(truth, [0], exact, line(-6, 6, panels=30), line(-6, 6, [0.3], 60))


def test_a_ratchet_jumps_at_the_seam():
    truth = fp.stationary(fp.SDE("0.5 - x", 0.5, domain=fp.Interval(0, 1, "periodic")))
    exact = normalised(lambda x: np.exp(-4 * (x - 0.5) ** 2), 0, 1)
    assert_within_tol(truth, [0], lambda x, _: exact(x), line(0, 1))


@pytest.mark.parametrize("sigma", [0.6, 1.2])
def test_logistic_growth_settles_to_a_gamma_law(sigma):
    truth = fp.stationary(fp.SDE("x*(1 - x)", f"{sigma}*x", domain=HALF_LINE))
    law = stats.gamma(2 / sigma**2 - 1, scale=sigma**2 / 2)
    assert_within_tol(truth, [0], lambda x, _: law.pdf(x), line(0, 30, [0]))


def test_a_singular_edge_with_other_starts_and_a_drift_that_changes():
    sde, law = fp.SDE("0.4 - x", "2*sqrt(x)", domain=HALF_LINE), stats.gamma(0.2, scale=2)
    assert_within_tol(fp.solve(sde, law, 1), [1], lambda x, _: law.pdf(x), line(0, 80, [0]))
    rising = fp.SDE(lambda x, t: 0.4 + 0.3 * t - x, lambda x, t: 2 * np.sqrt(x), domain=HALF_LINE)
    assert fp.solve(rising, fp.Point(0.1), 1).expect("x", 1) == pytest.approx(0.4, rel=1e-5)


def test_heavy_tails_in_the_plane():
    truth = fp.stationary(fp.SDE(["-2*x", "-2*y"], "sqrt(1 + x^2 + y^2)"), tol=1e-4)

    def exact(x, y, _):
        return 2 / np.pi / (1 + x[:, None] ** 2 + y**2) ** 3

    assert_within_tol(truth, [0], exact, *[rule(np.sinh(np.linspace(-8, 8, 80)))] * 2)


def test_the_score_is_right_on_either_side_of_a_jump():
    near = np.geomspace(1e-10, 1e-2, 17)
    truth = fp.stationary(fp.SDE("-x", "3 if x < 0.386 else 1"))
    assert truth.score(0.386 + near) == pytest.approx(-2 * (0.386 + near), rel=1e-3)
    assert truth.score(0.386 - near) == pytest.approx(-2 * (0.386 - near) / 9, rel=1e-3)
