"""Solvers for (shift − M) y = r: banded in 1D, and sparse by nested dissection in 2D.

The banded one does not pivot. Its matrices are diffusions whose rows differ in scale by many
orders, where the diagonal is the right pivot and the largest entry is not.
"""

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
from scipy import sparse

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model.domain import PERIODIC
from fplab.solver import frontal
from fplab.solver.matrices import Split
from fplab.solver.mesh import Mesh
from fplab.solver.stencils import REACH

#: From right-hand sides, one row for each shift, to the solutions.
Solver = Callable[[Array], Array]


def factor_seconds(mesh: Mesh) -> float:
    """The nominal cost of one factorisation."""
    if mesh.dim == 1:
        return 2e-5 + 2e-7 * mesh.size
    return (
        5e-7
        * mesh.size
        * (min(mesh.shape) + 20)
        * 2 ** sum(a.ends[0] == PERIODIC for a in mesh.axes)
    )


def solve_seconds(mesh: Mesh) -> float:
    return 2e-5 + (5e-8 if mesh.dim == 1 else 1.2e-6) * mesh.size


def factoriser(parts: list[Any], mesh: Mesh) -> Callable[[Array, Array], Solver]:
    """Given weights and shifts, the function returned factors shift − Σ weight_r parts_r."""
    return _banded(parts, mesh) if mesh.dim == 1 else _dissected(parts, mesh)


def _banded(parts: list[Any], mesh: Mesh) -> Callable[[Array, Array], Solver]:
    n = parts[0].shape[0]
    place, reach = np.arange(n), REACH
    if mesh.axes[0].ends[0] == PERIODIC:  # a ring laid flat is a band twice as wide
        place, reach = np.minimum(2 * place, 2 * (n - place) - 1), 2 * REACH
    bands = np.zeros((len(parts), n, 2 * reach + 1))
    for band, part in zip(bands, parts, strict=True):
        rows = place[np.repeat(np.arange(n), np.diff(part.indptr))]
        band[rows, place[part.indices] - rows + reach] = part.data

    def factor(weights: Array, shifts: Array) -> Solver:
        factors = _factor(bands, weights, shifts.astype(complex))

        def solve(sides: Array) -> Array:
            found = _solve(factors, place, np.ascontiguousarray(sides, complex))
            return found if np.iscomplexobj(shifts) else found.real

        return solve

    return factor


@kernel
def _factor(bands: Array, weights: Array, shifts: Array) -> Array:
    """LU in band storage, with the inverse of U's diagonal in its place."""
    _, n, width = bands.shape
    reach, out = width // 2, np.zeros((len(shifts), n, width), np.complex128)
    for s in range(len(shifts)):
        a = out[s]
        for i in range(n):
            for r in range(len(weights)):
                for j in range(width):
                    a[i, j] -= weights[r] * bands[r, i, j]
            a[i, reach] += shifts[s]
        for i in range(n):
            a[i, reach] = inverse = 1 / a[i, reach]
            pivot = a[i, reach + 1 :]
            for k in range(1, min(reach, n - 1 - i) + 1):
                row = a[i + k, reach - k :]
                row[0] = share = row[0] * inverse
                for j in range(reach):
                    row[j + 1] -= share * pivot[j]
    return out


@kernel
def _solve(factors: Array, place: Array, sides: Array) -> Array:
    _, n, width = factors.shape
    reach, out = width // 2, np.empty_like(sides)
    y = np.zeros(n + width, np.complex128)
    for s in range(len(sides)):
        a = factors[s]
        for i in range(n):
            y[reach + place[i]] = sides[s, i]
        for i in range(n):
            near, total = y[i:], 0j
            for j in range(reach):
                total += a[i, j] * near[j]
            near[reach] -= total
        for i in range(n - 1, -1, -1):
            near, total = y[i:], 0j
            for j in range(width - 1, reach, -1):
                total += a[i, j] * near[j]
            near[reach] = (near[reach] - total) * a[i, reach]
        for i in range(n):
            out[s, i] = y[reach + place[i]]
    return out


def _dissected(parts: list[Any], mesh: Mesh) -> Callable[[Array, Array], Solver]:
    rings = tuple(axis.ends[0] == PERIODIC for axis in mesh.axes)

    def factor(weights: Array, shifts: Array) -> Solver:
        matrix = reduce(add, map(mul, weights, parts))
        one = sparse.eye_array(mesh.size, format="csr")
        solvers = [frontal.factor(shift * one - matrix, mesh.shape, rings) for shift in shifts]
        return lambda sides: np.array(
            [solve(side) for solve, side in zip(solvers, sides, strict=True)]
        )

    return factor


def resolvent(split: Split, mesh: Mesh, shift: float) -> Callable[[Array], Array]:
    """(1 − L/shift)⁻¹ on flat cell masses. It solves for the change, so that the factors' own
    error fades as the density settles."""
    solve = factoriser(split.square(), mesh)(np.ones(1), np.array([shift]))
    return lambda q: q + split.spread(solve((split.inner[0] @ q)[None])[0])
