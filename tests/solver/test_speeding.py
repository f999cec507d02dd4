"""The speed limit in a mesh's empty corners changes nothing that can be seen."""

import numpy as np
import pytest
from scipy.special import erf

import fplab as fp
from fplab.solver import speeding

#: The drift circles, and pulls inwards as the cube of the radius.
HOPF = fp.SDE(["x - 2*y - x*(x^2 + y^2)", "y + 2*x - y*(x^2 + y^2)"], 0.8)
START = fp.Density("exp((x^2 + y^2 - (x^2 + y^2)^2/2)/0.64)", [-3, -3], [3, 3])
RADII = np.linspace(0, 3, 3001)


def radial_error():
    """The worst relative error of the settled density, down to 1e-10 of its peak."""
    shape = lambda r2: np.exp((r2 - r2**2 / 2) / 0.64)  # noqa: E731
    truth, exact = fp.solve(HOPF, START, 0.5), shape(RADII**2)
    exact /= (
        np.pi * 0.64**0.5 * np.exp(0.5 / 0.64) * (np.pi / 2) ** 0.5 * (1 + erf(0.8**-1 / 2**0.5))
    )
    kept = exact > 1e-10 * exact.max()
    x = RADII[kept, None] * np.array([0.6, 0.8])
    return np.abs(truth.density(x, 0.5) / exact[kept] - 1).max()


@pytest.fixture
def limits(monkeypatch):
    found, limited = [], speeding.limited
    monkeypatch.setattr(speeding, "limited", lambda *a: found.append(a[-1]) or limited(*a))
    return found


def test_the_tails_stay_right_under_a_limit(limits):
    assert radial_error() < 5e-3
    assert np.isfinite(limits).any()


def test_a_limit_that_is_too_low_is_raised(limits, monkeypatch):
    run = speeding.Governor.run

    def hasty(self, *given):
        self._growth, self._last = 0.3, None
        return run(self, *given)

    monkeypatch.setattr(speeding.Governor, "run", hasty)
    assert radial_error() < 5e-3
    assert limits[1] > limits[0]


def test_the_shadow_would_object_to_a_limit_that_reached_the_density(monkeypatch):
    fastest, grid = speeding._fastest, fp.Grid([-3.2, -3.2], [3.2, 3.2], [90, 90])
    assert fp.solve(HOPF, START, 0.5, grid=grid).error.l1 < 1e-6
    monkeypatch.setattr(speeding, "_fastest", lambda *given: 0.1 * fastest(*given))
    assert fp.solve(HOPF, START, 0.5, grid=grid).error.l1 > 1e-4
