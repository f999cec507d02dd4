"""How fast the density changes, and the times through which a sampler is sent.

The problem's own clock τ advances by one while noise or drift carries a particle about one width of
its mode. A step is small if its τ is, whatever the schedule and the units.
"""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.interpolate import PchipInterpolator

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks.subject import Subject
from fplab.model.arrays import to_numpy
from fplab.particles import schedules
from fplab.solver.solution import Solution

#: The pace is measured on so many points. It only has to be right to some ten per cent.
_POINTS = 1000
#: The share of the steps that is spread evenly in time, for coefficients that change on their own.
_EVEN = 0.15
#: The share that is spread evenly in the noise level, if that ends at 0. It keeps the order high.
_ROOT = 0.25
#: The last noise level above zero on a named schedule, as a share of the narrowest width.
_LAST_LEVEL = 0.02
#: The exponent of Karras et al. (2022).
_RHO = 7


class Local(NamedTuple):
    #: dτ/dt.
    rate: float
    #: For each axis, the width of a typical mode.
    widths: Array
    #: How many times rounding errors in x and t are magnified in a step of τ = 1.
    conditioning: float


def _typical(values: Array) -> Array:
    """The mean, with the top hundredth cut down: at a wall the score may have no variance."""
    return np.minimum(values, np.quantile(values, 0.99, axis=0)).mean(axis=0)


def local(subject: Subject, x: Array, t: float) -> Local:
    """From draws x of the density at time t."""
    x = x[:_POINTS]
    s, terms, spread = subject.score(x, t), subject.terms(x, t), x.var(axis=0)
    diffusion = np.einsum("iin->i", terms.covariance) / terms.covariance.shape[2]
    noise = max(_typical((s * terms.pull).sum(axis=1)), (diffusion / spread).sum()) / x.shape[1]
    sharpness = np.maximum(_typical(s**2), 1 / spread)
    rate = noise + np.sqrt((_typical(terms.drift**2) * sharpness).mean())
    rate = max(rate, 0.1 / (subject.truth.t1 - subject.truth.t0))
    conditioning = (_typical(x**2) * sharpness).max() + abs(t) * rate
    return Local(float(rate), sharpness**-0.5, float(conditioning))


@dataclass(frozen=True)
class Pace:
    times: Array
    rates: Array
    #: The least width of a mode at the first time.
    narrowest: float

    @cached_property
    def _ticks(self) -> Array:
        steps = np.diff(self.times) * np.sqrt(self.rates[1:] * self.rates[:-1])
        return np.r_[0, steps.cumsum()]

    def clock(self, t: Any) -> Array:
        return np.interp(t, self.times, self._ticks)

    def hastened(self, times: Array, activities: Array) -> "Pace":
        """For a sampler that adds more noise than the SDE at some times, which are rising."""
        factors = np.interp(self.times, times, np.maximum((1 + activities) / 2, 1))
        return replace(self, rates=self.rates * factors)

    def adapted(self, first: float, last: float, t0: float, steps: int) -> Array:
        found = self.spread(
            first, last, np.linspace(0, 1, steps + 1), _EVEN, root=_ROOT * (last == t0)
        )
        return np.r_[first, found[1:-1], last]

    def spread(
        self, first: float, last: float, shares: Array, even: float, log: float = 0, root: float = 0
    ) -> Array:
        """Times at shares of the way, by a blend of the clock, of time, its log, and √clock."""
        inner = self.times[(self.times > last) & (self.times < first)]
        t = np.r_[first, inner[::-1], last]
        since, clock = np.log(t - self.times[0] + 1e-3 * (first - self.times[0])), self.clock(t)
        parts = ((1 - even - log - root, clock), (even, t), (log, since), (root, np.sqrt(clock)))
        way = np.sum([weight * (u - u[0]) / (u[-1] - u[0]) for weight, u in parts], axis=0)
        kept = np.r_[True, np.diff(way) > 0]
        # A smooth map keeps neighbouring steps alike, which multistep methods rely on.
        return PchipInterpolator(way[kept], t[kept])(shares).clip(last, first)


_PACES: WeakKeyDictionary[Solution, Pace] = WeakKeyDictionary()


def pace_of(subject: Subject) -> Pace:
    truth = subject.truth
    if truth not in _PACES:
        # A rectified flow speeds up towards its end as most problems do towards their start.
        early, late = np.geomspace(1e-6, 0.1, 22)[:-1], 1 - np.geomspace(0.05, 1e-4, 8)
        shares = np.r_[0, early, np.geomspace(0.1, 0.3, 4), np.linspace(0.4, 0.9, 6), late, 1]
        times = np.unique(truth.t_min + shares * (truth.t1 - truth.t_min))
        found = [local(subject, truth.sample(_POINTS, t, seed=0), t) for t in times]
        _PACES[truth] = Pace(times, np.array([f.rate for f in found]), found[0].widths.min())
    return _PACES[truth]


