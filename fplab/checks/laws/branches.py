"""The law of F(Y) on a line, for a map F without noise that may fold the line over itself.

The line is cut into pieces on which F is monotone and smooth. On the image of each, the mass below
z is a polynomial in z, and the density is the sum of their slopes. No grid is involved, so nothing
is lost however far F squeezes or stretches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.checks.laws import shapes
from fplab.checks.laws.shapes import Shape

_NODES = 9
_SHARES = (1 - np.cos(np.linspace(0, np.pi, _NODES))) / 2
#: The first pieces, between whose nodes a feature of F could hide, and the most.
_FEWEST, _MOST = 192, 30_000
#: The parts that a piece is cut into, if it is nearly right and if it holds a fold or a jump.
#: More parts take more points, and fewer take more passes through the sampler.
_FEW, _MANY, _PASSES = 3, 64, 16
#: The pieces of one pass that cost as much as its overhead.
_CHEAP = 1000


class _Pieces(NamedTuple):
    #: Each is (n, 2): where a piece begins and ends, and the same for its image.
    spans: Array
    images: Array
    #: The Chebyshev series of the density on the image.
    series: Array
    masses: Array
    errors: Array

    def __call__(self, rows: Array) -> "_Pieces":
        return _Pieces(*(part[rows] for part in self))


@dataclass(frozen=True, eq=False)
class Branches:
    images: Array
    series: Array
    #: Where the pieces begin. A map much like this one needs much the same.
    cuts: Array

    @cached_property
    def edges(self) -> list[Array]:
        return [np.unique(self.images)]

    def density(self, x: Array) -> Array:
        order, out = x[:, 0].argsort(), np.empty(len(x))
        z = x[order, 0]
        out[order] = _sum(z, np.searchsorted(z, self.images), self.images, self.series)
        return out

    def on_lines(self, lines: list[Array]) -> Array:
        return self.density(lines[0][:, None])


@kernel
def _sum(z: Array, rows: Array, images: Array, series: Array) -> Array:
    out = np.zeros(len(z))
    for n in range(len(series)):
        for i in range(rows[n, 0], rows[n, 1]):
            u, last, older = 2 * (z[i] - images[n, 0]) / (images[n, 1] - images[n, 0]) - 1, 0.0, 0.0
            for k in range(series.shape[1] - 1, 0, -1):
                last, older = series[n, k] + 2 * u * last - older, last
            out[i] += series[n, 0] + u * last - older
    return out


def push(
    source: Shape, move: Callable[[Array], Array], tol: float, points: float, cuts: Array | None
) -> tuple[Branches, float]:
    """The law of move(Y), where `move` takes (1, n) points, and its error in L1.

    Refinement stops once about so many `points` have been moved.
    """
    (edges,) = source.edges
    edges = shapes.divided(edges, -(-_FEWEST // (len(edges) - 1)))
    edges = edges if cuts is None else np.union1d(edges, cuts)
    spans = np.column_stack([edges[:-1], edges[1:]])
    masses = np.abs(_masses(source, spans[:, :1] + np.diff(spans) * _SHARES)).sum(axis=1)
    pieces = _fitted(source, move, spans[masses > 1e-6 * tol / len(spans)])
    done, totals = list[_Pieces](), list[float]()
    for _ in range(_PASSES):
        # The worst are cut, until what is left of the others would do.
        order = pieces.errors.argsort()
        wide = np.diff(pieces.spans)[:, 0] > 1e3 * np.spacing(np.abs(pieces.spans).max(axis=1))
        cut = order[(pieces.errors[order].cumsum() > tol / 20) & wide[order]]
        poor = pieces.errors[cut] > 0.1 * pieces.masses[cut]
        parts = np.where(poor, np.clip(_CHEAP // max(poor.sum(), 1), _FEW, _MANY), _FEW)
        totals.append(pieces.errors.sum())
        if len(totals) > 2 and 0.3 * totals[-3] < totals[-1] < 1e-3:  # nothing is left but noise
            break
        points -= _NODES * parts.sum()
        if pieces.errors.sum() < tol / 5 or points < 0 or not 0 < parts.sum() < _MOST - len(order):
            break
        owner = np.repeat(np.arange(len(cut)), parts)
        index = np.arange(len(owner)) - (parts.cumsum() - parts)[owner]
        shares, ends = (index[:, None] + [0, 1]) / parts[owner, None], pieces.spans[cut][owner]
        new = _fitted(source, move, ends[:, :1] * (1 - shares) + ends[:, 1:] * shares)
        # Where F is only rounded, as by a float32 score, all the smaller pieces do worse.
        after = np.bincount(owner, new.errors)
        even = np.minimum.reduceat(new.errors, parts.cumsum() - parts) * parts > 0.3 * after
        noisy = even & (after > 1.5 * pieces.errors[cut]) & (after < 0.01 * pieces.masses[cut])
        done.append(pieces(cut[noisy])._replace(errors=after[noisy]))
        pieces = _joined([pieces(np.setdiff1d(order, cut)), new(~noisy[owner])])
    pieces = _joined([pieces, *done])
    error = pieces.errors.sum() + 2 * abs(pieces.masses.sum() - 1)
    return Branches(pieces.images, pieces.series, _needed(pieces, tol)), float(error)


def _needed(pieces: _Pieces, tol: float) -> Array:
    """The pieces' lower ends, without every other one where they are finer than they need be."""
    order = pieces.spans[:, 0].argsort()
    errors = pieces.errors[order]
    spare = np.maximum(errors, np.roll(errors, 1)) < tol / 1e3 / len(errors)
    rank = np.arange(len(errors))
    return pieces.spans[order, 0][~spare | (rank % 2 == 0)]


