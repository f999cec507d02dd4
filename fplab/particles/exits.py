"""Absorption during a step, including by paths that cross a wall and come back unseen."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.particles import bridges
from fplab.particles.edges import Wall
from fplab.particles.moves import Move


class Exits(NamedTuple):
    who: Array
    #: How much of the step had passed.
    share: Array
    #: The place in `outflow.WALLS`: twice the axis, plus 1 at its upper end.
    wall: Array


def earliest(
    walls: list[Wall],
    lost: list[tuple[Wall, Array]],
    x: Array,
    move: Move,
    z: Array,
    rng: np.random.Generator,
) -> Exits:
    """Who leaves between x and z, counting those `lost` at singular walls in mid step."""
    found = [(wall, who, np.full(len(who), 0.5)) for wall, who in lost]
    found += [(wall, *_crossings(wall, x, move, z, rng)) for wall in walls]
    who, share = (np.concatenate([part[k] for part in found]) for k in (1, 2))
    where = np.concatenate([np.full(len(rows), 2 * w.axis + w.side) for w, rows, _ in found])
    order = np.argsort(share, kind="stable")
    first = order[np.unique(who[order], return_index=True)[1]]
    return Exits(who[first], share[first], where[first])


def _crossings(
    wall: Wall, x: Array, move: Move, z: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    before, after = wall.distance(x), wall.distance(z)
    variance = move.covariance(wall.axis, wall.axis)
    if wall.power:  # paths near a singular wall are no bridges, and have been judged already
        who = np.flatnonzero(after < 0)
    else:
        who = bridges.touching(before, after, variance, rng)[0]
    return who, bridges.hitting_share(before[who], after[who], variance[who], rng)
