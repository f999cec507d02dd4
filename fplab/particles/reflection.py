"""Reflection along a·n, which is what zero flux means when the noise is correlated."""

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Diverged
from fplab.particles import bridges
from fplab.particles.edges import Wall
from fplab.particles.moves import Move

#: A step that meets walls more often than this is far too long for its domain.
_BOUNCES = 2000
#: A wall that is this many standard deviations away plays no part in a step.
REMOTE = 4.0


def push_back(
    wall: Wall, others: list[Wall], y: Array, move: Move, z: Array, rng: np.random.Generator
) -> None:
    """Push z in by as much as its path went beyond the wall, where no other wall is involved.

    This is Skorokhod's reflection, drawn from the lowest point of a Brownian bridge. It is exact
    for constant coefficients, whereas a bounce gets the drift wrong to first order.
    """
    k, variance = wall.axis, move.covariance(wall.axis, wall.axis)
    before, after = wall.distance(y), wall.distance(z)
    who, level = bridges.touching(before, after, variance, rng)
    shared = move.covariance(0, 1)[who] if len(y) == 2 else np.zeros(len(who))
    before, after = before[who], after[who]
    push = (np.sqrt((before - after) ** 2 + 2 * level) - before - after) / 2
    for other in others:
        room = np.minimum(other.distance(y[:, who]), other.distance(move.mean[:, who]))
        near = room < REMOTE * np.sqrt(move.covariance(other.axis, other.axis)[who])
        push[near & ((other.axis == k) | (shared != 0))] = 0
    z[k, who] += wall.inward * push
    if shared.any():
        z[1 - k, who] += wall.inward * push * np.nan_to_num(shared / variance[who])


def bounce(walls: list[Wall], y: Array, move: Move, z: Array) -> None:
    """Follow each path from y to z, turning it at every wall that it meets. z changes in place.

    Where the noise is white this is a billiard, which keeps the uniform law exactly for steps of
    any length, in corners too.
    """
    if not walls:
        return
    who = np.flatnonzero(np.logical_or.reduce([wall.distance(z) < 0 for wall in walls]))
    if not len(who):
        return
    # How far the other axis goes for each unit that a wall pushes along its own.
    slopes: Array = np.zeros((len(y), len(who)))
    if len(y) == 2 and (shared := move.covariance(0, 1)[who]).any():
        slopes = np.array([np.nan_to_num(shared / move.covariance(k, k)[who]) for k in (0, 1)])
    begin, end = y[:, who], z[:, who]
    for _ in range(_BOUNCES):
        before = np.array([wall.distance(begin) for wall in walls]).clip(0)
        after = np.array([wall.distance(end) for wall in walls])
        crossed = after < 0
        shares = np.where(crossed, before / (before - after), np.inf)
        z[:, who], going = end, crossed.any(axis=0)
        if not going.any():
            return
        who, shares = who[going], shares[:, going]
        begin, end, slopes = begin[:, going], end[:, going], slopes[:, going]
        begin, first = begin + shares.min(axis=0) * (end - begin), shares.argmin(axis=0)
        for index, wall in enumerate(walls):
            push = np.where(first == index, 2 * (wall.position - end[wall.axis]), 0)
            end[wall.axis] += push
            if len(y) == 2:
                end[1 - wall.axis] += slopes[wall.axis] * push
    raise Diverged(
        f"One step crosses the domain more than {_BOUNCES} times, but must be short beside it. "
        "Take more steps, or a smaller eta."
    )
