"""The numerical derivative finds its own step: in any unit, far from zero, and next to walls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fplab.model import slopes

LINE, NEAR = np.linspace(-3, 3, 61), np.geomspace(1e-40, 0.9, 60)
UNITS = pytest.mark.parametrize("unit", [1e-6, 1e-3, 1, 1e6])


def slope(f, x, limits=(-np.inf, np.inf)):
    def guarded(z):
        assert limits[0] <= z.min() and z.max() <= limits[1]
        return f(z)

    return slopes.slope(guarded, np.reshape(x, (-1, 1)).astype(float), 0, limits)[:, 0]


@UNITS
@pytest.mark.parametrize("centre", [0, 1e3, 1e6])
def test_a_bump_wherever_it_sits(unit, centre):
    found = slope(lambda x: 1 + np.exp(-((x / unit - centre) ** 2)), (centre + LINE) * unit)
    assert_allclose(found * unit, -2 * LINE * np.exp(-(LINE**2)), atol=1e-6)


@UNITS
def test_next_to_walls(unit):
    for x in (NEAR, 1 - NEAR, np.array([0, 1])):
        assert_allclose(
            slope(lambda z: np.exp(z / unit), x * unit, (0, unit)) * unit, np.exp(x), 1e-6
        )
    assert_allclose(slope(np.sqrt, NEAR * unit, (0, np.inf)), 0.5 / np.sqrt(NEAR * unit), 1e-9)
    x = unit * (1 - NEAR[NEAR > 1e-9])
    assert_allclose(
        slope(lambda z: np.sqrt(unit - z), x, (0, unit)), -0.5 / (unit - x) ** 0.5, 1e-5
    )


def test_points_that_are_zero_but_for_rounding():
    assert_allclose(slope(lambda z: 2 + np.sin(z), np.geomspace(1e-20, 1e-8, 500)), 1, 1e-9)


def test_no_step_is_a_multiple_of_a_round_period():
    assert_allclose(slope(lambda x: np.sin(2 * np.pi * x), [128, 1024, 1e5]), 2 * np.pi, 1e-7)


def test_points_of_very_different_size_do_not_disturb_each_other():
    x = np.sinh(np.linspace(-25, 25, 100))
    assert_allclose(slope(lambda z: np.hypot(1, z), x), x / np.hypot(1, x), 1e-9)


def test_kinks_and_jumps_do_not_leak():
    x = np.outer([-1, 1], np.geomspace(1e-8, 1, 30)).ravel()
    assert_allclose(slope(lambda z: 1 + np.abs(z), x), np.sign(x), 1e-5)
    assert_allclose(slope(lambda z: z + (z > 1), 1 + x), 1, 1e-5)
    assert slope(lambda z: 1.0 + (z > 1), 1) == slope(lambda z: 1.0 + (z > 0), 0) == 0


def test_functions_that_lose_digits():
    assert_allclose(
        slope(lambda x: 2 + np.sin(x.astype(np.float32)), LINE), np.cos(LINE), atol=1e-3
    )
    x = np.geomspace(1e-6, 1, 50)
    assert_allclose(slope(lambda z: np.exp(z) - 1, x), np.exp(x), 1e-3)
