"""The corrector alone, at one time."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Progress
from fplab.base.errors import InputError
from fplab.particles import driver, origins, results, stability
from fplab.particles.driver import Block
from fplab.particles.dynamics import ReverseField
from fplab.particles.scores import GridScore
from fplab.particles.steps import Corrector
from fplab.particles.walls import Walls
from fplab.solver.export import provenance
from fplab.solver.solution import Solution, solved

#: Keeps a seed's streams here apart from its streams in `sample` and `simulate`.
_PURPOSE = 3
#: Steps between reports of progress, at which the threads wait for each other.
_STEPS = 64
#: Particles have blown up this many grid widths away.
_FAR = 20.0


def langevin(
    truth: Solution,
    t: float | None,
    steps: int,
    n: int,
    *,
    eta: float | None = None,
    seed: Any = None,
    progress: Progress | None = None,
) -> xr.DataArray:
    """n particles after `steps` steps Y + η s(Y, t) + √(2η) ξ, over (particle, axis).

    They begin as exact draws from the density at forward time t. Any η leaves a bias: on N(0, c)
    the variance settles at c / (1 − η/(2c)). Raises `Diverged` if η is twice the variance of the
    narrowest mode, or more.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=1)  # the variance is 2 at t = 1
    >>> round(float(langevin(truth, 1, 50, 100_000, eta=2, seed=0).var()), 1)
    4.0
    """
    frame = solved(truth).living(t)
    t, report = (
        0.0 if t is None else arguments.number(t, "t"),
        driver.reporter(progress, "langevin"),
    )
    steps, n, seed = (
        arguments.count(steps, "steps"),
        arguments.count(n, "n"),
        arguments.seed_of(seed),
    )
    if eta is None:
        raise InputError(
            "langevin needs eta=, its step. A tenth of the variance of the narrowest mode is a "
            "fair choice."
        )
    step = Corrector(t, arguments.positive(eta, "eta"))
    points, times = truth.sample(n, t, origins.seed_for(seed, _PURPOSE)), np.array([t])
    coefficients, table = truth.sde.coefficients(truth.dim), {t: truth.score_field(t)}
    walls, counted = Walls(coefficients, points, times), []
    stability.check_corrector(
        step, frame, ReverseField(coefficients, GridScore(table), walls.confine)
    )

    def advance(count: int, block: Block) -> None:
        counted.append(score := GridScore(table))
        field = ReverseField(coefficients, score, walls.confine)
        for _ in range(count):
            block.y = walls.reverse(block.y, step(field, block.y), block.stream)
        if not stability.remoteness(block.y, [frame]) <= _FAR:
            raise stability.blown_up(block.y, t, f"Use a smaller eta than {step.eta:g}.")

    blocks = driver.split(walls.confine(points.T.copy()).T, seed, _PURPOSE)
    batches = (
        (partial(advance, min(_STEPS, steps - k)), min((k + _STEPS) / steps, 1.0))
        for k in range(0, steps, _STEPS)
    )
    driver.drive(blocks, batches, report)
    attrs = provenance(truth) | {
        "sampler": f"langevin(steps={steps}, eta={step.eta:g})",
        "steps": steps,
        "strayed": sum(s.strays for s in counted) / (steps * n),
    }
    values = np.concatenate([block.y for block in blocks], axis=1).T[None]
    return results.labelled(np.ascontiguousarray(values), times, False, truth.names, seed, attrs)
