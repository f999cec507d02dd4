"""An SDE's coefficients in one dimension count, evaluated alike from formulas and callables.

Coordinates and time are given as arrays that broadcast together, so a formula costs only the axes
that it depends on. Every result is a list of entries, each a number or such an array.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.base.errors import InputError
from fplab.model import callables, formula, slopes
from fplab.model.domain import ABSORBING, Interval
from fplab.model.formula import Program, Tree

Coordinates: TypeAlias = Sequence[Array]
Entries: TypeAlias = list[Any]
VARIABLES = ("x", "y")
#: Where a callable is searched for a dependence on time: a factor of 1.7 apart.
_TIMES = np.geomspace(1.3e-7, 1.7e6, 60)
#: A noise that is equal at this many different points, and at all others, is taken to be constant.
_WITNESSES = 32
#: The rounding of a few operations in float32, as a series through such values magnifies it.
_SINGLE = 1e-6


def stacked(coordinates: Coordinates) -> Array:
    """Coordinates that broadcast together, as (..., d) points."""
    return np.stack(np.broadcast_arrays(*coordinates), axis=-1)


def _pointwise(f: Callable[[Array, float], Array], coordinates: Coordinates, t: Any) -> Entries:
    """The entries of a function that takes (n, d) points and one time."""
    if not np.ndim(t):
        x = stacked(coordinates)
        values = f(x.reshape(-1, x.shape[-1]), float(t))
        return list(values.reshape(len(values), -1).T.reshape(-1, *x.shape[:-1]))
    both = stacked([*coordinates, t])
    flat = both.reshape(-1, both.shape[-1])
    order = np.argsort(flat[:, -1], kind="stable")
    x, when = flat[order, :-1], flat[order, -1]
    cuts = [0, *(np.flatnonzero(np.diff(when)) + 1), len(when)]
    parts = np.concatenate([f(x[i:j], float(when[i])) for i, j in pairwise(cuts)])
    values = np.empty((parts[0].size, len(flat)))
    values[:, order] = parts.reshape(len(flat), -1).T
    return list(values.reshape(-1, *both.shape[:-1]))


def _dot(left: Entries, right: Entries) -> Any:
    """Σ left·right, without work on the entries that are the number zero."""
    pairs = zip(left, right, strict=True)
    terms = [u * v for u, v in pairs if not (_is_zero(u) or _is_zero(v))]
    return sum(terms[1:], terms[0]) if terms else 0.0


def squared(sigma: list[Entries]) -> Entries:
    """The entries of a, from the rows of σ."""
    pairs = ((0, 0),) if len(sigma) == 1 else ((0, 0), (1, 1), (0, 1))
    with np.errstate(all="ignore"):
        return [_dot(sigma[i], sigma[j]) for i, j in pairs]


def _constant(sigma: list[Entries], x: Coordinates) -> bool:
    if any(np.ndim(axis) != 1 or len(axis) < _WITNESSES for axis in x):
        return False
    entries = (entry for row in sigma for entry in row)
    return all(entry[0] == entry[-1] and (entry == entry[0]).all() for entry in entries) and all(
        len(np.unique(axis[:_WITNESSES])) == _WITNESSES for axis in x
    )


@kernel
def _finite(values: Array) -> bool:
    wrong = 0
    for k in range(len(values)):
        wrong += not abs(values[k]) < np.inf
    return wrong == 0


def _is_zero(entry: Any) -> bool:
    return isinstance(entry, float) and entry == 0


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The Itô drift b and the noise σ. Trees are in x, y and t, and σ's are listed row by row."""

    domain: tuple[Interval, ...]
    given_drift: list[Tree] | Callable[..., Any]
    given_noise: list[Tree] | Callable[..., Any]
    stratonovich: bool

    @cached_property
    def dim(self) -> int:
        return len(self.domain)

    @cached_property
    def from_formulas(self) -> bool:
        return not (callable(self.given_drift) or callable(self.given_noise))

    @property
    def grain(self) -> float:
        """The relative noise in their values, which is known once they have been evaluated."""
        return _SINGLE * any(map(callables.in_float32, (self.given_drift, self.given_noise)))

    @cached_property
    def may_use_time(self) -> bool:
        return not self.from_formulas or "t" in self._drift.uses | self._noise.uses

    @cached_property
    def absorbs(self) -> bool:
        return any(ABSORBING in axis.ends for axis in self.domain)

    @cached_property
    def polynomial(self) -> bool:
        """Whether the coefficients are polynomials in space, in which nothing narrow can hide."""
        return self.from_formulas and not (self._drift.curved | self._noise.curved) - {"t"}

    def autonomous(self, x: Coordinates) -> bool:
        """Whether time plays no part. Callables are judged at the points x, at a range of times."""
        if self.from_formulas:
            return not self.may_use_time
        first = self.sampled(x, 0.0, False)
        later = (self.sampled(x, t, False) for t in _TIMES)
        return all(np.array_equal(first, values, equal_nan=True) for values in later)

    def drift(self, x: Coordinates, t: Any) -> Entries:
        if callable(function := self.given_drift):
            given = _pointwise(lambda z, s: callables.vectors(function, "drift", z, s), x, t)
        else:
            given = self._drift(*x, t)
        if not self.stratonovich:
            return given
        if self.dim == 1:
            return [given[0] + 0.25 * self.divergence(x, t)[0]]
        sigma, rates = self.noise(x, t), self._noise_slopes(x, t)
        with np.errstate(all="ignore"):
            return [
                b + 0.5 * sum(_dot(sigma[j], rates[j][i]) for j in range(self.dim))
                for i, b in enumerate(given)
            ]

    def noise(self, x: Coordinates, t: Any) -> list[Entries]:
        """The rows of σ."""
        if callable(self.given_noise):
            return self._rows(_pointwise(self._call_noise, x, t))
        return self._rows(self._noise(*x, t))

    def covariance(self, x: Coordinates, t: Any) -> Entries:
        """[a] in 1D, and [a_xx, a_yy, a_xy] in 2D."""
        return squared(self.noise(x, t))

    def terms(self, x: Coordinates, t: Any) -> tuple[Entries, list[Entries], Entries]:
        """b, σ and ∇·a. What their formulas have in common is computed once."""
        if callable(self.given_noise):
            b, sigma = self.drift(x, t), self.noise(x, t)
            if not np.ndim(t) and _constant(sigma, x):  # ∇·a would cost many times the rest
                return b, [[entry[0] for entry in row] for row in sigma], [0.0] * self.dim
            rough = partial(self._numerical_divergence, enough=slopes.ENOUGH_TO_MOVE)
            return b, sigma, _pointwise(rough, x, t)
        if self.stratonovich or not (self.from_formulas and self._noise.uses - {"t"}):
            return self.drift(x, t), self.noise(x, t), self.divergence(x, t)
        found, dim = self._together(*x, t), self.dim
        size = (len(found) - dim) // (1 + dim)
        sigma, *rates = (self._rows(found[k : k + size]) for k in range(dim, len(found), size))
        return found[:dim], sigma, self._divergence(x, t, sigma, rates)

    def divergence(self, x: Coordinates, t: Any) -> Entries:
        """∇·a."""
        if callable(self.given_noise):
            return _pointwise(self._numerical_divergence, x, t)
        if not self._noise.uses - {"t"}:
            return [0.0] * self.dim
        return self._divergence(x, t, self.noise(x, t), self._noise_slopes(x, t))

    def _divergence(
        self, x: Coordinates, t: Any, sigma: list[Entries], rates: list[list[Entries]]
    ) -> Entries:
        axes = range(self.dim)
        with np.errstate(all="ignore"):
            found: Entries = [
                sum(_dot(rates[j][i], sigma[j]) + _dot(sigma[i], rates[j][j]) for j in axes)
                for i in axes
            ]
        if not any(np.isnan(entry).any() for entry in found):
            return found
        # Where σ vanishes as a root, the product rule gives 0 · ∞ although a is smooth.
        both = stacked([*found, *x, t])
        gaps = np.isnan(both[..., : self.dim]).any(axis=-1)
        *where, when = both[gaps][:, self.dim :].T
        both[gaps, : self.dim] = stacked(_pointwise(self._numerical_divergence, where, when))
        return [both[..., i] for i in axes]

    def _numerical_divergence(self, x: Array, t: float, enough: float = slopes.ENOUGH) -> Array:
        def along(j: int) -> Array:
            def column(sigma: Array) -> Array:
                return sum(sigma[..., k] * sigma[:, j, k, None] for k in range(sigma.shape[2]))  # type: ignore[return-value]

            return self._slope(x, t, j, column, enough)

        return np.sum([along(j) for j in range(self.dim)], axis=0)

    def _slope(
        self, x: Array, t: float, axis: int, form: Callable[[Array], Array], enough: float
    ) -> Array:
        limits = self.domain[axis].lower, self.domain[axis].upper
        return slopes.slope(lambda z: self._call_noise(z, t), x, axis, limits, form, enough)

    def sampled(self, x: Coordinates, t: Any, strict: bool = True) -> Array:
        """The entries of b and then of a, along a new first axis; if `strict`, all finite."""
        entries = self.drift(x, t) + self.covariance(x, t)
        values = np.empty((len(entries), *np.broadcast(*x, t).shape))
        for row, entry in zip(values, entries, strict=True):
            row[...] = entry
        if strict and not _finite(values.reshape(-1)):
            entry, *index = np.argwhere(~np.isfinite(values))[0]
            *where, when = stacked([*x, t])[tuple(index)]
            raise InputError(
                f"The {'drift' if entry < self.dim else 'noise'} is {values[entry, *index]} at "
                f"x = {arguments.place(where)}, t = {when:.6g}. It must be finite wherever the "
                "density can reach: state where the SDE lives with domain=fp.Interval(...), "
                "or end before that time."
            )
        return values

    def _rows(self, entries: Entries) -> list[Entries]:
        m = len(entries) // self.dim
        return [entries[i * m : (i + 1) * m] for i in range(self.dim)]

    def _call_noise(self, x: Array, t: float) -> Array:
        """σ at (n, d) points, as (n, d, m)."""
        if callable(self.given_noise):
            return callables.matrices(self.given_noise, "noise", x, t)
        return stacked([*self._noise(*x.T, t), x[:, 0]])[:, :-1].reshape(len(x), self.dim, -1)

    def _noise_slopes(self, x: Coordinates, t: Any) -> list[list[Entries]]:
        """∂_j σ_ik at [j][i][k]."""
        if not callable(self.given_noise):
            return [self._rows(program(*x, t)) for program in self._slopes]

        def along(axis: int) -> Callable[[Array, float], Array]:
            return lambda z, s: self._slope(z, s, axis, np.asarray, slopes.ENOUGH)

        return [self._rows(_pointwise(along(axis), x, t)) for axis in range(self.dim)]

    def _program(self, trees: Any) -> Program:
        return Program(trees, (*VARIABLES[: self.dim], "t"))

    @cached_property
    def _drift(self) -> Program:
        return self._program(self.given_drift)

    @cached_property
    def _noise(self) -> Program:
        return self._program(self.given_noise)

    @cached_property
    def _slope_trees(self) -> list[list[Tree]]:
        assert not callable(self.given_noise)
        names = VARIABLES[: self.dim]
        return [[formula.derivative(tree, name) for tree in self.given_noise] for name in names]

    @cached_property
    def _slopes(self) -> list[Program]:
        return [self._program(trees) for trees in self._slope_trees]

    @cached_property
    def _together(self) -> Program:
        parts: Any = self.given_drift, self.given_noise, *self._slope_trees
        return self._program([tree for part in parts for tree in part])
