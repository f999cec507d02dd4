"""Absorption during a step, including by paths that cross a wall and come back unseen."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.particles.edges import Wall
from fplab.particles.moves import Move

#: A crossing less likely than exp(−this) is not drawn for.
_UNLIKELY = 30.0


class Exits(NamedTuple):
    who: Array
    #: How much of the step had passed.
    share: Array
    #: Twice the axis, plus 1 at its upper end.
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
    """Given its ends a path is a Brownian bridge, whose chance and time of hitting are known."""
    before, after = wall.distance(x), wall.distance(z)
    variance = move.covariance(wall.axis, wall.axis)
    product = before * after
    if wall.power:  # paths near a singular wall are no bridges, and have been judged already
        who = np.flatnonzero(after < 0)
    else:
        who = np.flatnonzero(product <= _UNLIKELY / 2 * variance)
        who = who[2 * product[who] <= variance[who] * rng.standard_exponential(len(who))]
    before, after = before[who], np.abs(after[who])
    # The time before the hit over the time after it is inverse Gaussian. This is the sampler of
    # Michael, Schucany and Haas, arranged to hold without noise and for an end on the wall.
    spread = variance[who] * rng.standard_normal(len(who)) ** 2 / (2 * before)
    pace = after + spread + np.sqrt(spread * (spread + 2 * after))
    pace = np.where(rng.random(len(who)) * (pace + after) <= pace, pace, after**2 / pace)
    return who, before / (before + pace)
