"""Exits over all time, where the solved span shows little of them."""

import numpy as np
import pytest
from scipy import integrate, special

import fplab as fp


def absorbing(lower, upper):
    return fp.Interval(lower, upper, "absorbing")


def test_escape_over_a_high_barrier():
    truth = fp.solve(fp.SDE("-x", 1, domain=absorbing(-np.inf, 3.5)), fp.Point(0), 1)
    exact = np.sqrt(np.pi) * integrate.quad(lambda y: special.erfcx(-y), 0, 3.5)[0]
    assert truth.mean_exit_time() == pytest.approx(exact, rel=1e-5)
    truth = fp.solve(fp.SDE("-x", 1, domain=absorbing(-3, 3.3)), fp.Point(0), 1)
    exact = special.erfi(3) / special.erfi([3, 3.3]).sum()
    assert truth.exit_probability("x_upper") == pytest.approx(exact, rel=1e-5)


def test_a_barrier_too_high_to_follow_is_refused():
    truth = fp.solve(fp.SDE("-x", 1, domain=absorbing(-np.inf, 9)), fp.Point(0), 1)
    with pytest.raises(fp.Unresolved, match="barrier"):
        truth.exit_probability("x_upper")


def test_a_tiny_chance_has_three_digits_or_none():
    def chance(pull):
        sde = fp.SDE(-pull, 1, domain=absorbing(0, 1))
        return fp.solve(sde, fp.Point(0.1), 1).exit_probability("x_upper")

    assert chance(10) == pytest.approx(np.expm1(2) / np.expm1(20), rel=1e-3, abs=0)
    with pytest.raises(fp.Unresolved, match="lost in the tail"):
        chance(25)


def test_mass_that_sinks_towards_a_remote_wall_never_leaves():
    sde = fp.SDE("-0.1*x", "0.5*x", domain=fp.Interval(0, 2, ("reflecting", "absorbing")))
    truth = fp.solve(sde, fp.Point(1), 1)
    assert truth.exit_probability("x_upper") == pytest.approx(0.5**1.8, rel=1e-5)
    assert truth.mean_exit_time() == np.inf


def test_a_pulse_with_faint_noise():
    truth = fp.solve(fp.SDE(1, 0.02, domain=absorbing(0, 1)), fp.Point(0.5), 1)
    assert truth.mean_exit_time() == pytest.approx(0.5, rel=1e-5)


def test_noise_that_changes_after_the_solved_span():
    sde = fp.SDE("1 if t > 0.001 else 0", 1, domain=absorbing(0, 1))
    truth = fp.solve(sde, fp.Point(0.5), 0.0005)
    # The drift sets in before any mass is near a wall, on the law N(0.5, 0.001).
    exact = (1 - np.exp(-1 + 0.002)) / (1 - np.exp(-2))
    assert truth.exit_probability("x_upper") == pytest.approx(exact, rel=1e-5)


def test_exits_in_the_plane():
    square = fp.SDE([0, 0], np.sqrt(2), domain=[absorbing(-1, 1)] * 2)
    n = np.arange(1, 40, 2)
    exact = 0.5 - 16 / np.pi**3 * ((-1) ** (n // 2) / n**3 / np.cosh(n * np.pi / 2)).sum()
    assert fp.solve(square, fp.Point([0, 0]), 0.1).mean_exit_time() == pytest.approx(
        exact, rel=1e-5
    )
    channel = fp.SDE([1, 0], 1, domain=[absorbing(0, 1), fp.Interval(0, 1)])
    truth = fp.solve(channel, fp.Uniform([0, 0], [1, 1]), 0.5)
    assert truth.exit_probability("x_upper") == pytest.approx(-1 / np.expm1(-2) - 0.5, rel=1e-5)
