"""Moves that respect the domain: each wall is told apart once, and then treated by its kind."""

import numpy as np

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, OPEN, PERIODIC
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
        self._open = all(axis.ends == (OPEN, OPEN) for axis in self._domain)
        self._walls = [
            edges.inspected(coefficients, k, side, points, t)
            for k, axis in enumerate(self._domain)
            for side, kind in enumerate(axis.ends)
            if kind not in (OPEN, PERIODIC)
        ]
        self.absorbing = [wall for wall in self._walls if wall.kind == ABSORBING]
        self._reflecting = [wall for wall in self._walls if wall.kind != ABSORBING]

    def confine(self, y: Array) -> Array:
        """(d, n) points wrapped or mirrored into the domain, in place."""
        for wall in self._walls:
            beyond = np.flatnonzero(wall.distance(y) < 0)
            y[wall.axis, beyond] = 2 * wall.position - y[wall.axis, beyond]
        return self._inside(y)

    def reverse(self, y: Array, move: Move, stream: Stream) -> Array:
        """Where a reverse move takes y. Given survival, an absorbing wall is one that repels."""
        if self._open:
            return move.draw(stream, move.mean)
        z = move.draw(stream, move.mean.copy())
        if singular := [
            _in_reverse(w, move) for w in self._walls if w.power or w in self.absorbing
        ]:
            edges.redraw(singular, y, move, z, stream.rng)
        reflection.bounce(self._walls, y, move, z)
        return self._inside(z)

    def forward(self, x: Array, move: Move, stream: Stream) -> tuple[Array, Exits | None]:
        """Where a forward move takes x, and who is absorbed on the way."""
        if self._open:
            return move.draw(stream, move.mean), None
        z, lost, gone = move.draw(stream, move.mean.copy()), [], None
        if singular := [wall for wall in self._walls if wall.power]:
            lost = edges.redraw(singular, x, move, z, stream.rng)
        reflection.bounce(self._reflecting, x, move, z)
        if self.absorbing:
            gone = exits.earliest(self.absorbing, lost, x, move, z, stream.rng)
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
                np.clip(row, low, high, out=row)
        return z


def _in_reverse(wall: Wall, move: Move) -> Wall:
    """The score goes as one over the distance here, and only a vanishing noise makes up for it."""
    power = edges.POLE if move.langevin else wall.power or edges.POLE
    return wall._replace(kind="reflecting", power=power)
