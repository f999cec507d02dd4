"""Chebyshev series in time, over the share of a slab from 0 to 1."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, inlined, kernel, load, store, zeros


@kernel
def basis(shares: Array, terms: int) -> Array:
    """The polynomials at each share, as (shares, terms)."""
    out = np.ones((len(shares), terms))
    for k in range(1, terms):  # outermost, as each value waits for the last of its own row
        for i in range(len(shares)):
            z = 2 * shares[i] - 1
            out[i, k] = z if k == 1 else 2 * z * out[i, k - 1] - out[i, k - 2]
    return out


@inlined
def series_at(series: Array, share: float, out: Array) -> None:
    """Sum each column of `series` by Clenshaw's recurrence."""
    z = 2 * share - 1
    for column in range(series.shape[1]):
        last, before = 0.0, 0.0
        for k in range(len(series) - 1, 0, -1):
            last, before = series[k, column] + 2 * z * last - before, last
        out[column] = series[0, column] + z * last - before


@cache
def nodes(count: int, ends: bool = True) -> tuple[Array, Array]:
    """Chebyshev points, with the ends or without, and the matrix from values there to a series."""
    angles = np.linspace(0, np.pi, count) if ends else (np.arange(count) + 0.5) * np.pi / count
    shares = np.sin(angles / 2) ** 2
    return shares, np.linalg.inv(basis(shares, count))


@cache
def integrals(count: int, terms: int) -> Array:
    """The integral of each polynomial from 0 to each of `count` nodes, as (count, terms)."""
    antiderivatives = chebyshev.chebint(np.eye(terms), lbnd=-1, scl=0.5)
    found = basis(nodes(count)[0], terms + 1)[:, : len(antiderivatives)] @ antiderivatives
    found[0] = 0
    return found


@kernel
def combine(matrix: Array, fields: Array) -> Array:
    """matrix @ fields over their first axis. BLAS would start threads that fight with ours."""
    count, rows, columns = fields.shape
    size, last = rows * columns, len(matrix) - 1
    source, out = fields.reshape(-1), np.empty((len(matrix), rows, columns))
    for begin in range(0, size - size % LANES, 32 * LANES):
        for m in range(0, len(matrix), 4):
            # Four sums share each load. Past the last, they repeat it.
            n, o, p = min(m + 1, last), min(m + 2, last), min(m + 3, last)
            for at in range(begin, min(begin + 32 * LANES, size - size % LANES), LANES):
                a, b, c, d = zeros(), zeros(), zeros(), zeros()
                for k in range(count):
                    part = load(source, k * size + at)
                    a, b = a + matrix[m, k] * part, b + matrix[n, k] * part
                    c, d = c + matrix[o, k] * part, d + matrix[p, k] * part
                store(out, m * size + at, a)
                store(out, n * size + at, b)
                store(out, o * size + at, c)
                store(out, p * size + at, d)
    flat = out.reshape(-1)
    for m in range(len(matrix)):
        for at in range(size - size % LANES, size):
            value = 0.0
            for k in range(count):
                value += matrix[m, k] * source[k * size + at]
            flat[m * size + at] = value
    return out


def through(frames: Array) -> Array:
    """The series through fields at the nodes."""
    return combine(nodes(len(frames))[1], frames)


@cache
def thirds(count: int) -> Array:
    """The matrix from values at the nodes to those at the start, the middle and the end."""
    matrix = basis(np.array([0.0, 0.5, 1.0]), count) @ nodes(count)[1]
    return np.where(np.abs(matrix) < 1e-13, 0, matrix)


@cache
def without_first(count: int) -> Array:
    """The matrix from values at all nodes but the first to a series of `count` terms."""
    return np.pad(np.linalg.inv(basis(nodes(count)[0][1:], count - 1)), ((0, 1), (0, 0)))
