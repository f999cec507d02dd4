"""The operations that are written out in LLVM's instructions, against NumPy."""

import numpy as np
import pytest
from numba import njit

from fplab.base import lanewise
from fplab.base.compiled import LANES, higher, load, store

RNG = np.random.default_rng(0)


def test_exp():
    @njit
    def exp(x):
        for at in range(0, len(x), LANES):
            store(x, at, lanewise.exp(load(x, at)))
        return x

    x = np.r_[RNG.uniform(-700, 700, 800), RNG.normal(size=796), 0, -700, -1e9, -np.inf]
    assert exp(x.copy()) == pytest.approx(np.exp(x.clip(-700)), rel=1e-15, abs=0)


def test_columns():
    @njit
    def transposed(table, rows):
        out = np.empty((LANES, LANES))
        for k, column in enumerate(lanewise.columns(table, rows, 3)):
            store(out, k * LANES, column)
        return out

    table, rows = RNG.normal(size=(50, LANES)), RNG.integers(50, size=20, dtype=np.uint32)
    assert np.array_equal(transposed(table, rows), table[rows[3:11]].T)


@pytest.mark.parametrize("highest", [0.0, 1e-320, 2.5, np.inf])
def test_higher(highest):
    compiled = njit(lambda old, new: higher(old, new))
    for value in -np.inf, -3.0, -0.0, 0.0, 1e-310, 2.4, 2.6, np.inf:
        assert compiled(highest, value) == max(highest, value)
