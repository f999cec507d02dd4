"""The forward equation on a mesh, for the cell masses q:

    dq/dt = Σ_i D_i(u_i q) + Σ_i D_i²(w_i q) + D_x D_y(m q)

Here u = −b, w = diag(a)/2 and m = a_xy belong to the SDE of ξ(X), by Itô's formula, so the same
constant stencils serve every mesh. Time enters as a short sum, Σ_r weight_r(t) · term_r(x).
"""

from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, inlined, kernel, load, store, unmanaged, zeros
from fplab.model.domain import ABSORBING, REFLECTING
from fplab.solver.mesh import Mesh, fill_ghost_rows, fill_row_ends
from fplab.solver.stencils import REACH, Stencil

#: The terms, by whether they are differenced down the rows or across the columns.
#: Only an adjoint has the last two.
U_DOWN, U_ACROSS, W_DOWN, W_ACROSS, MIXED, DAMP_DOWN, DAMP_ACROSS = range(7)
DENSITY, FLUX = 1, 2  # rows of Axis.ghosts
_HALF = REACH // 2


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
def aligned(size: int) -> Array:
    """Zeros that begin on a cache line, so that no load of whole lanes straddles two."""
    block = np.zeros(size + LANES)
    skip = (-np.intp(block.ctypes.data) % 64) // 8
    return block[skip : skip + size]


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
    fields = (rows > 1) * (1 + op.walled) * (rows + 2 * REACH) * width
    return aligned(2 * width + 2 * REACH + fields)


@inlined
def _add_first(
    out: Array, to: int, flat: Array, at: int, n: int, stride: int, weights: Any, scale: float
) -> None:
    for j in range(at, at + n, LANES):
        total = load(out, to - at + j)
        # Along a row, offsets four apart share half of what they load.
        for k in range(_HALF):
            near, far = (k + 1) * stride, (k + 1 + _HALF) * stride
            total = total + scale * weights[k] * (load(flat, j + near) - load(flat, j - near))
            total = total + scale * weights[k + _HALF] * (load(flat, j + far) - load(flat, j - far))
        store(out, to - at + j, total)


@inlined
def even_difference(flat: Array, at: int, stride: int, weights: Any) -> Any:
    """A symmetric stencil at eight cells."""
    total = weights[0] * load(flat, at)
    for k in range(1, _HALF + 1):
        near, far = k * stride, (k + _HALF) * stride
        total = total + weights[k] * (load(flat, at + near) + load(flat, at - near))
        total = total + weights[k + _HALF] * (load(flat, at + far) + load(flat, at - far))
    return total


@inlined
def _add_second(
    out: Array, to: int, flat: Array, at: int, n: int, stride: int, weights: Any
) -> None:
    for j in range(0, n, LANES):
        store(out, to + j, load(out, to + j) + even_difference(flat, at + j, stride, weights))


@unmanaged
def add_first(
    out: Array, to: int, flat: Array, at: int, n: int, stride: int, weights: Any, scale: float
) -> None:
    _add_first(out, to, flat, at, n, stride, weights, scale)


@unmanaged
def add_second(
    out: Array, to: int, flat: Array, at: int, n: int, stride: int, weights: Any
) -> None:
    _add_second(out, to, flat, at, n, stride, weights)


@inlined
def _product(
    op: Operator, term: int, weights: Array, q: Array, begin: int, n: int, out: Array, to: int
) -> None:
    """out[to:] = term · q, for n cells from the flat index `begin`."""
    _, rank, rows, width = op.terms.shape
    field, leading = rows * width, weights[0]
    source = term * rank * field + begin
    if rank == 1:
        for j in range(0, n, LANES):
            store(out, to + j, leading * load(op.terms, source + j) * load(q, begin + j))
        return
    for j in range(0, n, LANES):
        value = leading * load(op.terms, source + j)
        for r in range(1, rank):
            value = value + weights[r] * load(op.terms, source + r * field + j)
        store(out, to + j, value * load(q, begin + j))