@dataclass(frozen=True)
class Route:
    """The falling forward times of whole runs, for any number of steps."""

    first: float
    last: float
    times: Callable[[int], Array]
    name: str
    #: The most steps that the sampler's own grid allows.
    largest: int | None


def route_for(subject: Subject, schedule: Any, cutoff: Any) -> Route:
    """`schedule` is None, a name, or times in the user's convention, which are then subdivided."""
    truth, conventions, pace = subject.truth, subject.conventions, pace_of(subject)
    listed = schedule is not None and not isinstance(schedule, str)
    if listed:
        schedule = _listed(subject, schedule)
    elif schedule is not None:
        schedule = schedules.checked(schedule, 1)
    if cutoff is None and not listed and conventions.time != "t":
        # Noise levels end at 0, and DDPM steps at index 0 unless the sampler goes on from there.
        whole = conventions.time == "sigma" or subject.overruns
        cutoff = truth.t_min if whole else max(truth.t_min, 1 / conventions.grid)
    ends = schedules.falling(schedule if listed else "uniform", 1, truth, cutoff)[[0, -1]]
    first, last = (_inward(subject, *pair) for pair in (ends, ends[::-1]))
    if first <= last:
        raise InputError(
            f"No step of the sampler fits between t = {ends[0]:g} "
            f"and {ends[1]:g}. Lower the cutoff."
        )

    def times(steps: int) -> Array:
        shares = np.linspace(0, 1, steps + 1)
        if largest and (schedule is None or steps == largest):
            found = np.linspace(first, last, steps + 1)
        elif listed:
            found = np.interp(shares, np.linspace(0, 1, len(schedule)), schedule)
        elif schedule is None:
            found = pace.adapted(first, last, truth.t0, steps)
        elif conventions.time == "sigma":
            found = _levels(subject, schedule, steps, first, last)
        else:
            found = schedules.falling(schedule, steps, truth, last)
        return np.r_[first, found[1:-1].clip(last, first), last]

    largest = round((first - last) * conventions.grid) if conventions.time == "index" else None
    times(2)  # a schedule that cannot reach the cutoff is refused before any run
    return Route(first, last, times, "given" if listed else schedule or "adapted", largest)


def _inward(subject: Subject, t: float, other: float) -> float:
    """An end of the run, moved towards the other end if the sampler cannot hold it exactly."""
    near, grid = subject.snapped(t), subject.conventions.grid
    if (near - t) * (other - t) >= 0 or abs(near - t) < 1e-12 * abs(other - t):
        return min(max(near, subject.truth.t_min), subject.truth.t1)
    step = 1 / grid if subject.conventions.time == "index" else 4 * abs(near - t)
    while (near - t) * (other - t) < 0:
        near, step = subject.snapped(near + np.sign(other - t) * step), 2 * step
    return near


def _listed(subject: Subject, schedule: Any) -> tuple[float, ...]:
    given = arguments.reals(to_numpy(schedule, "schedule"), "schedule")
    if given.ndim != 1 or len(given) < 2:
        raise InputError(
            f'schedule = {reprlib.repr(schedule)} must be "uniform", "log", "karras", or a list '
            "of two or more falling times."
        )
    schedules.checked(given, len(given) - 1)
    times, truth = subject.conventions.forward_time(given), subject.truth
    near = times.clip(truth.t_min, truth.t1)  # float32 may round an end out of the solved span
    return tuple(np.where(np.abs(times - near) <= 1e-6 * np.abs(near), near, times).tolist())


def _levels(subject: Subject, name: str, steps: int, first: float, last: float) -> Array:
    """A named schedule, laid over noise levels. A last level of 0 is appended, as is usual."""
    conventions = subject.conventions
    top, bottom = conventions.user_time(np.array([first, last]))
    appended = bottom == 0 and name != "uniform"
    if appended:
        bottom = min(_LAST_LEVEL * pace_of(subject).narrowest, top / 10)
    count, power = steps + 1 - appended, _RHO if name == "karras" else 1
    if name == "log":
        levels = np.geomspace(top, bottom, count)
    else:
        levels = np.linspace(top ** (1 / power), bottom ** (1 / power), count) ** power
    return conventions.forward_time(np.r_[levels, [0.0] * int(appended)])
