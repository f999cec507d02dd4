"""Gaussians summed onto a periodic lattice. Lengths are in cells, and 1D is a single row."""

from math import ceil, exp, floor, sqrt

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, inlined, kernel, load, store

#: Rows that follow from one another by multiplication. More could underflow in a slanted Gaussian.
_ROWS = 24


@inlined
def _bell(out: Array, count: int, first: float, variance: float, shrink: float) -> None:
    """exp(−x²/2v) at x = first, first + 1, …, given shrink = exp(−1/v)."""
    value, ratio = exp(-first * first / (2 * variance)), exp(-(first + 0.5) / variance)
    for j in range(count):
        out[j] = value
        value, ratio = value * ratio, ratio * shrink


@kernel
def spread(
    out: Array, columns: int, means: Array, covariances: Array, masses: Array, reaches: Array
) -> None:
    """Add each mass as a Gaussian, out to its reach in standard deviations.

    `means` is (d, n). `covariances` holds xx, yy and xy as (3, n), or (3, 1) if all are the same.
    `out` is (rows, width): a row may run on past its `columns`, to be wrapped round afterwards.
    """
    rows, width = out.shape
    plane, varied = len(means) == 2, covariances.shape[1] > 1
    line, tilt, heights = np.zeros(width), np.ones(width), np.ones(_ROWS)
    xx = yy = slope = rest = height = down = across = 0.0
    for n in range(len(masses)):
        if varied or not n:
            xx, yy, xy = covariances[0, n], covariances[1, n], covariances[2, n]
            slope = xy / xx if plane else 0.0
            rest = yy - slope * xy
            height = 1 / (2 * np.pi * sqrt(xx * rest)) if plane else 1 / sqrt(2 * np.pi * yy)
            down, across = exp(-1 / xx), exp(-1 / rest)
        x, y, reach = means[0, n] * plane, means[-1, n], reaches[n]
        tall, wide, narrow = reach * sqrt(xx) * plane, reach * sqrt(yy), reach * sqrt(rest)
        first, last = ceil(x - tall), floor(x + tall)
        for top in range(first, last + 1, _ROWS):
            count = min(_ROWS, last + 1 - top)
            centre, end = y + slope * (top - x), y + slope * (top + count - 1 - x)
            left = ceil(max(min(centre, end) - narrow, y - wide))
            length = (
                -((left - 1 - floor(min(max(centre, end) + narrow, y + wide))) // LANES) * LANES
            )
            _bell(line, length, left - centre, rest, across)
            if plane:
                _bell(heights, count, top - x, xx, down)
            factor, fading = masses[n] * height, 1.0
            if slope:
                value, ratio = exp(slope * (left - centre - slope / 2) / rest), exp(slope / rest)
                for j in range(length):
                    tilt[j], value = value, value * ratio
                fading = exp(-slope * slope / rest)
            row, left = top % rows, left % columns
            for i in range(count):
                at, weight = row * width + left, factor * heights[i]
                if slope:
                    for j in range(0, length, LANES):
                        values, ratios = load(line, j), load(tilt, j)
                        store(out, at + j, load(out, at + j) + weight * values)
                        store(line, j, values * ratios)
                        store(tilt, j, ratios * fading)
                else:
                    for j in range(0, length, LANES):
                        store(out, at + j, load(out, at + j) + weight * load(line, j))
                row = row + 1 if row + 1 < rows else 0
