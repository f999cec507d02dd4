"""A grid of one or two axes.

Kernels see every field as (rows, columns): x runs down and y across in 2D, and 1D is one row.
"""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.compiled import higher, inlined, kernel
from fplab.base.errors import InputError
from fplab.base.lazy import lazy
from fplab.model.domain import ABSORBING
from fplab.solver.axis import Axis
from fplab.solver.stencils import REACH

#: A stencil must not reach through one end and out of the other.
FEWEST_POINTS = REACH
_SINGLE_ROW = Axis(0.0, 1.0, 1)


@dataclass(frozen=True, init=False)
class Grid:
    """A fixed grid of equal cells, for convergence studies. Each argument may be a pair in 2D.

    >>> Grid(-5, 5, [64, 32]).points
    (64, 32)
    """

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    points: tuple[int, ...]

    def __init__(self, lower: Any, upper: Any, points: Any) -> None:
        given = {"lower": lower, "upper": upper, "points": points}
        parts = [np.atleast_1d(arguments.reals(value, name)) for name, value in given.items()]
        if any(part.shape not in ((1,), (2,)) for part in parts):
            raise InputError(f"Grid({lower}, {upper}, {points}) needs a number or a pair for each.")
        low, high, n = (part.tolist() for part in np.broadcast_arrays(*parts))
        if any(a >= b for a, b in zip(low, high, strict=True)):
            raise InputError(f"The grid's lower = {lower} must be below its upper = {upper}.")
        sizes = tuple(arguments.count(k, "points", least=FEWEST_POINTS + 2) for k in n)
        vars(self).update(lower=tuple(low), upper=tuple(high), points=sizes)


@dataclass(frozen=True, eq=False)
class Mesh:
    axes: tuple[Axis, ...]
    dim: int = field(init=False)
    #: The axis of the rows and that of the columns.
    sides: tuple[Axis, Axis] = field(init=False)
    shape: tuple[int, int] = field(init=False)
    size: int = field(init=False)
    moving: bool = field(init=False)
    #: Whether either axis has a core.
    pinned: bool = field(init=False)
    #: Whether no mass leaves, other than the negligible amount at an open end.
    closed: bool = field(init=False)

    def __post_init__(self) -> None:
        down, across = sides = (_SINGLE_ROW, *self.axes)[-2:]
        vars(self).update(
            dim=len(self.axes),
            sides=sides,
            shape=(down.n, across.n),
            size=down.n * across.n,
            moving=bool(down.speed or across.speed),
            pinned=bool(len(down.cores) or len(across.cores)),
            closed=ABSORBING not in down.ends + across.ends,
        )

    def oriented(self, parts: list[Array]) -> list[Array]:
        """One array for each axis, turned so that they broadcast to the mesh's shape."""
        return [parts[0][None, :]] if self.dim == 1 else [parts[0][:, None], parts[1][None, :]]

    @lazy
    def coordinates(self) -> list[Array]:
        return self.oriented([axis.nodes for axis in self.axes])

    @lazy
    def volumes(self) -> Array:
        return _volumes(self.sides[0].metric, self.sides[1].metric)

    @lazy
    def typical_volume(self) -> float:
        return float(np.median(self.volumes))

    @lazy
    def measure(self) -> Array:
        """The weights that integrate a density."""
        if self.closed:
            return self.volumes
        return self.volumes * self.sides[0].weights[:, None] * self.sides[1].weights

    def mass(self, values: Array) -> float:
        """The integral of a density at the nodes."""
        return float(_dot(values.ravel(), self.measure.ravel()))

    def swell(self, x: list[Array]) -> Any:
        return prod(axis.swell(c) for axis, c in zip(self.axes, x, strict=True) if len(axis.cores))

    @lazy
    def _swell(self) -> Any:
        return self.swell(self.coordinates)

    @lazy
    def _swollen(self) -> bool:
        return self.pinned and any(axis.cores[:, 4].any() for axis in self.axes)

    def levelled(self, fields: Array) -> Array:
        """Densities without their swell."""
        return fields / self._swell if self._swollen else fields

    @lazy
    def sizes(self) -> Array:
        """What turns a levelled density into cell masses."""
        return self.volumes * self._swell if self._swollen else self.volumes

    def levels(self, fields: Array) -> Array:
        """For each field: the bulk's level, the heaviest cell, the mass, and the lowest value."""
        measure = self.measure * self._swell if self._swollen else self.measure
        return levels(self.levelled(fields), self.sizes, measure)

    @lazy
    def in_core(self) -> Array:
        if not self.pinned:
            return np.zeros(self.shape, bool)
        return self.sides[0].in_core[:, None] | self.sides[1].in_core

    @lazy
    def stiff(self) -> bool:
        """Whether it is 2D with cores so fine that it will need a factorisation."""
        return self.dim == 2 and any(
            a.cores[:, 1].min(initial=np.inf) < 1e-3 * (a.upper - a.lower) for a in self.axes
        )

    def cells(self, x: Array) -> Array:
        """The sides of a cell at each of (n, d) points."""
        return np.column_stack([axis.cells(c) for axis, c in zip(self.axes, x.T, strict=True)])

    def widths(self, x: Array) -> Array:
        """As `cells`, but next to a pin as they are where its hold ends: its fine cells serve the
        stencils, and say nothing about the density."""
        found = self.cells(x)
        for k, axis in enumerate(self.axes):
            if len(axis.cores):
                hold = axis.supplied / axis.metric[0]
                free = hold <= max(0.5, hold.min())
                beyond = np.interp(x[:, k], axis.nodes[free], 1 / axis.metric[0][free])
                found[:, k] = np.maximum(found[:, k], beyond)
        return found

    def refined(self, factor: float, least: int = 0) -> "Mesh":
        """The same map with more cells, on which a product of resolved functions is resolved."""
        return Mesh(tuple(replace(a, n=max(int(factor * a.n), least)) for a in self.axes))

    @lazy
    def points(self) -> Array:
        """The nodes, as (size, d)."""
        return np.column_stack([np.broadcast_to(c, self.shape).ravel() for c in self.coordinates])

    def shift(self, elapsed: Any) -> list[Any]:
        """How far each axis has travelled."""
        return [axis.speed * elapsed for axis in self.axes]

    def padded(self, fields: Array) -> Array:
        """Densities (k, rows, columns) with their ghost cells around them."""
        pad = REACH * (self.dim - 1)
        return _pad(fields, pad, self.sides[0].ghosts, self.sides[1].ghosts)


