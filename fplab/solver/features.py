"""Jumps, kinks and narrow features of the coefficients, found before a mesh can step over them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.solver import hints
from fplab.solver.axis import Axis
from fplab.solver.needs import Need, stretches
from fplab.solver.survey import Break, Survey, TooRough

#: Points along an axis, in 1D and 2D, and the lines across it in 2D.
_POINTS, _LINES = (8192, 1024), (np.arange(7) + 0.37) / 7
#: The look is repeated once the mesh has shrunk until it holds only this share of those points.
_SHRUNK = 1 / 6


@dataclass
class Features:
    """What is known along one axis."""

    coefficients: Coefficients
    axis: int
    tol: float
    breaks: list[Break] = field(default_factory=list)
    need: Need | None = None
    _seen: tuple[float, float] = (0.0, 0.0)
    _points: Array = field(default_factory=lambda: np.empty(0))

    def look(self, axes: tuple[Axis, ...], times: list[float]) -> bool:
        """Survey the surroundings of a mesh, unless that is done. Says if anything turned up."""
        axis, interval = axes[self.axis], self.coefficients.domain[self.axis]
        if (self.coefficients.polynomial and not interval.periodic) or self._covers(axis):
            return False
        width = axis.upper - axis.lower
        spare = axis.n * (1.0 if axis.uniform else 0.1)
        ends = axis.position(np.array([-spare, axis.n + spare]))
        if len(axis.cores):  # pins take most of the cells, so a tenth more would reach very far
            ends = ends.clip(axis.lower - width, axis.upper + width)
        if interval.periodic:  # one period and a little more, so that the seam is looked at too
            ends = np.clip(ends, interval.lower - width / 16, interval.upper + width / 16)
        else:
            ends = np.clip(ends, interval.lower, interval.upper)
        first, last = axis.index(ends)
        self._seen = float(ends[0]), float(ends[1])
        others = [other.position(_LINES * other.n - 0.5) for other in axes if other is not axis]

        def points(x: Array) -> tuple[list[Array], Array]:
            if interval.periodic:
                x = confinement.wrapped(x[:, None], [interval])[:, 0]
            lines = [x, *(line[:, None] for line in others)][:: 1 - 2 * self.axis]
            return lines, np.reshape(times, (-1, 1, 1))

        def sample(x: Array, lines: Any) -> Array:
            values = self.coefficients.sampled(*points(x), strict=False).reshape(-1, len(x))
            values = values if lines is None else values[lines]
            values[~np.isfinite(values)] = 0
            return values

        def allowed(values: Array, lines: Any) -> Array:
            found = np.abs(values)
            found += typical if lines is None else typical[lines]
            found *= 10 * max(self.tol, 1e-9)
            return found

        def lattice(u: Array) -> Array:
            return axis.position(first + u * (last - first))

        u = (np.arange(_POINTS[len(axes) - 1]) + 0.5) / _POINTS[len(axes) - 1]
        self._points = x = lattice(u)
        values = sample(x, None)
        suspects = hints.places(self.coefficients.parts(*points(x)), x)
        sizes = np.abs(values[:, ::16])
        typical = (
            np.median(sizes, axis=1, keepdims=True)
            + 1e-6 * sizes.mean(axis=1, keepdims=True)
            + 1e-300
        )
        # Hundreds of slight kinks, as in a table, need no clusters: their errors average out.
        for keen in (1e-5, 1.0):
            survey = Survey(sample, allowed, lattice, keen)
            with suppress(TooRough):
                survey.scan(u, values)
                survey.probe(suspects, x, values)
                return self._note(survey, axis)
        raise Unresolved(
            f"Between {'xy'[self.axis]} = {ends[0]:.4g} and {ends[1]:.4g} the coefficients are "
            "noisy, or jump in hundreds of places. Smooth them, or raise tol."
        )

    def _covers(self, axis: Axis) -> bool:
        first, last = self._points.searchsorted((axis.lower, axis.upper)).tolist()
        inside = self._seen[0] <= axis.lower and axis.upper <= self._seen[1]
        return inside and last - first > _SHRUNK * len(self._points)

    def _note(self, survey: Survey, axis: Axis) -> bool:
        interval, known = self.coefficients.domain[self.axis], len(self.breaks)
        for found in survey.breaks:
            cell = np.ptp(
                axis.position(axis.index(np.array([found.position])) + np.array([-0.5, 0.5]))
            )
            near = 1e-5 * cell + 1e-11 * abs(found.position)
            if (
                interval.periodic
                and min(abs(found.position - interval.lower), abs(found.position - interval.upper))
                < near
            ):
                found = found._replace(position=interval.lower)
            elif not interval.lower + near < found.position < interval.upper - near:
                continue
            if all(abs(found.position - old.position) > near for old in self.breaks):
                self.breaks.append(found)
        if survey.stretches:
            need = stretches(*np.array(survey.stretches).T)
            self.need = need.finer(self.need) if self.need else need
        return bool(survey.stretches) or len(self.breaks) > known
