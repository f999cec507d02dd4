"""Singular walls, where the noise vanishes or the drift goes as one over the distance.

A Gaussian step is wrong there however short it is. But the distance, or its square, is locally a
squared Bessel process, whose step is a noncentral χ² that never crosses the wall.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ive

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING
from fplab.particles.moves import Move

#: The power of the distance that is a squared Bessel process, or 0 at a regular wall.
REGULAR, FADING, POLE = 0, 1, 2
#: Steps that begin within this many standard deviations of a singular wall are redrawn.
NEAR = 5.0
#: The χ² needs positive degrees of freedom. Any further pull shifts the starting point instead.
_FEWEST = 1e-3


class Wall(NamedTuple):
    axis: int
    #: 0 at the lower end, and 1 at the upper.
    side: int
    position: float
    kind: str
    power: int = REGULAR

    @property
    def inward(self) -> float:
        return 1.0 - 2 * self.side

    def distance(self, y: Array) -> Array:
        """Of (d, n) points; negative beyond the wall."""
        return self.position - y[self.axis] if self.side else y[self.axis] - self.position


def inspected(coefficients: Coefficients, k: int, side: int, points: Array, t: float) -> Wall:
    """One end of axis k, told apart by how the coefficients change on the way to it."""
    axis = coefficients.domain[k]
    wall = Wall(k, side, (axis.lower, axis.upper)[side], axis.ends[side])
    probes = np.repeat(points[:8].T, 2, axis=1)
    size = min(float(wall.distance(probes).max()) or 1.0, axis.upper - axis.lower)
    gap = max(1e-12 * size, 64 * float(np.spacing(abs(wall.position))))
    probes[k] = wall.position + wall.inward * gap * np.resize([1, 100], probes.shape[1])
    with np.errstate(all="ignore"):
        b, a = (
            np.broadcast_to(np.abs(entries(list(probes), t)[k]), probes.shape[1]).reshape(-1, 2).T
            for entries in (coefficients.drift, coefficients.covariance)
        )
    if (a[0] < a[1] / 2).any():
        return wall._replace(power=FADING)
    return wall._replace(power=POLE) if (b[0] * gap > 1e-4 * a[0]).any() and a.any() else wall


def redraw(
    walls: list[Wall], y: Array, move: Move, z: Array, rng: np.random.Generator
) -> list[tuple[Wall, Array]]:
    """Replace the ends z of the moves that begin near a wall. Gives who was absorbed, and where."""
    if not walls:
        return []
    variances = [move.covariance(k, k) for k in range(len(y))]
    reach = [wall.distance(y) ** 2 / variances[wall.axis] for wall in walls]
    shared, lost = move.covariance(0, 1) if len(y) == 2 else None, []
    for wall, own in zip(walls, reach, strict=True):
        who, k = np.flatnonzero(own < NEAR**2), wall.axis
        for rival, other in zip(walls, reach, strict=True):
            if rival is not wall:  # the nearer wall decides, unless the two do not interact
                apart = shared is not None and rival.axis != k and shared[who] == 0
                tie = (own[who] == other[who]) & (wall < rival)
                who = who[~(other[who] <= own[who]) | tie | apart]
        if not len(who):
            continue
        push = move.mean[k, who] - y[k, who]
        distance, variance = wall.distance(y)[who], variances[k][who]
        new, absorbed = _bessel(wall, distance, wall.inward * push, variance, rng)
        new = wall.position + wall.inward * new
        if shared is not None and shared[who].any():
            # The other axis keeps its own noise, and follows this one as far as they correlate.
            slope, o = shared[who] / variance, 1 - k
            own_noise = z[o, who] - move.mean[o, who] - slope * (z[k, who] - move.mean[k, who])
            own_push = move.mean[o, who] - y[o, who] - slope * push
            if wall.power == POLE:  # what is left of the pole must not throw a particle away
                most = NEAR * np.sqrt(variances[o][who])
                own_push = own_push.clip(-most, most)
            followed = y[o, who] + own_push + own_noise + slope * (new - y[k, who])
            z[o, who] = np.where(slope == 0, z[o, who], followed)
        z[k, who] = new
        lost.append((wall, who[absorbed]))
    return lost


def chi_squared(
    wall: Wall, distance: Array, push: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """The unit, the noncentrality and the degrees of freedom of the new distance to the wall's
    power, for an Euler step's mean `push` and variance."""
    if wall.power == FADING:
        unit = variance / (4 * distance)
        begin, freedom = distance / unit, push / unit
    else:
        unit = variance
        begin, freedom = distance**2 / unit, 1 + 2 * push * distance / unit
    begin = np.maximum(begin + np.minimum(freedom - _FEWEST, 0), 0)
    return unit, begin, np.maximum(freedom, _FEWEST)


def _bessel(
    wall: Wall, distance: Array, push: Array, variance: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """New distances, and which are absorbed."""
    unit, begin, freedom = chi_squared(wall, distance, push, variance)
    end = rng.noncentral_chisquare(freedom, begin)
    absorbed = np.zeros(len(end), bool)
    if wall.kind == ABSORBING:
        # A path survives with the ratio of the killed transition density to the reflected one.
        order, meeting = np.maximum(1 - freedom / 2, 0), np.sqrt(begin * end)
        survival = ive(order, meeting) / ive(-order, meeting)
        absorbed = (order > 0) & ~(rng.random(len(end)) < survival)
    return (unit * end) ** (1 / wall.power), absorbed
