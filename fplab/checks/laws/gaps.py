"""Distances between two laws that are both known, with no sampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import cells, distances
from fplab.checks.cells import Cells
from fplab.checks.laws import shapes
from fplab.checks.laws.shapes import Atoms, Shape
from fplab.model.domain import Interval

#: The fewest cells on an axis, in 1D and 2D, for results and for estimates of errors.
_CELLS, _ROUGH = (2**15, 400), (2**12, 200)
#: The most cells on an axis in 2D, which bounds the memory.
_MOST = 1400


class Gap(NamedTuple):
    tv: float
    ks: float
    w1: float


class Measured(NamedTuple):
    gap: Gap
    #: The numerical error of each distance.
    floor: Gap
    #: The first law's masses, on the cells of the second.
    masses: Array
    cells: Cells


def edges_for(laws: Sequence[Shape | Atoms], fewest: Sequence[int] = _CELLS) -> list[Array]:
    """Cells that resolve all the laws."""
    panels = [law.edges for law in laws if not isinstance(law, Atoms)]
    dim, found = len(panels[0]), []
    for k in range(dim):
        parts = [
            max(-(-fewest[dim - 1] // (len(own[k]) - 1)), 3 if dim == 2 else 6) for own in panels
        ]
        lines = [shapes.divided(own[k], n) for own, n in zip(panels, parts, strict=True)]
        edges = np.unique(np.concatenate(lines))
        if dim == 2:
            edges = _sifted(edges, lines)
        for x in (law.points[:, k] for law in laws if isinstance(law, Atoms)):
            beyond = np.linspace(min(x.min(), edges[0]), max(x.max(), edges[-1]), len(edges) // 4)
            edges = np.union1d(edges, beyond[(beyond < edges[0]) | (beyond > edges[-1])])
        found.append(edges)
    return found


def _sifted(edges: Array, lines: list[Array]) -> Array:
    """Only as many of the edges as the finest line has at each place."""
    steps = [np.diff(np.interp(edges, line, np.arange(len(line)))) for line in lines]
    index = np.r_[0, np.max(steps, axis=0).cumsum()]
    index *= min(_MOST / index[-1], 1)
    kept = edges[np.unique(np.floor(index + 1e-6), return_index=True)[1]]
    return np.union1d(kept, [end for line in lines for end in line[[0, -1]]])


def at_nodes(shape: Shape, edges: list[Array]) -> Array:
    """The density at two Gauss nodes of each cell, along each axis."""
    return shape.on_lines([shapes.gauss(line, 2)[0] for line in edges])


def _apart(ours: Array, theirs: Array, edges: list[Array]) -> float:
    weights = shapes.outer([shapes.gauss(line, 2)[1] for line in edges])
    return min(float((np.abs(ours - theirs) * weights).sum()) / 2, 1)


def total_variation(one: Shape, other: Shape) -> float:
    edges = edges_for([one, other], _ROUGH)
    return _apart(at_nodes(one, edges), at_nodes(other, edges), edges)


def _on(
    one: Shape | Atoms, other: Shape, domain: tuple[Interval, ...], edges: list[Array]
) -> tuple[Gap, Array, Cells]:
    theirs = at_nodes(other, edges)
    known = cells.from_nodes(theirs, edges, domain)
    if isinstance(one, Atoms):
        tv, masses = 1.0, np.pad(np.histogramdd(one.points, edges)[0], 1) / len(one.points)
    else:
        ours = at_nodes(one, edges)
        tv, masses = _apart(ours, theirs, edges), cells.from_nodes(ours, edges, domain).mass
    return Gap(tv, *distances.between(known, masses)), masses, known


def quick(one: Shape | Atoms, other: Shape, domain: tuple[Interval, ...]) -> Gap:
    """The distances on fewer cells and without their errors, for estimates of other errors."""
    return _on(one, other, domain, edges_for([one, other], _ROUGH))[0]


def between(
    one: Shape | Atoms, other: Shape, domain: tuple[Interval, ...], error: float
) -> Measured:
    """The distances between two laws whose L1 errors add up to `error`."""
    edges = edges_for([one, other])
    rough = _on(one, other, domain, [np.union1d(line[::2], line[-1]) for line in edges])[0]
    gap, masses, known = _on(one, other, domain, edges)
    # The mass that is in doubt may be misplaced by about as far as the two laws reach.
    extents = []
    for k, centres in enumerate(known.centres):
        below = known.marginal(k, masses + known.mass).cumsum() / 2
        ends = below.searchsorted([min(error, 0.05), 1 - min(error, 0.05)]).clip(max=len(below) - 1)
        extents.append(np.ptp(centres[ends]))
    floor = np.abs(np.subtract(gap, rough)) + error / 2 * np.array([1, 1, np.hypot.reduce(extents)])
    if isinstance(one, Atoms):  # a point may be anywhere in its cell
        floor[2] += (
            sum(known.marginal(k, masses) @ np.diff(known.edges[k]) for k in range(len(edges))) / 2
        )
    return Measured(gap, Gap(*floor.tolist()), masses, known)
