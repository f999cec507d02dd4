"""One pass from the first time to the last, slab by slab, with the shadow close behind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.solver import inspection, series
from fplab.solver.budget import Budget
from fplab.solver.history import Frame, Slab, at_rest
from fplab.solver.layout import Layout
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need
from fplab.solver.opening import Opening
from fplab.solver.planning import SLACK, Showing
from fplab.solver.stepping import evolve
from fplab.solver.targets import Targets
from fplab.solver.window import Window, open_window

#: Terms of the series in time, in 1D and 2D. More allow longer slabs, which saves planning in 1D
#: but keeps a fine mesh for longer in 2D.
TERMS = (21, 16)
_TRIES = 24
#: A slab whose mesh gives out is cut short, not repeated, if it got at least this far.
_WORTH_KEEPING = 0.2


@dataclass(frozen=True)
class Job:
    """What one pass works with."""

    coefficients: Coefficients
    span: tuple[float, float]
    layout: Layout
    targets: Targets
    budget: Budget


class Leg(NamedTuple):
    """An accepted slab, and how to repeat it. A rough one only means something at its end."""

    slab: Slab
    window: Window
    end: Frame
    rough: bool


class _Trial(NamedTuple):
    window: Window
    frames: Array
    terms: Array
    showings: list[Showing]
    haste: float
    #: The length that would have just met the target for the series in time.
    ideal: float

    @property
    def sound(self) -> bool:
        return all(showing.worst.max() <= SLACK for showing in self.showings)


def march(job: Job, opening: Opening) -> Iterator[Leg]:
    t, t1 = job.span
    source, needs, length, rough = opening.on, opening.needs, opening.length, opening.rough
    mesh, ideal = None, None
    while t < t1:
        mesh, trial = _slab(job, source, needs, mesh, t, length, rough)
        window = trial.window
        end = Frame(at_rest(mesh, window.length), trial.frames[-1].copy())
        yield Leg(Slab(t, window.t1, mesh, trial.terms), window, end, rough)
        t, source = window.t1, end.on
        # While a density spreads, each slab can be a steady factor longer than the last.
        trend = min(max(trial.ideal / ideal, 0.7), 3.0) if ideal else 1.5
        length = window.length if rough else min(0.85 * trial.ideal * trend, 5 * window.length)
        if t < t1:
            length = _share_of(t1 - t, length)
            needs = [s.onward(window.length, length, t1 - t) for s in trial.showings]
        ideal, rough = None if rough else trial.ideal, False


def _share_of(left: float, length: float) -> float:
    """A length that leaves no sliver at the end."""
    return left if 1.1 * length > left else min(length, 0.6 * left)


def _slab(
    job: Job,
    source: Callable[[Mesh], Array],
    needs: list[Need],
    mesh: Mesh | None,
    t: float,
    length: float,
    rough: bool,
) -> tuple[Mesh, _Trial]:
    targets, t1 = job.targets, job.span[1]
    for _ in range(_TRIES):
        mesh = job.layout.mesh(needs, mesh, t, length)
        end = t1 if length >= (t1 - t) * (1 - 1e-9) else t + length
        window, values = open_window(job.coefficients, mesh, t, end, job.span, targets.coefficients)
        count = TERMS[mesh.dim - 1]
        frames, damped = evolve(
            mesh, window, values, source(mesh), count, targets, job.budget, rough
        )
        trial = _judge(job, mesh, window, frames, damped, rough)
        if not (trial.sound or rough) and trial.haste <= SLACK:
            trial = _cut_short(job, mesh, trial, damped)
        if trial.sound and trial.haste <= SLACK:
            return mesh, trial
        if not trial.sound:
            needs = [
                showing.again(need) for showing, need in zip(trial.showings, needs, strict=True)
            ]
        if trial.haste > SLACK:
            length = max(0.85 * trial.ideal, (0.15 if trial.sound else 0.4) * window.length)
    raise Unresolved(job.layout.stuck(mesh, trial.showings, t))  # type: ignore[arg-type]


def _show(
    job: Job, mesh: Mesh, frames: Array, damped: tuple[bool, bool]
) -> tuple[list[Showing], Array]:
    scales = inspection.levels(frames, mesh.volumes)
    profiles = inspection.profiles(mesh, frames, scales, job.targets, damped)
    return job.layout.showings(mesh, profiles), scales


def _judge(
    job: Job, mesh: Mesh, window: Window, frames: Array, damped: tuple[bool, bool], rough: bool
) -> _Trial:
    count = len(frames)
    terms = series.combine(series.nodes(count)[1], frames)
    seen = frames[[-1, -1, -1]] if rough else series.combine(series.thirds(count), frames)
    showings, scales = _show(job, mesh, seen, damped)
    if not np.isfinite(scales[2, -1]):
        raise Unresolved(f"The density overflowed after t = {window.t0:.6g}. Does the SDE blow up?")
    haste = 0.0 if rough else inspection.haste(mesh, seen, terms, scales, job.targets)
    # The last terms grow with about half their own degree as the power of the length.
    ideal = window.length * min(max(haste, 1e-30) ** (-1.6 / count), 4.0)
    return _Trial(window, frames, terms, showings, haste, ideal)


def _cut_short(job: Job, mesh: Mesh, trial: _Trial, damped: tuple[bool, bool]) -> _Trial:
    """The part of a slab before its mesh gave out, if that is worth having."""
    if any(showing.worst[0].max() > SLACK for showing in trial.showings):
        return trial
    count = len(trial.frames)
    shares = series.nodes(count)[0]
    tried = np.flatnonzero(shares >= _WORTH_KEEPING)[:-1]
    showings, _ = _show(job, mesh, trial.frames[tried], damped)
    sound = np.cumprod(np.all([s.worst.max(axis=1) <= SLACK / 2 for s in showings], axis=0)).sum()
    if not sound:
        return trial
    share = shares[tried[sound - 1]]
    frames = series.combine(series.basis(share * shares, count), trial.terms)
    shorter = _judge(job, mesh, trial.window.cut(share), frames, damped, False)
    # The series is no better than the one that it was cut from.
    return shorter._replace(haste=trial.haste, ideal=trial.ideal) if shorter.sound else trial
