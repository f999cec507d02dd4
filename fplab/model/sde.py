"""The equation dX = b(X, t) dt + σ(X, t) dW, as the user states it."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import callables, formula
from fplab.model.coefficients import VARIABLES, Coefficients
from fplab.model.domain import Interval, intervals
from fplab.model.formula import Tree


class SDE:
    """A stochastic differential equation in one or two dimensions.

    `drift` is a formula or a number in 1D, a list of two in 2D, or a callable f(x, t) from (n, d)
    points and a float to (n, d). `noise` is σ, not its square: one entry (times the identity), a
    list (the diagonal), a nested d × m list, or a callable that gives (n,), (n, d) or (n, d, m).
    Formulas use x, y and t, or `names` in place of x and y, and the keys of `params`.

    >>> sde = SDE("k*x - x^3", "sqrt(1 + x^2)", params={"k": 2})
    >>> sde.ito_drift(1.0, t=0), sde.noise_divergence(1.0, t=0).round(12)
    (np.float64(1.0), np.float64(2.0))
    """

    def __init__(
        self,
        drift: Any,
        noise: Any,
        *,
        domain: Interval | Sequence[Interval | None] | None = None,
        calculus: str = "ito",
        params: Mapping[str, float] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.domain = intervals(domain)
        self.calculus = arguments.choice(calculus, "calculus", ("ito", "stratonovich"))
        if not isinstance(params, Mapping | None):
            raise InputError(f"params = {params!r} must map names to numbers, as in {{'k': 1.0}}.")
        self.params = {k: arguments.number(v, f"params[{k!r}]") for k, v in (params or {}).items()}
        if not isinstance(names, Sequence | None):
            raise InputError(f"names = {names!r} must list a word for each axis, as in ('x', 'v').")
        self._names = None if names is None else (names,) if isinstance(names, str) else (*names,)
        self._drift, self._noise = _listed(drift, "drift"), _listed(noise, "noise")
        if not callable(self._drift) and not isinstance(self._drift, list):
            self._drift = [self._drift]
        self.dim = self._stated_dimension()
        self._coefficients: dict[int, Coefficients] = {}
        self.symbols(self.dim or 1)
        self.coefficients(self.dim or 2)

    def _stated_dimension(self) -> int | None:
        """The dimension, or None if it is left to the start."""
        stated = {"drift": self._drift, "noise": self._noise}
        stated |= {"domain": self.domain, "names": self._names}
        sizes = {k: len(v) for k, v in stated.items() if isinstance(v, list | tuple)}
        if len(set(sizes.values())) > 1 or not set(sizes.values()) <= {1, 2}:
            found = ", ".join(f"{size} in {name}" for name, size in sizes.items())
            raise InputError(
                f"The SDE has these numbers of axes: {found}. They must all be 1 or all be 2. "
                "For several noises on one axis, nest the list: noise=[[a, b]]."
            )
        return next(iter(sizes.values()), None)

    def names(self, dim: int) -> tuple[str, ...]:
        """What the axes are called."""
        return self._names or VARIABLES[:dim]

    def symbols(self, dim: int) -> dict[str, Tree]:
        """What each name in a formula stands for."""
        words = [*self.names(dim), "t", *self.params]
        for word in words:
            if not (isinstance(word, str) and word.isidentifier()) or words.count(word) > 1:
                raise InputError(
                    f"{word!r} cannot name an axis or a parameter: each name must be one word, "
                    "used once, and t is the time."
                )
        return dict(zip(words, [*VARIABLES[:dim], "t", *self.params.values()], strict=True))

    def coefficients(self, dim: int) -> Coefficients:
        """The coefficients, for points with `dim` axes."""
        if self.dim not in (None, dim):
            raise InputError(
                f"The SDE is {self.dim}D, but its start or its points are {dim}D. "
                "In 2D the drift is a list of two, and a point is [x, y]."
            )
        if dim not in self._coefficients:
            self._coefficients[dim] = Coefficients(
                self.domain or (Interval(),) * dim,
                self._drift_trees(dim),
                self._noise_trees(dim),
                self.calculus == "stratonovich",
            )
        return self._coefficients[dim]

    def having(self, coefficients: Coefficients) -> "SDE":
        """An SDE that goes by this one's name, with other coefficients."""
        other = copy(self)
        other._coefficients = {coefficients.dim: coefficients}
        return other

    def _tree(self, entry: Any, label: str, dim: int) -> Tree:
        if isinstance(entry, list):
            raise InputError(f"The {label} is nested too deeply at {reprlib.repr(entry)}.")
        return formula.parse(entry, self.symbols(dim), label) if isinstance(entry, str) else entry

    def _drift_trees(self, dim: int) -> list[Tree] | Callable[..., Any]:
        if callable(self._drift):
            return self._drift
        return [self._tree(entry, "drift", dim) for entry in self._drift]

    def _noise_trees(self, dim: int) -> list[Tree] | Callable[..., Any]:
        if callable(self._noise):
            return self._noise
        rows = self._noise if isinstance(self._noise, list) else [self._noise] * dim
        if not any(isinstance(row, list) for row in rows):
            rows = [[entry if i == j else 0.0 for j in range(dim)] for i, entry in enumerate(rows)]
        if not all(isinstance(row, list) and 0 < len(row) == len(rows[0]) for row in rows):
            raise InputError(f"noise = {self._noise} must have rows of one length, 1 or more.")
        return [self._tree(entry, "noise", dim) for row in rows for entry in row]

    def observable(self, f: Any, dim: int) -> Callable[[Array, float], Array]:
        """A user's formula or callable f(x, t), as a function from (n, d) points to (n,)."""
        if callable(f):
            return lambda x, t: callables.scalars(f, "f", x, t)
        tree = (
            formula.parse(f, self.symbols(dim)) if isinstance(f, str) else arguments.number(f, "f")
        )
        program = formula.Program([tree], (*VARIABLES[:dim], "t"))
        return lambda x, t: np.broadcast_to(program(*x.T, t)[0], len(x))

    def ito_drift(self, x: Any, t: Any) -> Array:
        """b, with the shape of x."""
        return self._evaluate(lambda given, *at: given.drift(*at), x, t)

    def noise_divergence(self, x: Any, t: Any) -> Array:
        """∇·a, with the shape of x."""
        return self._evaluate(lambda given, *at: given.divergence(*at), x, t)

    def noise(self, x: Any, t: Any) -> Array:
        """σ, with shape (n, d, m)."""
        coefficients, coordinates, when, shape, _ = self._at(x, t)
        rows = [_columns(row, coordinates) for row in coefficients.noise(coordinates, when)]
        return _shaped(np.stack(rows, axis=1), (*shape, len(rows), rows[0].shape[1]))

    def noise_covariance(self, x: Any, t: Any) -> Array:
        """a = σσᵀ, with shape (n, d, d)."""
        sigma = self.noise(x, t)
        return np.einsum("...ik,...jk->...ij", sigma, sigma)

    def _at(self, x: Any, t: Any) -> tuple[Coefficients, list[Array], Any, Any, Any]:
        given = arguments.reals(x, "x", finite=False)
        dim = self.dim or (2 if given.ndim > 1 and given.shape[-1] > 1 else 1)
        points, scalar_shape, vector_shape = arguments.points(given, dim)
        when = arguments.times(t, len(points))[()]
        if not len(points):  # one point that is no place shows how many columns σ has
            points, when = np.full((1, dim), np.nan), np.append(when, 0)[0]
        return self.coefficients(dim), list(points.T), when, scalar_shape, vector_shape

    def _evaluate(self, entries: Callable[..., list[Any]], x: Any, t: Any) -> Array:
        coefficients, coordinates, when, _, shape = self._at(x, t)
        return _shaped(_columns(entries(coefficients, coordinates, when), coordinates), shape)

    def stated(self) -> dict[str, Any] | None:
        """The arguments that build this SDE again, as plain data; None if any is a callable."""
        if callable(self._drift) or callable(self._noise):
            return None
        return {
            "drift": self._drift,
            "noise": self._noise,
            "domain": self.domain and [vars(axis) for axis in self.domain],
            "calculus": self.calculus,
            "params": self.params,
            "names": self._names,
        }

    def __repr__(self) -> str:
        drift = self._drift[0] if self.dim == 1 and not callable(self._drift) else self._drift
        extras: dict[str, Any] = {
            "domain": self.domain,
            "params": self.params,
            "names": self._names,
        }
        extras |= {"calculus": self.calculus != "ito" and self.calculus}
        shown = "".join(f", {name}={value!r}" for name, value in extras.items() if value)
        return f"SDE({drift!r}, {self._noise!r}{shown})"


def _columns(entries: list[Any], coordinates: list[Array]) -> Array:
    return np.stack(np.broadcast_arrays(*entries, coordinates[0])[:-1], axis=1)


def _shaped(values: Array, shape: tuple[int, ...]) -> Array:
    return np.empty(shape) if 0 in shape else values.reshape(shape)[()]


def _listed(given: Any, label: str, outermost: bool = True) -> Any:
    """A callable as it is; anything else as text and floats, in lists."""
    if isinstance(given, str) or (outermost and callable(given)):
        return given
    if callable(given):
        raise InputError(f"The {label} lists a callable. Give one callable for all of its entries.")
    if isinstance(given, list | tuple) or np.ndim(given):
        return [_listed(entry, label, False) for entry in given]
    return arguments.number(given, label)
