"""The forward SDE, by Euler–Maruyama steps."""

import reprlib
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array, Progress
from fplab.base.errors import InputError
from fplab.model.coefficients import Coefficients
from fplab.model.sde import SDE
from fplab.particles import driver, origins, results, schedules, stability
from fplab.particles.driver import Block, Recorder
from fplab.particles.stability import Swing
from fplab.particles.steps import forward
from fplab.particles.walls import Walls
from fplab.solver.outflow import WALLS
from fplab.version import __version__

#: Keeps a seed's streams here apart from its streams in `sample`.
_PURPOSE = 2
#: Steps between reports of progress, at which the threads wait for each other.
_STEPS = 64


def simulate(
    sde: SDE,
    start: Any,
    t: Any,
    steps: int,
    n: int,
    *,
    seed: Any = None,
    keep: Any = None,
    progress: Progress | None = None,
) -> xr.DataArray:
    """n particles after `steps` equal steps of the SDE, over (particle, axis).

    `start` is a law or (n, d) points, and `t` an end time or a pair (t0, t1). With `keep`, a list
    of times, the result is over (time, particle, axis); a time inside a step splits that step.
    An absorbed particle is NaN from then on, and the coordinates `exit_time` and `exit_wall` say
    when and where it left. Raises `Diverged` if the particles blow up.

    >>> import fplab as fp
    >>> x = simulate(fp.SDE("-x", 1), fp.Point(3), t=1, steps=200, n=10_000, seed=0)
    >>> x.shape, round(float(x.mean()), 1)
    ((10000, 1), 1.1)
    """
    if not isinstance(sde, SDE):
        raise InputError(f"sde = {reprlib.repr(sde)} must be an fp.SDE, such as fp.SDE('-x', 1).")
    (t0, t1), steps = arguments.span(t), arguments.count(steps, "steps")
    n, seed = arguments.count(n, "n"), arguments.seed_of(seed)
    report = driver.reporter(progress, "simulate")
    times = schedules.distinct(np.linspace(t0, t1, steps + 1))
    asked, exact = schedules.kept(keep, times)
    times = np.union1d(times, exact)
    start, dim = origins.checked(start, n)
    coefficients, names = sde.coefficients(dim), sde.names(dim)
    points = origins.points(start, coefficients.domain, n, origins.seed_for(seed, _PURPOSE))
    walls = Walls(coefficients, points, times)
    points = walls.confine(points.T.copy()).T
    exits = (np.full(n, np.nan), np.full(n, -1, np.int8)) if walls.absorbing else None
    run = _Run(coefficients, walls, Recorder(exact, t0, points), exits, steps)
    last = len(times) - 1
    batches = (
        (partial(run.advance, times[k : k + _STEPS + 1].tolist()), min((k + _STEPS) / last, 1.0))
        for k in range(0, last, _STEPS)
    )
    blocks = driver.split(points, seed, _PURPOSE)
    driver.drive([(block, Swing()) for block in blocks], batches, report)
    attrs = {"sde": repr(sde), "start": origins.described(start), "t0": t0, "t1": t1}
    attrs |= {"sampler": f"simulate(steps={steps})", "steps": steps, "fplab_version": __version__}
    found = results.labelled(run.recorder.values, asked, keep is not None, names, seed, attrs)
    if exits is None:
        return found
    labels = np.array([*WALLS, ""])
    return found.assign_coords(
        exit_time=("particle", exits[0]), exit_wall=("particle", labels[exits[1]])
    )


@dataclass(frozen=True)
class _Run:
    coefficients: Coefficients
    walls: Walls
    recorder: Recorder
    #: When each particle left, and through which wall.
    exits: tuple[Array, Array] | None
    steps: int

    def advance(self, times: list[float], watched: tuple[Block, Swing]) -> None:
        block, swing = watched
        for t, end in pairwise(times):
            if not block.y.size:
                return
            move = forward(self.coefficients, block.y, t, end - t)
            swing.note(block.y, move)
            if swing.unstable:
                raise self._failure(block.y, t)
            y, gone = self.walls.forward(block.y, move, block.stream)
            if not np.isfinite(y.sum()):
                raise self._failure(block.y, t)
            block.y = y
            if self.exits and gone and len(gone.who):
                if isinstance(block.rows, slice):
                    block.rows = np.arange(block.rows.start, block.rows.stop)
                rows = block.rows[gone.who]
                self.exits[0][rows], self.exits[1][rows] = t + gone.share * (end - t), gone.wall
                stay = np.delete(np.arange(len(block.rows)), gone.who)
                block.rows, block.y = block.rows[stay], y.take(stay, axis=1)
                swing.keep(stay)
            self.recorder.note(block, end)

    def _failure(self, x: Array, t: float) -> Exception:
        """Why the step from x failed."""
        if np.abs(x).max() < 1e30:  # no blow-up so far, so a coefficient may be to blame
            self.coefficients.sampled(list(x), t)
        advice = f"Take more than {self.steps} steps, unless the SDE itself explodes."
        return stability.blown_up(x, t, advice)
