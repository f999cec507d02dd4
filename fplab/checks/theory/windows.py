"""The stretches of time on which the statements are tried, and the scales of the problem there."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.domain import Interval
from fplab.solver import probes
from fplab.solver.history import Frame
from fplab.solver.solution import Solution

#: A window's length, in the time that the problem takes to change by its own size. In a shorter one
#: a mistake does too little, and in a longer one the particles' steps err by too much.
_LENGTH = 2.0
#: The middle window begins by then, as a long run has settled later on.
_LATEST_MIDDLE = 8.0
_MOST_SLABS, _INSTANTS = 24, 8
#: With less mass left than this, too few paths survive to be followed.
_LEAST_MASS = 1e-6


class Scales(NamedTuple):
    #: Along each axis, the standard deviation of a Gaussian that is as steep as the density.
    widths: Array
    #: The fastest rate at which anything of that size changes.
    pace: float


@dataclass(frozen=True, eq=False)
class Window:
    """From s to t; for a statement about one time, t is that time and s the start of its slab."""

    truth: Solution
    s: float
    t: float
    seed: tuple[int, ...]
    #: The pace at s over that at t.
    slowing: float = 1.0
    #: Whether the shadow is being tried, with longer differences and fewer nodes of its own.
    coarse: bool = False
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What several statements share, and the solution shares with its shadow."""
        if key not in self._kept:
            try:
                self._kept[key] = make()
            except Unresolved as refusal:
                self._kept[key] = refusal
        if isinstance(self._kept[key], Unresolved):
            raise self._kept[key]
        return self._kept[key]

    @property
    def length(self) -> float:
        """As a share of a full window's."""
        return min(self.scales(self.time(0.5)).pace * self.speed(0.5) / _LENGTH, 1.0)

    def time(self, share: Any) -> Any:
        """The times at which such shares of the window's change have happened."""
        rate = np.log(self.slowing) or 1e-9
        late = np.expm1(rate * np.asarray(share)) / np.expm1(rate)
        return ((1 - late) * self.s + late * self.t)[()]

    def speed(self, share: Any) -> Any:
        """The derivative of `time`."""
        rate = np.log(self.slowing) or 1e-9
        return (self.t - self.s) * rate * np.exp(rate * share) / np.expm1(rate)

    def points(self, t: float, n: int = 48) -> Array:
        return self.once(("points", t, n), lambda: probes.typical(self.truth.frame(t), n))

    def scales(self, t: float) -> Scales:
        return self.once(("scales", t), lambda: scales(self.truth, t))

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, *purpose])


def widths(frame: Frame, x: Array, domain: tuple[Interval, ...] | None) -> Array:
    """Within a `domain`, they are small enough for a test function to fit."""
    found = frame.evaluate(x)
    steepness = np.median(np.nan_to_num(np.abs(found[:, 1:] / found[:, :1])), axis=0)
    spread = np.ptp(np.quantile(x, [0.25, 0.75], axis=0), axis=0) / 1.349
    room = [(axis.upper - axis.lower) / 12 for axis in domain or [Interval()] * x.shape[1]]
    return np.min([0.6745 / (steepness + 1e-300), spread, room], axis=0)


def scales(truth: Solution, t: float, fitting: bool = True) -> Scales:
    frame, dim, coefficients = truth.frame(t), truth.dim, truth.sde.coefficients(truth.dim)
    x = probes.typical(frame, 128)
    size = widths(frame, x, truth.domain if fitting else None)
    units = np.r_[size, size**2][:, None]
    rates = np.abs(values := coefficients.sampled([*x.T], t)[: 2 * dim] / units)
    paces = [
        np.median(rates[:dim].max(axis=0)),
        np.median(rates[dim:].sum(axis=0)),
        np.median(probes.deformation(coefficients, x, frame.mesh.cells(x), t)),
    ]
    if not truth.stationary:
        slab = truth.record.history.slab(t)
        step = 1e-4 * (slab.t1 - max(slab.t0, truth.t_min))
        step *= 1 if t + 2 * step < slab.t1 else -1
        before, after = frame.evaluate(x)[:, 0], truth.density(x, t + step)
        changes = coefficients.sampled([*x.T], t + step)[: 2 * dim] / units - values
        paces.append(2 * np.abs((after / before - 1) / step).mean())
        paces.append(np.sqrt(np.median(np.abs(changes / step).max(axis=0))))
    return Scales(size, float(max(*paces, 1e-9 / (truth.t1 - truth.t_min))))


