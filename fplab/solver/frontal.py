"""Sparse LU on a 2D mesh, by nested dissection with dense fronts.

Wide stencils make the factors nearly dense in blocks, where LAPACK is several times faster than a
general sparse solver.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.solver.stencils import REACH

#: A block is split while it is this long. Smaller ones would cost more in calls than they save.
_SPLIT_FROM = 3 * REACH


class _Front(NamedTuple):
    own: Array
    rim: Array
    factors: tuple[Array, Array]
    #: The block from own to rim, and the solved block from rim to own.
    lower: Array
    upper: Array


def factor(
    matrix: Any, shape: tuple[int, int], rings: tuple[bool, ...]
) -> Callable[[Array], Array]:
    """A solver for a CSR matrix on the cells of a mesh, whose axes may be `rings`."""
    transposed, fronts = matrix.T.tocsr(), list[_Front]()
    done = np.zeros(matrix.shape[0], bool)

    def eliminate(cells: Array, rings: tuple[bool, ...]) -> tuple[Array, Array]:
        """The cells around a block, and what its elimination adds among them."""
        axis = rings.index(True) if any(rings) else int(np.argmax(cells.shape))
        children = []
        if cells.shape[axis] >= (REACH if rings[axis] else _SPLIT_FROM):
            cut = 0 if rings[axis] else (cells.shape[axis] - REACH) // 2
            low, cells, high = np.split(cells, [cut, cut + REACH], axis)
            opened = tuple(ring and k != axis for k, ring in enumerate(rings))
            children = [eliminate(half, opened) for half in (low, high) if half.size]
        own, reached = np.sort(cells.ravel()), np.zeros(len(done), bool)
        for around, _ in children:
            reached[around] = True
        for part in (matrix, transposed):
            _mark(part.indptr, part.indices, own, reached)
        done[own] = True
        rim, n = np.flatnonzero(reached & ~done), len(own)
        slot = np.full(len(done), -1)
        slot[own], slot[rim] = np.arange(n), n + np.arange(len(rim))
        front = np.zeros((n + len(rim),) * 2, matrix.dtype)
        for part, side in ((matrix, front), (transposed, front.T)):
            _place(part.indptr, part.indices, part.data, own, slot, side)
        for around, update in children:
            _add(front, slot[around], update)
        factors, lower = linalg.lu_factor(front[:n, :n], check_finite=False), front[n:, :n].copy()
        upper = linalg.lu_solve(factors, front[:n, n:], check_finite=False)
        fronts.append(_Front(own, rim, factors, lower, upper))
        update = lower @ upper
        return rim, np.subtract(front[n:, n:], update, out=update)

    eliminate(np.arange(matrix.shape[0]).reshape(shape), rings)

    def solve(side: Array) -> Array:
        x = side.astype(matrix.dtype)
        for front in fronts:
            x[front.own] = found = linalg.lu_solve(front.factors, x[front.own], check_finite=False)
            x[front.rim] -= front.lower @ found
        for front in reversed(fronts):
            x[front.own] -= front.upper @ x[front.rim]
        return x

    return solve


@kernel
def _add(front: Array, slots: Array, update: Array) -> None:
    for i in range(len(slots)):
        row, source = front[slots[i]], update[i]
        for j in range(len(slots)):
            row[np.uintp(slots[j])] += source[j]


@kernel
def _mark(starts: Array, columns: Array, rows: Array, reached: Array) -> None:
    for row in rows:
        for k in range(starts[row], starts[row + 1]):
            reached[columns[k]] = True


@kernel
def _place(
    starts: Array, columns: Array, data: Array, rows: Array, slot: Array, out: Array
) -> None:
    """Copy the entries of some rows of a CSR matrix whose columns have a slot."""
    for row in rows:
        for k in range(starts[row], starts[row + 1]):
            if slot[columns[k]] >= 0:
                out[slot[row], slot[columns[k]]] = data[k]
