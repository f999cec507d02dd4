"""Exact draws from a density that can be evaluated, by rejection under a stepped envelope."""

from collections.abc import Callable, Sequence

import numpy as np

from fplab.base import quadrature, threads
from fplab.base.arguments import Array

#: How far the envelope stands above a cell's corners; a resolved peak rises 1 % between them.
_HEADROOM = 1.05
_BLOCK = 65536


def draw(
    density: Callable[[Array], Array], edges: Sequence[Array], corners: Array, n: int, seed: int
) -> Array:
    """n points from `density`, given its values at the corners of cells that resolve it."""
    return under(density, edges, envelope_of(corners), n, seed)


def envelope_of(corners: Array) -> Array:
    """A height for each cell, above those at its corners."""
    envelope = np.maximum(corners, 0) * _HEADROOM
    for axis in range(corners.ndim):
        envelope = np.maximum(np.delete(envelope, 0, axis), np.delete(envelope, -1, axis))
    return envelope


def under(
    density: Callable[[Array], Array], edges: Sequence[Array], envelope: Array, n: int, seed: int
) -> Array:
    """n points from `density`, which nowhere exceeds the envelope of its cell."""
    widths = [np.diff(axis) for axis in edges]
    ladder = np.cumsum(envelope * quadrature.volumes(edges))
    out = np.empty((n, len(edges)))

    def fill(block: slice) -> None:
        rng = np.random.default_rng([seed, block.start])
        found, missing = [], block.stop - block.start
        while missing > 0:
            tries = int(1.3 * missing) + 16
            # Sorted levels walk the ladder and the density's table in order, several times faster.
            steps = np.cumsum(rng.standard_exponential(tries + 1))
            cells = np.searchsorted(ladder[:-1], steps[:-1] * (ladder[-1] / steps[-1]), "right")
            index = np.unravel_index(cells, envelope.shape)
            sides = zip(edges, widths, index, strict=True)
            x = np.column_stack([low[i] + width[i] * rng.random(tries) for low, width, i in sides])
            found.append(x[rng.random(tries) * envelope[index] < density(x)])
            missing -= len(found[-1])
        x = np.concatenate(found)
        out[block] = x[rng.permutation(len(x))[: block.stop - block.start]]

    threads.spread(fill, threads.blocks(n, _BLOCK))
    return out
