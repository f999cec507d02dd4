"""One axis of a grid: cells of equal size in a smooth coordinate ξ(x).

    ξ(x) = offset + (x − lower) · level + Σ strength · asinh((x − centre) / width)

Each term of the sum is a cluster of points. Node j is at ξ = j, and the ends are at −½ and n − ½.
"""

from dataclasses import dataclass, field
from math import asinh, copysign, hypot, ulp
from operator import truediv
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import exact_kernel, inlined, kernel
from fplab.base.lazy import lazy
from fplab.model.domain import ABSORBING, OPEN, PERIODIC, REFLECTING
from fplab.solver.stencils import REACH, end_weights

#: Kernels get a map as these numbers, then centre, width and strength of each cluster.
LOWER, UPPER, LEVEL, OFFSET, CLUSTERS = range(5)
NO_CLUSTERS, NO_CORES = np.empty((0, 3)), np.empty((0, 6))
#: The innermost cells of a cluster at a wall or a break form its core, in which the stencils reach
#: across it. There the density is PLAIN; or has a KINK, and its gradient is continued from
#: outside; or may JUMP, and is itself continued; or is SINGULAR, and not trusted.
#: A BLUNT core is a kink's that is too wide to be mended, and is not trusted next to it.
PLAIN, KINK, JUMP, SINGULAR, BLUNT = range(5)


@inlined
def to_index(packed: Array, x: float) -> tuple[float, float]:
    """ξ and dξ/dx."""
    index, slope = packed[OFFSET] + (x - packed[LOWER]) * packed[LEVEL], packed[LEVEL]
    for k in range(CLUSTERS, len(packed), 3):
        index += packed[k + 2] * asinh((x - packed[k]) / packed[k + 1])
        slope += packed[k + 2] / hypot(x - packed[k], packed[k + 1])
    return index, slope


@kernel
def _indices(packed: Array, x: Array) -> Array:
    out = np.zeros((3, len(x)))
    for i in range(len(x)):
        out[0, i], out[1, i] = to_index(packed, x[i])
        for k in range(CLUSTERS, len(packed), 3):
            radius = hypot(x[i] - packed[k], packed[k + 1])
            # Without copysign, the compiler would merge the divisions into one by radius³.
            side = copysign(abs(x[i] - packed[k]) / radius, x[i] - packed[k])
            out[2, i] -= packed[k + 2] * side / radius**2
    return out


@kernel
def _positions(packed: Array, targets: Array) -> Array:
    """x at each ξ, by Newton steps of at most a cell, which cannot jump over a cluster."""
    out, x = np.empty(len(targets)), packed[LOWER]
    index, slope = to_index(packed, x)
    earlier = slope
    for i in range(len(targets)):
        # The first step takes the cells to go on changing as they did since the last target.
        miss, bend, earlier = targets[i] - index, min(max(earlier / slope, 0.5), 2.0) ** 0.5, slope
        # A few steps more than there are cells to cross; rounding may keep it from closing in.
        for step in range(int(min(abs(miss), 2e6) * 1.5) + 12 if np.isfinite(miss) else 0):
            before = x
            x += min(max(miss, -1.0), 1.0) / slope * (1.0 if step else bend)
            if step and (not abs(miss) > 1e-9 or x == before):
                break
            index, slope = to_index(packed, x)
            miss = targets[i] - index
        out[i] = x
    return out


@kernel
def _scaled(packed: Array, n: int) -> Array:
    """The map, changed in place to one that runs from −½ to n − ½."""
    low, high = to_index(packed, packed[LOWER])[0], to_index(packed, packed[UPPER])[0]
    scale = n / (high - low)
    packed[LEVEL], packed[OFFSET] = packed[LEVEL] * scale, -0.5 - low * scale
    for k in range(CLUSTERS + 2, len(packed), 3):
        packed[k] *= scale
    return packed


@exact_kernel
def _even(lower: float, upper: float, n: int, targets: Array) -> Array:
    """x at each ξ of equal cells."""
    return lower + (targets + 0.5) * ((upper - lower) / n)


