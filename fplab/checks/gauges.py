"""Signed errors of a cloud of particles, each with its standard error.

A distance only says that something is off. A signed error can be followed from one step size to the
next and extrapolated, which is what tells a slow sampler from a biased one.
"""

from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import distances, features
from fplab.checks.cells import Cells, cells_at, tally
from fplab.solver.solution import Solution

#: The distribution function is read at so many quantiles of each axis, in 1D and 2D.
_STOPS = (48, 12)
#: There is no mass where the density is below this share of the bulk's.
_VOID = 1e-9
#: The tails are the particles at least this far below the log density of their mode's peak.
_DEPTHS = (3.0, 6.0)


@dataclass(frozen=True, eq=False)
class Reading:
    """Of n particles."""

    n: int
    ks: float
    floor: float
    #: In standard deviations of one exact draw, so that each has the standard error 1/√n.
    errors: Array
    #: How many are where there is no mass, or are not finite; and of those, the latter.
    strays: int
    lost: int


@dataclass(frozen=True, eq=False)
class Gauges:
    cells: Cells
    #: Functions on the cells, as (function, cell).
    shapes: Array
    #: For each axis, the cells after which the distribution function is read.
    stops: list[Array]
    void: Array
    means: Array
    spreads: Array

    def read(self, x: Array) -> Reading:
        seen, n = tally(self.cells, x), len(x)
        found = distances.along_lines(self.cells, seen, n)
        errors = (_means(self.shapes, self.stops, seen.counts / n) - self.means) / self.spreads
        lost = seen.nan + seen.infinite
        strays = lost + int(seen.counts[self.void].sum())
        return Reading(n, float(found["ks"]), float(found["ks_floor"]), errors, strays, lost)

    def name(self, k: int) -> str:
        """What the k-th error is about."""
        if k < len(_DEPTHS) + 1:
            return "the mass in the tails" if k else "the width of the modes"
        return "a moment" if k < len(self.shapes) else "the distribution function"


def _means(shapes: Array, stops: list[Array], mass: Array) -> Array:
    below = mass
    for axis, cuts in enumerate(stops):
        below = below.cumsum(axis).take(cuts, axis)
    return np.r_[np.einsum("kc,c->k", shapes, mass.ravel()), below.ravel()[:-1]]


def gauges_at(truth: Solution, t: float) -> Gauges:
    cells = cells_at(truth, t)
    mass, depth = cells.mass, features.depth(cells)
    # Bounded functions keep the means of a few thousand particles close to normal.
    functions = [np.minimum(depth, 12), *(depth > d for d in _DEPTHS), *features.moments(cells)]
    shapes = np.array([np.broadcast_to(f, mass.shape).ravel() for f in functions], float)
    shares = np.linspace(0, 1, _STOPS[cells.dim - 1] + 1)[1:-1]
    stops = [
        np.r_[np.searchsorted(cells.marginal(axis).cumsum(), shares), size - 1]
        for axis, size in enumerate(mass.shape)
    ]
    means, k = _means(shapes, stops, mass), len(shapes)
    variances = np.r_[shapes**2 @ mass.ravel(), means[k:]] - means**2
    # An event that a few particles decide, or a function that is all but constant, counts for less.
    spreads = np.sqrt(np.maximum(variances, 2e-3))
    return Gauges(cells, shapes, stops, cells.log_density < np.log(_VOID), means, spreads)
