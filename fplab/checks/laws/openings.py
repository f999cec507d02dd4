"""A user's start, or the data themselves, in the forms that laws are computed from."""

from typing import Any

import numpy as np

from fplab.base.errors import InputError, Unresolved
from fplab.checks.laws import spectrum
from fplab.checks.laws.lattice import Source
from fplab.checks.laws.shapes import Atoms, Gridded, Shape, Stated
from fplab.model import confinement
from fplab.model.domain import OPEN, PERIODIC
from fplab.model.starts import Mixture, Samples, Start, as_start
from fplab.particles import origins
from fplab.solver.solution import Solution


def stated(start: Any, truth: Solution, t: float) -> Start | None:
    """The checked `start` of a run from time t. Points stand for their empirical law."""
    if start is None:
        return None
    start = origins.named(start, truth, t)
    if isinstance(start, list | tuple) or hasattr(start, "__array__"):
        start = Samples(start)
    start = as_start(start)
    if start.dim != truth.dim:
        raise InputError(f"start is {start.dim}D, but must be {truth.dim}D like the solution.")
    confinement.check(start, truth.domain)
    return start


def source(start: Start | None, truth: Solution, t: float) -> tuple[Source, float]:
    """The law at time t, and the width of a Gaussian by which it is still to be blurred."""
    free = all(end in (OPEN, PERIODIC) for axis in truth.domain for end in axis.ends)
    if start is None:
        frame = truth.living(t)
        if free and all(axis.uniform for axis in frame.mesh.axes):
            return spectrum.of_frame(frame, truth.domain), 0.0
        return Gridded(frame), 0.0
    if free and isinstance(start, Samples):
        return Atoms(start.points), start.bandwidth
    return _shape(start, truth), 0.0


def _shape(start: Start, truth: Solution) -> Shape | Atoms:
    if not isinstance(start, Samples):
        return Stated(start, truth.domain)
    if start.bandwidth:
        modes = Mixture(np.ones(len(start.points)), start.points, stds=start.bandwidth)
        return Stated(modes, truth.domain)
    inside = start.points[confinement.within(start.points, truth.domain)]
    return Atoms(confinement.wrapped(inside, truth.domain))


def known(truth: Solution, t: float) -> Shape | Atoms:
    """The true law at a solved time, or at t0, where it may be singular."""
    if t != truth.t0 or truth.t_min == truth.t0:
        return Gridded(truth.living(t))
    if isinstance(truth.start, str):
        raise InputError(
            f"The law at t0 = {t:g} is {truth.start}, which is singular and is not kept in a "
            "saved solution. Use the result of fp.solve itself."
        )
    shape = _shape(truth.start, truth)
    if isinstance(shape, Stated):
        for axis, line in zip(truth.domain, shape.edges, strict=True):
            if axis.periodic and (line[0] < axis.lower or line[-1] > axis.upper):
                raise Unresolved(
                    f"{truth.start!r} is singular and wraps round a periodic axis, so distances "
                    "to it cannot be measured. Shift the period so that it holds the start."
                )
    return shape
