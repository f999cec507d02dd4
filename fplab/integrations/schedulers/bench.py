"""The true law at every noise level, and the errors of one run against it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from fplab.base.arguments import Array
from fplab.checks import distances
from fplab.checks.cells import cells_at, tally
from fplab.checks.refinement import HEAD
from fplab.checks.subject import Failure
from fplab.integrations.schedulers.kinds import Mix
from fplab.integrations.schedulers.loop import Loop, Outcome, Path
from fplab.model.catalogue import edm
from fplab.particles.sample import sample
from fplab.particles.samplers import ProbabilityFlow
from fplab.solver.score_field import ScoreField
from fplab.solver.solution import Solution
from fplab.solver.solve import solve

#: Above this noise level the data do not show. A higher one would take longer to solve.
_TOP = 1e5
#: Points for the distances that need no run: their noise is under half that of a run.
_POINTS = 2**18
#: The score is kept at so many levels, in 1D and 2D. Each takes a few copies of the grid.
_KEPT = (2048, 2)
#: A prior this close to the true law is not worth a second run.
_SAME = 1e-3
#: Runge–Kutta steps for each halving of the noise, which finish a run to about 1e-5 in KS.
_PER_HALVING = 4


class Errors(NamedTuple):
    """Kolmogorov distances, at one count of steps."""

    #: From the true first law to the last noise level, against the true law there.
    own: float = np.nan
    #: Of exact draws at the last level after one Euler step to the end, from the data.
    last_level: float = np.nan
    #: Of the prior, from the true law at the first level.
    prior: float = np.nan
    #: Of the output from the data, starting from the prior as a pipeline does.
    total: float = np.nan
    #: What the last step adds beyond anything that its noise level explains.
    last_step: float = np.nan
    #: The mean of `own` and `total` for exact draws.
    floor: float = np.nan
    last_sigma: float = np.nan


@dataclass(frozen=True)
class Bench:
    #: Under `edm`, so that its time is the noise level.
    truth: Solution
    #: The lowest last level of any run, to which all are finished.
    lowest: float

    @cached_property
    def _mean(self) -> Array:
        return np.array([self.truth.expect(name, self.truth.t_min) for name in self.truth.names])

    @cached_property
    def _field(self) -> Callable[[float], ScoreField]:
        """Runs with fewer steps visit some of the same levels."""
        return lru_cache(_KEPT[self.truth.dim - 1])(self.truth.score_field)

    def denoise(self, x: Array, mix: Mix) -> tuple[Array, Array]:
        """Tweedie's formula."""
        if mix.level > self.truth.t1:
            data = np.broadcast_to(self._mean, x.shape)
            return data, (x - mix.alpha * data) / mix.sigma
        y = x / mix.alpha
        noise = -mix.level * self._field(self._solved(mix.level))(y.T)[0].T
        return y - mix.level * noise, noise

    def _solved(self, level: float) -> float:
        return min(max(level, self.truth.t_min), self.truth.t1)

    def _exact(self, n: int, mix: Mix, seed: int) -> Array:
        rng = np.random.default_rng([seed, 1])
        data = self.truth.sample(n, self.truth.t_min, seed=rng)
        rest = max(mix.sigma**2 - (mix.alpha * self.truth.t_min) ** 2, 0) ** 0.5
        return mix.alpha * data + rest * rng.standard_normal(data.shape)

    def _ks(self, y: Array, level: float) -> tuple[float, float]:
        cells = cells_at(self.truth, self._solved(level))
        found = distances.along_lines(cells, tally(cells, y), len(y))
        return float(found["ks"]), float(found["ks_floor"])

    def run(self, loop: Loop, steps: int, n: int, seed: int, prior: float | None = None) -> Outcome:
        """From the true law, or from a Gaussian with the standard deviation `prior`."""

        def begin(mix: Mix) -> Array:
            mix = mix if prior is None else Mix(0, prior)
            # The first particles start alike in every run, which shows the order of an ODE solver.
            return np.r_[self._exact(HEAD, mix, 0), self._exact(n - HEAD, mix, seed + 1)]

        found = loop.run(steps, begin, self.denoise, seed)
        if lost := int((~np.isfinite(found.output + found.last).all(axis=1)).sum()):
            raise Failure(f"returned NaN or infinity for {lost:,} of {n:,} particles")
        return found

    def finished(self, found: Outcome) -> Array:
        """The network's last input, carried on to `lowest` by the true flow.

        The last level moves with the number of steps. This brings all runs to one law without
        adding to their error, or hiding any.
        """
        mix = found.path.mixes[-1]
        y, level = found.last / mix.alpha, self._solved(mix.level)
        if level < 1.001 * self.lowest:
            return y
        steps = int(np.ceil(_PER_HALVING * np.log2(level / self.lowest)))
        flow = ProbabilityFlow(steps, "rk4", schedule=np.geomspace(level, self.lowest, steps + 1))
        return sample(self.truth, flow, len(y), start=y, seed=0).values

    def errors(self, loop: Loop, steps: int, true: Outcome, seed: int) -> Errors:
        """From a run that began at the true law."""
        path, last, n = true.path, true.path.mixes[-1], len(true.last)
        own, floor = self._ks(true.last / last.alpha, last.level)
        prior, x = self._prior(path), self._exact(_POINTS, last, seed + 2)
        data, noise = self.denoise(x, last)
        ends = path.end.alpha * data + path.end.sigma * noise, x, true.output
        last_level, undone, total = (self._ks(y, 0)[0] for y in ends)
        # A last step may do anything between removing all the noise and none.
        last_step = max(total - own - max(last_level, undone), 0)
        if prior > _SAME:
            total = self._ks(self.run(loop, steps, n, seed, path.prior).output, 0)[0]
        return Errors(own, last_level, prior, total, last_step, floor, last.level)

    def _prior(self, path: Path) -> float:
        first = path.mixes[0]
        # Evenly spread points have next to no noise.
        even = qmc.Sobol(self.truth.dim, seed=0).random(_POINTS // 4)
        level = self._solved(first.level)
        return self._ks(special.ndtri(even) * path.prior / first.sigma * level, level)[0]


def bench_for(start: Any, lowest: float) -> Bench:
    # Data with jumps or atoms are only resolved with some noise on them.
    return Bench(solve(edm(), start, _TOP, t_min=lowest / 10), lowest)
