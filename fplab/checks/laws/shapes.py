"""Densities that can be evaluated anywhere, and the quadrature rules that stand for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import NamedTuple, Protocol

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model import confinement
from fplab.model.coefficients import stacked
from fplab.model.domain import Interval
from fplab.model.starts import Density, Mixture
from fplab.solver.history import Frame

#: The nodes of Gauss's rule on a panel. Lobatto's rule checks it, with one more.
ORDER = 8
#: A Gaussian is followed out to so many standard deviations, with a panel to each.
_SIGMAS = 9
#: The panels on an axis of a `Density`, in 1D and 2D: as many again follow its mass.
_PANELS = (128, 16)
#: The mass left out of each tail of a `Density`, which may reach very far.
_TAIL = 1e-10
_BLOCK = 2**18


class Shape(Protocol):
    """A density of unit mass, which may dip below zero by its own error."""

    @property
    def edges(self) -> list[Array]:
        """For each axis, the ends of panels that cover the density and on which it is smooth."""

    def density(self, x: Array) -> Array:
        """At (n, d) points."""

    def on_lines(self, lines: list[Array]) -> Array:
        """On the product of one line for each axis."""


class Rules(NamedTuple):
    """Two rules for one law, one after the other: (d, n) points and their masses."""

    points: Array
    masses: Array
    #: Where the second rule begins.
    split: int
    #: The mass that they leave out.
    dropped: float


@dataclass(frozen=True, eq=False)
class Gridded:
    frame: Frame

    @cached_property
    def edges(self) -> list[Array]:
        return [axis.divided(-(-axis.n // 3)) for axis in self.frame.mesh.axes]

    def density(self, x: Array) -> Array:
        return self.frame.evaluate(x)[:, 0] / self.frame.mass

    def on_lines(self, lines: list[Array]) -> Array:
        return self.frame.on_lines(lines).reshape([len(line) for line in lines]) / self.frame.mass


@dataclass(frozen=True, eq=False)
class Stated:
    """A user's law, cut off at the walls. It is not yet wrapped round a periodic axis."""

    law: Mixture | Density
    domain: tuple[Interval, ...]

    @cached_property
    def edges(self) -> list[Array]:
        limits = zip(*confinement.bounds(self.domain), strict=True)
        return [np.unique(self._line(k).clip(*ends)) for k, ends in enumerate(limits)]

    def _line(self, k: int) -> Array:
        if isinstance(self.law, Density):
            points, terms, _ = self.law.rule
            shares = np.linspace(0, 1, _PANELS[self.law.dim - 1] + 1)
            crowded = np.quantile(points[:, k], shares[1:-1], weights=terms, method="inverted_cdf")
            even = self.law.lattice(k, shares)
            widths = np.diff(np.r_[even[0], crowded, even[-1]])[1:]
            spacing = np.diff(even)[np.searchsorted(even[1:-1], crowded)]
            ends = np.quantile(
                points[:, k], [_TAIL, 1 - _TAIL], weights=terms, method="inverted_cdf"
            )
            first, last = even.searchsorted(ends)
            return np.r_[even[max(first - 1, 0) : last + 1], crowded[widths < spacing / 2]]
        centres, widths = self.law.means[:, k], np.sqrt(self.law.covs[:, k, k])
        # On a dyadic lattice, the panels of overlapping modes coincide.
        units = 2.0 ** np.floor(np.log2(1.5 * widths))[:, None]
        reach = centres[:, None] + widths[:, None] * np.arange(-_SIGMAS, _SIGMAS + 0.1, 0.5)
        return np.ravel(np.round(reach / units) * units)

    @cached_property
    def _mass(self) -> float:
        lower, upper = confinement.bounds(self.domain)
        if np.isinf([lower, upper]).all():
            return 1.0
        lines, weights = zip(*(gauss(line, ORDER) for line in self.edges), strict=True)
        kept = float((self._height(stacked(np.ix_(*lines))) * outer(weights)).sum())
        return float(np.clip(kept, 1 - confinement.MOST_CUT, 1))

    def _height(self, x: Array) -> Array:
        flat = x.reshape(-1, x.shape[-1])
        modes = len(self.law.weights) if isinstance(self.law, Mixture) else 1
        parts = np.array_split(flat, len(flat) * modes // _BLOCK + 1)
        return np.concatenate([self.law.density(part) for part in parts]).reshape(x.shape[:-1])

    def density(self, x: Array) -> Array:
        return self._height(x) / self._mass

    def on_lines(self, lines: list[Array]) -> Array:
        return self.density(stacked(np.ix_(*lines)))


@dataclass(frozen=True, eq=False)
class Blend:
    """A sum of shapes, whose weights add up to one and may be negative."""

    weights: Sequence[float]
    shapes: Sequence[Shape]

    @cached_property
    def edges(self) -> list[Array]:
        """Those of the last shape, and beyond them those of the others."""
        found = self.shapes[-1].edges
        for shape in self.shapes[:-1]:
            found = [
                np.r_[more[more < line[0]], line, more[more > line[-1]]]
                for line, more in zip(found, shape.edges, strict=True)
            ]
        return found

    def density(self, x: Array) -> Array:
        terms = zip(self.weights, self.shapes, strict=True)
        return reduce(np.add, (weight * shape.density(x) for weight, shape in terms))

    def on_lines(self, lines: list[Array]) -> Array:
        terms = zip(self.weights, self.shapes, strict=True)
        return reduce(np.add, (weight * shape.on_lines(lines) for weight, shape in terms))


@dataclass(frozen=True, eq=False)
class Atoms:
    """Equal masses at (n, d) points, which have no density."""

    points: Array

    def rules(self) -> Rules:
        n = len(self.points)
        return Rules(np.tile(self.points.T, 2), np.full(2 * n, 1 / n), n, 0.0)


@cache
def legendre(order: int) -> tuple[Array, Array]:
    """Gauss's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@cache
def checked_pair() -> list[tuple[Array, Array]]:
    """Gauss's and Lobatto's rule on [0, 1]. The outer nodes of the second lie just a hair inside,
    so that no jump can hide next to an end."""
    polynomial = np.polynomial.Legendre.basis(ORDER)
    nodes = np.r_[-1, polynomial.deriv().roots(), 1]
    weights = 1 / (ORDER * (ORDER + 1) * polynomial(nodes) ** 2)
    return [legendre(ORDER), ((nodes * (1 - 2.0**-36) + 1) / 2, weights)]


def gauss(edges: Array, order: int) -> tuple[Array, Array]:
    """The nodes and weights of a Gauss rule on each panel of one axis."""
    return _on_panels(edges, *legendre(order))


def _on_panels(edges: Array, nodes: Array, weights: Array) -> tuple[Array, Array]:
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def outer(parts: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.multiply.outer, parts))


def divided(edges: Array, parts: Array | int) -> Array:
    """The edges with each panel cut into equal parts."""
    counts = np.broadcast_to(parts, len(edges) - 1).astype(np.intp)
    owner = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(owner)) - (counts.cumsum() - counts)[owner]) / counts[owner]
    return np.unique(np.append(edges[owner] + shares * np.diff(edges)[owner], edges[-1]))


def thinned(lines: Sequence[list[Array]], masses: Sequence[Array], faint: float) -> Rules:
    """Two product rules, without the lightest points: less than `faint` of the mass in all."""
    size = sum(mass.size for mass in masses)
    points, weights, ends, dropped = np.empty((len(lines[0]), size)), np.empty(size), [0], 0.0
    for axes, mass in zip(lines, masses, strict=True):
        rows = np.ascontiguousarray(mass).reshape(-1, len(axes[-1]))
        end, left = _heavy(points, weights, ends[-1], axes[0], axes[-1], rows, faint / mass.size)
        ends, dropped = [*ends, end], dropped + left / 2
    return Rules(np.ascontiguousarray(points[:, :end]), weights[:end], ends[1], dropped)


@kernel
def _heavy(
    points: Array, weights: Array, at: int, x: Array, y: Array, masses: Array, least: float
) -> tuple[int, float]:
    """List the masses above `least` from `at` on. Gives where they end, and the others' sum."""
    left = 0.0
    for i in range(masses.shape[0]):
        for j in range(masses.shape[1]):
            if abs(masses[i, j]) > least:
                points[0, at], points[-1, at], weights[at] = x[i], y[j], masses[i, j]
                at += 1
            else:
                left += abs(masses[i, j])
    return at, left


def rules_on(shape: Shape, edges: list[Array], faint: float) -> Rules:
    """Gauss's and Lobatto's rule on these panels."""
    lines, masses = [], []
    for rule in checked_pair():
        nodes, weights = zip(*(_on_panels(line, *rule) for line in edges), strict=True)
        lines.append(list(nodes))
        masses.append(shape.on_lines(lines[-1]) * outer(weights))
    found = thinned(lines, masses, faint)
    # A spike that both rules miss shows in the total.
    return found._replace(dropped=found.dropped + abs(float(masses[0].sum()) - 1))
