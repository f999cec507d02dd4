"""Where particles begin: draws from a law, or the user's own points."""

from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import confinement
from fplab.model.catalogue import Schedule
from fplab.model.domain import Interval
from fplab.model.starts import Start, as_start
from fplab.particles.streams import sequence
from fplab.solver.solution import Solution


def seed_for(seed: int, purpose: int) -> int:
    """A seed for the first draw, which shares no stream with the steps or with `seed` itself."""
    return int(sequence(seed, purpose, 0).generate_state(1, np.uint64)[0])


def named(start: Any, truth: Solution, t: float) -> Any:
    """`start`, with the word "prior" replaced by the SDE's usual Gaussian at time t."""
    if not isinstance(start, str):
        return start
    arguments.choice(start, "start", ("prior",))
    if not isinstance(truth.sde, Schedule):
        raise InputError(
            f'start="prior" needs an SDE of the catalogue, such as fp.vp(), but {truth.sde!r} has '
            "no usual prior. Give the law itself, as in start=fp.Gaussian(0, std=1)."
        )
    return truth.sde.prior(t, truth.dim)


def checked(start: Any, n: int) -> tuple[Start | Array, int]:
    """A law or (n, d) points, and d."""
    if not (isinstance(start, list | tuple) or hasattr(start, "__array__")):
        law = as_start(start)
        return law, law.dim
    points = arguments.reals(start, "start")
    if points.shape not in ((n,), (n, 1), (n, 2)):
        raise InputError(
            f"start has shape {points.shape}, but must hold the n = {n} particles as (n, d). "
            "For one point use fp.Point(x), and to draw from points use fp.Samples(points)."
        )
    return points.reshape(n, -1), points.size // n


def points(start: Start | Array, domain: tuple[Interval, ...], n: int, seed: int) -> Array:
    if not isinstance(start, np.ndarray):
        return confinement.draw(start, domain, n, seed)
    if (outside := ~confinement.within(start, domain)).any():
        raise InputError(
            f"start holds x = {arguments.place(start[outside][0])}, which is beyond a wall. "
            "Every particle must begin inside the domain: drop or move those that do not."
        )
    return start


def described(start: Start | Array) -> str:
    return f"<{len(start)} given points>" if isinstance(start, np.ndarray) else repr(start)
