"""Gaussians summed onto a periodic lattice. 1D is a single row."""

from math import ceil, exp, floor, sqrt

import numpy as np

from fplab.base import lanewise
from fplab.base.arguments import Array
from fplab.base.compiled import LANES, inlined, kernel, load, store

#: Rows that follow from one another by multiplication. More could underflow in a slanted Gaussian.
_ROWS = 24
_COUNTING = np.arange(float(LANES))


@inlined
def _bell(out: Array, count: int, first: float, variance: float) -> None:
    """exp(−x²/2v) at x = first, first + 1, …, in whole lanes."""
    for j in range(0, count, LANES):
        x = load(_COUNTING, 0) + (first + j)
        store(out, j, lanewise.exp(x * x * (-0.5 / variance)))


@kernel
def spread(
    out: Array,
    frame: Array,
    means: Array,
    covariances: Array,
    masses: Array,
    depths: Array,
    split: int,
) -> float:
    """Add the masses before `split` to out[0] and the others to out[1], each as a Gaussian.

    `frame` holds the lattice's origin (x, y), its pitch (x, y), what to take off the covariances
    (xx, yy, xy, in cells), and what to add to the depths. Gives the number of cells written to.
    """
    _, rows, columns = out.shape
    plane, varied = len(means) == 2, covariances.shape[1] > 1
    across_x, across_y, widest = 1 / frame[2], 1 / frame[3], 0.0
    for n in range(len(masses)):
        widest = max(
            widest, (covariances[1, n * varied] * across_y**2 - frame[5]) * (depths[n] + frame[7])
        )
    # A row runs on past its columns, and is wrapped round at the end.
    width, written = columns + 2 * int(sqrt(widest)) + 2 * LANES, 0.0
    sums = np.zeros((2 * rows, width))
    line, tilt, heights = np.zeros(width), np.ones(width), np.ones(_ROWS)
    xx = yy = slope = rest = height = 0.0
    for n in range(len(masses)):
        if varied or not n:
            xx = covariances[0, n] * across_x**2 - frame[4]
            yy = covariances[1, n] * across_y**2 - frame[5]
            xy = covariances[2, n] * across_x * across_y - frame[6]
            slope = xy / xx if plane else 0.0
            rest = yy - slope * xy
            height = 1 / (2 * np.pi * sqrt(xx * rest)) if plane else 1 / sqrt(2 * np.pi * yy)
        x, y = (means[0, n] - frame[0]) * across_x * plane, (means[-1, n] - frame[1]) * across_y
        reach, base = sqrt(depths[n] + frame[7]), rows * (n >= split)
        tall, wide, narrow = reach * sqrt(xx) * plane, reach * sqrt(yy), reach * sqrt(rest)
        first, last = ceil(x - tall), floor(x + tall)
        for top in range(first, last + 1, _ROWS):
            count = min(_ROWS, last + 1 - top)
            centre, end = y + slope * (top - x), y + slope * (top + count - 1 - x)
            left = ceil(max(min(centre, end) - narrow, y - wide))
            length = (
                -((left - 1 - floor(min(max(centre, end) + narrow, y + wide))) // LANES) * LANES
            )
            _bell(line, length, left - centre, rest)
            if plane:
                _bell(heights, count, top - x, xx)
            factor, fading = masses[n] * height, 1.0
            if slope:
                value, ratio = exp(slope * (left - centre - slope / 2) / rest), exp(slope / rest)
                for j in range(length):
                    tilt[j], value = value, value * ratio
                fading = exp(-slope * slope / rest)
            row, left, written = top % rows, left % columns, written + count * length
            for i in range(count):
                at, weight = (base + row) * width + left, factor * heights[i]
                if slope:
                    for j in range(0, length, LANES):
                        values, ratios = load(line, j), load(tilt, j)
                        store(sums, at + j, load(sums, at + j) + weight * values)
                        store(line, j, values * ratios)
                        store(tilt, j, ratios * fading)
                else:
                    for j in range(0, length, LANES):
                        store(sums, at + j, load(sums, at + j) + weight * load(line, j))
                row = row + 1 if row + 1 < rows else 0
    for row in range(2 * rows):
        into = out[row // rows, row % rows]
        for lap in range(0, width, columns):
            for j in range(min(columns, width - lap)):
                into[j] += sums[row, lap + j]
    return written
