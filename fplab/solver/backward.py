"""`backward`: conditional expectations, from the backward Kolmogorov equation."""

from collections.abc import Callable
from math import floor, log
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.model import confinement
from fplab.solver import endings, integrals
from fplab.solver.retreat import Retreat, retreat
from fplab.solver.solution import Solution, solved

#: A solve serves the times before t up to this factor in t − s, in 1D and 2D. With a larger one,
#: fewer solves are needed, on cells finer than most times call for.
_RANGE = (16.0, 4.0)


def backward(truth: Solution, f: Any, t: Any = None) -> "Backward":
    """The function u(x, s) = E[f(X_t) given X_s = x], for the times s from t0 up to t.

    `f` is a formula or a callable f(x, t) that gives (n,), and may jump. A path that a wall absorbs
    counts as zero, so f = 1 gives the chance of surviving.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE("-x", 1), fp.Gaussian(0, std=1), t=1)
    >>> round(float(backward(truth, "x", t=1)(2.0, 0.0)), 5)  # 2/e
    0.73576
    """
    when = arguments.number(solved(truth).clock(t), "t")
    function, t = truth.sde.observable(f, truth.dim), 0.0 if t is None else float(t)
    name = f if isinstance(f, str) else getattr(f, "__name__", repr(f))
    return Backward(truth, lambda x: function(x, t), t, when, name)


class Backward:
    """u(x, s). Points are (n, d), or in 1D also (n,) or a number; s is one time or one for each.

    It is good to 10 tol of its own size plus its largest in the bulk of the density. It is NaN
    where that is in doubt, and where the density at s, or else at t_min, is not trusted.
    """

    def __init__(
        self, truth: Solution, f: Callable[[Array], Array], t: float, when: float, name: str
    ) -> None:
        self.truth, self.t, self.name, self._f, self._when = truth, t, name, f, when
        self._guide, size = _reaching(truth.steady, f, when)
        self._ending = endings.of_function(self._guide, f, when, size)
        self._span = 1.0 if truth.stationary else when - truth.steady.t0
        self._solves: dict[int, Retreat] = {}

    def solve(self, s: float) -> Retreat:
        """The march that serves one of the solver's own times before t."""
        factor = _RANGE[self.truth.dim - 1]
        level = floor(log(self._span / (self._when - s), factor))
        level = level if self.truth.stationary else max(level, 0)
        if level not in self._solves:
            reach = self._span / factor**level
            earliest = self._when - reach
            earliest = earliest if self.truth.stationary else max(earliest, self._guide.t0)
            latest = self._when - reach / factor
            self._solves[level] = retreat(self._guide, self._ending, self._when, latest, earliest)
        return self._solves[level]

    def __call__(self, x: Any, s: Any) -> Array:
        truth = self.truth
        points, shape, _ = arguments.points(x, truth.dim)
        when = np.broadcast_to(truth.clock(s, len(points), early=True), len(points))
        slack = 1e-12 * self._span + 4 * np.spacing(abs(self._when))
        if (when > self._when + slack).any():
            raise InputError(f"s = {np.max(s):g} must not come after t = {self.t:g}.")
        out, points = np.full(len(points), np.nan), confinement.wrapped(points, truth.domain)
        ended, trusted = (
            when >= self._when - slack,
            truth.trusted(points, np.maximum(s, truth.t_min)),
        )
        if (rows := ended & trusted).any():
            out[rows] = self._f(points[rows])
        left = trusted & ~ended
        if not self._ending.size:
            out[left] = 0
        while self._ending.size and left.any():
            found = self.solve(when[left].min())
            rows = left & (-when >= found.first - slack)
            out[rows] = _agreed(found, points[rows], -when[rows], 10 * truth.tol)
            left &= ~rows
        return out.reshape(shape)[()]

    def __repr__(self) -> str:
        return f"<E[{self.name} at t = {self.t:g} given X_s = x], under {self.truth.sde!r}>"


def _reaching(truth: Solution, f: Callable[[Array], Array], t: float) -> tuple[Solution, float]:
    """A solution that reaches as far into the tails as f weighs on, and ∫ p |f|."""
    frame = truth.living(t)
    found = integrals.expectation(frame, truth.floor(t), f, 1e-3)
    if found.beyond <= truth.tol * found.size:
        return truth, found.size * frame.mass
    if finer := truth.finer:
        return _reaching(finer, f, t)
    raise Unresolved(
        f"At t = {t:g}, f weighs on the far tail, where the density is not known. Cut it off "
        "there, or start the SDE nearer to where f matters."
    )


def _agreed(found: Retreat, x: Array, times: Array, tol: float) -> Array:
    times = np.maximum(times, found.first)
    ours, theirs = (
        history.frame(times[0]).evaluate(x)[:, 0]
        if not np.ptp(times)
        else history.evaluate(x, times)[0][:, 0]
        for history in (found.ours, found.theirs)
    )
    scale = found.scales[np.searchsorted([slab.t1 for slab in found.ours.slabs[:-1]], times)]
    return np.where(np.abs(ours - theirs) <= tol * (scale + np.abs(ours)), ours, np.nan)
