"""The error estimate: a second solution that shares no node, step or box with the first.

The shadow is coarser in every respect, so its distance from the solution is mostly its own error,
and bounds the solution's. It starts from the start, and so carries every earlier error with it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model.domain import OPEN, PERIODIC
from fplab.solver import interpolation, series
from fplab.solver.axis import Axis, exactly_placed
from fplab.solver.history import Slab
from fplab.solver.mesh import Mesh

#: The shadow's share of the points on each axis. At order 16 its error is then 10 to 30 times
#: the solution's; a coarser shadow is cheaper, and would object more often.
COARSER = 0.83
#: The factor on its pins' widths. With the fewer points, that more than doubles an error of first
#: order in the width, so that the gap still exceeds it.
_WIDER = 1.9
#: Where the shadow is off by less than this share of the density, the solution is good to 1 %.
_AGREED = 0.17
#: The same for the score, in which differences between cells below _RIPPLE are no evidence.
_SCORES, _RIPPLE = 0.2, 1e-4
#: The shares of a slab at which the two are compared. The middle ones are nodes of neither.
SHARES = np.array([0.0, 0.21, 0.6, 1.0])


class Gap(NamedTuple):
    """How far apart the two are over a slab."""

    #: The largest L1 distance.
    l1: float
    #: The bulk's level at each of SHARES.
    level: Array
    #: The highest density at which the two disagree, as a share of that level.
    disputed: float
    #: The solution's mass at the end.
    mass: float


def coarser(mesh: Mesh, trim: bool, share: float = 0.0, cells: float = 0.0) -> Mesh:
    """`trim` takes a part of a cell off each open end, and a `share` and some `cells` besides."""

    def thin(axis: Axis) -> Axis:
        lower, upper, n = axis.lower, axis.upper, axis.n
        if trim:
            cut = share * n + cells
            inner = axis.position(np.array([cut - 0.2, n - cut - 0.9])).tolist()
            lower = inner[0] if axis.ends[0] == OPEN else lower
            upper = inner[1] if axis.ends[1] == OPEN else upper
        clusters, n = axis.clusters, int(COARSER * n)
        n -= axis.ends[0] == PERIODIC and n % 2 == 0
        if len(axis.cores):  # a pin's error shows only if its width changes, and then its cells do
            clusters = clusters.copy()
            clusters[: len(axis.cores), 1] *= _WIDER
        return exactly_placed(
            Axis(lower, upper, n, axis.ends, axis.level, clusters, axis.speed, axis.cores)
        )

    return Mesh(tuple(map(thin, mesh.axes)))


def gap(slab: Slab, shadow: Slab) -> Gap:
    mesh, (down, across) = slab.mesh, slab.mesh.sides
    ours, theirs = (series.combine(_basis(len(s.terms)), s.terms) for s in (slab, shadow))
    theirs = interpolation.resample(shadow.mesh, theirs, [axis.nodes for axis in mesh.axes])
    l1, disputed = _compare(mesh.levelled(ours), mesh.levelled(theirs), mesh.sizes, mesh.in_core)
    if mesh.pinned:
        # At a singular wall a wider pin adds only this much to an error that goes as a low power.
        for axis, x in zip(mesh.axes, mesh.coordinates, strict=True):
            for place, half, _, _, swell, _ in axis.cores[axis.cores[:, 4] > 0]:
                near = np.abs(ours - theirs) * (mesh.volumes * (np.abs(x - place) < half))
                l1 += near.sum(axis=(1, 2)) * (0.5 / (_WIDER ** (1 - swell) - 1))
    else:  # in a pin's tiny cells every difference is steep, and the score is mended there anyway
        _compare_scores(ours, theirs, down.metric[0], across.metric[0], disputed)
    scales = mesh.levels(ours)
    return Gap(_largest(l1), scales[0], _largest(disputed / scales[0]), float(scales[2, -1]))


@cache
def _basis(terms: int) -> Array:
    return series.basis(SHARES, terms)


def _largest(values: Array) -> float:
    """NaN if any is."""
    return float(values[values.argmax()])


@kernel
def _compare(ours: Array, theirs: Array, volumes: Array, in_core: Array) -> tuple[Array, Array]:
    l1, disputed = np.zeros(len(ours)), np.zeros(len(ours))
    for k in range(len(ours)):
        for i in range(volumes.shape[0]):
            for j in range(volumes.shape[1]):
                p = ours[k, i, j]
                miss = abs(p - theirs[k, i, j])
                l1[k] += miss * volumes[i, j]
                if miss > _AGREED * p and not in_core[i, j]:
                    disputed[k] = max(disputed[k], abs(p))
    return l1, disputed


@kernel
def _compare_scores(
    ours: Array, theirs: Array, down: Array, across: Array, disputed: Array
) -> None:
    """Raise `disputed` to where the scores differ, relative to the score plus its typical size.

    On cells much finer than the density needs there, a slight ripple is a large error of the score.
    """
    count, rows, columns = ours.shape
    for k in range(count):
        p, other, typical = ours[k], theirs[k], 0.0
        for comparing in range(2):
            squares = mass = 0.0
            for i in range(rows):
                below = min(i + 1, rows - 1)
                for j in range(columns - 1):
                    here, right, under = p[i, j], p[i, j + 1], p[below, j]
                    least = min(here, right, under)
                    if least <= disputed[k]:
                        continue
                    s = (2 * (right - here) / (right + here) * across[j]) ** 2
                    s += (2 * (under - here) / (under + here) * down[i]) ** 2
                    if not comparing:
                        weight = here / (down[i] * across[j])
                        squares, mass = squares + weight * s, mass + weight
                        continue
                    ratio = other[i, j] / here
                    dy, dx = other[i, j + 1] / right - ratio, other[below, j] / under - ratio
                    miss = (dy * across[j]) ** 2 + (dx * down[i]) ** 2
                    if (
                        abs(dx) + abs(dy) > _RIPPLE
                        and miss > (_SCORES * (np.sqrt(s) + typical)) ** 2
                    ):
                        disputed[k] = least
            typical = np.sqrt(squares / (mass + 1e-300))
