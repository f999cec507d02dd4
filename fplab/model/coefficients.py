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
from fplab.base.compiled import exact_kernel, kernel
from fplab.base.errors import InputError
from fplab.model import callables, formula, slopes
from fplab.model.domain import ABSORBING, Interval
from fplab.model.formula import Program, Tree

Coordinates: TypeAlias = Sequence[Array]
Entries: TypeAlias = list[Any]
#: From (n, d) points and some times to (time, n, ...), in which n may be one.
Sampler: TypeAlias = Callable[[Array, list[float]], Array]
VARIABLES = ("x", "y")
#: Where a callable is searched for a dependence on time: a factor of 1.7 apart.
_TIMES = np.geomspace(1.3e-7, 1.7e6, 60)
#: A noise that is equal at this many different points, and at all others, is taken to be constant.
_WITNESSES = 32
#: The shares of a list of points among which they are sought. They suit a lattice's rows too.
_SPREAD = np.arange(4 * _WITNESSES) * (5**0.5 - 1) / 2 % 1
#: The rounding of a few operations in float32, as a series through such values magnifies it.
_SINGLE = 1e-6


def stacked(coordinates: Coordinates) -> Array:
    """Coordinates that broadcast together, as (..., d) points."""
    out = np.empty((*np.broadcast(*coordinates).shape, len(coordinates)))
    for k, coordinate in enumerate(coordinates):
        out[..., k] = coordinate
    return out


def _pointwise(f: Sampler, coordinates: Coordinates, t: Any) -> Array:
    """f at each point and time. The entries' axes come first, and the rest broadcast like those of
    the points and times."""
    x, shape = stacked(coordinates), np.shape(t)
    if not shape or (len(shape) >= x.ndim and shape[0] == np.size(t)):  # the points are shared
        points = x.reshape(-1, x.shape[-1])
        values = f(points, np.ravel(t).astype(float).tolist())
        rest = x.shape[:-1] if values.shape[1] == len(points) else ()
        outer = shape[: max(len(shape) - len(rest), 0)]
        values, leading = values.reshape(outer + rest + values.shape[2:]), len(outer + rest)
    else:
        both = stacked([*coordinates, t])
        flat, leading = both.reshape(-1, both.shape[-1]), both.ndim - 1
        order = np.argsort(flat[:, -1], kind="stable")
        x, when = flat[order, :-1], flat[order, -1]
        cuts = [0, *(np.flatnonzero(np.diff(when)) + 1).tolist(), len(when)]
        parts = [f(x[i:j], [float(when[i])]) for i, j in pairwise(cuts)]
        ordered = callables.joined(parts, 1, np.diff(cuts))[0]
        values = np.empty(ordered.shape)
        values[order] = ordered
        values = values.reshape(*both.shape[:-1], *values.shape[1:])
    return values.transpose(*range(leading, values.ndim), *range(leading))


def _in_turn(f: Callable[[Array, float], Array]) -> Sampler:
    return lambda x, times: np.array([f(x, t) for t in times])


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
    """Whether a callable's noise, at one time, is the same everywhere."""
    arrays = [entry.ravel() for row in sigma for entry in row if np.ndim(entry)]
    if not arrays:  # it gave a number
        return np.broadcast(*x).size > 1
    if not all(len(a) >= _WITNESSES and a[0] == a[-1] and (a == a[0]).all() for a in arrays):
        return False
    picked = (np.ravel(axis)[(_SPREAD * np.size(axis)).astype(np.intp)] for axis in x)
    return all(len(set(each.tolist())) >= _WITNESSES for each in picked)


