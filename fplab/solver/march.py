"""One pass from the first time to the last, slab by slab, with the shadow close behind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from math import isfinite, ulp
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.solver import inspection, series
from fplab.solver.budget import Budget
from fplab.solver.history import Frame, at_rest
from fplab.solver.layout import Layout, stuck
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need
from fplab.solver.opening import Opening
from fplab.solver.planning import SLACK, Showing
from fplab.solver.speeding import Governor
from fplab.solver.stepping import Course, Stepper
from fplab.solver.targets import Targets
from fplab.solver.window import Window, open_window

#: Terms of the series in time, in 1D and 2D. More allow longer slabs, which saves planning in 1D
#: and factorisations in 2D, but keeps a fine mesh for longer.
TERMS = (34, 15)
_TRIES = 24
_MANY, _SLIGHT = 10_000, 1e4
#: The march ends when absorption has left this much of the mass.
_EXTINCT = 1e-40
#: A slab should lose at most this many e-folds of its mass, or the rest drowns in its rounding.
_FOLDS = 5.0
#: A slab is at most this many times as long as the last.
_GROWTH = 5.0
#: The most by which the lengths' own growth is believed to go on.
_TREND = 1.4
#: A slab is kept if its last terms are within this factor of their target; its error is less.
_HASTE = 12.0
#: The series' last terms grow as the length to the power of their degree over this.
_RESPONSE = 1.15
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
    """An accepted slab, and how to repeat it."""

    mesh: Mesh
    window: Window
    course: Course
    #: On the drift, in cells per unit time.
    limit: float


class _Trial(NamedTuple):
    window: Window
    course: Course
    showings: list[Showing]
    haste: float
    #: The length that would have just met the target for the series in time.
    ideal: float
    leak: float

    @property
    def sound(self) -> bool:
        return all(showing.sound for showing in self.showings)

    @property
    def began_well(self) -> bool:
        return all(showing.worst[0].max() <= SLACK for showing in self.showings)


def march(job: Job, opening: Opening) -> Iterator[Leg]:
    t, t1, stepper = opening.time, job.span[1], Stepper(job.targets, job.budget)
    source, needs, length, rough = opening.on, opening.needs, opening.length, opening.rough
    mesh, ideal, mass, governor = opening.after, None, 1.0, Governor()
    while t < t1:
        try:
            mesh, trial, limit = _slab(
                job, stepper, governor, source, needs, mesh, t, length, rough
            )
        except Unresolved:
            # After a pulse has left, the rest may be nothing but what was once its cut-off tail.
            if mass < 1e-3 * job.targets.tol:
                return
            raise
        window, course = trial.window, trial.course
        yield Leg(mesh, window, course, limit)
        end = Frame(at_rest(mesh, window.length), course.frames[-1].copy())
        if not mesh.closed and (mass := end.mass) < _EXTINCT:
            return
        # Over a very long time, even the trickle through an open end adds up.
        if mesh.closed and not rough and trial.leak > 1e-6 * max(job.targets.tol, 1e-6):
            deeper = max(job.layout.targets.deeper / 8, 1e-12)
            job.layout.targets = replace(job.targets, deeper=deeper)
        t, source = window.t1, end.on
        # While a density spreads, each slab can be a steady factor longer than the last.
        trend = min(max(trial.ideal / ideal, 0.8) ** 0.8, _TREND) if ideal else opening.trend
        length = (
            window.length * (3.0 if mesh.dim == 1 else 1.0)
            if rough
            else min(0.9 * trial.ideal * trend, _GROWTH * window.length)
        )
        # Each slab may cost a factorisation. A wall's first layer is no guide to what follows.
        if mesh.stiff and window.t0 == opening.time and not rough:
            length = _GROWTH * window.length
        if t < t1:
            length = _share_of(t1 - t, length)
            needs = [s.onward(window.length, length, t1 - t, rough) for s in trial.showings]
        ideal, rough = None if rough else trial.ideal, False


def _share_of(left: float, length: float) -> float:
    """A length that leaves no sliver at the end."""
    return left if 1.1 * length > left else min(length, 0.6 * left)


def _slab(
    job: Job,
    stepper: Stepper,
    governor: Governor,
    source: Callable[[Mesh], Array],
    needs: list[Need],
    last: Mesh | None,
    t: float,
    length: float,
    rough: bool,
) -> tuple[Mesh, _Trial, float]:
    t1, before, failed = job.span[1], None, list[tuple[int, float]]()
    for _ in range(_TRIES):
        if length < 64 * ulp(t):
            raise Unresolved(
                f"At t = {t:.9g} the density changes faster than float64 counts time. The SDE "
                "may blow up or press mass into a point: end earlier. If t0 is large, make it zero."
            )
        mesh = job.layout.mesh(needs, last, t, length, rough)
        end = t1 if length >= (t1 - t) * (1 - 1e-9) else t + length
        window, values = open_window(
            job.coefficients, mesh, t, end, job.span, job.targets.coefficients
        )
        p, count = source(mesh), TERMS[mesh.dim == 2 and not mesh.stiff]
        evolve = partial(stepper.evolve, mesh, window, p=p, count=count, rough=rough)
        course, limit = governor.run(
            evolve, mesh, values, p, window.length * (not rough), job.layout.targets
        )
        trial = _judge(job, mesh, window, course)
        if not (trial.sound or rough) and trial.haste <= _HASTE:
            trial = _cut_short(job, mesh, trial)
        if trial.sound and trial.haste <= _HASTE:
            return mesh, trial, limit
        if trial.haste <= _HASTE:
            roughest = max(showing.worst[:, 0].max() for showing in trial.showings)
            if any(mesh.size > 30 * size and roughest > was / 2 > SLACK for size, was in failed):
                break  # more points do not help
            # The same shows sooner in a slight roughness that stands still, as where mass escapes.
            if (
                mesh.dim == 1
                and mesh.size > _MANY
                and any(
                    mesh.size > 3 * size and _SLIGHT > was >= roughest > 0.9 * was > SLACK
                    for size, was in failed
                )
            ):
                break
            failed.append((mesh.size, roughest))
        else:
            length = max(0.85 * trial.ideal, 0.2 * window.length)
            if before and before.window.length > window.length:  # a layer may be forming at a wall
                power = np.log(before.haste / trial.haste) / np.log(
                    before.window.length / window.length
                )
                length = min(
                    length, window.length * max(trial.haste ** (-1 / max(power, 0.3)), 1e-3)
                )
            before = trial
        # A much shorter slab may well get by on the same mesh.
        if not trial.sound and (length > 0.5 * window.length or not trial.began_well):
            needs = [
                showing.again(need) for showing, need in zip(trial.showings, needs, strict=True)
            ]
    raise Unresolved(stuck(trial.showings, t))


def show(
    layout: Layout, mesh: Mesh, frames: Array, damped: tuple[bool, bool]
) -> tuple[list[Showing], Array]:
    """How each axis holds the frames, and their `levels`."""
    scales = mesh.levels(frames)
    profiles = inspection.profiles(mesh, frames, scales, layout.targets, damped)
    return layout.showings(mesh, profiles), scales


def _fewer(count: int) -> int:
    return count * 5 // 8


@cache
def _signs(count: int) -> Array:
    """The matrix from a slab's frames to its thirds, its last two terms and two earlier ones."""
    terms, fewer = series.nodes(count)[1], _fewer(count)
    return np.vstack([series.thirds(count), terms[-2:], terms[fewer - 2 : fewer]])


