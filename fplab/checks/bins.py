"""Histogram bins that follow the true density, so that no mode hides inside one."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.cells import Cells

#: The most bins on an axis, in 1D and 2D. More show finer faults, and raise the floor of `tv`.
_MOST = (512, 64)
#: Each bin of an axis expects at least so many particles, and this many fall beyond each end.
_FEWEST, _BEYOND = 5, 0.01


@dataclass(frozen=True, eq=False)
class Bins:
    cells: Cells
    #: The number of particles that they were cut for.
    n: int
    #: For each axis, the cell edges at which the bins begin and end.
    cuts: list[Array]

    @property
    def edges(self) -> list[Array]:
        return [line[cuts] for line, cuts in zip(self.cells.edges, self.cuts, strict=True)]

    def gather(self, values: Array) -> Array:
        """Values on the cells, summed in each bin."""
        for axis, cuts in enumerate(self.cuts):
            values = np.add.reduceat(values, cuts, axis).take(range(len(cuts) - 1), axis)
        return values


def bins_for(cells: Cells, n: int) -> Bins:
    # Nearly equal numbers, as of survivors, share their bins and all that is prepared for them.
    return _bins(cells, round(2 ** (round(2 * np.log2(max(n, 1))) / 2)))


@lru_cache(maxsize=2)
def _bins(cells: Cells, n: int) -> Bins:
    return Bins(cells, n, [_cuts(cells, axis, n) for axis in range(cells.dim)])


def _cuts(cells: Cells, axis: int, n: int) -> Array:
    mass = cells.marginal(axis)
    below = np.r_[0, mass.cumsum()]
    # Equal parts of ∫(p s²)^⅓ lose the least of the density's shape. They give a mode bins by the
    # cube root of its weight, whatever its width. The mass is added for densities that are flat.
    detail = np.r_[0, np.cbrt(cells.marginal(axis, cells.mass * cells.slopes[axis] ** 2)).cumsum()]
    detail += below
    plain = n**0.4 if cells.dim == 1 else 2 * n**0.25
    wanted = int(np.clip(plain * np.sqrt(detail[-1] / 5), 8, _MOST[cells.dim - 1]))
    first = max(int(np.searchsorted(below, _BEYOND / n)) - 1, 1)
    last = min(int(np.searchsorted(below, below[-1] - _BEYOND / n)), len(mass) - 1)
    least, cuts = min(_FEWEST / n, 1 / 16), [first]
    for cut in np.searchsorted(detail, np.linspace(detail[first], detail[last], wanted + 1)[1:-1]):
        if min(below[cut] - below[cuts[-1]], below[last] - below[cut]) >= least:
            cuts.append(cut)
    return np.array([*cuts, last])
