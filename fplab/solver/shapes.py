"""Starts that have a density, in one form: values on a mesh, and what they need of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.starts import Density, Mixture, Uniform
from fplab.solver.mesh import levels
from fplab.solver.needs import Need, stretches
from fplab.solver.survey import Survey, TooRough
from fplab.solver.targets import Targets

#: Points along each axis at which a Density is looked at, in 1D and 2D. A normal mode shows from
#: six standard deviations away, so it is found if it is a twelfth of their spacing wide.
_FORMULA_SCAN, _CALLABLE_SCAN = (2**17, 768), (2**16, 288)


#: How far the first slab diffuses, in widths of the narrowest feature, in 1D and 2D.
FIRST_SPREAD = (2.1, 1.0)


@dataclass(frozen=True)
class Shape:
    """A density, up to a factor."""

    #: On the product of one rising line for each axis, as (rows, columns).
    on_lines: Callable[[list[Array]], Array]
    at: Callable[[Array], Array]
    needs: list[Need]
    #: Points that stand for the mass, and the narrowest width near each, as (k, d).
    centres: Array
    widths: Array
    #: For each axis, where it is not smooth; None if that is all over the place.
    breaks: list[list[float]] | None
    #: For each axis, points so close together that no feature lies between two of them.
    scanned: list[Array] | None = None
    #: The share of the mass that lies beyond the needs.
    omitted: float = 0.0


def of_mixture(start: Mixture, targets: Targets) -> Shape:
    precisions = np.linalg.inv(start.covs)
    heights = start.weights / np.sqrt(np.linalg.det(2 * np.pi * start.covs))
    widths = np.sqrt(np.einsum("kii->ki", start.covs))
    slices = np.einsum("kii->ki", precisions) ** -0.5
    level = min(heights.max(), 2 / (start.weights / np.sqrt(heights)).sum() ** 2)
    sigmas = targets.sigmas(level / heights)[:, None]
    reach = sigmas * np.hypot(widths, 1.05 * FIRST_SPREAD[start.dim - 1] * slices.min(axis=0))
    needs = [
        stretches(mean - far, mean + far, targets.per_sigma / narrow)
        for mean, far, narrow in zip(start.means.T, reach.T, slices.T, strict=True)
    ]
    lower, upper = start.means - 14 * widths, start.means + 14 * widths

    def on_lines(lines: list[Array]) -> Array:
        values = np.zeros([1, *map(len, lines)][-2:])
        firsts, lasts = (
            np.array(list(map(np.searchsorted, lines, end.T))).T for end in (lower, upper)
        )
        for k, (mean, form) in enumerate(zip(start.means, -precisions / 2, strict=True)):
            near: Any = list(map(slice, firsts[k], lasts[k]))
            v = lines[-1][near[-1]] - mean[-1]
            exponent = form[-1, -1] * v * v
            if len(lines) == 2:
                u = lines[0][near[0], None] - mean[0]
                exponent = exponent + u * (form[0, 0] * u + 2 * form[0, 1] * v)
            values[..., *near] += heights[k] * np.exp(exponent)
        return values

    some = np.argsort(slices.min(axis=1))[:: -(-len(heights) // 32)]
    return Shape(on_lines, start.density, needs, start.means[some], slices[some], [[]] * start.dim)


def of_density(start: Density, targets: Targets) -> Shape:
    def on_lines(lines: list[Array]) -> Array:
        values = np.zeros([1, *map(len, lines)][-2:])
        near: Any = [
            slice(np.searchsorted(x, a), np.searchsorted(x, b, "right"))
            for x, a, b in zip(lines, start.lower, start.upper, strict=True)
        ]
        values[..., *near] = start.height(
            list(np.ix_(*(x[s] for x, s in zip(lines, near, strict=True))))
        )
        return values

    points = (
        64
        if isinstance(start, Uniform)
        else (_CALLABLE_SCAN if callable(start.f) else _FORMULA_SCAN)[start.dim - 1]
    )
    u = (np.arange(points) + 0.5) / points
    lines = [start.lattice(axis, u) for axis in range(start.dim)]
    faces = [start.lattice(axis, np.linspace(0, 1, points + 1)) for axis in range(start.dim)]
    values = on_lines(lines)
    if not values.any():
        raise InputError(f"{start!r} is zero wherever it was looked at. Put the box on its mass.")
    volumes = np.atleast_2d(quadrature.volumes(faces))
    masses = values * volumes
    level, _, mass, _ = levels(values[None], volumes, volumes)[:, 0]
    floor = np.minimum(targets.depth * level, 0.1 * targets.tol * mass / volumes)
    filled = values > targets.edge * floor
    cap = targets.bulk * level
    needs, breaks, noisy, omitted = [], [], False, 0.0
    for axis in range(start.dim):
        down = axis < start.dim - 1

        def sample(x: Array, some: Any, down: bool = down) -> Array:
            if start.dim == 1:
                return on_lines([x])
            return on_lines([x, lines[1][some]]).T if down else on_lines([lines[0][some], x])

        def allowed(found: Array, _: Any) -> Array:
            return np.minimum(
                targets.tail * (found + targets.depth * level), cap + targets.bulk * found
            )

        survey = Survey(sample, allowed, lambda v, axis=axis: start.lattice(axis, v))  # type: ignore[misc]
        try:
            survey.scan(u, np.ascontiguousarray(values.T if down else values))
        except TooRough:
            noisy = True
        held = np.flatnonzero(filled.any(axis=int(down)))
        first, last = max(held[0] - 1, 0), min(held[-1] + 2, points)
        marginal = masses.sum(axis=int(down))
        omitted += float((marginal[:first].sum() + marginal[last:].sum()) / mass)
        parts = np.linspace(first, last, 33).astype(int)
        edges = np.unique(faces[axis][parts])
        least = list(zip(edges[:-1], edges[1:], 1 / np.diff(edges), strict=True))
        need = stretches(*np.array(least + survey.stretches).T)
        needs.append(Need(float(edges[0]), float(edges[-1]), need.edges, need.density))
        rims = (
            np.moveaxis(values / floor, int(not down), 0)[[0, -1]].max(axis=1) > 30 * targets.edge
        )
        breaks.append([b.position for b in survey.breaks] + faces[axis][[0, -1]][rims].tolist())
    ladder = np.cumsum(masses)
    chosen = np.searchsorted(ladder, ladder[-1] * (np.arange(24) + 0.5) / 24)
    index = np.unravel_index(chosen, values.shape)[-start.dim :]
    centres = np.column_stack([line[i] for line, i in zip(lines, index, strict=True)])
    widths = np.column_stack(
        [targets.per_sigma / n.at(c) for n, c in zip(needs, centres.T, strict=True)]
    )
    scanned = None if isinstance(start, Uniform) else faces
    return Shape(
        on_lines,
        lambda x: start.height([*x.T]),
        needs,
        centres,
        widths,
        None if noisy else breaks,
        scanned,
        omitted,
    )
