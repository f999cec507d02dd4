"""The law of X at the first time."""

import reprlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, logsumexp

from fplab.base import arguments, quadrature, rejection
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.model import callables, formula
from fplab.model.coefficients import VARIABLES, stacked

#: Points along each axis at which a Density is first looked at, in 1D and in 2D.
SCAN = (2**17, 2**10)
#: Widths must lie between this and its inverse.
_NARROWEST = 1e-150
_MOST_TRIES = 1000


def _point(value: Any, name: str) -> Array:
    point = np.atleast_1d(arguments.reals(value, name)).copy()
    if point.shape not in ((1,), (2,)):
        raise InputError(f"{name} = {reprlib.repr(value)} must be a number in 1D, or [x, y] in 2D.")
    return point


def _rows(value: Any, name: str) -> Array:
    rows = arguments.reals(value, name).copy()
    rows = rows.reshape(-1, 1) if rows.ndim < 2 else rows
    if rows.ndim != 2 or rows.shape[1] not in (1, 2) or not len(rows):
        raise InputError(f"{name} has shape {np.shape(value)}; it must be (n,), (n, 1) or (n, 2).")
    return rows


def _covariances(covs: Any, stds: Any, k: int, dim: int, names: tuple[str, str]) -> Array:
    """(k, d, d) from either argument, given for all components at once or for each."""
    if (covs is None) == (stds is None):
        raise InputError(f"Give exactly one of {names[0]}= and {names[1]}=.")
    name = names[covs is None]
    given = arguments.reals(stds if covs is None else covs, name)
    if covs is not None and given.shape in ((dim, dim), (k, dim, dim)):
        full = np.broadcast_to(given, (k, dim, dim))
    elif given.shape in ((), (k,), (k, 1), (k, dim), (1, dim)):
        if (given <= 0).any():
            raise InputError(f"{name} holds {given.min():g}, but must be above zero. See fp.Point.")
        if not _NARROWEST < given.min() <= given.max() < 1 / _NARROWEST:
            wrong = given.flat[np.abs(np.log(given)).argmax()]
            raise InputError(f"{name} holds {wrong:g}, too extreme to square. Use other units.")
        rows = given.reshape(-1, 1) if given.ndim < 2 else given
        full = np.broadcast_to(rows ** (1 + (covs is None)), (k, dim))[:, :, None] * np.eye(dim)
    else:
        raise InputError(
            f"{name} has shape {given.shape}, which does not fit {k} component(s) in {dim}D. "
            "Give one number, or one entry for each component."
        )
    diagonal = np.einsum("kii->ki", full)
    with np.errstate(all="ignore"):
        correlation = full / np.sqrt(diagonal[:, :, None]) / np.sqrt(diagonal[:, None, :])
    bad = ~(diagonal > 0).all(axis=1)
    if dim == 2:
        upper, lower = correlation[:, 0, 1], correlation[:, 1, 0]
        bad |= ~((np.abs(upper) < 1 - 1e-15) & (np.abs(upper - lower) < 1e-6))
    if bad.any():
        raise InputError(
            f"{name} holds {full[bad][0].tolist()}; it must be symmetric and positive definite."
        )
    return (full + full.transpose(0, 2, 1)) / 2


