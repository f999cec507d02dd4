from functools import cache

import cases
import numpy as np
import pytest

import fplab as fp


@pytest.fixture(scope="session")
def solved():
    """The solution of a case of the studies, by name."""
    return cache(lambda name: cases.CASES[name].solve())


@pytest.fixture(scope="session")
def gaussian():
    """N(2, 0.25) under the variance-preserving SDE."""
    return fp.solve(fp.vp(), fp.Gaussian(2, cov=0.25), t=1)


@pytest.fixture(scope="session")
def miss():
    """By how many standard errors the mean of some values misses what is expected."""

    def standard_errors(values, expected):
        values = np.asarray(values, float).ravel()
        return abs(values.mean() - expected) / values.std() * np.sqrt(values.size)

    return standard_errors
