"""Equilibria, decay rates, and the published values."""

import known
import numpy as np
import pytest
from answers import assert_within_tol, line, normalised
from scipy import stats

import fplab as fp


@pytest.mark.parametrize("number", known.ROWS)
def test_known_values(number):
    row = known.ROWS[number]
    for found, (name, (right, allowed)) in zip(row.compute(), row.right.items(), strict=True):
        assert found == pytest.approx(right, rel=allowed, abs=0), name


@pytest.mark.parametrize(
    ("centre", "width", "rate"), [(0, 1, 1), (5e4, 3, 1e-3), (-2e-6, 1e-7, 1e5)]
)
def test_a_well_is_found_in_any_units(centre, width, rate):
    for drift in (f"-{rate}*(x - {centre})", lambda x, t: -rate * (x - centre)):
        truth = fp.stationary(fp.SDE(drift, width * np.sqrt(2 * rate)))
        assert_within_tol(
            truth,
            [None],
            lambda x, _: stats.norm.pdf(x, centre, width),
            line(centre - 9 * width, centre + 9 * width),
        )


@pytest.mark.parametrize(("eps", "tilt"), [(0.5, 0.3), (0.02, 0.01), (0.003, 0.002)])
def test_wells_get_their_weights_across_any_barrier(eps, tilt):
    exact = normalised(lambda x: np.exp((tilt * x - (x**2 - 1) ** 2 / 4) / eps), -4, 4, [-1, 1])
    truth = fp.stationary(fp.SDE(f"{tilt} + x - x^3", np.sqrt(2 * eps)))
    assert_within_tol(truth, [None], lambda x, _: exact(x), line(-4, 4))


def test_equilibria_in_the_plane():
    hopf = fp.SDE(
        lambda x, t: x * (1 - (x**2).sum(axis=1, keepdims=True)) + 2 * x[:, [1, 0]] * [-1, 1], 0.5
    )
    radial = normalised(lambda u: np.exp(4 * u - 2 * u**2), 0, 20)
    exact = lambda x, y, _: radial(x[:, None] ** 2 + y**2) / np.pi  # noqa: E731
    assert_within_tol(fp.stationary(hopf), [None], exact, *[line(-3, 3, panels=30)] * 2)
    pendulum = fp.SDE(
        ["y", "-sin(x) - y"], [0, 1], domain=[fp.Interval(-np.pi, np.pi, "periodic"), None]
    )
    exact = lambda x, y, _: np.outer(stats.vonmises.pdf(x, 2), stats.norm.pdf(y, 0, 0.5**0.5))  # noqa: E731
    assert_within_tol(
        fp.stationary(pendulum),
        [None],
        exact,
        line(-np.pi, np.pi, panels=30),
        line(-6, 6, panels=30),
    )


@pytest.mark.parametrize(
    "sde",
    [
        fp.SDE(0, 1),
        fp.SDE(1, 1),
        fp.SDE("x", 1),
        fp.SDE("sin(x)", 1),
        fp.SDE("-x + 0.01*x^3", 1),
        fp.SDE("-0.3*x/(1 + x^2)", 1),
        fp.SDE("-x", "x", domain=fp.Interval(0, np.inf)),
        fp.SDE("-x", 0),
        fp.SDE(0.2, 1, domain=fp.Interval(0, np.inf)),
        fp.SDE(["-x", 0], 1),
        fp.SDE(["-x + 0.01*x^3", "-y"], 1),
    ],
    ids=repr,
)
def test_no_equilibrium_is_refused(sde):
    with pytest.raises(fp.Unresolved, match="no stationary density"):
        fp.stationary(sde)


def test_time_and_absorption_rule_out_an_equilibrium():
    for sde in (fp.vp(), fp.SDE(lambda x, t: -x * (1 + t), 1)):
        with pytest.raises(fp.InputError, match="depends on t"):
            fp.stationary(sde)
    with pytest.raises(fp.InputError, match="absorbing"):
        fp.stationary(fp.SDE(0, 1, domain=fp.Interval(0, 1, "absorbing")))


N = np.arange(1, 7)
SPECTRA = {
    "well": (fp.SDE("-0.3*(x - 7)", 2), 0.3 * np.arange(1, 16)),
    "reflected": (fp.SDE(1, 1, domain=fp.Interval(0, 2)), 0.5 + (np.pi * N) ** 2 / 8),
    "absorbed": (fp.SDE(-2, 0.5, domain=fp.Interval(0, 1, "absorbing")), 8 + (np.pi * N) ** 2 / 8),
    "absorbed well": (fp.SDE("-x", 1, domain=fp.Interval(0, np.inf, "absorbing")), 2 * N - 1),
    "square root": (fp.SDE("0.4 - x", "2*sqrt(x)", domain=fp.Interval(0, np.inf)), N),
    "ring": (
        fp.SDE(5, 1, domain=fp.Interval(0, 2 * np.pi, "periodic")),
        [0.5, 0.5, 2, 2, 4.5, 4.5],
    ),
    "plane": (fp.SDE(["-x", "-2.5*y"], 1), [1, 2, 2.5, 3, 3.5]),
    "oscillator": (fp.SDE(["y", "-x - 0.5*y"], [0, 1]), [0.25, 0.25, 0.5, 0.5, 0.5]),
    "square": (
        fp.SDE([0, 0], 2**0.5, domain=[fp.Interval(0, np.pi, "absorbing")] * 2),
        [2, 5, 5, 8],
    ),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_decay_rates(name):
    sde, rates = SPECTRA[name]
    assert fp.spectrum(sde, len(rates)).rate.values == pytest.approx(rates, rel=1e-5)


def test_modes_and_frequencies():
    mode = fp.spectrum(fp.SDE("-x", 2**0.5), 1).mode[0]
    x = mode.x.values
    assert np.abs(mode.values) == pytest.approx(np.abs(x) * np.exp(-(x**2) / 2) / 2, abs=5e-3)
    assert fp.spectrum(SPECTRA["ring"][0], 4).frequency.values == pytest.approx(
        [5, -5, 10, -10], rel=1e-5
    )


@pytest.mark.parametrize("sde", [fp.SDE("-sign(x)", 1), fp.SDE("x - x^3", 0.1)], ids=repr)
def test_a_continuous_spectrum_and_a_rate_lost_in_rounding_are_refused(sde):
    with pytest.raises(fp.Unresolved, match="Decay rate 1"):
        fp.spectrum(sde, 2)


def test_duffing_settles_in_a_long_run():
    truth = fp.solve(known.duffing(), fp.Gaussian([3, 0], std=0.5), 1000)
    assert truth.expect("x^2", 1000) == pytest.approx(8.7136290804, rel=1e-5)
