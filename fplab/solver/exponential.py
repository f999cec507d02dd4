"""exp(τL) q as one series in Faber polynomials, for an operator that time only rescales.

The polynomials belong to an ellipse around the spectrum, and follow a three-term recurrence. One
run of it gives every time of a slab, from a number of terms that grows with the distance drifted,
but only with the square root of the stiffness.
"""

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, kernel, load, store, unmanaged
from fplab.solver.adjoint import act
from fplab.solver.operator import Operator, aligned, workspace

#: Terms are summed into the frames this many at a time, to save trips to memory.
_BATCH = 8
_TOGETHER = 3


@kernel
def _coefficients(times: Array, centre: float, size: float, shape: float, terms: int) -> Array:
    """exp(τz) = Σ_k c_k F_k(z) at each τ, with z = size · (w + shape/w) − centre and
    F_k = w^k + (shape/w)^k. The c_k are Bessel functions, found backwards by Miller's method."""
    out = np.zeros((-(-len(times) // _TOGETHER) * _TOGETHER, terms))
    for m in range(len(times)):
        z, c = times[m] * size, out[m]
        if z == 0:
            c[0] = 0.5
            continue
        later, current = 0.0, 1e-200
        for k in range(terms - 1, -1, -1):
            c[k] = current
            later, current = current, k / z * current + shape * later
            if abs(current) > 1e100:
                scale = 1e-200 / abs(current)
                later, current = later * scale, current * scale
                for j in range(k, terms):
                    c[j] *= scale
        c[0] /= 2
        # At z = 0 the sum is one, and that is what conserves mass.
        before, at_zero, total = 2.0, centre / size, 2 * c[0]
        for k in range(1, terms):
            total += c[k] * at_zero
            before, at_zero = at_zero, centre / size * at_zero - shape * before
        for k in range(terms):
            c[k] /= total
    return out


@kernel
def advance(
    op: Operator,
    times: Array,
    ellipse: tuple[float, float, float],
    terms: int,
    start: Array,
    small: Array,
) -> tuple[Array, float]:
    """The masses at each of `times`, and the largest term over `small`.

    The series stops once its terms are below `small` in every cell. If that takes more than
    `terms`, the largest term is given as infinite.
    """
    _, _, rows, width = op.terms.shape
    centre, real, imaginary = ellipse
    size, shape = (real + imaginary) / 2, (real - imaginary) / (real + imaginary)
    cells, work, weights = rows * width, workspace(op), np.full(1, 1 / size)
    table = _coefficients(times, centre, size, shape, -(-terms // _BATCH) * _BATCH)
    ring, sums = aligned(_BATCH * cells), aligned(len(table) * cells)
    for i in range(rows):
        for j in range(op.columns):
            ring[i * width + j] = 2 * start[i, j]
    largest, taken, term = 0.0, 0, np.inf
    while taken < terms:
        for k in range(max(taken, 1), taken + _BATCH):
            now, last, before = (
                k % _BATCH * cells,
                (k - 1) % _BATCH * cells,
                (k - 2) % _BATCH * cells,
            )
            # F_0 is 2, which halves the first step and spares it the older term.
            scale = 0.5 if k == 1 else 1.0
            weights[0], shift = scale / size, scale * centre / size
            for at in range(0, cells, LANES):
                store(
                    ring, now + at, shift * load(ring, last + at) - shape * load(ring, before + at)
                )
            act(op, weights, ring[last:], ring[now:], work)
        _gather(table, taken, ring, sums)
        taken += _BATCH
        term, latest = 0.0, ring[(_BATCH - 1) * cells :]
        for i in range(rows):
            for j in range(op.columns):
                term = max(term, abs(latest[i * width + j]) / small[i, j])
        current = ahead = 0.0
        for m in range(len(times)):
            current = max(current, abs(table[m, taken - 2]), abs(table[m, taken - 1]))
        for k in range(taken, table.shape[1]):
            ahead = max(ahead, abs(table[len(times) - 1, k]))
        term *= current
        largest = max(largest, term)
        if not (term > 1 or ahead > current):
            break
    frames = np.empty((len(times), rows, op.columns))
    for m in range(len(times)):
        for i in range(rows):
            into, source = frames[m, i], sums[m * cells + i * width :]
            for j in range(op.columns):
                into[j] = source[j]
    return frames, largest if term <= 1 else np.inf


@unmanaged
def _gather(table: Array, first: int, ring: Array, sums: Array) -> None:
    """Add a batch of terms to each frame, three frames at a time so that they share the loads."""
    cells = len(ring) // _BATCH
    for begin in range(0, cells, 32 * LANES):
        for m in range(0, len(table), _TOGETHER):
            a, b, c = table[m, first:], table[m + 1, first:], table[m + 2, first:]
            size = 0.0
            for k in range(_BATCH):
                size = max(size, abs(a[k]), abs(b[k]), abs(c[k]))
            if size < 1e-26:
                continue
            for at in range(m * cells + begin, m * cells + min(begin + 32 * LANES, cells), LANES):
                x, y, z = load(sums, at), load(sums, at + cells), load(sums, at + 2 * cells)
                for k in range(_BATCH):
                    term = load(ring, (k - m) * cells + at)
                    x, y, z = x + a[k] * term, y + b[k] * term, z + c[k] * term
                store(sums, at, x)
                store(sums, at + cells, y)
                store(sums, at + 2 * cells, z)