@dataclass(frozen=True, eq=False)
class Axis:
    """n cells from `lower` to `upper`. `level` and the strengths count only in their ratio.

    The whole axis travels at `speed`, which keeps a narrow density on few points while it drifts.
    """

    lower: float
    upper: float
    n: int
    ends: tuple[str, str] = (OPEN, OPEN)
    level: float = 1.0
    clusters: Array = field(default_factory=lambda: NO_CLUSTERS)
    speed: float = 0.0
    #: Of each core: place, half-width, kind, strength, and the power and reach of its `swell`.
    cores: Array = field(default_factory=lambda: NO_CORES)

    @property
    def uniform(self) -> bool:
        return not len(self.clusters)

    @lazy
    def packed(self) -> Array:
        if self.uniform:
            return np.array([self.lower, self.upper, self.n / (self.upper - self.lower), -0.5])
        given = [self.lower, self.upper, self.level, 0.0, *self.clusters.ravel().tolist()]
        return _scaled(np.array(given), self.n)

    def index(self, x: Array) -> Array:
        """ξ at each x."""
        return _indices(self.packed, np.ascontiguousarray(x, float))[0]

    def position(self, index: Array) -> Array:
        """x at each ξ, inside the axis or beyond it."""
        targets = np.ascontiguousarray(index, float)
        if self.uniform:
            return _even(float(self.lower), float(self.upper), self.n, targets)
        return _positions(self.packed, targets)

    @lazy
    def nodes(self) -> Array:
        return self.position(np.arange(float(self.n)))

    @lazy
    def metric(self) -> Array:
        """dξ/dx, the cells per unit length, and d²ξ/dx², at the nodes."""
        return _indices(self.packed, self.nodes)[1:]

    @property
    def finest(self) -> float:
        """At least the most cells per unit length."""
        _, _, level, _, *rest = self.packed.tolist()
        return float(level + sum(map(truediv, rest[2::3], rest[1::3])))

    @lazy
    def in_core(self) -> Array:
        if not len(self.cores):
            return np.zeros(self.n, bool)
        return np.asarray(
            (np.abs(self.nodes[:, None] - self.cores[:, 0]) < self.cores[:, 1]).any(axis=1)
        )

    @property
    def supplied(self) -> Array:
        """The cells per unit length that the pins ask for, at the nodes."""
        pins = self.clusters[: len(self.cores)]
        reach = np.hypot(self.nodes[:, None] - pins[:, 0], pins[:, 1])
        return np.asarray((self.cores[:, 3] / reach).sum(axis=1))

    def cells(self, x: Array) -> Array:
        """The size of a cell at each x."""
        return 1 / _indices(self.packed, np.ascontiguousarray(x, float))[1]

    def swell(self, x: Array) -> Any:
        """The factor by which any mass at all raises the density, towards a wall where that is
        unbounded. What is negligible there is judged without it."""
        factor: Any = 1.0
        for place, half, _, _, power, reach in self.cores[self.cores[:, 4] > 0]:
            factor = factor * (1 + reach / np.hypot(x - place, half / 16)) ** power
        return factor

    @lazy
    def weights(self) -> Array:
        """What each cell's mass counts in an integral; it is one but near an absorbing wall."""
        weights = np.ones(self.n)
        for end, line in zip(self.ends, (weights, weights[::-1]), strict=True):
            if end == ABSORBING:
                line[:REACH] += end_weights() - 1
        return weights

    def divided(self, parts: int) -> Array:
        """The ends of so many parts, equal in ξ."""
        edges = self.position(np.arange(parts + 1) * (self.n / parts) - 0.5)
        edges[0], edges[-1] = self.lower, self.upper
        return edges

    @lazy
    def faces(self) -> Array:
        return self.divided(self.n)

    @lazy
    def ghosts(self) -> Array:
        """For the REACH cells beyond each end: the cell that each copies, its sign in a density,
        and its sign in a flux."""
        return _ghosts(self.n, self.ends)


def exactly_placed(axis: Axis) -> Axis:
    """The axis, moved by a hair so that its nodes are exact in float64 if it is open and even.

    Far from zero, their rounding would be noise in the density, which drift alone never damps.
    """
    if not axis.uniform or axis.ends != (OPEN, OPEN):
        return axis
    unit = 4 * ulp(max(abs(axis.lower), abs(axis.upper)))
    lower = round(axis.lower / unit) * unit
    cell = max(round((axis.upper - lower) / axis.n / unit), 1) * unit
    return Axis(lower, lower + axis.n * cell, axis.n, axis.ends, speed=axis.speed)


_SIGNS = {OPEN: (0, 0), PERIODIC: (1, 1), REFLECTING: (1, -1), ABSORBING: (-1, 1)}
_NO_GHOSTS = np.zeros((3, 2 * REACH), np.int64)


def _ghosts(n: int, ends: tuple[str, str]) -> Array:
    if ends == (OPEN, OPEN):
        return _NO_GHOSTS
    cells = np.concatenate([np.arange(-REACH, 0), np.arange(n, n + REACH)])
    source = (
        cells % n if ends[0] == PERIODIC else np.where(cells < 0, -1 - cells, 2 * n - 1 - cells)
    )
    signs = np.repeat([_SIGNS[end] for end in ends], REACH, axis=0).T
    return np.ascontiguousarray(np.vstack([source, signs]))
