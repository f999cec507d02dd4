"""The coefficients over one slab of time, as a short sum Σ_r weight_r(t) · (their value at t_r).

The sum is found at a few probe points, and then checked on the whole mesh. A slab is cut short
where the coefficients jump or change too fast.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor, ulp

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import higher, inlined, kernel
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.solver import series
from fplab.solver.mesh import Mesh

_TERMS = 17
_PROBES = 16
#: Times at which the whole span is looked at, so that no pulse falls between a slab's own times.
#: A formula takes them all in one call; a callable needs a call for each.
_WATCH_FORMULAS, _WATCH_CALLABLES = 2048, 256
_CONSTANT = np.ones((1, 1))


@dataclass(frozen=True)
class Window:
    """`weights` holds a Chebyshev series over [t0, t1] for each of the `times`."""

    t0: float
    t1: float
    times: Array
    weights: Array

    @property
    def length(self) -> float:
        return self.t1 - self.t0

    def cut(self, end: float, begin: float = 0.0) -> "Window":
        """The part of the window between two shares of it."""
        shares, to_series = series.nodes(len(self.weights), ends=False)
        weights = (
            to_series @ series.basis(begin + (end - begin) * shares, len(shares)) @ self.weights
        )
        return Window(
            self.t0 + begin * self.length, self.t0 + end * self.length, self.times, weights
        )

    def sample(self, coefficients: Coefficients, mesh: Mesh) -> Array:
        """The entries of b and a, as (entry, rank, rows, columns)."""
        return _sample(coefficients, mesh, mesh.coordinates, self.t0, self.times[:, None, None])


def steady(t0: float, t1: float) -> Window:
    return Window(t0, t1, np.array([t0]), _CONSTANT)


def _sample(coefficients: Coefficients, mesh: Mesh, x: list[Array], t0: float, t: Array) -> Array:
    """As seen from the mesh, which may travel."""
    if not mesh.moving:
        return coefficients.sampled(x, t)
    values = coefficients.sampled([c + d for c, d in zip(x, mesh.shift(t - t0), strict=True)], t)
    for entry, axis in zip(values, mesh.axes, strict=False):
        entry -= axis.speed
    return values


@lru_cache(1024)
def _scattered(sizes: tuple[int, ...]) -> Array:
    """The indices on each axis of cells that fill a mesh evenly."""
    steps = np.arange(_PROBES * len(sizes)) + 0.5
    shares = steps / len(steps), steps * (5**0.5 - 1) / 2 % 1
    return np.array(list(map(np.multiply, shares, sizes)), np.intp)


@inlined
def _per_cell(entry: int, entries: int, down: float, across: float) -> float:
    """What turns an entry of b or a into cells, given the cells per unit length of each side."""
    if entries == 2:
        return across * across if entry else across
    first = across if entry == 1 or entry == 3 else down
    return first if entry < 2 else first * (down if entry == 2 else across)


def open_window(
    coefficients: Coefficients,
    mesh: Mesh,
    t0: float,
    t1: float,
    span: tuple[float, float],
    error: float,
) -> tuple[Window, Array]:
    """The longest window from t0 that ends by t1, and its sample on the mesh."""
    if not (coefficients.may_use_time or mesh.moving):
        window = steady(t0, t1)
        return window, window.sample(coefficients, mesh)
    cells = list(_scattered(mesh.shape[-mesh.dim :]))
    watch = _WATCH_FORMULAS if coefficients.from_formulas else _WATCH_CALLABLES
    lattice = span[0], (span[1] - span[0]) / watch
    metrics = mesh.sides[0].metric[0], mesh.sides[1].metric[0]
    for _ in range(4 * _TERMS):
        window, check, shares = _longest(coefficients, mesh, cells, t0, t1, lattice, error)
        times = np.array([*window.times.tolist(), check])
        values = _sample(coefficients, mesh, mesh.coordinates, t0, times[:, None, None])
        misfit, worst = _worst_cell(
            values, metrics, shares, window.length, _errors(coefficients, error)
        )
        if misfit < 30:
            return window, values[:, :-1].copy()
        missed = np.unravel_index(worst, mesh.shape)[-mesh.dim :]
        cells = [np.append(known, new) for known, new in zip(cells, missed, strict=True)]
    raise _erratic(t0)


def _errors(coefficients: Coefficients, error: float) -> tuple[float, float]:
    """What is allowed in cells per slab, and as a share of a coefficient."""
    return error, max(0.1 * error, coefficients.grain)


def _erratic(t: float) -> Unresolved:
    return Unresolved(
        f"The coefficients are too erratic in time at t = {t:.6g}: singular, random, or "
        "coarsely rounded. End before that time, compute them in float64, or raise tol."
    )


def _longest(
    coefficients: Coefficients,
    mesh: Mesh,
    cells: list[Array],
    t0: float,
    t1: float,
    lattice: tuple[float, float],
    error: float,
) -> tuple[Window, float, Array]:
    """The window that the probes allow, a time at which to check it, and its weights then."""
    x = [axis.nodes[index] for axis, index in zip(mesh.axes, cells, strict=True)]
    metrics = np.array([a.metric[0, index] for a, index in zip(mesh.axes, cells, strict=True)])
    nodes, to_series = series.nodes(_TERMS, ends=False)
    good, bad, end, found = t0, t1, t1, None
    while True:
        hair = max(1e-12 * (end - t0), 2 * ulp(max(abs(t0), abs(end))))
        if end - t0 <= 4 * hair:
            raise _erratic(t0)
        times, basis = _moments(float(t0), float(end), hair, nodes, *lattice)
        values = _sample(coefficients, mesh, x, t0, times[:, None])
        misfit, pivots, weights, terms = _compress(
            values, metrics, basis, to_series, end - t0, _errors(coefficients, error)
        )
        if misfit <= 1:
            taken = pivots.tolist()
            spare = next((k for k in _CHECKS if k not in taken), 0)
            window = Window(t0, end, times[pivots], terms)
            good, found = end, (window, times[spare], weights[spare])
        else:
            bad, excess = end, misfit
        # A smooth limit need not be found exactly, but a jump must be.
        if found and (good == t1 or excess < 1e4 or bad - good < 2 * hair):
            return found
        end = (good + bad) / 2 if found else t0 + (bad - t0) / 4


_CHECKS = sorted(range(_TERMS), key=lambda k: abs(k - 0.4 * _TERMS))


@kernel
def _moments(
    t0: float, t1: float, hair: float, nodes: Array, origin: float, pitch: float
) -> tuple[Array, Array]:
    """A window's nodes, then the lattice's times in it and its ends; and the polynomials there."""
    first, last = floor((t0 - origin) / pitch), ceil((t1 - origin) / pitch)
    times = np.empty(len(nodes) + last - first + 1)
    for k in range(len(nodes)):
        times[k] = t0 + (t1 - t0) * nodes[k]
    for k in range(first, last + 1):
        times[len(nodes) + k - first] = min(max(origin + pitch * k, t0 + hair), t1 - hair)
    return times, series.basis((times - t0) / (t1 - t0), _TERMS)


@kernel
def _compress(
    values: Array,
    metrics: Array,
    basis: Array,
    to_series: Array,
    length: float,
    errors: tuple[float, float],
) -> tuple[float, Array, Array, Array]:
    """How far the series through the first times misses the others, over what is allowed; the
    pivot times; each of the first times as a sum of those; and the series of the sum's weights."""
    entries, times, probes = values.shape
    n, width = len(to_series), entries * probes
    rest, keen = np.empty((times, width)), np.empty(probes)
    for e in range(entries):
        for j in range(probes):
            size = 0.0
            for t in range(n):
                size = max(size, abs(values[e, t, j]))
            unit = _per_cell(e, entries, metrics[0, j], metrics[-1, j])
            keen[j] = 1 / (errors[0] / (length * unit) + errors[1] * size)
        for t in range(times):
            for j in range(probes):
                rest[t, e * probes + j] = values[e, t, j] * keen[j]
    terms = series.combine(to_series, rest[:n].reshape(n, 1, width))
    fitted, misfit = series.combine(basis[n:], terms), 0.0
    guessed, seen = fitted.reshape(-1), rest[n:].reshape(-1)
    for k in range(len(seen)):
        misfit = higher(misfit, abs(guessed[k] - seen[k]))
    # Elimination with complete pivoting; `weights` keeps each row as a sum of the pivot rows.
    pivots, weights, rank = np.zeros(n, np.intp), np.zeros((n, 1, n)), 0
    while rank < n:
        row, column = divmod(np.abs(rest[:n]).argmax(), width)
        if abs(rest[row, column]) < 1 and (rank or rest[row, column] == 0):
            break
        pivots[rank], line, mix = row, rest[row].copy(), weights[row, 0].copy()
        mix[rank] = -1
        for t in range(n):
            share = rest[t, column] / line[column]
            for j in range(width):
                rest[t, j] -= share * line[j]
            for r in range(rank + 1):
                weights[t, 0, r] -= share * mix[r]
        rank += 1
    if rank == 0:
        rank = 1
        weights[:, 0, 0] = 1
    shares = weights[:, :, :rank].copy()
    terms = series.combine(to_series, shares).reshape(n, rank)
    used = n
    while used > 1 and np.abs(terms[used - 1]).max() < 1e-14:
        used -= 1
    return misfit, pivots[:rank], shares.reshape(n, rank), terms[:used]


@kernel
def _worst_cell(
    values: Array,
    metrics: tuple[Array, Array],
    shares: Array,
    length: float,
    errors: tuple[float, float],
) -> tuple[float, int]:
    """Where the sum of the first samples misses the last by most, over what is allowed."""
    entries, _, rows, columns = values.shape
    worst, where, miss, size = 0.0, 0, np.empty(columns), np.empty(columns)
    for e in range(entries):
        for i in range(rows):
            for j in range(columns):
                miss[j], size[j] = values[e, -1, i, j], abs(values[e, -1, i, j])
            for r in range(len(shares)):
                for j in range(columns):
                    miss[j] -= shares[r] * values[e, r, i, j]
                    size[j] = max(size[j], abs(values[e, r, i, j]))
            most = 0.0
            for j in range(columns):
                cells = length * _per_cell(e, entries, metrics[0][i], metrics[1][j])
                miss[j] = abs(miss[j]) * cells / (errors[0] + errors[1] * size[j] * cells)
                most = higher(most, miss[j])
            if most > worst:
                worst, where = most, i * columns + miss.argmax()
    return worst, where
