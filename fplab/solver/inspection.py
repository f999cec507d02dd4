"""Local signs of how well a mesh and a slab hold a density."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, higher, inlined, kernel, store, zeros
from fplab.solver.differences import add_strided
from fplab.solver.mesh import Mesh
from fplab.solver.stencils import REACH, roughness
from fplab.solver.targets import Targets

#: Along an axis without diffusion, errors outlive the tail they arose in, so must be smaller.
_UNDAMPED = 0.02
#: Below this share of the lowest trusted density, roughness is mostly ripples and is ignored.
_FAINT = 0.1


class Profile(NamedTuple):
    """Along one axis, for each frame and cell, the worst over the other axis of two ratios."""

    #: The local error over what is allowed.
    rough: Array
    #: The density over what may be left outside the grid.
    filled: Array
    #: Whether diffusion along the axis removes ripples.
    damped: bool
    #: Whether the tails set the spacing, and not the bulk.
    tails: bool


def profiles(
    mesh: Mesh, frames: Array, scales: Array, targets: Targets, damped: tuple[bool, bool]
) -> list[Profile]:
    """A profile for each axis, given the frames' `levels` and whether each side has diffusion."""
    shares = 1.0 if damped[0] else _UNDAMPED, 1.0 if damped[1] else _UNDAMPED
    limits = targets.depth, targets.tol, targets.bulk, targets.tail, targets.edge
    cores = mesh.sides[0].in_core, mesh.sides[1].in_core
    padded, weights = mesh.padded(mesh.levelled(frames)), roughness(targets.order)
    found = _profiles(padded, mesh.sizes, cores, scales, weights, shares, *limits)
    loose = targets.bulk > 2e-4 * targets.tail
    return [
        Profile(found[k][0], found[k][1], damped[k], loose or not damped[k])
        for k in range(2 - mesh.dim, 2)
    ]


@kernel
def _profiles(
    padded: Array,
    volumes: Array,
    cores: tuple[Array, Array],
    scales: Array,
    weights: tuple[float, ...],
    shares: tuple[float, float],
    depth: float,
    tol: float,
    bulk: float,
    tail: float,
    edge: float,
) -> tuple[Array, Array]:
    """For each side: roughness, filling, and the sums of error and of mass, as (4, frame, cell)."""
    (count, height, pitch), (rows, columns) = padded.shape, volumes.shape
    pad = (height - rows) // 2
    found = np.zeros((4, count, rows)), np.zeros((4, count, columns))
    errors, floors, rough = np.zeros(columns + LANES), np.empty(columns), np.empty(columns)
    filled, misses, masses = np.empty(columns), np.empty(columns), np.empty(columns)
    # The loops over a row have no branches, so that they are vectorised.
    for k in range(count):
        level, mass, noise = scales[0, k], scales[2, k], -scales[3, k]
        for i in range(rows):
            start, p, volume = (
                (k * height + i + pad) * pitch + REACH,
                padded[k, i + pad],
                volumes[i],
            )
            for j in range(columns):  # in a heavy tail the cells are vast
                floors[j] = min(depth * level, 0.1 * tol * mass / volume[j])
                # Ripples that earlier slabs left behind show as negative values. Neither more
                # points nor a wider box would remove them.
                ripple = min(noise, 0.05 * floors[j])
                filled[j] = p[REACH + j] / max(edge * floors[j], 2 * ripple)
            for side in range(pad == 0, 2):
                stride, share = 1 if side else pitch, shares[side]
                for j in range(0, columns, LANES):
                    store(errors, j, zeros())
                    add_strided(errors, j, padded, start + j, stride, weights)
                forgiven = 0.15 * tail * (share < 1)
                for j in range(columns):
                    size, error, floor = abs(p[REACH + j]), abs(errors[j]), floors[j]
                    counts = 1.0 if size > _FAINT * floor else 0.0
                    miss = error - 0.2 * min(noise, 0.05 * floor) - forgiven * floor
                    rough[j] = counts * miss / (tail * (share * size + floor))
                    misses[j], masses[j] = (
                        counts * error * volume[j],
                        counts * p[REACH + j] * volume[j],
                    )
                if side == 0:
                    _along_row(found[0][:, k, i], cores[1], rough, filled, misses, masses)
                elif not cores[0][i]:
                    _raise(found[1][0, k], rough)
                    _raise(found[1][1, k], filled)
                    _add(found[1][2, k], misses)
                    _add(found[1][3, k], masses)
        for out in found:
            heaviest = 0.0
            for cell in range(out.shape[2]):
                heaviest = max(heaviest, out[3, k, cell])
            for cell in range(out.shape[2]):
                out[0, k, cell] = max(out[0, k, cell], out[2, k, cell] / (bulk * heaviest + 1e-300))
    return found


@inlined
def _along_row(
    out: Array, in_core: Array, rough: Array, filled: Array, misses: Array, masses: Array
) -> None:
    roughest = fullest = miss = mass = 0.0
    for j in range(len(rough)):
        counts = 0.0 if in_core[j] else 1.0
        roughest, fullest = higher(roughest, counts * rough[j]), higher(fullest, counts * filled[j])
        miss, mass = miss + counts * misses[j], mass + counts * masses[j]
    out[0], out[1], out[2], out[3] = roughest, fullest, miss, mass


@inlined
def _raise(out: Array, values: Array) -> None:
    for j in range(len(values)):
        out[j] = max(out[j], values[j])


@inlined
def _add(out: Array, values: Array) -> None:
    for j in range(len(values)):
        out[j] += values[j]


def haste(mesh: Mesh, frames: Array, last: Array, scales: Array, targets: Targets) -> float:
    """The error of the series in time over what is allowed, from its last two terms."""
    level, heaviest = map(min, scales[:2].tolist())
    limits = targets.depth * level, targets.tail, targets.bulk * heaviest
    return _haste(mesh.levelled(frames), mesh.levelled(last), mesh.sizes, mesh.in_core, *limits)


@kernel
def _haste(
    frames: Array,
    series: Array,
    volumes: Array,
    in_core: Array,
    floor: float,
    tail: float,
    bulk: float,
) -> float:
    worst, middle = 0.0, len(frames) // 2
    for i in range(volumes.shape[0]):
        for j in range(volumes.shape[1]):
            least = min(abs(frames[0, i, j]), abs(frames[middle, i, j]), abs(frames[-1, i, j]))
            error = abs(series[-1, i, j]) + 0.25 * abs(series[-2, i, j])
            miss = error * max(1 / (tail * (least + floor)), volumes[i, j] / bulk)
            worst = higher(worst, 0.0 if in_core[i, j] else miss)
    return worst
