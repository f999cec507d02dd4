"""Reverse-time sampling, from the last solved time down to a cutoff."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array, Progress
from fplab.base.errors import InputError
from fplab.particles import driver, origins, results, samplers, schedules, stability
from fplab.particles.driver import Block, Recorder
from fplab.particles.plan import Plan, check
from fplab.particles.samplers import Sampler
from fplab.particles.scores import GridScore
from fplab.particles.steps import Step
from fplab.particles.walls import Walls
from fplab.solver.score_field import ScoreField
from fplab.solver.solution import Solution

#: Keeps a seed's streams here apart from its streams in `simulate`.
_PURPOSE = 1
#: The most steps, and grid nodes in all, that are tabulated at once: memory against waiting.
_STEPS, _NODES = 32, 2**20
#: Particles have blown up this many grid widths away. A user's score may aim elsewhere, so it is
#: given more room.
_FAR, _FAR_IF_GIVEN = 20.0, 1000.0


def sample(
    truth: Solution,
    sampler: Sampler,
    n: int,
    *,
    cutoff: float | None = None,
    seed: Any = None,
    score: Callable[..., Any] | None = None,
    start: Any = None,
    keep: Any = None,
    progress: Progress | None = None,
) -> xr.DataArray:
    """n particles, run by `sampler` from `truth.t1` down to `cutoff`, over (particle, axis).

    All times are forward times. `cutoff` is by default t0 + 1e-3 (t1 − t0). `score`, a function
    f(x, t) of (n, d) points, replaces the grid's. `start`, a law, (n, d) points or "prior",
    replaces the true law at t1. With `keep`, a list of times, the result is over
    (time, particle, axis).
    Raises `Diverged` if the particles blow up, or if eta is too large for the narrowest mode.

    If a wall absorbs, the result is X at the cutoff given survival until t1. That is not the law
    of `truth.sample` at the cutoff, which is given survival until the cutoff only.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), t=1)
    >>> x = sample(truth, fp.PredictorCorrector(200, eta=1e-3), 10_000, seed=0)
    >>> x.shape, float(x.time), round(float(x.mean()), 1)
    ((10000, 1), 0.001, 2.0)
    """
    check(truth, score)
    sampler = samplers.checked(sampler)
    n, seed = arguments.count(n, "n"), arguments.seed_of(seed)
    report = driver.reporter(progress, "sample")
    times = schedules.falling(sampler.schedule, sampler.steps, truth, cutoff)
    asked, exact = schedules.kept(keep, times)
    plan = Plan(truth, sampler, times, score)
    attrs = plan.attributes()
    first, origin = float(times[0]), "the true law"
    if start is None:
        points = truth.sample(n, first, origins.seed_for(seed, _PURPOSE))
    else:
        start, dim = origins.checked(origins.named(start, truth, first), n)
        if dim != truth.dim:
            raise InputError(f"start is {dim}D, but must be {truth.dim}D like the solution.")
        points = origins.points(start, truth.domain, n, origins.seed_for(seed, _PURPOSE))
        origin = origins.described(start)
    walls = Walls(truth.sde.coefficients(truth.dim), points, times)
    points = walls.confine(points.T.copy()).T
    # A start far outside the grid may rightly end as far outside it.
    head_start = max(1.0, stability.remoteness(points.T, [truth.frame(first)]))
    far = head_start * (_FAR if score is None else _FAR_IF_GIVEN)
    run = _Run(plan, walls, Recorder(exact, first, points), far)
    blocks = driver.split(points, seed, _PURPOSE)
    driver.drive(blocks, run.batches(), report, threaded=score is None)
    attrs |= {"terminal": origin, "strayed": run.strays / run.calls if score is None else np.nan}
    return results.labelled(run.recorder.values, asked, keep is not None, truth.names, seed, attrs)


class _Leg(NamedTuple):
    t: float
    end: float
    steps: list[Step]
    #: A shortened step to a kept time. It moves a copy, so that `keep` never changes the run.
    aside: bool


@dataclass
class _Run:
    plan: Plan
    walls: Walls
    recorder: Recorder
    far: float
    calls: int = 0
    strays: int = 0
    _scores: list[GridScore] = field(default_factory=list)

    def batches(self) -> Iterator[tuple[Callable[[Block], None], float]]:
        truth, times = self.plan.truth, self.plan.times
        total, kept = len(times) - 1, np.sort(list(self.recorder.slots))[::-1]
        # Modes are mostly narrowest at the end, so a look there first makes a refusal quick.
        self._prepare(self._legs(total - 1, kept[:0]))
        largest = max(slab.mesh.size for slab in truth.record.history.slabs)
        size, legs = min(max(_NODES // largest, 1), _STEPS), []
        for k in range(total):
            for leg in self._legs(k, kept):
                legs.append(leg)
                if len(legs) == size or leg.end == times[-1]:
                    yield partial(self._advance, legs, self._prepare(legs)), (k + 1) / total
                    self.calls += sum(score.calls for score in self._scores)
                    self.strays += sum(score.strays for score in self._scores)
                    legs, self._scores = [], []

    def _legs(self, k: int, kept: Array) -> list[_Leg]:
        t, end = self.plan.times[k : k + 2].tolist()
        stops = [*kept[(kept < t) & (kept > end)].tolist(), end]
        return [_Leg(t, stop, self.plan.steps(k, stop), stop != end) for stop in stops]

    def _prepare(self, legs: list[_Leg]) -> dict[float, ScoreField]:
        return self.plan.tables([step for leg in legs for step in leg.steps], self.walls.confine)

    def _advance(self, legs: list[_Leg], fields: dict[float, ScoreField], block: Block) -> None:
        self._scores.append(counted := GridScore(fields))
        reverse = self.plan.field(counted, self.walls.confine)
        for leg in legs:
            moved = replace(block, stream=block.stream.copy()) if leg.aside else block
            for step in leg.steps:
                moved.y = self.walls.reverse(moved.y, step(reverse, moved.y), moved.stream)
            if leg.end in self.recorder.slots or leg.end == self.plan.times[-1]:
                # Noise from a long step may well exceed the width at its end, so both ends count.
                frames = [self.plan.truth.frame(t) for t in (leg.t, leg.end)]
                if not stability.remoteness(moved.y, frames) <= self.far:
                    raise self.plan.blown_up(moved.y, leg.end)
                self.recorder.note(moved, leg.end)
        if not np.isfinite(block.y).all():
            raise self.plan.blown_up(block.y, legs[-1].end)
