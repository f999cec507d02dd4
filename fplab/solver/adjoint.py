"""The transpose of the operator, which is the backward equation's:

    du/dτ = −Σ_i u_i D_i u + Σ_i w_i D_i² u + m D_x D_y u − Σ_i ν_i δ_i¹⁶ u

A density fades before an open end, but a conditional expectation does not, and its jump there sheds
ripples. Where diffusion is too weak to remove them, the last term does. It is of the stencils' own
order, so it leaves a resolved function alone.
"""

from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, aligned, load, store, unmanaged, zeros
from fplab.solver import series
from fplab.solver.differences import add_across, add_down
from fplab.solver.mesh import fill_ghost_rows, fill_row_ends
from fplab.solver.operator import (
    DAMP_ACROSS,
    DAMP_DOWN,
    DENSITY,
    FLUX,
    MIXED,
    U_ACROSS,
    U_DOWN,
    W_ACROSS,
    W_DOWN,
    Operator,
    apply,
    places,
)
from fplab.solver.stencils import SAWTOOTH

#: ν for each cell per unit time of drift. Ripples then fade fastest upstream, by half in each cell.
_UPWIND = 2.0
#: How much of ν each unit of w replaces. It damps a sawtooth by 7, but longer ripples by less.
_DIFFUSED = 3.0


def transposed(op: Operator, weights: Array, least: float) -> tuple[Operator, Array]:
    """The adjoint of an operator whose weights in time have these series, and its own series.

    A sawtooth decays at the rate `least` or faster, wherever it is.
    """
    each = series.basis(series.nodes(9)[0], len(weights)) @ weights
    local = np.einsum("tr,krij->ktij", each, op.terms[:MIXED])
    wanted = np.maximum(_UPWIND * np.abs(local[[U_DOWN, U_ACROSS]]), least)
    damping = np.maximum(wanted - _DIFFUSED * local[[W_DOWN, W_ACROSS]], 0)
    damping[0] *= op.terms.shape[2] > 1
    damping[..., op.columns :] = 0
    rank = weights.shape[1]
    if rank == 1 and each.min() >= 0 < each.max():  # time only rescales it, and still may
        damping = damping[:, each.argmax()] / each.max()
    else:
        damping = damping.max(axis=1)
        if damping.any():
            weights = np.column_stack([weights, np.eye(len(weights), 1)])
    shape = DAMP_ACROSS + 1, weights.shape[1], *op.terms.shape[2:]
    terms = aligned(int(np.prod(shape))).reshape(shape)
    terms[:DAMP_DOWN, :rank], terms[DAMP_DOWN:, -1] = op.terms, damping
    drift = np.pad(op.drift, ((0, 0), (0, shape[1] - rank), (0, 0), (0, 0)))
    present = np.append(op.present, damping.any(axis=(1, 2)))
    return op._replace(terms=terms, drift=drift, present=present), weights


@unmanaged
def act(op: Operator, scale: float, q: Array, out: Array, work: Array) -> None:
    """As `apply`, for an operator or an adjoint."""
    if len(op.terms) > DAMP_DOWN:
        _apply_transposed(op, scale, q, out, work)
    else:
        apply(op, scale, q, out, work)


@unmanaged
def _add_line(op: Operator, term: int, scale: float, work: Array, out: Array, at: int) -> None:
    """Add scale · term · the workspace's last line to the row of `out` at `at`; clear the line."""
    _, _, rows, width = op.terms.shape
    line = len(work) - width
    for j in range(0, width, LANES):
        value = load(op.terms, term * rows * width + at + j)
        store(out, at + j, load(out, at + j) + scale * value * load(work, line + j))
        store(work, line + j, zeros())


@unmanaged
def _to_line(work: Array, at: int, width: int, side: int, weights: Any) -> None:
    """Add the difference of the row at work[at], along that side, to the workspace's last line."""
    if side:
        add_across(work, len(work) - width, work, at, width, weights)
    else:
        add_down(work, len(work) - width, work, at, np.intp(1), width, weights)


@unmanaged
def _copy(into: Array, to: int, source: Array, at: int, n: int) -> None:
    for j in range(0, n, LANES):
        store(into, to + j, load(source, at + j))


@unmanaged
def _apply_transposed(op: Operator, scale: float, u: Array, out: Array, work: Array) -> None:
    _, _, rows, width = op.terms.shape
    size, line = rows * width, len(work) - width
    row, _, _, field, other, _ = places(op)
    mixed, split = op.present[MIXED], op.present[MIXED] and op.walled
    if rows > 1:
        _copy(work, field, u, 0, size)
        fill_ghost_rows(work, field, rows, width, op.down, DENSITY)
    for at in range(0, size, width):
        for side in range(rows == 1, 2):
            source = row if side else field + at
            if side:
                _copy(work, row, u, at, width)
                fill_row_ends(work, row, op.columns, op.across, DENSITY)
            for term, even in ((W_DOWN + side, op.second), (DAMP_DOWN + side, SAWTOOTH)):
                if op.present[term]:
                    _to_line(work, source, width, side, even)
                    _add_line(op, term, scale, work, out, at)
            _to_line(work, source, width, side, op.first)
            if split if side else mixed:
                _copy(work, other + at if side else row, work, line, width)
            _add_line(op, U_DOWN + side, -scale, work, out, at)
            if mixed and not side:
                fill_row_ends(work, row, op.columns, op.across, FLUX)
                add_across(work, line, work, row, width, op.first)
                _add_line(op, MIXED, scale / 2 if split else scale, work, out, at)
    if split:
        fill_ghost_rows(work, other, rows, width, op.down, FLUX)
        for at in range(0, size, width):
            add_down(work, line, work, other + at, np.intp(1), width, op.first)
            _add_line(op, MIXED, scale / 2, work, out, at)