class Mixture:
    """A mixture of Gaussians. `means` is (k,) in 1D or (k, 2); the weights need not sum to one.

    `stds` is one number, one for each component, or (k, d); `covs` may also hold d × d matrices.

    >>> Mixture([1, 3], [-1, 1], stds=0.1).weights
    array([0.25, 0.75])
    """

    def __init__(self, weights: Any, means: Any, *, covs: Any = None, stds: Any = None) -> None:
        shares, centres = arguments.reals(weights, "weights"), _rows(means, "means")
        if shares.shape != (len(centres),):
            raise InputError(
                f"weights has shape {shares.shape}, but there are {len(centres)} means. "
                "Give one weight for each."
            )
        if shares.min() < 0 or not shares.any():
            raise InputError(f"weights = {reprlib.repr(weights)} must be 0 or more, and not all 0.")
        self.dim, shares = centres.shape[1], np.ldexp(shares, -np.frexp(shares.max())[1])
        self.covs = _covariances(covs, stds, len(shares), self.dim, self._arguments)[shares > 0]
        self.weights, self.means = shares[shares > 0] / shares.sum(), centres[shares > 0]

    _arguments = ("covs", "stds")

    def log_density(self, x: Any) -> Array:
        points, shape, _ = arguments.points(x, self.dim)
        offset = points[:, None, :] - self.means
        squares = np.einsum("nki,kij,nkj->nk", offset, np.linalg.inv(self.covs), offset)
        norm = np.log(self.weights) - np.linalg.slogdet(2 * np.pi * self.covs)[1] / 2
        return logsumexp(norm - squares / 2, axis=1).reshape(shape)[()]

    def density(self, x: Any) -> Array:
        return np.exp(self.log_density(x))

    def sample(self, n: int, *, seed: Any = None) -> Array:
        rng = np.random.default_rng(arguments.seed_of(seed))
        k = rng.choice(len(self.weights), arguments.count(n, "n"), p=self.weights)
        roots = np.linalg.cholesky(self.covs)[k]
        return self.means[k] + np.einsum(
            "nij,nj->ni", roots, rng.standard_normal((len(k), self.dim))
        )

    def __repr__(self) -> str:
        parts = (reprlib.repr(part.tolist()) for part in (self.weights, self.means, self.covs))
        return "Mixture({}, {}, covs={})".format(*parts)


class Gaussian(Mixture):
    """A normal law. `std` is one number or one for each axis; `cov` may also be a matrix.

    >>> Gaussian([0, 1], std=[1, 2]).covs[0].diagonal()
    array([1., 4.])
    """

    _arguments = ("cov", "std")

    def __init__(self, mean: Any, *, cov: Any = None, std: Any = None) -> None:
        cov, std = (
            None if value is None else arguments.reals(value, name)[None]
            for value, name in ((cov, "cov"), (std, "std"))
        )
        super().__init__([1.0], [_point(mean, "mean")], covs=cov, stds=std)

    def __repr__(self) -> str:
        return f"Gaussian({self.means[0].tolist()}, cov={self.covs[0].tolist()})"


class Samples:
    """The empirical law of (n,) or (n, d) points, blurred by a Gaussian of width `bandwidth`.

    >>> Samples([[0, 0], [1, 2]], bandwidth=0.1).dim
    2
    """

    def __init__(self, points: Any, bandwidth: float = 0) -> None:
        self.points = _rows(points, "points")
        self.dim = self.points.shape[1]
        self.bandwidth = arguments.number(bandwidth, "bandwidth")
        if self.bandwidth < 0:
            raise InputError(f"bandwidth = {self.bandwidth:g} must be zero or more.")

    def sample(self, n: int, *, seed: Any = None) -> Array:
        rng = np.random.default_rng(arguments.seed_of(seed))
        x = self.points[rng.integers(len(self.points), size=arguments.count(n, "n"))]
        return x + self.bandwidth * rng.standard_normal(x.shape) if self.bandwidth else x

    def __repr__(self) -> str:
        return f"Samples(<{len(self.points)} points in {self.dim}D>, bandwidth={self.bandwidth:g})"


class Point(Samples):
    """All of the mass at one point: a number in 1D, or [x, y].

    >>> Point(0.5)
    Point([0.5])
    """

    def __init__(self, x: Any) -> None:
        super().__init__([_point(x, "x")])

    def __repr__(self) -> str:
        return f"Point({self.points[0].tolist()})"


