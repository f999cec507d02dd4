"""Moves that respect the domain: each wall is told apart once, and then treated by its kind."""

import numpy as np

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, OPEN, PERIODIC, REFLECTING
from fplab.particles import edges, exits, reflection
from fplab.particles.edges import Wall
from fplab.particles.exits import Exits
from fplab.particles.moves import Move
from fplab.particles.streams import Stream

#: Particles stay at least this far inside, as a coefficient may be infinite on the wall itself.
_MARGIN = 1e-100


class Walls:
    """The ends of an SDE's domain. `points`, (n, d), and `times` say where the run will be."""

    def __init__(self, coefficients: Coefficients, points: Array, times: Array) -> None:
        self._domain, t = coefficients.domain, float(times[0] + times[-1]) / 2
        self._walls = [
            edges.inspected(coefficients, k, side, points, t)
            for k, axis in enumerate(self._domain)
            for side, kind in enumerate(axis.ends)
            if kind not in (OPEN, PERIODIC)
        ]
        self.absorbing = any(wall.kind == ABSORBING for wall in self._walls)

    def confine(self, y: Array) -> Array:
        """(d, n) points wrapped or mirrored into the domain, in place."""
        for wall in self._walls:
            beyond = np.flatnonzero(wall.distance(y) < 0)
            y[wall.axis, beyond] = 2 * wall.position - y[wall.axis, beyond]
        return self._inside(y)

    def in_reverse(self, move: Move) -> list[Wall]:
        """The walls, as a reverse move meets them."""
        return [_in_reverse(wall, move) for wall in self._walls]

    def reverse(self, y: Array, move: Move, stream: Stream) -> Array:
        """Where a reverse move takes y. Given survival, an absorbing wall is one that repels."""
        return self._land(self.in_reverse(move), y, move, stream)[0]

    def forward(self, x: Array, move: Move, stream: Stream) -> tuple[Array, Exits | None]:
        """Where a forward move takes x, and who is absorbed on the way."""
        return self._land(self._walls, x, move, stream)

    def _land(
        self, walls: list[Wall], y: Array, move: Move, stream: Stream
    ) -> tuple[Array, Exits | None]:
        if not walls:
            return self._inside(move.draw(stream, move.mean)), None
        z, lost, gone = move.draw(stream, move.mean.copy()), [], None
        reflecting = [wall for wall in walls if wall.kind == REFLECTING]
        if move.scale:
            lost = edges.redraw([wall for wall in walls if wall.power], y, move, z, stream.rng)
            for wall in reflecting:
                if not wall.power:
                    others = [other for other in walls if other is not wall]
                    reflection.push_back(wall, others, y, move, z, stream.rng)
        reflection.bounce(reflecting, y, move, z)
        if absorbing := [wall for wall in walls if wall.kind == ABSORBING]:
            gone = exits.earliest(absorbing, lost, y, move, z, stream.rng)
        return self._inside(z), gone

    def _inside(self, z: Array) -> Array:
        for row, axis in zip(z, self._domain, strict=True):
            if axis.periodic:
                out = np.flatnonzero((row < axis.lower) | (row >= axis.upper))
                turned = axis.lower + (row[out] - axis.lower) % (axis.upper - axis.lower)
                row[out] = np.where(turned >= axis.upper, axis.lower, turned)
            elif axis.ends != (OPEN, OPEN):
                low = max(np.nextafter(axis.lower, np.inf), axis.lower + _MARGIN)
                high = min(np.nextafter(axis.upper, -np.inf), axis.upper - _MARGIN)
                row[np.isinf(row)] = np.nan  # a blow-up must not be tidied away
                np.clip(row, low, high, out=row)
        return z


def _in_reverse(wall: Wall, move: Move) -> Wall:
    """At a singular or absorbing wall the score has a pole, which only a fading noise cancels."""
    if wall.kind == REFLECTING and not wall.power:
        return wall
    power = edges.POLE if move.langevin else wall.power or edges.POLE
    return wall._replace(kind=REFLECTING, power=power)