@kernel
def _dot(left: Array, right: Array) -> float:
    """BLAS would round by its number of threads."""
    found = 0.0
    for k in range(len(left)):
        found += left[k] * right[k]
    return found


@kernel
def _volumes(down: Array, across: Array) -> Array:
    out = np.empty((down.shape[1], across.shape[1]))
    for i in range(down.shape[1]):
        for j in range(across.shape[1]):
            out[i, j] = 1 / (down[0, i] * across[0, j])
    return out


@inlined
def fill_row_ends(flat: Array, start: int, n: int, ghosts: Array, sign: int) -> None:
    """Set the ghost cells of the row whose first own cell is flat[start]."""
    for g in range(2 * REACH):
        cell = g - REACH if g < REACH else n + g - REACH
        flat[start + cell] = ghosts[sign, g] * flat[start + ghosts[0, g]]


@inlined
def fill_ghost_rows(flat: Array, start: int, n: int, pitch: int, ghosts: Array, sign: int) -> None:
    """Set the ghost rows of the field whose first own row begins at flat[start]."""
    for g in range(2 * REACH):
        row = g - REACH if g < REACH else n + g - REACH
        for j in range(pitch):
            flat[start + row * pitch + j] = ghosts[sign, g] * flat[start + ghosts[0, g] * pitch + j]


@kernel
def _pad(fields: Array, pad: int, down: Array, across: Array) -> Array:
    count, rows, columns = fields.shape
    pitch = columns + 2 * REACH
    size = (rows + 2 * pad) * pitch
    flat = np.zeros(count * size + REACH)  # eight lanes may be loaded from the last cell
    for k in range(count):
        for i in range(rows):
            start = k * size + (i + pad) * pitch + REACH
            row = flat[start : start + columns]
            for j in range(columns):
                row[j] = fields[k, i, j]
            fill_row_ends(flat, start, columns, across, 1)
        if pad:
            fill_ghost_rows(flat, k * size + pad * pitch, rows, pitch, down, 1)
    return flat[: count * size].reshape(count, rows + 2 * pad, pitch)


@kernel
def levels(frames: Array, volumes: Array, measure: Array) -> Array:
    """The level is the peak, unless a spike towers over the rest of the mass."""
    out = np.empty((4, len(frames)))
    sizes, weights = volumes.reshape(-1), measure.reshape(-1)
    for k in range(len(frames)):
        p = frames[k].reshape(-1)
        peak = heaviest = mass = root = dip = 0.0
        for i in range(len(p)):
            peak, dip = higher(peak, p[i]), higher(dip, -p[i])
            heaviest = higher(heaviest, p[i] * sizes[i])
        for i in range(len(p)):
            mass += p[i] * weights[i]
            root += np.sqrt(max(p[i], 0.0)) * sizes[i]
        out[0, k] = min(peak, 4 * mass * (mass / root) / root)
        out[1, k], out[2, k], out[3, k] = heaviest, mass, -dip
    return out