@exact_kernel
def _column(sigma: Array, j: int) -> Array:
    """Column j of a, from σ as (n, d, m)."""
    out = np.zeros(sigma.shape[:2])
    for n in range(len(sigma)):
        for i in range(sigma.shape[1]):
            for k in range(sigma.shape[2]):
                out[n, i] += sigma[n, i, k] * sigma[n, j, k]
    return out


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
        return self.from_formulas and not self._curved

    @cached_property
    def _curved(self) -> list[Program]:
        """Those formulas that are no polynomials in space."""
        programs = [self._drift] if not callable(self.given_drift) else []
        programs += [self._noise] if not callable(self.given_noise) else []
        return [each for each in programs if each.curved - {"t"}]

    def parts(self, x: Coordinates, t: Any) -> list[Any]:
        """The values of the terms in the formulas that could hide something narrow."""
        return [part for each in self._curved for part in each.parts(*x, t)]

    def autonomous(self, x: Coordinates) -> bool:
        """Whether time plays no part. Callables are judged at the points x, at a range of times."""
        if self.from_formulas:
            return not self.may_use_time
        first = self.sampled(x, 0.0, False)
        later = (self.sampled(x, t, False) for t in _TIMES)
        return all(np.array_equal(first, values, equal_nan=True) for values in later)

    def drift(self, x: Coordinates, t: Any) -> Entries:
        if callable(function := self.given_drift):
            given = list(_pointwise(partial(callables.drifts, function), x, t))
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
        if not callable(self.given_noise):
            return self._rows(self._noise(*x, t))
        diagonal = True

        def sample(z: Array, times: list[float]) -> Array:
            nonlocal diagonal
            found = callables.noises(self.given_noise, z, times)  # type: ignore[arg-type]
            diagonal &= found.ndim == 3
            return found

        values, axes = _pointwise(sample, x, t), range(self.dim)
        if diagonal:
            return [[values[i] if i == j else 0.0 for j in axes] for i in axes]
        return list(map(list, values))

    def covariance(self, x: Coordinates, t: Any) -> Entries:
        """[a] in 1D, and [a_xx, a_yy, a_xy] in 2D."""
        return squared(self.noise(x, t))

    def terms(self, x: Coordinates, t: Any) -> tuple[Entries, list[Entries], Entries]:
        """b, σ and ∇·a. What their formulas have in common is computed once."""
        if callable(self.given_noise):
            b, sigma = self.drift(x, t), self.noise(x, t)
            if not np.ndim(t) and _constant(sigma, x):  # ∇·a would cost many times the rest
                return b, [[np.ravel(entry)[0] for entry in row] for row in sigma], [0.0] * self.dim
            rough = partial(self._numerical_divergence, enough=slopes.ENOUGH_TO_MOVE)
            return b, sigma, list(_pointwise(_in_turn(rough), x, t))
        if self.stratonovich or not (self.from_formulas and self._noise.uses - {"t"}):
            return self.drift(x, t), self.noise(x, t), self.divergence(x, t)
        found, dim = self._together(*x, t), self.dim
        size = (len(found) - dim) // (1 + dim)
        sigma, *rates = (self._rows(found[k : k + size]) for k in range(dim, len(found), size))
        return found[:dim], sigma, self._divergence(x, t, sigma, rates)

    def divergence(self, x: Coordinates, t: Any) -> Entries:
        """∇·a."""
        if callable(self.given_noise):
            if not np.ndim(t) and _constant(self.noise(x, t), x):
                return [0.0] * self.dim
            return list(_pointwise(_in_turn(self._numerical_divergence), x, t))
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
        both[gaps, : self.dim] = _pointwise(_in_turn(self._numerical_divergence), where, when).T
        return [both[..., i] for i in axes]

    def _numerical_divergence(self, x: Array, t: float, enough: float = slopes.ENOUGH) -> Array:
        return sum(  # type: ignore[return-value]
            self._slope(x, t, j, partial(_column, j=j), enough) for j in range(self.dim)
        )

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
            found = callables.full(callables.noises(self.given_noise, x, [t]))[0]
        else:
            found = stacked(self._noise(*x.T, t))
            found = found.reshape(-1, self.dim, found.shape[-1] // self.dim)
        return np.ascontiguousarray(np.broadcast_to(found, (len(x), *found.shape[1:])))

    def _noise_slopes(self, x: Coordinates, t: Any) -> list[list[Entries]]:
        """∂_j σ_ik at [j][i][k]."""
        if not callable(self.given_noise):
            return [self._rows(program(*x, t)) for program in self._slopes]

        def along(axis: int) -> Callable[[Array, float], Array]:
            return lambda z, s: self._slope(z, s, axis, np.asarray, slopes.ENOUGH)

        return [self._rows(list(_pointwise(_in_turn(along(k)), x, t))) for k in range(self.dim)]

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
