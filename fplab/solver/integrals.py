"""Integrals of the density at one time: expectations, the distribution function, and draws."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fplab.base import quadrature, rejection
from fplab.base.arguments import Array, place
from fplab.base.errors import InputError
from fplab.model.coefficients import stacked
from fplab.model.domain import OPEN
from fplab.solver.history import Frame

#: The fewest panels on an axis, in 1D and 2D. A feature of f can hide between their points.
_PANELS = (1024, 40)
#: Below this share of the lowest trusted density, little more is known than that it is small.
_UNKNOWN = 1e-2


class Expectation(NamedTuple):
    value: float
    #: E|f|, and the part of it that comes from where the density is all but unknown.
    size: float
    beyond: float
    #: Of the quadrature.
    error: float


def expectation(
    frame: Frame, floor: float, f: Callable[[Array], Array], rtol: float
) -> Expectation:
    def integrand(x: Array) -> Array:
        values = f(x)
        if not np.isfinite(values).all():
            bad = np.flatnonzero(~np.isfinite(values))[0]
            raise InputError(
                f"f is {values[bad]} at x = {place(x[bad])}. It must be finite wherever the "
                "density is not zero."
            )
        return values * np.maximum(frame.evaluate(x)[:, 0], 0)

    mesh = frame.mesh
    edges = [
        axis.divided(max(axis.n // 3, _PANELS[mesh.dim - 1] + axis.n % 7)) for axis in mesh.axes
    ]
    points, terms, error = quadrature.rule(integrand, edges, rtol)
    sizes = np.abs(terms) / frame.mass
    notable = sizes > 1e-3 * rtol * sizes.sum() / len(sizes)
    faint = frame.evaluate(points[notable])[:, 0] < _UNKNOWN * floor
    beyond = sizes[notable][faint].sum()
    if not sizes.any() and _acts_outside(frame, f):
        beyond = floor * mesh.typical_volume
    return Expectation(terms.sum() / frame.mass, sizes.sum(), beyond, error / frame.mass)


def _acts_outside(frame: Frame, f: Callable[[Array], Array]) -> bool:
    """Whether f is other than zero somewhere beyond the open ends."""
    lines, steps = [], np.geomspace(1e-2, 1e6, 60)
    for axis in frame.mesh.axes:
        far = (axis.upper - axis.lower) * steps
        sides = zip((axis.lower - far, axis.upper + far), axis.ends, strict=True)
        lines.append(np.concatenate([axis.nodes[::4], *(x for x, end in sides if end == OPEN)]))
    return bool(np.nan_to_num(f(stacked(np.ix_(*lines)).reshape(-1, len(lines)))).any())


@cache
def _gauss() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(6)
    return (nodes + 1) / 2, weights / 2


def cumulative(frame: Frame, x: Array) -> Array:
    """The share of the mass below each x, in 1D."""
    (axis,), (nodes, weights) = frame.mesh.axes, _gauss()

    def between(low: Array, high: Array) -> Array:
        inner = low[:, None] + (high - low)[:, None] * nodes
        values = frame.evaluate(inner.reshape(-1, 1))[:, 0].reshape(inner.shape)
        return np.maximum(values, 0) @ weights * (high - low)

    edges = axis.divided(2 * axis.n)
    below = np.concatenate([[0], between(edges[:-1], edges[1:]).cumsum()])
    x = np.clip(x, edges[0], edges[-1])
    cell = np.searchsorted(edges[1:], x, "right").clip(max=len(edges) - 1)
    return np.minimum((below[cell] + between(edges[cell], x)) / below[-1], 1)


def draws(frame: Frame, n: int, seed: int) -> Array:
    # Finer cells waste fewer tries, and take longer to set up.
    parts = 8 if frame.mesh.dim == 1 else 3 if n > 10 * frame.mesh.size else 2
    edges = [axis.divided(parts * axis.n) for axis in frame.mesh.axes]
    corners = frame.on_lines(edges).reshape([len(line) for line in edges])
    return rejection.draw(lambda x: frame.evaluate(x)[:, 0], edges, corners, n, seed)
