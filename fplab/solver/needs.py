"""What one axis has to cover and how finely, and the cheapest axis that does so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import asinh, ceil, sinh
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import inlined, kernel
from fplab.model.domain import PERIODIC
from fplab.solver.axis import NO_CLUSTERS, NO_CORES, Axis, exactly_placed

FEWEST_CELLS = 16
#: A core holds this many cells on each side: all whose stencils cross it, on the shadow's mesh too.
_CORE = 12.5
_MOST_CLUSTERS = 40
#: Equal cells are quicker to search and to step, so clusters have to save this factor.
WORTH_CLUSTERING = 1.9
#: On cells of changing size a density looks rougher, and needs this many more.
_UNEVEN = 1.08


@dataclass(frozen=True)
class Need:
    """Cover `lower` to `upper`, with at least `density[i]` cells per unit length on the stretch
    from `edges[i]` to `edges[i + 1]`."""

    lower: float
    upper: float
    edges: Array
    density: Array
    speed: float = 0.0
    #: An axis in use that still serves.
    met_by: Axis | None = None

    def at(self, x: Array) -> Array:
        return np.concatenate([[0], self.density, [0]])[np.searchsorted(self.edges, x)]

    def cell(self, x: float) -> float:
        """The size of a typical cell next to x."""
        cells = np.concatenate([[0], np.cumsum(self.density * np.diff(self.edges))])
        here, longest = np.interp(x, self.edges, cells), (self.upper - self.lower) / FEWEST_CELLS
        found = [
            abs(np.interp(here + k, cells, self.edges) - x) / abs(k)
            for k in (-6, 6)
            if 0 < here + k < cells[-1]
        ]
        return float(min([longest, *found]))

    def finer(self, other: "Need") -> "Need":
        """The same range, with the greater density of the two."""
        edges = np.union1d(self.edges, other.edges)
        density = np.maximum(self.at(edges[1:]), other.at(edges[1:]))
        return Need(self.lower, self.upper, edges, density, self.speed)


def stretches(lower: Array, upper: Array, density: Array) -> Need:
    """The need of stretches that may overlap, each with its own density."""
    edges = np.unique(np.linspace(lower, upper, 9 if len(lower) < 100 else 2))
    wanted = np.zeros(len(edges) - 1)
    for first, last, value in zip(*np.searchsorted(edges, [lower, upper]), density, strict=True):
        np.maximum(wanted[first:last], value, out=wanted[first:last])
    return Need(float(edges[0]), float(edges[-1]), edges, wanted)


def narrowest(position: float) -> float:
    """The least width of a pin: float64 must place its cells, and hold their inverse squared."""
    return max(1e-12 * abs(position), 1e-145)


class Pin(NamedTuple):
    """A cluster that has to sit at a wall or a break, with the kind and the swell of its core."""

    position: float
    width: float
    kind: int
    #: Cells to each factor e in the distance.
    strength: float
    power: float = 0.0
    reach: float = 0.0


def sheltered(axis: Axis, source: Axis) -> Axis:
    """The axis with cores that also cover those of the axis that its density comes from.

    What was wrong in them rights itself at once, faster than any series in time can follow.
    """
    cores = axis.cores.copy()
    for (place, _, _, strength, *_), width in zip(
        source.cores, source.clusters[:, 1], strict=False
    ):
        same = cores[:, 0] == place
        cores[same, 1] = np.maximum(cores[same, 1], width * sinh(_CORE / strength))
    return axis if np.array_equal(cores, axis.cores) else replace(axis, cores=cores)


def fit(
    need: Need, ends: tuple[str, str], pins: Sequence[Pin] = (), gain: float = WORTH_CLUSTERING
) -> Axis:
    """The axis with about the fewest cells that meets the need. Without pins, its cells are equal
    unless clusters save the factor `gain`."""
    pinned, cores = NO_CLUSTERS, NO_CORES
    if abs(need.lower) > 1e3 * (need.upper - need.lower):  # only equal cells can be placed exactly
        gain = max(gain, 8.0)
    if pins:
        pinned = np.array([(pin.position, pin.width, pin.strength) for pin in pins])
        cores = np.array([(p.position, sinh(_CORE / p.strength) * p.width, *p[2:]) for p in pins])
    cells, level, clusters = _fit(
        need.edges,
        need.density,
        float(need.lower),
        float(need.upper),
        pinned,
        1.0 if pins else gain,
    )
    if pins and ends[0] == PERIODIC:  # the last two pins are one, seen from either side of the seam
        seam = clusters[len(pins) - 2 : len(pins)]
        cells += np.ptp(seam[:, 2]) * asinh((need.upper - need.lower) / seam[0, 1])
        seam[:, 2] = seam[:, 2].max()
    cells *= _UNEVEN if len(clusters) > len(pins) else 1
    n = max(ceil(min(cells, 1e15)), FEWEST_CELLS)
    n |= ends[0] == PERIODIC  # on an even ring, drift alone would never move a sawtooth
    axis = Axis(float(need.lower), float(need.upper), n, ends, level, clusters, need.speed, cores)
    return exactly_placed(axis)


@inlined
def _cells(cluster: Array, lower: float, upper: float) -> float:
    """The cells that a cluster adds for each unit of its strength."""
    return asinh((upper - cluster[0]) / cluster[1]) - asinh((lower - cluster[0]) / cluster[1])


@inlined
def _radius(cluster: Array, edges: Array, i: int) -> float:
    """A cluster's strength over the least density that it gives to stretch i."""
    far = max(abs(edges[i] - cluster[0]), abs(edges[i + 1] - cluster[0]))
    return np.sqrt(far * far + cluster[1] * cluster[1])


