"""Local signs of how well a mesh and a slab hold a density."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, kernel, load, store
from fplab.solver.mesh import Mesh
from fplab.solver.stencils import REACH, roughness
from fplab.solver.targets import Targets


#: Along an axis without diffusion, errors outlive the tail that they arose in, so they must be smaller.
_UNDAMPED = 0.05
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


def profiles(
    mesh: Mesh, frames: Array, scales: Array, targets: Targets, damped: tuple[bool, bool]
) -> list[Profile]:
    """A profile for each axis, given the frames' `levels` and whether each side has diffusion."""
    tails = tuple(targets.tail * (1.0 if side else _UNDAMPED) for side in damped)
    limits = targets.depth, targets.tol, targets.bulk, tails, targets.edge
    cores = mesh.sides[0].in_core, mesh.sides[1].in_core
    found = _profiles(mesh.padded(mesh.levelled(frames)), mesh.sizes, cores, scales, roughness(targets.order), *limits)
    return [Profile(*part, side) for part, side in zip(found, damped, strict=True)][-mesh.dim :]


@kernel
def _profiles(
    padded: Array,
    volumes: Array,
    cores: tuple[Array, Array],
    scales: Array,
    weights: tuple[float, ...],
    depth: float,
    tol: float,
    bulk: float,
    tails: tuple[float, float],
    edge: float,
) -> tuple[Array, Array]:
    (count, height, pitch), (rows, columns) = padded.shape, volumes.shape
    pad = (height - rows) // 2
    down, across = np.zeros((2, count, rows)), np.zeros((2, count, columns))
    errors = np.zeros((2, columns + LANES))
    for k in range(count):
        level, heaviest, mass, noise = scales[0, k], scales[1, k], scales[2, k], -scales[3, k]
        for i in range(rows):
            start = (k * height + i + pad) * pitch + REACH
            for side in range(1 + (pad > 0)):
                stride = pitch if side else 1
                for j in range(0, columns, LANES):
                    at = start + j
                    error = weights[0] * load(padded, at)
                    for r in range(1, REACH + 1):
                        pair = load(padded, at + r * stride) + load(padded, at - r * stride)
                        error = error + weights[r] * pair
                    store(errors, side * (columns + LANES) + j, error)
            for j in range(columns):
                p, per_volume = padded[k, i + pad, j + REACH], 1 / volumes[i, j]
                # In a heavy tail the cells are vast, and their mass counts below any density.
                floor = min(depth * level, 0.1 * tol * mass * per_volume)
                near, cap = abs(p) + floor, bulk * heaviest * per_volume
                # Ripples that earlier slabs left behind show as negative values. Neither more
                # points nor a wider box would remove them.
                ripple = min(noise, 0.05 * floor)
                filled = p / max(edge * floor, 2 * ripple)
                matters = abs(p) > _FAINT * floor
                if not cores[0][i]:
                    rough = (abs(errors[0, j]) - 0.2 * ripple) / min(tails[1] * near, cap)
                    across[0, k, j] = max(across[0, k, j], rough * matters)
                    across[1, k, j] = max(across[1, k, j], filled)
                if not cores[1][j]:
                    rough = (abs(errors[1, j]) - 0.2 * ripple) / min(tails[0] * near, cap)
                    down[0, k, i] = max(down[0, k, i], rough * matters)
                    down[1, k, i] = max(down[1, k, i], filled)
    return down, across


def haste(mesh: Mesh, frames: Array, series: Array, scales: Array, targets: Targets) -> float:
    """The error of the series in time over what is allowed, from its last two terms."""
    floor = targets.depth * scales[0].min()
    return _haste(mesh.levelled(frames), mesh.levelled(series[-2:]), mesh.sizes, mesh.in_core, floor, targets.tail, targets.bulk * scales[1].min())


@kernel
def _haste(
    frames: Array, series: Array, volumes: Array, in_core: Array, floor: float, tail: float, bulk: float
) -> float:
    worst, middle = 0.0, len(frames) // 2
    for i in range(volumes.shape[0]):
        for j in range(volumes.shape[1]):
            if in_core[i, j]:
                continue
            least = min(abs(frames[0, i, j]), abs(frames[middle, i, j]), abs(frames[-1, i, j]))
            error = abs(series[-1, i, j]) + 0.25 * abs(series[-2, i, j])
            worst = max(worst, error / min(tail * (least + floor), bulk / volumes[i, j]))
    return worst
