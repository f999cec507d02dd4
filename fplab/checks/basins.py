"""The modes of a density, each with the part of space that belongs to it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from fplab.base.arguments import Array
from fplab.checks import features
from fplab.checks.cells import Cells
from fplab.model.domain import PERIODIC

#: Two peaks are one mode unless the density between them dips by this share. Less counts ripples.
_DIP = 0.05
#: A mode has at least this much mass. Less would count the solver's noise in the tails.
_LEAST = 1e-5
#: Below this share of the bulk's density the way uphill is not known, and the nearest mode counts.
_FAINT = 1e-7


@dataclass(frozen=True, eq=False)
class Basins:
    cells: Cells
    #: For each cell, the number of its mode.
    labels: Array
    #: (mode, d), in the order of their coordinates.
    peaks: Array

    def weights(self, cells: Cells) -> Array:
        """The mass that any law, on cells of its own, gives to each mode."""
        return np.bincount(
            self._at(np.ix_(*cells.centres)).ravel(), cells.mass.ravel(), len(self.peaks)
        )

    def shares(self, x: Array) -> Array:
        """The share of the (n, d) points in each mode."""
        return np.bincount(self._at(tuple(x.T)), minlength=len(self.peaks)) / len(x)

    def _at(self, coordinates: tuple[Array, ...]) -> Array:
        pairs = zip(self.cells.edges, coordinates, strict=True)
        return self.labels[tuple(edges[1:-1].searchsorted(x) for edges, x in pairs)]


def basins_of(cells: Cells) -> Basins:
    logs, known = cells.log_density.ravel(), cells.log_density > np.log(_FAINT)
    tops = np.where(known, features.peaks(cells), -1)
    groups = DisjointSet(np.unique(tops[known]).tolist())
    highest = {top: top for top in groups}
    for one, other, saddle in _saddles(cells, tops):
        low, high = sorted((highest[groups[one]], highest[groups[other]]), key=logs.__getitem__)
        if logs[low] - saddle < -np.log1p(-_DIP):
            groups.merge(one, other)
            highest[groups[one]] = high
    summit = np.zeros(len(logs), np.intp)
    summit[list(groups)] = [highest[groups[top]] for top in groups]
    masses = np.bincount(summit[tops[known]], cells.mass[known], len(logs))
    modes = np.flatnonzero(masses >= _LEAST)
    numbers = np.full(len(logs), -1)
    numbers[modes] = range(len(modes))
    labels = np.where(known, numbers[summit[tops]], -1)
    nearest = ndimage.distance_transform_edt(
        labels < 0, return_distances=False, return_indices=True
    )
    places = zip(cells.centres, np.unravel_index(modes, labels.shape), strict=True)
    return Basins(cells, labels[tuple(nearest)], np.column_stack([line[k] for line, k in places]))


def _saddles(cells: Cells, tops: Array) -> list[tuple[int, int, float]]:
    """Peaks whose slopes meet, with the log density of the highest meeting, from the top down."""
    inner = (slice(1, -1),) * cells.dim
    tops, logs, found = tops[inner], cells.log_density[inner], []
    for axis, interval in enumerate(cells.domain):
        beside = np.roll(tops, -1, axis)
        if interval.ends[0] != PERIODIC:
            np.moveaxis(beside, axis, 0)[-1] = -1
        meet = (tops != beside) & (tops >= 0) & (beside >= 0)
        found.append([tops[meet], beside[meet], np.minimum(logs, np.roll(logs, -1, axis))[meet]])
    one, other, heights = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(-heights, kind="stable")
    order = order[np.sort(np.unique((one * cells.mass.size + other)[order], return_index=True)[1])]
    return list(
        zip(one[order].tolist(), other[order].tolist(), heights[order].tolist(), strict=True)
    )
