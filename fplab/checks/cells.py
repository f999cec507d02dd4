"""The true law as the masses of many small cells, and particles as counts in the same cells.

Every figure of a comparison is a function of these counts, which add over blocks of particles. Both
sides are rounded to the cells alike, so the cells' size costs a little power and never calibration.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from weakref import WeakKeyDictionary

import numpy as np

from fplab.base import arguments, quadrature, threads
from fplab.base.arguments import Array
from fplab.checks.laws.shapes import gauss
from fplab.model import confinement
from fplab.model.domain import Interval
from fplab.solver.axis import Axis
from fplab.solver.history import Frame
from fplab.solver.solution import Solution

#: The fewest cells on an axis, in 1D and 2D. More would sharpen `ks`, and slow every comparison.
CELLS = (2**16, 480)
#: The mass of a cell that has none, so that a particle in it is very unlikely but has a logarithm.
_EMPTY = 1e-24
_BLOCK = 2**18
_TURNS = np.arange(8) * np.pi / 8
#: The unit vectors along which distributions are compared, in 1D and 2D.
DIRECTIONS = (np.ones((1, 1)), np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]))


@dataclass(frozen=True, eq=False)
class Cells:
    """The first and last cell of each axis have no width, and take what is beyond the grid."""

    domain: tuple[Interval, ...]
    edges: list[Array]
    #: Conditioned on survival, like `density`.
    mass: Array
    density: Array
    #: The mesh's axes, if the cells are equal parts of them.
    axes: tuple[Axis, ...] = ()

    @property
    def dim(self) -> int:
        return len(self.edges)

    @cached_property
    def centres(self) -> list[Array]:
        return [(line[1:] + line[:-1]) / 2 for line in self.edges]

    def marginal(self, axis: int, values: Array | None = None) -> Array:
        """The masses, or other values on the cells, summed over the other axis."""
        others = tuple(k for k in range(self.dim) if k != axis)
        return (self.mass if values is None else values).sum(axis=others)

    def quantile(self, axis: int, shares: Array | list[float]) -> Array:
        return np.interp(shares, np.r_[0, self.marginal(axis).cumsum()], self.edges[axis])

    @cached_property
    def log_density(self) -> Array:
        """Level in the far tails, where the solver's values are noise."""
        bulk = np.exp((self.mass * np.log(self.density + np.finfo(float).tiny)).sum())
        return np.log(np.maximum(self.density / bulk, 1e-12))

    @cached_property
    def slopes(self) -> list[Array]:
        """The change of the log density from cell to cell, along each axis."""
        inner = self.log_density[(slice(1, -1),) * self.dim]
        return [np.pad(np.gradient(inner, axis=axis), 1) for axis in range(self.dim)]


_LATEST: WeakKeyDictionary[Solution, tuple[float, Cells]] = WeakKeyDictionary()


def cells_at(truth: Solution, t: float) -> Cells:
    """They are kept, because one sampler after another is compared at the same time."""
    latest = _LATEST.get(truth)
    if not latest or latest[0] != t:
        _LATEST[truth] = latest = t, _cells(truth.frame(t), truth.domain)
    return latest[1]


def _cells(frame: Frame, domain: tuple[Interval, ...]) -> Cells:
    axes = frame.mesh.axes
    edges = [axis.divided(max(CELLS[len(axes) - 1], 2 * axis.n)) for axis in axes]
    nodes = [gauss(line, 2)[0] for line in edges]
    density = frame.on_lines(nodes).reshape([len(line) for line in nodes])
    return replace(from_nodes(density, edges, domain), axes=axes)


def from_nodes(density: Array, edges: list[Array], domain: tuple[Interval, ...]) -> Cells:
    """From a density at two Gauss nodes of each cell."""
    density = np.maximum(density, 0)
    for _ in edges:
        density = ((density[::2] + density[1::2]) / 2).T
    mass = density * quadrature.volumes(edges)
    total = mass.sum()
    return Cells(
        domain,
        [np.pad(line, 1, "edge") for line in edges],
        np.maximum(np.pad(mass / total, 1), _EMPTY),
        np.pad(density / total, 1),
    )


@dataclass(frozen=True, eq=False)
class Tally:
    """Particles by cell, and those that are in none."""

    counts: Array
    #: The summed distance from particles to the grid, along each of the DIRECTIONS.
    overshoot: Array
    nan: int
    infinite: int

    def __add__(self, other: "Tally") -> "Tally":
        with np.errstate(over="ignore"):  # an infinite overshoot is a fair answer
            return Tally(*(value + getattr(other, name) for name, value in vars(self).items()))


def tally(cells: Cells, x: Array) -> Tally:
    """Count (n, d) points. Each chunk of a Dask array is counted where it lives."""
    if hasattr(x, "to_delayed"):
        from dask import delayed

        shared, chunks = delayed(cells, traverse=False), x.rechunk({1: -1}).to_delayed().ravel()  # type: ignore[attr-defined]
        counts = [delayed(_chunk)(shared, chunk) for chunk in chunks]
        while len(counts) > 1:
            counts = [reduce(add, counts[k : k + 2]) for k in range(0, len(counts), 2)]
        return counts[0].compute()  # type: ignore[no-any-return]
    parts = threads.blocks(len(x), max(_BLOCK, len(x) // 16))
    return reduce(Tally.__add__, threads.spread(lambda part: _tally(cells, x[part]), parts))


def _chunk(cells: Cells, x: Array) -> Tally:
    return _tally(cells, arguments.reals(x, "samples", finite=False))


def _tally(cells: Cells, x: Array) -> Tally:
    nan = infinite = 0
    if not np.isfinite(x).all():
        infinite = int(np.isinf(x).any(axis=1).sum())
        finite = np.isfinite(x).all(axis=1)
        nan, x = int((~finite).sum()) - infinite, x[finite]
    x = confinement.wrapped(x, cells.domain)
    flat, beyond = np.zeros(len(x), np.intp), np.empty((cells.dim, len(x)))
    for k, (edges, size) in enumerate(zip(cells.edges, cells.mass.shape, strict=True)):
        line = x[:, k]
        inside = line.clip(edges[0], edges[-1])
        if cells.axes:
            axis = cells.axes[k]
            cell = ((axis.index(inside) + 0.5) * ((size - 2) / axis.n)).astype(np.intp)
        else:
            cell = edges.searchsorted(inside, "right") - 2
        beyond[k] = line - inside
        flat = flat * size + 1 + cell.clip(0, size - 3) + (line > inside) - (line < inside)
    counts = np.bincount(flat, minlength=cells.mass.size).reshape(cells.mass.shape)
    with np.errstate(over="ignore"):
        overshoot = np.abs(DIRECTIONS[cells.dim - 1] @ beyond[:, beyond.any(axis=0)]).sum(axis=1)
    return Tally(counts, overshoot, nan, infinite)
