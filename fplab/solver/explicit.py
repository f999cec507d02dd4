"""Explicit time steps: the eighth-order Dormand–Prince method, at its stability limit."""

from functools import cache

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, aligned, kernel, load, store, unmanaged, zeros
from fplab.solver.adjoint import act
from fplab.solver.operator import Operator, weigh, workspace
from fplab.solver.series import series_at

STAGES = 12
#: The method is stable for |λ dt| up to 5.97 on the imaginary axis, and about 6.4 off it.
STABLE = 5.9


@cache
def _tableau() -> tuple[Array, Array]:
    """What each stage, and last the step, takes of the earlier stages; and each stage's time."""
    from scipy.integrate import DOP853

    return np.vstack([DOP853.A, DOP853.B]), np.array(DOP853.C)


def advance(
    op: Operator, series: Array, length: float, stops: Array, steps: Array, q: Array
) -> Array:
    """The masses at each of `stops`, which are shares of a slab, `steps` steps apart.

    `series` holds the operator's weights as Chebyshev series over the slab.
    """
    shape = len(op.terms), 1, *op.terms.shape[2:]
    now = op._replace(terms=aligned(op.terms[:, 0].size).reshape(shape))
    return _advance(op.terms, now, series, length, stops, steps, q, *_tableau())


@kernel
def _advance(
    terms: Array,
    op: Operator,
    series: Array,
    length: float,
    stops: Array,
    steps: Array,
    start: Array,
    table: Array,
    offsets: Array,
) -> Array:
    """`op` has rank one, and takes the sum of the `terms` at each stage."""
    _, rank, rows, width = terms.shape
    size, work, weights = rows * width, workspace(op), np.empty(rank)
    q, trial, rates = aligned(size), aligned(size), aligned(STAGES * size)
    frames = np.empty((len(stops), rows, op.columns))
    sources, shares = np.empty(STAGES, np.intp), np.empty(STAGES)
    for i in range(rows):
        for j in range(op.columns):
            q[i * width + j] = frames[0, i, j] = start[i, j]
    for stop in range(1, len(stops)):
        share = (stops[stop] - stops[stop - 1]) / steps[stop - 1]
        for step in range(steps[stop - 1]):
            for stage in range(STAGES):
                series_at(series, stops[stop - 1] + (step + offsets[stage]) * share, weights)
                for at in range(stage * size, (stage + 1) * size, LANES):
                    store(rates, at, zeros())
                for term in range(len(terms)):
                    if op.present[term]:
                        weigh(terms[term], weights, np.intp(0), size, op.terms, term * size)
                act(op, 1.0, trial if stage else q, rates[stage * size :], work)
                used = 0
                for earlier in range(stage + 1):
                    if table[stage + 1, earlier] != 0:
                        sources[used] = earlier * size
                        shares[used] = table[stage + 1, earlier] * share * length
                        used += 1
                _add_rates(q if stage == STAGES - 1 else trial, q, rates, sources[:used], shares)
        for i in range(rows):
            for j in range(op.columns):
                frames[stop, i, j] = q[i * width + j]
    return frames


@unmanaged
def _add_rates(out: Array, q: Array, rates: Array, sources: Array, shares: Array) -> None:
    """Three lanes' worth at a time, which thins out the work of the inner loop itself."""
    for a in range(0, len(q), 3 * LANES):
        b, c = min(a + LANES, len(q) - LANES), min(a + 2 * LANES, len(q) - LANES)
        x, y, z = zeros(), zeros(), zeros()
        for k in range(len(sources)):
            x = x + shares[k] * load(rates, sources[k] + a)
            y = y + shares[k] * load(rates, sources[k] + b)
            z = z + shares[k] * load(rates, sources[k] + c)
        x, y, z = load(q, a) + x, load(q, b) + y, load(q, c) + z
        store(out, a, x)
        store(out, b, y)
        store(out, c, z)
