"""The operator as sparse matrices, from the same terms, stencils and ghost cells as its kernel."""

from functools import lru_cache, reduce
from itertools import starmap
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fplab.base.arguments import Array
from fplab.model.domain import ABSORBING, PERIODIC
from fplab.solver.axis import SINGULAR, Axis
from fplab.solver.mesh import Mesh
from fplab.solver.operator import (
    DAMP_ACROSS,
    DAMP_DOWN,
    MIXED,
    U_ACROSS,
    U_DOWN,
    W_ACROSS,
    W_DOWN,
    Operator,
)
from fplab.solver.stencils import REACH, SAWTOOTH, face_weights


class Split(NamedTuple):
    """dq/dt = outer @ Σ_r weight_r inner_r @ q, where `outer` may be None for the identity.

    In 1D `inner` gives the fluxes through the faces. Implicit steps then solve for those, and
    conserve mass to rounding, however small the cells are.
    """

    inner: list[Any]
    outer: Any

    def spread(self, y: Array) -> Array:
        return y if self.outer is None else self.outer @ y

    def square(self) -> list[Any]:
        """What acts on the unknowns."""
        return self.inner if self.outer is None else [part @ self.outer for part in self.inner]


@lru_cache(16)
def _faces(axis: Axis, weights: tuple[float, ...], parity: int, sign: int) -> Any:
    """From cells to faces, so that the difference between faces is the central stencil."""
    n, half = axis.n, np.array(weights)
    faces = n + 1
    cells = np.concatenate([axis.ghosts[0, :REACH], np.arange(n), axis.ghosts[0, REACH:]])
    signs = np.concatenate([axis.ghosts[sign, :REACH], np.ones(n), axis.ghosts[sign, REACH:]])
    padded = np.arange(faces)[:, None] + np.arange(2 * REACH)
    data = signs[padded] * np.concatenate([parity * half[::-1], half])
    starts = 2 * REACH * np.arange(faces + 1)
    matrix = sparse.csr_array((data.ravel(), cells[padded].ravel(), starts), shape=(faces, n))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _difference(axis: Axis) -> Any:
    n = axis.n
    columns = np.arange(n)[:, None] + np.arange(2)
    return sparse.csr_array(
        (np.tile([-1.0, 1.0], n), columns.ravel(), 2 * np.arange(n + 1)), shape=(n, n + 1)
    )


def _scaled(matrix: Any, columns: Array) -> Any:
    return sparse.csr_array(
        (matrix.data * columns[matrix.indices], matrix.indices, matrix.indptr), shape=matrix.shape
    )


def fluxes(op: Operator, axis: Axis) -> list[Any]:
    """In 1D and for each rank: minus the flux through each face."""
    first, second = face_weights(op.first), face_weights(op.second[1:])
    carried, spread = _faces(axis, first, 1, 2), _faces(axis, second, -1, 1)
    u, w = op.terms[[U_ACROSS, W_ACROSS], :, 0, : op.columns]
    found = [_scaled(carried, u[r]) + _scaled(spread, w[r]) for r in range(len(u))]
    if op.adjoint:
        found[-1] += _scaled(_damped(axis), op.terms[DAMP_ACROSS, -1, 0, : op.columns])
    return found


def _damped(axis: Axis) -> Any:
    return _faces(axis, face_weights(SAWTOOTH[1:]), -1, 1)


def split(op: Operator, mesh: Mesh) -> Split:
    inner, outer = found = _forward(op, mesh)
    if not op.adjoint:
        return found
    if outer is not None and len(inner) == 1:  # the unknowns are then differences between cells
        return Split([outer.T.tocsr()], inner[0].T.tocsr())
    return Split([sparse.csr_array(found.spread(part).T) for part in inner], None)


def _forward(op: Operator, mesh: Mesh) -> Split:
    if mesh.dim == 1:
        (axis,) = mesh.axes
        inner, outer = fluxes(op, axis), _difference(axis)
        # On a ring, and in the fine cells at a wall that absorbs, a steady flux would swamp the
        # masses in rounding. It is the other clusters that need the flux as the unknown.
        absorbing = np.isin(
            axis.cores[:, 0],
            [
                x
                for x, end in zip((axis.lower, axis.upper), axis.ends, strict=True)
                if end == ABSORBING
            ],
        )
        swamped = absorbing.any() and (absorbing.all() or SINGULAR in axis.cores[absorbing, 2])
        if PERIODIC in axis.ends or swamped:
            return Split([outer @ part for part in inner], None)
        return Split(inner, outer)
    first, second = face_weights(op.first), face_weights(op.second[1:])
    (ux, wx, mx), (uy, wy, my) = (
        [
            _difference(axis) @ _faces(axis, *how)
            for how in ((first, 1, 2), (second, -1, 1), (first, 1, 1))
        ]
        for axis in mesh.axes
    )
    same_x, same_y = (sparse.eye_array(axis.n) for axis in mesh.axes)
    factors = {
        U_DOWN: [(ux, same_y)],
        U_ACROSS: [(same_x, uy)],
        W_DOWN: [(wx, same_y)],
        W_ACROSS: [(same_x, wy)],
        MIXED: [(ux / 2, my), (mx / 2, uy)],
    }
    if op.adjoint:
        dx, dy = (_difference(axis) @ _damped(axis) for axis in mesh.axes)
        factors |= {DAMP_DOWN: [(dx, same_y)], DAMP_ACROSS: [(same_x, dy)]}
    shapes = {
        k: reduce(add, starmap(_product, pairs)) for k, pairs in factors.items() if op.present[k]
    }
    terms, nothing = op.terms[..., : op.columns], sparse.csr_array((mesh.size, mesh.size))
    parts = [
        sum((_scaled(shape, terms[k, r].ravel()) for k, shape in shapes.items()), nothing)
        for r in range(terms.shape[1])
    ]
    return Split(parts, None)


def _product(down: Any, across: Any) -> Any:
    """The Kronecker product. By rows of equal length it is five times faster than SciPy's."""
    (first, rows), (second, columns) = map(_padded_rows, (down, across))
    data = first[:, None, :, None] * second[None, :, None, :]
    indices = (rows * len(second))[:, None, :, None] + columns[None, :, None, :]
    size = len(first) * len(second)
    starts = np.arange(size + 1, dtype=np.int32) * np.int32(data[0, 0].size)
    product = sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(size, size))
    product.eliminate_zeros()
    return product


def _padded_rows(matrix: Any) -> tuple[Array, Array]:
    """The values and the columns of each row, filled up with zeros to one length."""
    matrix = sparse.csr_array(matrix).sorted_indices()
    lengths = np.diff(matrix.indptr)
    used = np.arange(lengths.max()) < lengths[:, None]
    values, columns = np.zeros(used.shape), np.zeros(used.shape, np.int32)
    values[used], columns[used] = matrix.data, matrix.indices
    return values, columns
