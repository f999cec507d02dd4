"""A density over time: slabs, each with a mesh of its own and a Chebyshev series in time."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from fplab.base import threads
from fplab.base.arguments import Array
from fplab.base.lazy import lazy
from fplab.solver import interpolation, series
from fplab.solver.mesh import Mesh
from fplab.solver.outflow import WALLS

_BLOCK = 16384


@dataclass(frozen=True, eq=False)
class Frame:
    """The density at one time, on the nodes of a mesh at rest."""

    mesh: Mesh
    values: Array

    @lazy
    def padded(self) -> Array:
        return self.mesh.padded(self.values[None])

    @lazy
    def mass(self) -> float:
        return self.mesh.mass(self.values)

    def evaluate(self, x: Array) -> Array:
        """The density and its gradient, as (n, 1 + d)."""
        if len(x) <= _BLOCK:
            return interpolation.evaluate(self.mesh, self.padded, x)
        mesh, padded = self.mesh, self.padded
        parts = threads.blocks(len(x), _BLOCK)
        return np.concatenate(
            threads.spread(lambda b: interpolation.evaluate(mesh, padded, x[b]), parts)
        )

    def on_lines(self, lines: list[Array]) -> Array:
        return interpolation.resample(self.mesh, self.values[None], lines)[0]

    def on(self, mesh: Mesh) -> Array:
        """The same density on another mesh, with the same mass."""
        if mesh is self.mesh:
            return self.values
        values = self.on_lines([axis.nodes for axis in mesh.axes])
        values *= self.mass / np.float64(mesh.mass(values))
        return values


def at_rest(mesh: Mesh, elapsed: float) -> Mesh:
    """Where a travelling mesh stands after some time."""
    if not mesh.moving:
        return mesh
    return Mesh(
        tuple(
            replace(
                a,
                lower=a.lower + d,
                upper=a.upper + d,
                clusters=np.add(a.clusters, [d, 0, 0]),
                speed=0.0,
            )
            for a, d in zip(mesh.axes, mesh.shift(elapsed), strict=True)
        )
    )


def tally(mesh: Mesh, terms: Array, outflow: Array | None, length: float) -> Array:
    """Over a slab: the mass that leaves through each wall, and last ∫ mass dt."""
    integral = series.integrals(2, len(terms))[1] * length
    lived = np.einsum("kij,ij->k", terms, mesh.measure) @ integral
    return np.append(np.zeros(len(WALLS)) if outflow is None else integral @ outflow, lived)


@dataclass(frozen=True, eq=False)
class Slab:
    t0: float
    t1: float
    mesh: Mesh
    #: The density's Chebyshev coefficients, as (term, rows, columns).
    terms: Array
    #: If a wall absorbs, those of the flux through each, as (term, wall).
    outflow: Array | None = None

    @lazy
    def tally(self) -> Array:
        return tally(self.mesh, self.terms, self.outflow, self.t1 - self.t0)

    def flux(self, t: Array) -> Array:
        """Through each wall, as (time, wall)."""
        if self.outflow is None:
            return np.zeros((len(t), len(WALLS)))
        return series.basis((t - self.t0) / (self.t1 - self.t0), len(self.outflow)) @ self.outflow

    def values(self, shares: Array) -> Array:
        return series.combine(series.basis(shares, len(self.terms)), self.terms)

    def frame(self, t: float) -> Frame:
        share = np.array([(t - self.t0) / (self.t1 - self.t0)])
        return Frame(at_rest(self.mesh, t - self.t0), self.values(share)[0])

    def evaluate(self, x: Array, t: Array) -> Array:
        """The density and its gradient at points that each have their own time."""
        if self.mesh.moving:
            x = x - np.column_stack(self.mesh.shift(t - self.t0))
        shares = (t - self.t0) / (self.t1 - self.t0)
        return interpolation.evaluate(self.mesh, self.mesh.padded(self.terms), x, shares)


@dataclass(frozen=True, eq=False)
class History:
    slabs: list[Slab]
    #: The tally of the time before the first slab.
    early: Array

    @lazy
    def _cuts(self) -> list[float]:
        return [slab.t1 for slab in self.slabs[:-1]]

    def slab(self, t: float) -> Slab:
        return self.slabs[bisect_left(self._cuts, t)]

    def frame(self, t: float) -> Frame:
        return self.slab(t).frame(t)

    def evaluate(self, x: Array, t: Array) -> tuple[Array, Array]:
        """The density and its gradient, as (n, 1 + d), and its swell, at a time for each point."""
        owner, out, swell = (
            np.searchsorted(self._cuts, t),
            np.empty((len(x), 1 + x.shape[1])),
            np.ones(len(x)),
        )
        for k in np.unique(owner):
            mine = owner == k
            out[mine] = self.slabs[k].evaluate(x[mine], t[mine])
            swell[mine] = self.slabs[k].mesh.swell([*x[mine].T])
        return out, swell
