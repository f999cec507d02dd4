"""Points that stand for a density, and differences of any function around them."""

from collections.abc import Callable, Sequence

import numpy as np

from fplab.base.arguments import Array
from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.model.domain import Interval
from fplab.solver.history import Frame

#: The step of a difference, in cells. A shorter one feels the seams of the interpolant.
STEP = 0.05
_GOLDEN = (5**0.5 - 1) / 2
_OFFSETS = np.arange(5) - 2
#: Weights of the first derivative on five points, with the middle one moved by −2, 0 or 2.
_WEIGHTS = np.array([[3, -16, 36, -48, 25], [1, -8, 0, 8, -1], [-25, 48, -36, 16, -3]]) / 12


def typical(frame: Frame, n: int) -> Array:
    """n points off the nodes, spread by mass with nothing left to chance, as (n, d)."""
    mesh = frame.mesh
    masses = np.maximum(frame.values, 0) * mesh.volumes
    if not (outside := masses * ~mesh.in_core).any():
        outside = masses
    steps = np.arange(n) + 0.5
    lines = outside.sum(axis=1).cumsum()
    rows = np.searchsorted(lines, lines[-1] * steps / n)
    within = outside[rows].cumsum(axis=1)
    shares = steps / n if mesh.dim == 1 else steps * _GOLDEN % 1
    columns = (within < shares[:, None] * within[:, -1:]).sum(axis=1)
    cells = zip(mesh.axes, (rows, columns)[-mesh.dim :], (2**0.5, 3**0.5), strict=False)
    return np.column_stack([a.position(i + 0.9 * (steps * k % 1 - 0.5)) for a, i, k in cells])


def gradient(
    f: Callable[[Array], Array], x: Array, steps: Array, domain: Sequence[Interval]
) -> tuple[Array, Array]:
    """f and its derivatives at (n, d) points, as (n, ...) and (n, ..., d), from one call of f.

    The differences are of order four, and never look beyond a wall.
    """
    (n, dim), (lower, upper) = x.shape, confinement.bounds(domain)
    steps = (x + steps) - x
    inward = 1 * (x - 2 * steps <= lower) - (x + 2 * steps >= upper)
    others = np.array([[-4, -3, -2, -1], [-2, -1, 1, 2], [1, 2, 3, 4]])[inward + 1]
    weights = np.array([w[_OFFSETS + 2 * k != 0] for k, w in enumerate(_WEIGHTS, -1)])[inward + 1]
    around = np.tile(x, (dim, 4, 1, 1))
    for k in range(dim):
        around[k, :, :, k] += others[:, k].T * steps[:, k]
    values = f(confinement.wrapped(np.concatenate([x, around.reshape(-1, dim)]), domain))
    here = values[:n]
    changes = values[n:].reshape(dim, 4, *here.shape) - here
    return here, np.einsum("kjn...,nkj->n...k", changes, weights / steps[:, :, None])


def deformation(coefficients: Coefficients, x: Array, cells: Array, t: float) -> Array:
    """At each point, the rate at which the coefficients stop looking constant to a blob there."""
    dim = coefficients.dim
    values, slopes = gradient(
        lambda z: coefficients.sampled([*z.T], t, False).T, x, STEP * cells, coefficients.domain
    )
    turning = np.abs(np.linalg.eigvals(np.nan_to_num(slopes[:, :dim]))).max(axis=1)
    a, uneven = values[:, dim : 2 * dim], np.einsum("nii->ni", slopes[:, dim : 2 * dim])
    return np.asarray(turning + np.nan_to_num(uneven**2 / (4 * a + 1e-300)).sum(axis=1))
