"""How far a given score is from the true one, at one time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array
from fplab.model import callables
from fplab.model.coefficients import stacked
from fplab.particles.scores import GivenScore
from fplab.solver.solution import Solution

#: The fewest cells on an axis, in 1D and 2D. An error that varies faster would be aliased.
_CELLS = (4096, 128)
#: The most points that a mean takes. Cells with less than their share of the mass are thinned out.
_POINTS = 10_000
#: The step of the curl's differences, in widths of a mode. Less would show float32's rounding.
_STEP = 0.02


def centres(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2


@dataclass(frozen=True)
class Misfit:
    score: Callable[..., Any]
    truth: Solution
    t: float

    @cached_property
    def edges(self) -> list[Array]:
        axes = self.truth.frame(self.t).mesh.axes
        return [axis.divided(max(_CELLS[len(axes) - 1], axis.n)) for axis in axes]

    @cached_property
    def _centres(self) -> list[Array]:
        return list(map(centres, self.edges))

    @cached_property
    def mass(self) -> Array:
        """Of the true law, on the cells."""
        density = self.truth.frame(self.t).on_lines(self._centres).clip(0)
        mass = density.reshape([len(line) for line in self._centres]) * quadrature.volumes(
            self.edges
        )
        return mass / mass.sum()

    @cached_property
    def _rule(self) -> tuple[Array, Array, Array]:
        """Points, their weights, and the true score there."""
        mass = self.mass.ravel()
        least = 1e-9 if len(mass) <= _POINTS else 1 / _POINTS
        kept = np.diff(np.floor(np.minimum(mass / least, 1).cumsum() + 0.5), prepend=0) > 0
        x = stacked(np.ix_(*self._centres)).reshape(-1, self.truth.dim)[kept]
        weights = np.maximum(mass[kept], least)
        return x, weights / weights.sum(), self.truth.extended_score(x, self.t)

    def means(self) -> dict[str, float]:
        """Under the true density."""
        x, weights, s = self._rule
        given = GivenScore(self.score)(x.T, self.t).T
        size, error = (weights @ (v**2).sum(axis=1) for v in (s, given - s))
        with np.errstate(divide="ignore", invalid="ignore"):  # a flat density has no score
            found = {
                "error": error**0.5,
                "relative_error": (error / size) ** 0.5,
                "gain": weights @ (given * s).sum(axis=1) / size,
            }
            if self.truth.dim == 2:
                curl = (weights @ self._curl(x) ** 2) ** 0.5
                found |= {"curl": curl, "relative_curl": curl / size}
        return found

    def density(self, lines: list[Array]) -> Array:
        return self.truth.density(stacked(np.ix_(*lines)), self.t)

    def maps(self, lines: list[Array]) -> dict[str, Array]:
        """On a grid. The errors are NaN where the true score is not known."""
        x = stacked(np.ix_(*lines))
        known = self.truth.trusted(x, self.t)
        found = {"local_error": lambda y: np.linalg.norm(self._excess(y), axis=1)}
        maps = {"density": self.density(lines)}
        for name, f in (found | ({"local_curl": self._curl} if len(lines) == 2 else {})).items():
            maps[name] = np.full(known.shape, np.nan)
            if known.any():
                maps[name][known] = f(x[known])
        return maps

    def _excess(self, x: Array) -> Array:
        given = callables.vectors(self.score, "score", x, self.t)
        return given - self.truth.extended_score(x, self.t)

    def _curl(self, x: Array) -> Array:
        """The true score has none, so taking it off first only lowers the differences' error."""
        points, weights, s = self._rule
        variances = weights @ (points - weights @ points) ** 2
        widths, slopes = np.maximum(weights @ s**2, 1 / variances) ** -0.5, []
        for k, (width, axis) in enumerate(zip(widths, self.truth.domain, strict=True)):
            room = np.minimum(x[:, k] - axis.lower, axis.upper - x[:, k]) / 2
            h = np.minimum(_STEP * width, room)
            step = np.outer(h, np.eye(2)[k])
            slopes.append((self._excess(x + step) - self._excess(x - step))[:, 1 - k] / (2 * h))
        return slopes[0] - slopes[1]
