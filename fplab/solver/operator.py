"""The forward equation on a mesh, for the cell masses q:

    dq/dt = Σ_i D_i(u_i q) + Σ_i D_i²(w_i q) + D_x D_y(m q)

Here u = −b, w = diag(a)/2 and m = a_xy belong to the SDE of ξ(X), by Itô's formula, so the same
constant stencils serve every mesh. Time enters as a short sum, Σ_r weight_r(t) · term_r(x).
"""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, aligned, higher, inlined, kernel, load, store, unmanaged
from fplab.model.domain import ABSORBING, REFLECTING
from fplab.solver.differences import add_across, add_down
from fplab.solver.mesh import Mesh, fill_ghost_rows, fill_row_ends
from fplab.solver.stencils import REACH, Stencil

#: The terms, by whether they are differenced down the rows or across the columns.
#: Only an adjoint has the last two.
U_DOWN, U_ACROSS, W_DOWN, W_ACROSS, MIXED, DAMP_DOWN, DAMP_ACROSS = range(7)
DENSITY, FLUX = 1, 2  # rows of Axis.ghosts


class Operator(NamedTuple):
    """`terms` is (term, rank, rows, width), with rows filled up with zeros to whole lanes."""

    terms: Array
    #: The SDE's own drift in cells, without the map's, as (side, rank, rows, width).
    drift: Array
    present: Array
    columns: int
    down: Array
    across: Array
    #: Whether the mixed term must be split evenly between the two fluxes, as a wall sees each.
    walled: bool
    first: tuple[float, ...]
    second: tuple[float, ...]
    peaks: tuple[float, ...]

    @property
    def adjoint(self) -> bool:
        return len(self.terms) > DAMP_DOWN


def operator(mesh: Mesh, values: Array, stencil: Stencil) -> Operator:
    """From `values`: the entries of b and a at the nodes, as (entry, rank, rows, columns)."""
    down, across = mesh.sides
    terms, drift, present = _carry(values, down.metric, across.metric)
    walled = not {REFLECTING, ABSORBING}.isdisjoint(down.ends + across.ends)
    return Operator(terms, drift, present, across.n, down.ghosts, across.ghosts, walled, *stencil)