@inlined
def _strength(cluster: Array, edges: Array, short: Array, first: int, last: int) -> float:
    """What a cluster needs to make up the shortfall on some stretches."""
    needed = 0.0
    for i in range(first, last + 1):
        needed = max(needed, short[i] * _radius(cluster, edges, i))
    return needed


@kernel
def _fit(
    edges: Array, wanted: Array, lower: float, upper: float, pinned: Array, gain: float
) -> tuple[float, float, Array]:
    """Greedily cover the greatest shortfall with a cluster, and the rest with equal cells."""
    clusters, count, spent = np.zeros((len(pinned) + _MOST_CLUSTERS + 1, 3)), len(pinned), 0.0
    short = wanted.copy()
    for i in range(len(short)):
        if edges[i + 1] <= lower or edges[i] >= upper:
            short[i] = 0
    for k in range(count):
        for j in range(3):
            clusters[k, j] = pinned[k, j]
        spent += clusters[k, 2] * _cells(clusters[k], lower, upper)
        for i in range(len(short)):
            short[i] -= clusters[k, 2] / _radius(clusters[k], edges, i)
    best, cheapest = (0.0, 0.0, clusters[:0].copy()), np.inf
    for step in range(_MOST_CLUSTERS + 1):
        worst = short.argmax()
        level = max(short[worst], 4 / (upper - lower))
        cells = spent + level * (upper - lower)
        penalty = 1.02**count * (gain if step else 1.0)
        if cells * penalty < cheapest:
            best, cheapest = (cells, level, clusters[:count].copy()), cells * penalty
        if short[worst] < level or spent * gain > cheapest or gain > 1e9:
            break
        first = last = worst
        while first > 0 and short[first - 1] > short[worst] / 2:
            first -= 1
        while last + 1 < len(short) and short[last + 1] > short[worst] / 2:
            last += 1
        clusters[count, 0] = (edges[first] + edges[last + 1]) / 2
        # A flat shortfall suits a wide cluster, and a peaked one a narrow: the cheapest is taken,
        # counting against it the stiffness of a centre that is finer than asked for.
        width, price = 0.0, np.inf
        for share in (0.7, 0.45, 0.3):
            # Narrower than ten cells, the map itself would be rough.
            clusters[count, 1] = max(share * (edges[last + 1] - edges[first]), 10 / wanted[worst])
            needed = _strength(clusters[count], edges, short, first, last)
            cost = needed * _cells(clusters[count], lower, upper) * needed / clusters[count, 1]
            if cost < price:
                width, price = clusters[count, 1], cost
        clusters[count, 1] = width
        chosen, strength, price = count, 0.0, np.inf
        for k in range(count + 1):
            needed = _strength(clusters[k], edges, short, first, last)
            # A cluster's tails serve later shortfalls too, so strengthening one is worth more.
            cost = needed * _cells(clusters[k], lower, upper) * (2.0 if k == count else 1.0)
            if cost < price:
                chosen, strength, price = k, needed, cost
        clusters[chosen, 2] += strength
        spent += strength * _cells(clusters[chosen], lower, upper)
        count += chosen == count
        for i in range(len(short)):
            short[i] -= strength / _radius(clusters[chosen], edges, i)
    return best
