"""The test functions of a defect, against their definitions."""

import numpy as np
import pytest

import fplab as fp
from fplab.checks import waves


def test_a_periodic_axis_has_waves_that_fit_it_and_no_polynomials():
    def functions(points):
        turn, z = np.pi * points[:, 0], (points[:, 1] - 0.5) / 3
        angles = [k * angle for angle in (turn, z, turn + z, turn - z) for k in (1, 2, 4)]
        return np.array([z, z * z, *(f(angle) for angle in angles for f in (np.cos, np.sin))])

    start, end = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    domain = fp.Interval(-1, 1, "periodic"), fp.Interval(-np.inf, np.inf)
    found = waves.changes(domain, [9, 0.5], [9, 3], start, end, spare=1)[1:]
    assert np.abs(found - (functions(end) - functions(start))).max() == pytest.approx(0, abs=1e-12)
