"""Functions of position whose means give away the usual faults of a sampler, on the cells."""

from itertools import product

import numpy as np
from scipy.special import ndtri

from fplab.base.arguments import Array
from fplab.checks.cells import Cells


def depth(cells: Cells) -> Array:
    """How far the log density lies below that of the peak uphill: z²/2 in a Gaussian mode.

    Its mean tells the modes' width. That of the log density would drown in their unequal heights.
    """
    return cells.log_density.ravel()[peaks(cells)] - cells.log_density


def peaks(cells: Cells) -> Array:
    """For each cell, the flat index of the cell at which its steepest ascent ends."""
    logs = cells.log_density.ravel()
    strides = [cells.mass.shape[1], 1] if cells.dim == 2 else [1]
    best, step = logs, np.zeros(len(logs), np.intp)
    for offset in np.array([*product((-1, 0, 1), repeat=cells.dim)]) @ strides:
        beside = np.roll(logs, -offset)
        step[beside > best] = offset
        best = np.maximum(best, beside)
    peak = (np.arange(len(logs)) + step) % len(logs)
    while not np.array_equal(further := peak[peak], peak):
        peak = further
    return peak.reshape(cells.mass.shape)


def moments(cells: Cells) -> list[Array]:
    """Place, spread and correlation, of the whole law and within its modes, without units."""
    places, pulls = [], []
    for axis in range(cells.dim):
        mass, shape = cells.marginal(axis), [-1 if k == axis else 1 for k in range(cells.dim)]
        places.append(ndtri((mass.cumsum() - mass / 2).clip(1e-9, 1 - 1e-9)).reshape(shape))
        widths = np.diff(cells.edges[axis])
        score = cells.slopes[axis] / np.where(widths > 0, widths, np.inf).reshape(shape)
        # At a wall the score is unbounded, and a few cells would take all of the weight.
        typical = np.exp((cells.mass * np.log(np.abs(score) + np.finfo(float).tiny)).sum())
        pulls.append(np.clip(score, -8 * typical, 8 * typical) / typical)
    crossed = [np.multiply(*places), np.multiply(*pulls)] if cells.dim == 2 else []
    return [cells.log_density, *places, *(place**2 for place in places), *pulls, *crossed]