@unmanaged
def apply(op: Operator, weights: Array, q: Array, out: Array, work: Array) -> None:
    """Add dq/dt, at the time with these weights, to `out`. Both are flat, with padded rows."""
    present, first, second = op.present, op.first, op.second
    _, _, rows, width = op.terms.shape
    size, top = rows * width, REACH * width
    # The workspace holds a row with its ghost cells, then two fields with their ghost rows.
    row, field, other = REACH, width + 2 * REACH + top, width + 2 * REACH + size + 3 * top
    ends_across = op.across[DENSITY, 0] != 0 or op.across[DENSITY, -1] != 0
    ends_down = op.down[DENSITY, 0] != 0 or op.down[DENSITY, -1] != 0
    split = present[MIXED] and op.walled
    if present[W_DOWN]:
        _product(op, W_DOWN, weights, q, 0, size, work, field)
        if ends_down:
            fill_ghost_rows(work, field, rows, width, op.down, DENSITY)
        add_second(out, 0, work, field, size, width, second)
    if present[U_DOWN] or present[MIXED]:
        _product(op, U_DOWN, weights, q, 0, size, work, field)
    if split:
        _product(op, MIXED, weights, q, 0, size, work, other)
        fill_ghost_rows(work, other, rows, width, op.down, DENSITY)
    for at in range(0, size, width):
        if present[MIXED]:
            _product(op, MIXED, weights, q, at, width, work, row)
            if ends_across:
                fill_row_ends(work, row, op.columns, op.across, DENSITY)
            _add_first(work, field + at, work, row, width, 1, first, 0.5 if split else 1.0)
        if present[U_ACROSS] or split:
            _product(op, U_ACROSS, weights, q, at, width, work, row)
            if split:
                add_first(work, row, work, other + at, width, width, first, 0.5)
            if ends_across:
                fill_row_ends(work, row, op.columns, op.across, FLUX)
            _add_first(out, at, work, row, width, 1, first, 1.0)
        if present[W_ACROSS]:
            _product(op, W_ACROSS, weights, q, at, width, work, row)
            if ends_across:
                fill_row_ends(work, row, op.columns, op.across, DENSITY)
            _add_second(out, at, work, row, width, 1, second)
    if present[U_DOWN] or present[MIXED]:
        if ends_down:
            fill_ghost_rows(work, field, rows, width, op.down, FLUX)
        add_first(out, 0, work, field, size, width, first, 1.0)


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
    local, largest = np.zeros((7, width)), np.zeros((6, width))
    for i in range(rows):
        for term in range(7):
            fields = op.terms[term] if term < 5 else op.drift[term - 5]
            for j in range(0, width, LANES):
                value = zeros()
                for r in range(rank):
                    value = value + weights[r] * load(fields, (r * rows + i) * width + j)
                store(local, term * width + j, value)
        for j in range(width):
            down, across = even * local[W_DOWN, j], even * local[W_ACROSS, j]
            largest[0, j] = max(largest[0, j], down + across + mixed * abs(local[MIXED, j]))
            largest[1, j] = max(
                largest[1, j], odd * (abs(local[U_DOWN, j]) + abs(local[U_ACROSS, j]))
            )
            largest[2, j], largest[3, j] = max(largest[2, j], down), max(largest[3, j], across)
            largest[4, j] = max(largest[4, j], odd * (abs(local[5, j]) + abs(local[6, j])))
            steep = (odd * local[5, j]) ** 2 / (margin + odd * odd * local[W_DOWN, j])
            steep += (odd * local[6, j]) ** 2 / (margin + odd * odd * local[W_ACROSS, j])
            largest[5, j] = max(largest[5, j], steep)
    bounds = np.zeros(6)
    for k in range(6):
        for j in range(width):
            bounds[k] = max(bounds[k], largest[k, j])
    for term in range(DAMP_DOWN, len(op.terms)):  # an adjoint's damping is in the last rank
        bounds[0] += weights[rank - 1] * op.terms[term, rank - 1].max()
    return bounds
