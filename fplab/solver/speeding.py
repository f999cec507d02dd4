"""A speed limit on the drift in the empty parts of a 2D mesh.

An explicit slab costs in proportion to its fastest cell. Under a nonlinear drift that lies in a
corner, and can be ten times as fast as any cell that the density reaches. The limit holds only
where the density stays as faint as beyond an open end, which is checked after each slab.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import higher, kernel
from fplab.solver.mesh import Mesh
from fplab.solver.stepping import Course
from fplab.solver.targets import Targets

#: A limit is this much above the speed foreseen. More costs steps, and less costs second tries.
_SPARE = 1.12
#: A limit is worth that risk if it is below this share of the top speed.
_WORTH = 0.8
#: The cells that the top speed must cover in a slab for the drift to matter to its cost.
_FAR = 25.0
#: A limit stays while it is at most this much above what is needed, as a factorisation may too.
_STALE = 1.5


def limited(mesh: Mesh, values: Array, limit: float) -> Array:
    """A window's sample, with the drift slowed to at most `limit` cells per unit time."""
    if limit == np.inf:
        return values
    values = values.copy()
    values[:2] *= limit / np.maximum(_speeds(values, *(a.metric[0] for a in mesh.axes)), limit)
    return values


@dataclass
class Governor:
    """Sets each slab's limit, from how much faster the density's fringe became in the last."""

    _growth: float = 1.7
    _last: tuple[Mesh, float] | None = None

    def run(
        self,
        evolve: Callable[[Array], Course],
        mesh: Mesh,
        values: Array,
        p: Array,
        length: float,
        targets: Targets,
    ) -> tuple[Course, float]:
        """The course of the density p, and a limit that it obeyed."""
        # The least flux through a wall counts, however faint the density is there.
        if mesh.dim == 1 or not mesh.closed:
            return evolve(values), np.inf
        speeds = _speeds(values, *(a.metric[0] for a in mesh.axes))
        if (top := speeds.max()) * length < _FAR:
            return evolve(values), np.inf
        faint = _faint(mesh, p, targets)
        first = max(_fastest(speeds, p[None], faint), 1e-3 * top)
        limit = _SPARE * self._growth * first
        if self._last and self._last[0] is mesh and first < self._last[1] < _STALE * limit:
            limit = self._last[1]
        while True:
            limit = limit if limit < _WORTH * top else np.inf
            course = evolve(limited(mesh, values, limit))
            both = np.minimum(faint, _faint(mesh, course.frames[-1], targets))
            if (needed := _fastest(speeds, course.frames, both)) <= limit:
                break
            limit = _SPARE * max(needed, 1.2 * limit)
        self._growth, self._last = min(max(needed / first, 1.05), 3.0), (mesh, limit)
        return course, limit


def _faint(mesh: Mesh, p: Array, targets: Targets) -> Array:
    """In each cell, the density that an open end may cut off, or that is lost among ripples."""
    level, _, mass, lowest = mesh.levels(p[None])[:, 0].tolist()
    floor = targets.floor(level, mass, mesh.sizes) / mesh.volumes
    return np.maximum(targets.edge * floor, np.minimum(-2 * lowest, 0.1 * floor))


@kernel
def _speeds(values: Array, down: Array, across: Array) -> Array:
    _, rank, rows, columns = values.shape
    out = np.zeros((rows, columns))
    for r in range(rank):
        for i in range(rows):
            for j in range(columns):
                speed = abs(values[0, r, i, j]) * down[i] + abs(values[1, r, i, j]) * across[j]
                out[i, j] = max(out[i, j], speed)
    return out


@kernel
def _fastest(speeds: Array, frames: Array, faint: Array) -> float:
    """The top speed among the cells that any frame occupies."""
    top, each, least = 0.0, speeds.reshape(-1), faint.reshape(-1)
    for m in range(len(frames)):
        frame = frames[m].reshape(-1)
        for k in range(len(each)):
            top = higher(top, each[k] * (frame[k] > least[k]))
    return top