def _slabs(truth: Solution, most: int) -> list[tuple[float, float]]:
    """The ends of slabs that hold mass, from the first to the last."""
    ends = np.r_[truth.t_min, truth.cuts[truth.cuts > truth.t_min], truth.t1]
    if truth.exit_walls:
        ends = ends[: max((truth.mass(ends) > _LEAST_MASS).sum(), 2)]
    chosen = np.unique(np.linspace(0, len(ends) - 2, most).round().astype(int))
    return [(float(ends[k]), float(ends[k + 1])) for k in chosen]


def instants(truth: Solution, seed: int) -> list[Window]:
    """Times throughout the solution, none of which it stores."""
    slabs = _slabs(truth, _INSTANTS)
    shares = (np.arange(count := -(-_INSTANTS // len(slabs))) + 0.37) / count
    shares = shares[:1] if truth.stationary else shares**2
    return [Window(truth, a, a + u * (b - a), (seed,)) for a, b in slabs for u in shares.tolist()]


def windows(truth: Solution, seed: int, fitting: bool = True) -> list[Window]:
    """A middle window, and then the first and the last unless the middle one covers them.

    In a small domain they are longer if they need not be `fitting` to the test functions' width.
    """
    if truth.stationary:
        return [Window(truth, 0.0, _LENGTH / scales(truth, 0.0, fitting).pace, (seed,))]
    slabs = _slabs(truth, _MOST_SLABS)
    shares = np.array([1e-3, 0.06, 0.25, 0.6])
    times = np.r_[np.ravel([a + shares * (b - a) for a, b in slabs]), slabs[-1][1]]
    paces = np.array([scales(truth, t, fitting).pace for t in times.tolist()])
    times[0] = truth.t_min
    clock = np.r_[0, np.cumsum(np.diff(times) * np.sqrt(paces[1:] * paces[:-1]))]
    spare, found = max(clock[-1] - _LENGTH, 0), []
    begins = [min(spare / 2, _LATEST_MIDDLE), 0, spare] if spare > 0.1 * _LENGTH else [0]
    for k, begin in enumerate(begins):
        ends = np.interp([begin, begin + _LENGTH if begins[1:] else np.inf], clock, times)
        s, t = _unbroken(truth, *ends.tolist())
        early, late = np.interp([s, t], times, np.log(paces))
        found.append(Window(truth, s, t, (seed, k), float(np.exp(np.clip(early - late, -4, 4)))))
    return found


def _unbroken(truth: Solution, s: float, t: float) -> tuple[float, float]:
    """The longest part of a window in which the coefficients do not jump."""
    coefficients, ends = truth.sde.coefficients(truth.dim), [s, t]
    for cut in truth.cuts[(s < truth.cuts) & (truth.cuts < t)].tolist():
        x = [*probes.typical(truth.frame(cut), 8).T]
        before, after = coefficients.sampled(x, cut + 1e-7 * (t - s) * np.c_[[-1, 1]]).swapaxes(
            0, 1
        )
        if (np.abs(after - before).max(axis=1) > 1e-4 * np.abs(after).max(axis=1)).any():
            ends.insert(-1, cut)
    if len(ends) == 2:
        return s, t
    k, hair = int(np.diff(ends).argmax()), 1e-7 * (t - s)
    return ends[k] + hair, ends[k + 1] - hair
