"""What the flow or the reverse SDE yields on a given score: by `law`, or else by particles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array
from fplab.base.errors import Diverged, InputError, Unresolved
from fplab.checks.basins import Basins
from fplab.checks.compare import DISTANCES, compare
from fplab.checks.law import computed
from fplab.checks.laws import shapes
from fplab.checks.laws.chain import Effort
from fplab.checks.laws.pacing import paced
from fplab.checks.misfit import centres
from fplab.model.coefficients import stacked
from fplab.particles import survival
from fplab.particles.plan import Plan
from fplab.particles.sample import sample
from fplab.particles.samplers import EulerMaruyama, ProbabilityFlow
from fplab.solver.solution import Solution

#: The L1 error that a law aims at, and the most that it may have, in 1D and 2D. Less is slower.
_EFFORT = (Effort(3e-4, 0.02, 0.3), Effort(3e-3, 0.04, 0.3))
#: A law may evaluate the score at so many points: about as many as the particles would.
_EVALUATIONS = 3e7
_PARTICLES = 30_000
#: The parts into which the particles' steps are cut. Half as many give the error of the steps.
_PARTS = {"flow": 2, "sde": 16}
_NAMES = [f"{name}{end}" for name in DISTANCES for end in ("", "_floor")]


@dataclass(frozen=True, eq=False)
class Yield:
    #: The distances from the truth with their floors, and `weight_error`.
    figures: dict[str, float]
    weights: Array
    #: On the grid.
    density: Array
    #: How it was found, or why it was not.
    method: str


@dataclass(frozen=True, eq=False)
class Reversal:
    score: Callable[..., Any]
    truth: Solution
    cutoff: float
    start: Any
    seed: int
    basins: Basins
    #: Those of the grid's cells.
    edges: list[Array]

    def by(self, limit: str) -> Yield:
        """`limit` is "flow" or "sde"."""
        times = np.array([self.truth.t1, self.cutoff])
        try:
            survival.check_comparable(survival.condition(self.truth, times), self.cutoff)
        except InputError:
            return self._unknown("walls absorb, so a reverse run has another law than the truth")
        try:
            return self._by_law(limit)
        except (Diverged, Unresolved):
            pass  # a law needs a score that is smooth, and finite also where hardly a particle goes
        try:
            return self._by_particles(limit, paced(Plan(self.truth, EulerMaruyama(1), times, None)))
        except Diverged as error:
            return self._unknown(str(error))

    def _by_law(self, limit: str) -> Yield:
        spent = 0

        def rationed(x: Array, t: float) -> Any:
            nonlocal spent
            if (spent := spent + len(x)) > _EVALUATIONS:
                raise Unresolved("The score is too rough for a law.")
            return self.score(x, t)

        effort = _EFFORT[self.truth.dim - 1]
        law = computed(
            self.truth, limit, effort, cutoff=self.cutoff, score=rationed, start=self.start
        )
        found = compare(law, self.truth)
        figures = {name: float(found[name]) for name in _NAMES} | {
            "weight_error": float(found["tv_floor"])
        }
        density = law.density(stacked(np.ix_(*map(centres, self.edges))))
        return Yield(
            figures, self.basins.weights(law.cells), density, f"law, L1 error {law.error:.1g}"
        )

    def _by_particles(self, limit: str, coarsest: Array) -> Yield:
        runs = []
        for parts in (_PARTS[limit] // 2, _PARTS[limit]):
            times = shapes.divided(coarsest, parts)[::-1]
            steps = len(times) - 1
            flow, sde = (
                ProbabilityFlow(steps, "rk4", schedule=times),
                EulerMaruyama(steps, schedule=times),
            )
            options = {"score": self.score, "start": self.start, "seed": self.seed}
            x = sample(self.truth, flow if limit == "flow" else sde, _PARTICLES, **options)
            runs.append((compare(x, self.truth), self.basins.shares(x.values)))
        (rough, rough_weights), (found, weights) = runs
        figures = {name: float(found[name]) for name in _NAMES}
        for name in DISTANCES:
            figures[f"{name}_floor"] += abs(figures[name] - float(rough[name]))
        # Two standard errors of a share of one half, and the error of the steps.
        figures["weight_error"] = len(x) ** -0.5 + np.abs(weights - rough_weights).max()
        density = np.histogramdd(x.values, self.edges)[0] / len(x) / quadrature.volumes(self.edges)
        return Yield(figures, weights, density, f"{len(x):,} particles, {steps:,} steps")

    def _unknown(self, why: str) -> Yield:
        figures = dict.fromkeys([*_NAMES, "weight_error"], np.nan)
        density = np.full([len(line) - 1 for line in self.edges], np.nan)
        return Yield(figures, np.full(len(self.basins.peaks), np.nan), density, f"not found: {why}")
