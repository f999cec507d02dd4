"""The density of where `Walls.reverse` takes a point, along one axis.

That is a Gaussian with Skorokhod's push at a lone regular wall, or a noncentral χ² near a singular
one, and then bounced or wrapped into the domain.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np
from scipy import sparse, special

from fplab.base.arguments import Array
from fplab.base.errors import Diverged
from fplab.model.domain import Interval
from fplab.particles import edges, reflection
from fplab.particles.edges import Wall

#: A move is followed for so many standard deviations, beyond which lies 1e-11 of it.
REACH = 6.8
#: The most mirror images of the domain that one move may cross.
_IMAGES = 200
#: A long step can pile mass up on a singular wall. It is spread evenly over a sliver there, which
#: is this share of the problem's size. Thinner would take more tiles.
_SLIVER = 1e-12


@dataclass(frozen=True, eq=False)
class Landing:
    """From each `y`, by a move with the given mean and variance. All three are (n,)."""

    axis: Interval
    #: Those of this axis.
    walls: list[Wall]
    #: The length of the problem along it.
    size: float
    y: Array
    mean: Array
    variance: Array

    @cached_property
    def _width(self) -> Array:
        return np.sqrt(self.variance)

    @cached_property
    def _rooms(self) -> list[Array]:
        """For each wall, how far the move stays from it, in standard deviations."""
        ends = self.y, self.mean
        return [np.minimum(*(_gap(wall, x) for x in ends)) / self._width for wall in self.walls]

    @property
    def touching(self) -> Array:
        """Whether a wall has any effect."""
        return np.logical_or.reduce([room < REACH for room in self._rooms], initial=False)

    def sliver(self, wall: Wall) -> float:
        """The width of the sliver at a singular wall."""
        return max(_SLIVER * self.size, 1e4 * float(np.spacing(abs(wall.position))))

    def switches(self) -> list[Array]:
        """Functions of y that change sign where the rule changes, so that the density jumps."""
        found = [_gap(w, self.y) / self._width - edges.NEAR for w in self.walls if w.power]
        if len(self.walls) == 2 and np.maximum(*self._rooms).min() < REACH:
            found += [room - reflection.REMOTE for room in self._rooms]
            found.append(self.y - (self.axis.lower + self.axis.upper) / 2)
        return found

    @cached_property
    def _redrawn(self) -> list[Array]:
        """For each wall, whether the step is its χ². The nearer singular wall decides."""
        gaps = [_gap(w, self.y) if w.power else np.full(len(self.y), np.inf) for w in self.walls]
        return [(gap < edges.NEAR * self._width) & (gap <= np.min(gaps, axis=0)) for gap in gaps]

    @cached_property
    def _pushed(self) -> list[Array]:
        """For each wall, whether it pushes. It does so where no other is involved."""
        alone = [room >= reflection.REMOTE for room in self._rooms[::-1]]
        if len(alone) == 1:
            alone = [np.ones(len(self.y), bool)]
        return [each & (not wall.power) for wall, each in zip(self.walls, alone, strict=True)]

    def _chi_squared(self, wall: Wall, who: Array) -> tuple[Array, Array, Array]:
        y, push = self.y[who], wall.inward * (self.mean[who] - self.y[who])
        return edges.chi_squared(wall, _gap(wall, y), push, self.variance[who])

    @cached_property
    def span(self) -> Array:
        """As (2, n), the lowest and highest end of each move before it is bounced or wrapped."""
        span = self.mean + REACH * np.multiply.outer([-1, 1], self._width)
        for wall, redrawn in zip(self.walls, self._redrawn, strict=True):
            if redrawn.any():
                unit, begin, freedom = self._chi_squared(wall, redrawn)
                roots = np.maximum(np.sqrt(begin + freedom) + np.array([[-REACH], [REACH]]), 0)
                gaps, sliver = (unit * roots**2) ** (1 / wall.power), self.sliver(wall)
                gaps = np.where(gaps < sliver, np.array([[0], [sliver]]), gaps)
                span[:, redrawn] = np.sort(wall.position + wall.inward * gaps, axis=0)
        for wall, who in zip(self.walls, self._pushed, strict=True):
            least = np.multiply.outer([0, REACH], self._width[who])
            order = slice(None, None, int(wall.inward))
            gaps = np.maximum(_gap(wall, span[order][:, who]), least)
            span[order][:, who] = wall.position + wall.inward * gaps
        return span

    def extent(self) -> tuple[float, float]:
        """The part of the axis that is reached."""
        axis, (low, high) = self.axis, (self.span[0].min(), self.span[1].max())
        if axis.periodic:
            return axis.lower, axis.upper
        low, high = min(low, 2 * axis.upper - high), max(high, 2 * axis.lower - low)
        return max(low, axis.lower), min(high, axis.upper)

    def pairs(self, z: Array) -> int:
        """The number of values that `densities` computes."""
        return int(np.diff(self._images(z)[0].searchsorted(self.span), axis=0).sum())

    def densities(self, z: Array) -> sparse.csr_array:
        """At the rising points z of the domain, as (n, len(z))."""
        images, columns = self._images(z)
        first, last = images.searchsorted(self.span)
        starts = np.r_[0, (last - first).cumsum()]
        who = np.repeat(np.arange(len(first)), last - first)
        index = np.arange(len(who)) + (first - starts[:-1])[who]
        values = self._unfolded(who, images[index])
        return sparse.csr_array((values, columns[index], starts), (len(first), len(z)))

    def _images(self, z: Array) -> tuple[Array, Array]:
        """All places that are bounced or wrapped onto a z, rising, and which z that is."""
        axis, (low, high) = self.axis, (self.span[0].min(), self.span[1].max())
        copies, length = [z], axis.upper - axis.lower
        copies += [2 * wall.position - z for wall in self.walls]
        if np.isfinite(length):
            period = length * (2 - axis.periodic)
            laps = range(floor((low - axis.upper) / period), ceil((high - axis.lower) / period) + 2)
            if len(laps) > _IMAGES:
                raise Diverged(
                    f"One step crosses the domain more than {_IMAGES} times, but must be short "
                    "beside it. Take more steps, or a smaller eta."
                )
            copies = [copy + lap * period for lap in laps for copy in copies[:2]]
        images = np.concatenate(copies)
        order = images.argsort()
        return images[order], order % len(z)

    def _unfolded(self, who: Array, z: Array) -> Array:
        width = self._width[who]
        values = _normal((z - self.mean[who]) / width) / width
        for wall, redrawn in zip(self.walls, self._redrawn, strict=True):
            if len(at := np.flatnonzero(redrawn[who])):
                unit, begin, freedom = self._chi_squared(wall, who[at])
                inside = _gap(wall, z[at]) < self.sliver(wall)
                gap = np.where(inside, self.sliver(wall), _gap(wall, z[at]))
                x = gap**wall.power / unit
                logs = freedom / 2 * np.log(x / 2) - special.gammaln(freedom / 2) - (x + begin) / 2
                series = special.hyp0f1(freedom / 2, begin * x / 4)
                values[at] = np.exp(logs) * series * wall.power / gap
                below = special.chndtr(x[inside], freedom[inside], begin[inside])
                values[at[inside]] = below / gap[inside]
        for wall, pushed, room in zip(self.walls, self._pushed, self._rooms, strict=True):
            at = np.flatnonzero((pushed & (room < REACH))[who])
            y, mean, gap = (
                _gap(wall, x) / width[at] for x in (self.y[who[at]], self.mean[who[at]], z[at])
            )
            pull = 2 * (mean - y)
            mirrored = np.exp(pull * gap - (gap + mean) ** 2 / 2) / np.sqrt(2 * np.pi)
            held = pull * np.exp(pull * gap + special.log_ndtr(-gap - mean))
            values[at] += (mirrored - held) / width[at]
        return values


def _gap(wall: Wall, x: Array) -> Array:
    return wall.inward * (x - wall.position)


def _normal(z: Array) -> Array:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