def _joined(parts: list[_Pieces]) -> _Pieces:
    return _Pieces(*map(np.concatenate, zip(*parts, strict=True)))


def _masses(source: Shape, y: Array) -> Array:
    """Between neighbouring nodes."""
    (nodes, weights), widths = shapes.legendre(4), np.diff(y)
    inner = y[:, :-1, None] + widths[..., None] * nodes
    return source.density(inner.reshape(-1, 1)).reshape(inner.shape) @ weights * widths


def _fitted(source: Shape, move: Callable[[Array], Array], spans: Array) -> _Pieces:
    y = spans[:, :1] * (1 - _SHARES) + spans[:, 1:] * _SHARES
    below = np.pad(_masses(source, y).cumsum(axis=1), ((0, 0), (1, 0)))
    z, masses = move(y.reshape(1, -1)).reshape(y.shape), below[:, -1]
    images = np.column_stack([z.min(axis=1), z.max(axis=1)])
    images[:, 1] = np.maximum(images[:, 1], np.nextafter(images[:, 0] + 1e-300, np.inf))
    widths = np.diff(images)
    u = 2 * (z - images[:, :1]) / widths - 1
    sign = np.where(z[:, -1] > z[:, 0], 1, -1)[:, None]
    good = (sign * np.diff(u) > 0.2 * np.diff(_SHARES)).all(axis=1)
    series, errors = np.zeros((len(y), _NODES - 1)), np.full(len(y), np.inf)
    fit = np.linalg.solve(chebyshev.chebvander(u[good], _NODES - 1), below[good, :, None])[..., 0]
    series[good] = chebyshev.chebder(fit, axis=1) * (2 * sign / widths)[good]
    errors[good] = np.abs(series[good, -2:]).sum(axis=1) * widths[good, 0]
    # Any other piece has its mass spread evenly, and all of it counts as misplaced.
    poor = errors > np.abs(masses)
    series[poor], errors[poor] = 0, 2 * np.abs(masses[poor])
    series[poor, 0] = masses[poor] / widths[poor, 0]
    return _Pieces(spans, images, series, masses, errors)
