"""Problems with published or closed-form answers that other solvers are reported to get wrong.

Each row computes some quantities with fplab's defaults, and lists what they should be. Rows 10 and
11 are problems 8 and 10 of the SIAM 100-digit challenge.
"""

from collections.abc import Callable
from math import exp, inf, pi, sqrt, tanh
from typing import NamedTuple

import numpy as np

import fplab as fp


class Row(NamedTuple):
    about: str
    dim: int
    compute: Callable
    #: For each quantity, its value and the relative error allowed.
    right: dict


def absorbing(lower, upper):
    return fp.Interval(lower, upper, walls="absorbing")


def duffing():
    return fp.SDE(["v", "-0.4*v + x - 0.1*x^3"], [0, sqrt(0.8)], names=("x", "v"))


def double_well(eps):
    return fp.SDE("x - x^3", sqrt(2 * eps))


def _duffing():
    truth = fp.stationary(duffing())
    return truth.expect("x^2"), truth.expect("v^2")


def _decision():
    truth = fp.solve(fp.SDE(1, 1, domain=absorbing(0, 1)), fp.Point(0.3), 0.5)
    return *truth.exit_flux([0.02, 0.1, 0.5], "x_upper"), truth.exit_probability("x_upper")


def _exit_time():
    return (fp.solve(fp.SDE(1, 1, domain=absorbing(-1, 1)), fp.Point(0), 1).mean_exit_time(),)


def _reflected():
    truth = fp.solve(fp.SDE(1, 1, domain=fp.Interval(0, 1)), fp.Uniform(0, 1), 10)
    return *truth.density([0, 1], 10), truth.expect("x", 10)


def _feller():
    truth = fp.solve(fp.SDE("0.4 - x", "2*sqrt(x)", domain=fp.Interval(0, inf)), fp.Point(0.1), 1)
    mean = truth.expect("x", 1)
    return mean, truth.expect("x^2", 1) - mean**2, truth.cdf(0.01, 1), truth.density(0.1, 1)


def _geometric():
    sdes = (
        fp.SDE("0.1*x", "0.5*x", domain=fp.Interval(0, inf), calculus=c)
        for c in ("ito", "stratonovich")
    )
    return [fp.solve(sde, fp.Point(1), 1).expect("x", 1) for sde in sdes]


def _rates():
    return *fp.spectrum(double_well(1), 3).rate.values, *fp.spectrum(
        double_well(0.05), 2
    ).rate.values


def _heavy():
    return fp.stationary(fp.SDE("-x", "sqrt(1 + x^2)")).density(np.array([0, 3, 30]))


def _washboard():
    sde = fp.SDE("0.5 - sin(x)", 1, domain=fp.Interval(0, 2 * pi, walls="periodic"))
    truth = fp.stationary(sde)
    return truth.expect("0.5 - sin(x)"), 2 * pi * truth.current(1.0)


def _square():
    t = 0.424011387033688
    return (
        fp.solve(fp.SDE([0, 0], sqrt(2), domain=[absorbing(-1, 1)] * 2), fp.Point([0, 0]), t).mass(
            t
        ),
    )


def _rectangle():
    sde = fp.SDE([0, 0], 1, domain=[absorbing(-5, 5), absorbing(-0.5, 0.5)])
    truth = fp.solve(sde, fp.Point([0, 0]), 1)
    return (truth.exit_probability("x_lower") + truth.exit_probability("x_upper"),)


def _each(allowed=1e-5, **values):
    return {name: (value, allowed) for name, value in values.items()}


ROWS = {
    1: Row("Duffing oscillator, stationary", 2, _duffing, _each(mean_x2=8.7136290804, mean_v2=1)),
    2: Row(
        "drift between absorbing walls",
        1,
        _decision,
        _each(1e-4, flux_early=9.419306e-4)
        | _each(flux_middle=1.4530287, flux_late=0.3375500, chance=0.5218073),
    ),
    3: Row("mean exit time", 1, _exit_time, _each(time=tanh(1))),
    4: Row(
        "reflected drift",
        1,
        _reflected,
        _each(p_0=2 / (exp(2) - 1), p_1=2 / (1 - exp(-2)), mean=0.6565176427),
    ),
    5: Row(
        "CIR, unbounded at zero",
        1,
        _feller,
        _each(mean=0.2896361676, variance=0.4126787839, near_zero=0.4014074408, p=1.1904909573),
    ),
    6: Row(
        "geometric Brownian motion",
        1,
        _geometric,
        _each(ito=1.1051709181, stratonovich=1.2523227162),
    ),
    7: Row(
        "double well, decay rates",
        1,
        _rates,
        _each(
            warm_1=0.792088427,
            warm_2=3.54888918,
            warm_3=6.84354846,
            cold_1=0.00277614064,
            cold_2=0.822247125,
        ),
    ),
    8: Row(
        "heavy tails, stationary",
        1,
        _heavy,
        _each(p_0=2 / pi, p_3=2 / pi / 100, p_30=2 / pi / 901**2),
    ),
    9: Row(
        "tilted washboard", 1, _washboard, _each(by_drift=0.17559340604, by_current=0.17559340604)
    ),
    10: Row("survival in a square", 2, _square, _each(survival=0.2)),
    11: Row(
        "exit from a 10 × 1 rectangle", 2, _rectangle, _each(1e-3, short_sides=3.837587979251e-7)
    ),
}