class Density:
    """The law proportional to `f` on a box, and zero outside it.

    `f` is a formula in x (and y), or a callable from (n, d) points to (n,). It may jump.

    >>> float(Density("x", 0, 2).density(1.0).round(9))
    0.5
    """

    def __init__(self, f: Any, lower: Any, upper: Any) -> None:
        self.lower, self.upper = _point(lower, "lower"), _point(upper, "upper")
        if self.lower.shape != self.upper.shape or not (self.lower < self.upper).all():
            raise InputError(
                f"lower = {self.lower.tolist()} must be below upper = {self.upper.tolist()} "
                "on every axis."
            )
        self.dim, self.f = len(self.lower), f
        if not callable(f):
            names = {name: name for name in VARIABLES[: self.dim]}
            text = isinstance(f, str)
            tree = formula.parse(f, names, "density") if text else arguments.number(f, "f")
            self._program = formula.Program([tree], list(names))

    def lattice(self, axis: int, share: Array) -> Array:
        """A smooth map from [0, 1] onto one axis of the box, along which f is looked at."""
        return self.lower[axis] + share * (self.upper[axis] - self.lower[axis])

    def height(self, coordinates: list[Array]) -> Array:
        """f itself, on coordinates inside the box that broadcast together."""
        shape = np.broadcast(*coordinates).shape
        if callable(self.f):
            points = stacked(coordinates).reshape(-1, self.dim)
            values = callables.scalars(self.f, "the density", points).reshape(shape)
        else:
            values = np.broadcast_to(self._program(*coordinates)[0], shape)
        if values.size and not (values.min() >= 0 and values.max() < np.inf):
            # Rounding may push a density that vanishes at an edge just below zero.
            bad = ~np.isfinite(values) | (values < -1e-12 * np.abs(values).max())
            if bad.any():
                raise InputError(
                    f"The density is {values[bad][0]:g} at x = "
                    f"{arguments.place(stacked(coordinates)[bad][0])}. It must be finite and "
                    "not negative between lower and upper."
                )
        return np.maximum(values, 0)

    def panels(self, points: int) -> list[Array]:
        """Edges of quadrature panels that hold about so many points along each axis."""
        shares = np.linspace(0, 1, points // quadrature.NODES + 1)
        return [self.lattice(axis, shares) for axis in range(self.dim)]

    @cached_property
    def rule(self) -> quadrature.Rule:
        found = quadrature.rule(
            lambda x: self.height([*x.T]), self.panels(SCAN[self.dim - 1]), 1e-9
        )
        if not found.terms.sum() > 0:
            raise InputError(
                f"{self!r} is zero wherever it was looked at. Put the box on its mass."
            )
        if found.error > 1e-4 * found.terms.sum():
            where = arguments.place(found.points[found.terms.argmax()])
            raise InputError(
                f"{self!r} cannot be integrated near x = {where}. Keep the box off it."
            )
        return found

    def density(self, x: Any) -> Array:
        points, shape, _ = arguments.points(x, self.dim)
        inside = ((points >= self.lower) & (points <= self.upper)).all(axis=1)
        values = np.where(np.isnan(points).any(axis=1), np.nan, 0)
        values[inside] = self.height([*points[inside].T]) / self.rule.terms.sum()
        return values.reshape(shape)[()]

    def sample(self, n: int, *, seed: Any = None) -> Array:
        size, stream = arguments.count(n, "n"), arguments.seed_of(seed)
        return rejection.under(lambda x: self.height([*x.T]), *self._envelope, size, stream)

    @cached_property
    def _envelope(self) -> tuple[list[Array], Array]:
        """The edges of cells, and a height above f in each."""
        points, terms, _ = self.rule  # its points crowd in on every jump and spike

        def quantile(values: Array, shares: Any) -> Array:
            return np.quantile(values, shares, weights=terms, method="inverted_cdf")

        if self.dim == 1:
            edges = [np.unique(points)]
            return edges, rejection.envelope_of(self.height(edges))
        even = np.linspace(1e-12, 1 - 1e-12, SCAN[1] // 2)
        shares = np.union1d(even[1:-1], expit(np.linspace(-16, 16, 128)))
        edges = [np.union1d(self.lattice(k, even), quantile(points[:, k], shares)) for k in (0, 1)]
        envelope = rejection.envelope_of(self.height(list(np.ix_(*edges))))
        # A ridge may pass between corners. The very highest values are those next to a pole.
        heights = self.height([*points.T])
        cells = tuple(np.searchsorted(e[1:-1], x) for e, x in zip(edges, points.T, strict=True))
        np.maximum.at(envelope, cells, 1.25 * np.minimum(heights, quantile(heights, 1 - 1e-6)))
        if (envelope * quadrature.volumes(edges)).sum() > _MOST_TRIES * terms.sum():
            raise Unresolved(
                f"{self!r} is too sharp to draw from: a point would take over {_MOST_TRIES:,} "
                "tries. Smooth it, or give draws of your own as fp.Samples(points)."
            )
        return edges, envelope

    def __repr__(self) -> str:
        return f"Density({self.f!r}, {self.lower.tolist()}, {self.upper.tolist()})"


class Uniform(Density):
    """The uniform law on an interval or a rectangle.

    >>> float(Uniform([0, 0], [1, 4]).density([0.5, 0.5]).round(9))
    0.25
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        super().__init__(1.0, lower, upper)

    def sample(self, n: int, *, seed: Any = None) -> Array:
        rng = np.random.default_rng(arguments.seed_of(seed))
        return rng.uniform(self.lower, self.upper, (arguments.count(n, "n"), self.dim))

    def __repr__(self) -> str:
        return f"Uniform({self.lower.tolist()}, {self.upper.tolist()})"


class Frozen(Density):
    """A SciPy distribution with a density. Its lattice thins out into the tails."""

    #: The box leaves out this much of an unbounded tail.
    _TAIL = 1e-18

    def __init__(self, law: Any) -> None:
        self.law = law
        draws = self.sample(4096, seed=0)
        low, self._centre, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
        self._scale = high - low
        if not (self._scale > 0).all():
            raise InputError(f"{self!r} has no spread. Check its parameters, or use fp.Point.")
        support = law.support() if hasattr(law, "support") else (-np.inf, np.inf)
        f: Callable[[Array], Array] = lambda x: law.pdf(x if x.shape[1] > 1 else x[:, 0])  # noqa: E731
        ends = [
            np.where(
                np.isfinite(end), end, self._centre + sign * self._reach(f, sign) * self._scale
            )
            for end, sign in zip(support, (-1, 1), strict=True)
        ]
        super().__init__(f, *ends)

    def _reach(self, f: Callable[[Array], Array], sign: int) -> float:
        """The multiple of the spread beyond which the mass on one side is negligible."""
        steps, dim = 1.3 ** np.arange(4, 240), len(self._scale)
        rays = np.array([[1.0]] if dim == 1 else [[1, 0], [0, 1], [1, 1], [1, -1]])
        x = self._centre + sign * steps[:, None, None] * rays * self._scale
        with np.errstate(all="ignore"):
            values = f(x.reshape(-1, dim)).reshape(len(steps), -1).max(axis=1)
        heavy = np.flatnonzero(values * steps**dim * self._scale.prod() > self._TAIL)
        return 1.3 * steps[heavy[-1] if len(heavy) else 0]

    def lattice(self, axis: int, share: Array) -> Array:
        centre, scale = self._centre[axis], self._scale[axis]
        low, high = np.arcsinh((np.array([self.lower[axis], self.upper[axis]]) - centre) / scale)
        x = centre + scale * np.sinh(low + share * (high - low))
        return np.select([share <= 0, share >= 1], [self.lower[axis], self.upper[axis]], x)

    def sample(self, n: int, *, seed: Any = None) -> Array:
        rng, n = np.random.default_rng(arguments.seed_of(seed)), arguments.count(n, "n")
        older = hasattr(self.law, "rvs")
        draws = self.law.rvs(size=n, random_state=rng) if older else self.law.sample(n, rng=rng)
        return _rows(np.reshape(draws, (n, -1)), "A draw from the distribution")

    def __repr__(self) -> str:
        if hasattr(self.law, "dist"):
            given = [*map(repr, self.law.args), *(f"{k}={v!r}" for k, v in self.law.kwds.items())]
            return f"scipy.stats.{self.law.dist.name}({', '.join(given)})"
        return type(self.law).__name__


Start: TypeAlias = Mixture | Samples | Density


def as_start(start: Any) -> Start:
    if isinstance(start, Start):
        return start
    if type(start).__name__ == "multivariate_normal_frozen":
        return Gaussian(start.mean, cov=start.cov)
    if getattr(getattr(start, "dist", None), "name", None) == "vonmises":
        from scipy.stats import vonmises_line  # one turn of a pdf that repeats for ever

        turn = vonmises_line(*start.args, **start.kwds)
        return Density(turn.pdf, *turn.support())
    if hasattr(start, "pdf") and (hasattr(start, "rvs") or hasattr(start, "sample")):
        try:
            return Frozen(start)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The SciPy start cannot be used: {error}\nGive one distribution with all of its "
                "parameters, as in scipy.stats.gamma(3), or state its pdf with fp.Density."
            ) from None
    raise InputError(
        f"start = {reprlib.repr(start)} is not a law. Use fp.Point(x), fp.Gaussian, fp.Mixture, "
        "fp.Uniform, fp.Density, fp.Samples(points), or a frozen SciPy distribution with a pdf."
    )
