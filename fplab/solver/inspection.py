"""Local signs of how well a mesh and a slab hold a density."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, kernel, load, store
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
    errors = np.zeros(columns + LANES)
    for k in range(count):
        level, mass, noise = scales[0, k], scales[2, k], -scales[3, k]
        for side in range(pad == 0, 2):
            out, stride, heaviest = found[side], 1 if side else pitch, 0.0
            for i in range(rows):
                start = (k * height + i + pad) * pitch + REACH
                for j in range(0, columns, LANES):
                    error = weights[0] * load(padded, start + j)
                    for r in range(1, REACH + 1):
                        pair = load(padded, start + j + r * stride) + load(
                            padded, start + j - r * stride
                        )
                        error = error + weights[r] * pair
                    store(errors, j, error)
                for j in range(columns):
                    if cores[1 - side][i if side else j]:
                        continue
                    p, volume, cell = padded[k, i + pad, j + REACH], volumes[i, j], j if side else i
                    floor = depth * level
                    if floor * volume > 0.1 * tol * mass:  # in a heavy tail the cells are vast
                        floor = 0.1 * tol * mass / volume
                    # Ripples that earlier slabs left behind show as negative values. Neither more
                    # points nor a wider box would remove them.
                    ripple = min(noise, 0.05 * floor)
                    out[1, k, cell] = max(out[1, k, cell], p / max(edge * floor, 2 * ripple))
                    if abs(p) > _FAINT * floor:
                        miss = (
                            abs(errors[j]) - 0.2 * ripple - 0.15 * tail * floor * (shares[side] < 1)
                        )
                        out[0, k, cell] = max(
                            out[0, k, cell], miss / (tail * (shares[side] * abs(p) + floor))
                        )
                        out[2, k, cell] += abs(errors[j]) * volume
                        out[3, k, cell] += p * volume
            for cell in range(out.shape[2]):
                heaviest = max(heaviest, out[3, k, cell])
            for cell in range(out.shape[2]):
                out[0, k, cell] = max(out[0, k, cell], out[2, k, cell] / (bulk * heaviest + 1e-300))
    return found


def haste(mesh: Mesh, frames: Array, series: Array, scales: Array, targets: Targets) -> float:
    """The error of the series in time over what is allowed, from its last two terms."""
    floor = targets.depth * scales[0].min()
    return _haste(
        mesh.levelled(frames),
        mesh.levelled(series[-2:]),
        mesh.sizes,
        mesh.in_core,
        floor,
        targets.tail,
        targets.bulk * scales[1].min(),
    )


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
            if in_core[i, j]:
                continue
            least = min(abs(frames[0, i, j]), abs(frames[middle, i, j]), abs(frames[-1, i, j]))
            error = abs(series[-1, i, j]) + 0.25 * abs(series[-2, i, j])
            worst = max(worst, error / min(tail * (least + floor), bulk / volumes[i, j]))
    return worst
