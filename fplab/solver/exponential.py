"""exp(τL) q as one series in Faber polynomials, for an operator that time only rescales.

The polynomials belong to an ellipse around the spectrum, and follow a three-term recurrence. One
run of it gives every time of a slab, from a number of terms that grows with the distance drifted,
but only with the square root of the stiffness.
"""

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, aligned, higher, kernel, load, store, unmanaged
from fplab.solver.adjoint import act
from fplab.solver.operator import Operator, workspace

#: Terms are summed into the frames this many at a time, to save trips to memory.
_BATCH = 8
_TOGETHER = 3
#: A batch is left out of a frame to which it adds less than this share of what is small.
_NOTHING = 1e-3
#: Terms further above the start than this would cancel, and leave their rounding in the tails.
CANCELLING = 15.0


@kernel
def _coefficients(times: Array, centre: float, size: float, shape: float, terms: int) -> Array:
    """exp(τz) = Σ_k c_k F_k(z), as (k, τ), with z = size · (w + shape/w) − centre and
    F_k = w^k + (shape/w)^k. The c_k are Bessel functions, whose ratios are stable backwards."""
    count = -(-(len(times) + _TOGETHER - 1) // LANES) * LANES
    out, z, total = np.zeros((terms + 1, count)), np.zeros(count), np.ones(count)
    for m in range(len(times)):
        z[m] = times[m] * size
    for k in range(terms - 1, 0, -1):
        for at in range(0, count, LANES):
            reach, later = load(z, at), load(out, (k + 1) * count + at)
            store(out, k * count + at, reach / (float(k) + shape * reach * later))
    # At z = 0 the sum is one, and that is what conserves mass.
    before, at_zero = 2.0, centre / size
    out[0] = 1
    for k in range(1, terms):
        for at in range(0, count, LANES):
            c = load(out, k * count + at) * load(out, (k - 1) * count + at)
            store(out, k * count + at, c)
            store(total, at, load(total, at) + at_zero * c)
        before, at_zero = at_zero, centre / size * at_zero - shape * before
        if k % _BATCH == 0:
            for m in range(count):
                if abs(out[k, m]) > 1e100:
                    total[m] *= 1e-100
                    for j in range(k + 1):
                        out[j, m] *= 1e-100
    for at in range(0, count, LANES):
        store(out, at, 0.5 * load(out, at))
        scale = 1.0 / load(total, at)
        for k in range(terms):
            store(out, k * count + at, scale * load(out, k * count + at))
    return out[:terms]


@kernel
def advance(
    op: Operator,
    times: Array,
    ellipse: tuple[float, float, float],
    terms: int,
    start: Array,
    small: Array,
) -> tuple[Array, float]:
    """The masses at each of `times`, and the largest term over the start, both in units of `small`.

    The series stops once its terms are below `small` in every cell, and so is right whether or not
    the ellipse holds the spectrum. If that takes more than `terms`, or the terms grow so far that
    their rounding would show, the largest is given as infinite.
    """
    _, _, rows, width = op.terms.shape
    centre, real, imaginary = ellipse
    size, shape = (real + imaginary) / 2, (real - imaginary) / (real + imaginary)
    cells, work = rows * width, workspace(op)
    table = _coefficients(times, centre, size, shape, -(-terms // _BATCH) * _BATCH)
    count, peak = len(times), np.abs(table[:, len(times) - 1]).argmax()
    ring, sums = aligned(_BATCH * cells), aligned(-(-count // _TOGETHER) * _TOGETHER * cells)
    keen = aligned(cells)
    for i in range(rows):
        for j in range(op.columns):
            ring[i * width + j], keen[i * width + j] = 2 * start[i, j], 1 / small[i, j]
    first = height = max(_height(ring, keen), 1.0)
    largest, taken, term = 0.0, 0, np.inf
    while taken < terms:
        for k in range(max(taken, 1), taken + _BATCH):
            now, last, before = (
                k % _BATCH * cells,
                (k - 1) % _BATCH * cells,
                (k - 2) % _BATCH * cells,
            )
            # F_0 is 2, which halves the first step and spares it the older term.
            scale = (0.5 if k == 1 else 1.0) / size
            shift = scale * centre
            for at in range(0, cells, LANES):
                store(
                    ring, now + at, shift * load(ring, last + at) - shape * load(ring, before + at)
                )
            act(op, scale, ring[last:], ring[now:], work)
        earlier, height = height, _height(ring[(_BATCH - 1) * cells :], keen)
        _gather(table[taken:], _NOTHING / max(earlier, height), ring, sums)
        taken += _BATCH
        current = 0.0
        for m in range(count):
            current = max(current, abs(table[taken - 2, m]), abs(table[taken - 1, m]))
        term = height * current
        largest = max(largest, term)
        if not (term > 1 or taken <= peak) or term > CANCELLING * first:
            break
    # The frames take the place of the sums, as new memory costs more than the copy.
    for row in range(count * rows if op.columns < width else 0):
        for j in range(0, width - LANES, LANES):
            store(sums, row * op.columns + j, load(sums, row * width + j))
        for j in range(width - LANES, op.columns):
            sums[row * op.columns + j] = sums[row * width + j]
    frames = sums[: count * start.size].reshape(count, rows, op.columns)
    return frames, largest / first if term <= 1 else np.inf


@unmanaged
def _height(values: Array, keen: Array) -> float:
    height = 0.0
    for at in range(len(keen)):
        height = higher(height, abs(values[at]) * keen[at])
    return height


@unmanaged
def _gather(table: Array, least: float, ring: Array, sums: Array) -> None:
    """Add a batch of terms to each frame, three frames at a time so that they share the loads."""
    cells = len(ring) // _BATCH
    for begin in range(0, cells, 32 * LANES):
        for m in range(0, len(sums) // cells, _TOGETHER):
            size = 0.0
            for k in range(_BATCH):
                size = max(size, abs(table[k, m]), abs(table[k, m + 1]), abs(table[k, m + 2]))
            if size < least:
                continue
            for at in range(m * cells + begin, m * cells + min(begin + 32 * LANES, cells), LANES):
                x, y, z = load(sums, at), load(sums, at + cells), load(sums, at + 2 * cells)
                for k in range(_BATCH):
                    term = load(ring, (k - m) * cells + at)
                    x = x + table[k, m] * term
                    y = y + table[k, m + 1] * term
                    z = z + table[k, m + 2] * term
                store(sums, at, x)
                store(sums, at + cells, y)
                store(sums, at + 2 * cells, z)