@kernel
def _carry(values: Array, down: Array, across: Array) -> tuple[Array, Array, Array]:
    entries, rank, rows, columns = values.shape
    width = -(-columns // LANES) * LANES
    terms = aligned(5 * rank * rows * width).reshape(5, rank, rows, width)
    dim, drift = 1 if entries == 2 else 2, np.zeros((2, rank, rows, width))
    for r in range(rank):
        for i in range(rows):
            for j in range(columns):
                b, a = values[dim - 1, r, i, j], values[2 * dim - 1, r, i, j]
                terms[U_ACROSS, r, i, j] = -(b * across[0, j] + a * across[1, j] / 2)
                drift[1, r, i, j] = b * across[0, j]
                terms[W_ACROSS, r, i, j] = a * across[0, j] * across[0, j] / 2
            for j in range(columns * (dim - 1)):
                b, a = values[0, r, i, j], values[2, r, i, j]
                terms[U_DOWN, r, i, j] = -(b * down[0, i] + a * down[1, i] / 2)
                drift[0, r, i, j] = b * down[0, i]
                terms[W_DOWN, r, i, j] = a * down[0, i] * down[0, i] / 2
                terms[MIXED, r, i, j] = values[4, r, i, j] * down[0, i] * across[0, j]
    present = np.zeros(5, np.bool_)
    for term in range(5):
        for value in terms[term].reshape(-1):
            if value != 0:
                present[term] = True
                break
    return terms, drift, present


@kernel
def workspace(op: Operator) -> Array:
    rows, width = op.terms.shape[2:]
    return aligned(3 * (width + 2 * REACH) + (rows > 1) * 3 * (rows + 2 * REACH) * width)


@inlined
def places(op: Operator) -> tuple[int, int, int, int, int, int]:
    """Where a workspace holds three rows and three fields, each between its ghosts."""
    _, _, rows, width = op.terms.shape
    row, field = width + 2 * REACH, (rows + 2 * REACH) * width
    first = 3 * row + REACH * width
    return REACH, REACH + row, REACH + 2 * row, first, first + field, first + 2 * field


@unmanaged
def weigh(ranks: Array, weights: Array, begin: int, n: int, out: Array, to: int) -> None:
    """out[to:] = Σ_r weights[r] · ranks[r], for n cells from the flat index `begin`."""
    last, size = len(ranks) - 1, ranks.shape[1] * ranks.shape[2]
    for r in range(0, len(ranks), 3):  # three at a time, as an inner loop would cost more
        a, b, c = r * size + begin, min(r + 1, last) * size + begin, min(r + 2, last) * size + begin
        one, two = weights[r], weights[r + 1] if r < last else 0.0
        three = weights[r + 2] if r + 1 < last else 0.0
        for j in range(0, n, LANES):
            value = one * load(ranks, a + j) + two * load(ranks, b + j) + three * load(ranks, c + j)
            store(out, to + j, value + load(out, to + j) if r else value)


@unmanaged
def apply(op: Operator, scale: float, q: Array, out: Array, work: Array) -> None:
    """Add scale · dq/dt to `out`, for an operator of rank one. Both are flat, with padded rows."""
    terms, first, second, present = op.terms, op.first, op.second, op.present
    _, _, rows, width = terms.shape
    # The products of q with u, w and m: across for one row at a time, and down for all.
    u, w, m, u_down, w_down, m_down = places(op)
    ends_across = op.across[DENSITY, 0] != 0 or op.across[DENSITY, -1] != 0
    ends_down = op.down[DENSITY, 0] != 0 or op.down[DENSITY, -1] != 0
    mixed, split = present[MIXED], present[MIXED] and op.walled
    carried, spread = present[U_ACROSS] or split, present[W_ACROSS]
    carried_down, spread_down = present[U_DOWN] or mixed, present[W_DOWN]
    size, share = rows * width, 0.5 if split else 1.0
    if split:
        for j in range(0, size, LANES):
            store(work, m_down + j, load(terms, MIXED * size + j) * (share * scale * load(q, j)))
        fill_ghost_rows(work, m_down, rows, width, op.down, DENSITY)
    for at in range(0, size, width):
        for j in range(0, width, LANES):
            cell, here = at + j, scale * load(q, at + j)
            store(work, u + j, load(terms, U_ACROSS * size + cell) * here)
            store(work, w + j, load(terms, W_ACROSS * size + cell) * here)
            if mixed:
                store(work, m + j, load(terms, MIXED * size + cell) * (share * here))
            if carried_down:
                store(work, u_down + cell, load(terms, U_DOWN * size + cell) * here)
            if spread_down:
                store(work, w_down + cell, load(terms, W_DOWN * size + cell) * here)
        if split:
            add_down(work, u, work, m_down + at, np.intp(1), width, first)
        if ends_across:
            fill_row_ends(work, u, op.columns, op.across, FLUX)
            fill_row_ends(work, w, op.columns, op.across, DENSITY)
            if mixed:
                fill_row_ends(work, m, op.columns, op.across, DENSITY)
        if carried:
            add_across(out, at, work, u, width, first)
        if mixed:
            add_across(work, u_down + at, work, m, width, first)
        if spread:
            add_across(out, at, work, w, width, second)
    if carried_down:
        if ends_down:
            fill_ghost_rows(work, u_down, rows, width, op.down, FLUX)
        add_down(out, np.intp(0), work, u_down, rows, width, first)
    if spread_down:
        if ends_down:
            fill_ghost_rows(work, w_down, rows, width, op.down, DENSITY)
        add_down(out, np.intp(0), work, w_down, rows, width, second)


class Bounds(NamedTuple):
    """On the eigenvalues, from the coefficients frozen in each cell."""

    real: float
    imaginary: float
    #: The damping along each side.
    down: float
    across: float
    #: The imaginary part without the map's drift.
    own: float
    #: The square of that, over the distance from a point a little to the right of zero.
    steep: float


@kernel
def spectrum(op: Operator, weights: Array, margin: float) -> Array:
    """The `Bounds`, with that point at `margin`."""
    _, rank, rows, width = op.terms.shape
    odd, even, mixed = op.peaks
    local = np.zeros((7, width))
    real = imaginary = most_down = most_across = own = steepest = 0.0
    for i in range(rows):
        for term in range(7):
            fields = op.terms[term] if term < 5 else op.drift[term - 5]
            weigh(fields, weights, i * width, width, local, term * width)
        for j in range(width):
            down, across = even * local[W_DOWN, j], even * local[W_ACROSS, j]
            real = higher(real, down + across + mixed * abs(local[MIXED, j]))
            imaginary = higher(imaginary, abs(local[U_DOWN, j]) + abs(local[U_ACROSS, j]))
            most_down, most_across = higher(most_down, down), higher(most_across, across)
            own = higher(own, abs(local[5, j]) + abs(local[6, j]))
            steep = (odd * local[5, j]) ** 2 / (margin + odd * odd * local[W_DOWN, j])
            steep += (odd * local[6, j]) ** 2 / (margin + odd * odd * local[W_ACROSS, j])
            steepest = higher(steepest, steep)
    for term in range(DAMP_DOWN, len(op.terms)):  # an adjoint's damping is in the last rank
        real += weights[rank - 1] * op.terms[term, rank - 1].max()
    return np.array([real, odd * imaginary, most_down, most_across, odd * own, steepest])