def _judge(job: Job, mesh: Mesh, window: Window, course: Course) -> _Trial:
    frames, count, rough = course.frames, len(course.frames), course.tally is not None
    signs = series.combine(_signs(count), frames)
    seen = frames[[-1, -1, -1]] if rough else signs[:3]
    showings, scales = show(job.layout, mesh, seen, course.damped)
    if not isfinite(scales[2, -1]):
        raise Unresolved(f"The density overflowed after t = {window.t0:.6g}. Does the SDE blow up?")
    haste = 0.0 if rough else inspection.haste(mesh, seen, signs[3:5], scales, job.targets)
    haste = min(haste, 1e100)
    ideal = window.length * min(max(haste, 1e-30) ** (-_RESPONSE / count), _GROWTH)
    if (mesh.stiff or mesh.dim == 1) and not rough and haste < (1 if mesh.stiff else 1e-4):
        # The last terms may be noise, of rounding or the Krylov space.
        # Earlier ones show what is to spare.
        fewer, spare = _fewer(count), inspection.haste(mesh, seen, signs[5:], scales, job.targets)
        ideal = max(ideal, window.length * min(2 * max(spare, 1e-30) ** (-2 / fewer), _GROWTH))
    if not (rough or mesh.closed):
        folds = np.log(scales[2, 0] / max(scales[2, -1], 1e-16 * scales[2, 0]))
        haste = max(haste, max(folds / _FOLDS, 0) ** (count / _RESPONSE))
        ideal = min(ideal, window.length * _FOLDS / max(folds, 1e-3))
    return _Trial(window, course, showings, haste, ideal, scales[2, 0] - scales[2, -1])


def _cut_short(job: Job, mesh: Mesh, trial: _Trial) -> _Trial:
    """The part of a slab before its mesh gave out, if that is worth having."""
    if not trial.began_well:
        return trial
    course, count = trial.course, len(trial.course.frames)
    shares, to_series = series.nodes(count)
    tried = np.flatnonzero(shares >= _WORTH_KEEPING)[:-1]
    showings, _ = show(job.layout, mesh, course.frames[tried], course.damped)
    sound = np.cumprod(np.all([s.worst.max(axis=1) <= SLACK / 2 for s in showings], axis=0)).sum()
    if not sound:
        return trial
    share = shares[tried[sound - 1]]
    earlier = series.basis(share * shares, count)
    flux = None if course.outflow is None else to_series @ earlier @ course.outflow
    course = Course(series.combine(earlier @ to_series, course.frames), course.damped, flux)
    shorter = _judge(job, mesh, trial.window.cut(share), course)
    # The series is no better than the one that it was cut from.
    return shorter._replace(haste=trial.haste, ideal=trial.ideal) if shorter.sound else trial
