"""The solved density, and every field that follows from it."""

import reprlib
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.model import confinement
from fplab.model.catalogue import Chain
from fplab.model.coefficients import squared
from fplab.model.domain import ABSORBING, Interval
from fplab.model.sde import SDE
from fplab.model.starts import Start
from fplab.solver import integrals
from fplab.solver.exits import Fate
from fplab.solver.history import Frame
from fplab.solver.outflow import WALLS
from fplab.solver.record import Record
from fplab.solver.score_field import ScoreField
from fplab.solver.targets import Targets

if TYPE_CHECKING:
    import xarray as xr

#: The tolerance of the second solve that an expectation far out in the tail gets.
_FINER, _FINEST = 1e-3, 1e-11
FIELDS = ("density", "score", "velocity")


class Error:
    """Estimates of the worst errors over time."""

    def __init__(self, record: Record) -> None:
        self._record = record
        #: Of the density, in L1.
        self.l1 = record.l1

    @cached_property
    def score(self) -> float:
        """The root mean square of the score's error, over ‖s‖ plus its median."""
        return self._record.score_error()

    def __repr__(self) -> str:
        return f"Error(l1={self.l1:.2g}, score={self.score:.2g})"


class Solution:
    """What `solve` returns: the density from `t_min` to `t1`, anywhere.

    Points are (n, d), or in 1D also (n,) or a number. `t` is forward time: one for all points, or
    one for each. Densities come as (n,), and vectors in the shape of the points.
    """

    def __init__(
        self,
        sde: SDE,
        start: Start | str,
        times: tuple[float, float, float],
        tol: float,
        record: Record,
        again: Callable[[float], Record] | None = None,
        stationary: bool = False,
    ) -> None:
        self.sde, self.tol, self.record, self._again = sde, tol, record, again
        #: The start, or for a solution that was loaded, a description of it.
        self.start = start
        self.t0, self.t_min, self.t1 = times
        self.dim = record.history.slabs[0].mesh.dim
        self.names = sde.names(self.dim)
        self.domain = sde.domain or (Interval(),) * self.dim
        self.error = Error(record)
        #: Whether the density is the same at all times, so that no member needs `t`.
        self.stationary = stationary
        ends = [end for axis in self.domain for end in axis.ends]
        #: The names of the walls that absorb.
        self.exit_walls = tuple(w for w, end in zip(WALLS, ends, strict=False) if end == ABSORBING)
        self._fates: dict[Record, Fate] = {}
        self._latest: tuple[float, Frame] | None = None

    def _time(self, t: Any) -> Any:
        if t is None and not self.stationary:
            raise InputError(f"Give a time t, between {self.t_min:g} and {self.t1:g}.")
        return 0.0 if t is None else t

    def _when(self, t: Any, n: int = 1, early: bool = False) -> Array:
        """The solver's own time, which may be `early`: from t0 on, and not only from t_min."""
        if self.stationary:
            return np.zeros(arguments.times(self._time(t), n).shape)
        if isinstance(t, float) and self.t_min <= t <= self.t1 and not isinstance(self.sde, Chain):
            return np.asarray(t)
        t, first = self._time(t), self.t0 if early else self.t_min
        when, slack = (
            arguments.times(t, n),
            1e-12 * (self.t1 - self.t0) + 4 * np.spacing(abs(self.t1)),
        )
        if "float32" in str(getattr(t, "dtype", "")):
            slack += float(np.spacing(np.float32(max(abs(self.t0), abs(self.t1)))))
        if when.size and (when.min() < first - slack or when.max() > self.t1 + slack):
            wrong = when.min() if when.min() < first - slack else when.max()
            singular = self.t0 <= wrong < self.t_min
            fix = (
                "The start is singular; lower t_min= in fp.solve."
                if singular
                else "Solve a longer span."
            )
            raise InputError(
                f"t = {wrong:.9g} is outside the solved times, {first:.9g} to {self.t1:.9g}. {fix}"
            )
        when = np.clip(when, first, self.t1)
        return np.asarray(self.sde.clock(when) if isinstance(self.sde, Chain) else when)

    def clock(self, t: Any, n: int = 1, early: bool = False) -> Array:
        """One time or n, checked, as `steady` counts them."""
        return arguments.times(self._time(t), n) if self.stationary else self._when(t, n, early)

    def unclocked(self, when: Any) -> Array:
        """The forward times that the solver's own stand for."""
        if not isinstance(self.sde, Chain):
            return np.asarray(when)
        times = np.linspace(self.t0, self.t1, 10_001)
        return np.interp(when, self.sde.clock(times), times)

    @property
    def steady(self) -> "Solution":
        """The same solution in the solver's own time, in which a DDPM chain has no kinks."""
        if not isinstance(self.sde, Chain):
            return self
        t0, t_min, t1 = map(float, self.sde.clock([self.t0, self.t_min, self.t1]))
        times = t0, t_min, t1
        return Solution(self.sde.steady, self.start, times, self.tol, self.record, self._again)

    def _having(self, record: Record) -> "Solution":
        other = copy(self)
        vars(other).update(record=record, error=Error(record), _finer=None)
        return other

    @property
    def shadow(self) -> "Solution":
        """The coarser solution, whose distance from this one bounds the error."""
        return self._having(replace(self.record, history=self.record.shadow))

    @property
    def finer(self) -> "Solution | None":
        return self._having(self._finer) if self._finer else None

    @property
    def cuts(self) -> Array:
        """The solver's own times at which one slab gives way to the next."""
        return np.array([slab.t1 for slab in self.record.history.slabs[:-1]])

    def frame(self, t: Any = None) -> Frame:
        """The density on the solver's own grid."""
        when, latest = float(self._when(t)), self._latest
        if not latest or latest[0] != when:
            self._latest = latest = when, self.record.history.frame(when)
        return latest[1]

    def floor(self, t: Any = None) -> Any:
        """The lowest density that is trusted."""
        return self.record.floor(self._when(t, np.size(t)))

    def score_field(self, t: Any = None) -> ScoreField:
        """The extended score at one time, as samplers use it."""
        return ScoreField(self.frame(t), self.floor(t))

    def _fields(self, points: Array, t: Any) -> tuple[Array, Array, Array]:
        """The density, its gradient, and whether they are trusted."""
        when, points = self._when(t, len(points)), confinement.wrapped(points, self.domain)
        if when.ndim:
            found, swell = self.record.history.evaluate(points, when)
        else:
            found, swell = (frame := self.frame(t)).evaluate(points), frame.mesh.swell([*points.T])
        p = np.maximum(found[:, 0], 0)
        p[np.isnan(points[:, 0] + points[:, -1])] = np.nan
        return p, found[:, 1:], (p >= swell * self.record.floor(when)) & ~np.isnan(found[:, 1])

    def density(self, x: Any, t: Any = None) -> Array:
        """p; never negative, and zero beyond the grid."""
        points, shape, _ = arguments.points(x, self.dim)
        return self._fields(points, t)[0].reshape(shape)[()]

    def log_density(self, x: Any, t: Any = None) -> Array:
        """log p; −∞ beyond the grid."""
        with np.errstate(divide="ignore"):
            return np.log(self.density(x, t))

    def trusted(self, x: Any, t: Any = None) -> Array:
        """Whether the density and the score are good to about 1 % there."""
        points, shape, _ = arguments.points(x, self.dim)
        return self._fields(points, t)[2].reshape(shape)[()]

    def score(self, x: Any, t: Any = None) -> Array:
        """s = ∇ log p; NaN where not trusted."""
        points, _, shape = arguments.points(x, self.dim)
        p, gradient, trusted = self._fields(points, t)
        return (gradient / np.where(trusted, p, np.nan)[:, None]).reshape(shape)[()]

    def extended_score(self, x: Any, t: Any = None) -> Array:
        """The score, continued linearly beyond the trusted region so that it leads back."""
        points, _, shape = arguments.points(x, self.dim)
        s, times = (
            self.score(points, t),
            np.broadcast_to(arguments.times(self._time(t), len(points)), len(points)),
        )
        strays = np.flatnonzero(np.isnan(s[:, 0]))
        strays = strays[np.argsort(times[strays], kind="stable")]
        for rows in (
            np.split(strays, np.flatnonzero(np.diff(times[strays])) + 1) if len(strays) else ()
        ):
            found = s[rows].T.copy()
            self.score_field(times[rows[0]]).extend(
                confinement.wrapped(points[rows], self.domain).T.copy(), found
            )
            s[rows] = found.T
        return s.reshape(shape)[()]

    def _mixed(self, x: Any, t: Any, drift: float, noise: float) -> Array:
        """drift · b + noise · (∇·a + a s); NaN where not trusted."""
        points, _, shape = arguments.points(x, self.dim)
        out = self.score(points, t)
        unknown = np.isnan(out[:, 0])
        rows = ~unknown if unknown.any() else slice(None)
        if len(s := out[rows]):
            when: Any = (
                t if isinstance(t, float) else arguments.times(self._time(t), len(points))[()]
            )
            b, sigma, divergence = self.sde.coefficients(self.dim).terms(
                [*confinement.wrapped(points[rows], self.domain).T],
                when[rows] if np.ndim(when) else when,
            )
            a = squared(sigma)
            pulls = [
                a[i] * s[:, i] + (a[2] * s[:, 1 - i] if self.dim == 2 else 0)
                for i in range(self.dim)
            ]
            for i, pull in enumerate(pulls):
                out[rows, i] = drift * b[i] + noise * (divergence[i] + pull)
        return out.reshape(shape)[()]

    def velocity(self, x: Any, t: Any = None) -> Array:
        """v = b − ½ ∇·a − ½ a s, of the probability flow; NaN where not trusted."""
        return self._mixed(x, t, 1, -0.5)

    def reverse_drift(self, x: Any, t: Any = None) -> Array:
        """b̃ = −b + ∇·a + a s, at forward time t; NaN where not trusted."""
        return self._mixed(x, t, -1, 1)

    def current(self, x: Any, t: Any = None) -> Array:
        """J = p v, and zero where the density is too low to be trusted."""
        points, _, shape = arguments.points(x, self.dim)
        p, _, trusted = self._fields(points, t)
        v = np.where(trusted[:, None], self.velocity(points, t), 0)
        return (p[:, None] * v).reshape(shape)[()]

    def mass(self, t: Any = None) -> Any:
        """∫p, at one time or at several."""
        return _each(lambda time: self.frame(time).mass, self._time(t))

    def expect(self, f: Any, t: Any = None) -> Any:
        """E f(X_t), for a formula or a callable f(x, t) that gives (n,), at one time or several.

        It is good to 10 tol of E|f|, or raises `Unresolved`.
        """
        function = self.sde.observable(f, self.dim)
        return _each(lambda time: self._expect(lambda x: function(x, time), time), self._time(t))

    def _expect(self, f: Callable[[Array], Array], t: float) -> float:
        when = float(self._when(t))
        self.living(t)

        def estimate(record: Record) -> tuple[Any, Any, Any]:
            ours, theirs = (
                integrals.expectation(history.frame(when), record.floor(when), f, self.tol)
                for history in (record.history, record.shadow)
            )
            return (
                ours.value,
                abs(ours.value - theirs.value) + ours.beyond + ours.error,
                10 * self.tol * ours.size,
            )

        why = "f is singular, or weighs on the far tail. Cut it off there, or raise tol."
        return float(self._checked(estimate, f"E f at t = {t:g}", why))

    def _checked(
        self, estimate: Callable[[Record], tuple[Any, Any, Any]], what: str, why: str
    ) -> Any:
        """Values whose doubt is within what is allowed, from a finer solve if need be."""
        value, doubt, allowed = estimate(self.record)
        if not np.all(doubt <= allowed) and self._finer:
            value, doubt, allowed = estimate(self._finer)
        if np.all(doubt <= allowed):
            return value
        worst = np.argmin(doubt <= allowed)
        raise Unresolved(
            f"{what} comes out as {np.ravel(value)[worst]:.3g} ± {np.ravel(doubt)[worst]:.1g}, "
            f"which is fewer digits than promised. {why}"
        )

    def living(self, t: Any) -> Frame:
        """The frame, for what is conditioned on survival."""
        if not (frame := self.frame(t)).mass > 0:
            raise Unresolved(
                f"At t = {t:g} too little mass is left to condition on. Use an earlier time."
            )
        return frame

    def _check_absorbs(self) -> None:
        if not self.exit_walls:
            raise InputError(
                'No wall absorbs, so nothing exits. Use fp.Interval(..., walls="absorbing").'
            )

    def _wall(self, wall: str) -> int:
        self._check_absorbs()
        return WALLS.index(arguments.choice(wall, "wall", self.exit_walls))

    def exit_flux(self, t: Any, wall: str) -> Any:
        """The mass per unit time that leaves through a wall, at one time or at several.

        `wall` is "x_lower", "x_upper", "y_lower" or "y_upper". Even a tiny flux has three digits,
        or the call raises `Unresolved`; `exits` gives NaN instead.
        """
        index, when = self._wall(wall), self._when(t, np.size(t)).ravel()
        why = "The mass at the wall is then lost in the tail. Use exits(t), which gives NaN there."
        found = self._checked(
            lambda r: r.flux(when, index, self.tol), f"The flux through {wall}", why
        )
        return found.reshape(np.shape(t))[()]

    def exits(self, times: Any = None) -> "xr.Dataset":
        """`survival` and each wall's `flux` over time; a flux too small to resolve is NaN."""
        from fplab.solver.export import exits

        self._check_absorbs()
        return exits(self, times)

    def _fate(self, record: Record) -> Fate:
        if record not in self._fates:
            tol = self.tol if record is self.record else max(_FINER * self.tol, _FINEST)
            self._fates[record] = Fate(
                self.sde.coefficients(self.dim), record, self.t0, Targets(tol)
            )
        return self._fates[record]

    def exit_probability(self, wall: str) -> float:
        """The chance of leaving through a wall at any time, also after `t1`."""
        index = self._wall(wall)

        def estimate(record: Record) -> tuple[Any, Any, Any]:
            ours, theirs = self._fate(record).probability(index)
            return min(ours, 1), abs(ours - theirs) + record.unseen, min(10 * self.tol, 1e-3 * ours)

        why = "So little mass reaches that wall that it is lost in the tail."
        return float(self._checked(estimate, f"The chance of leaving through {wall}", why))

    def mean_exit_time(self) -> float:
        """The mean time from `t0` until the process leaves; infinite if it may never do so."""
        self._check_absorbs()

        def estimate(record: Record) -> tuple[Any, Any, Any]:
            ours, theirs = self._fate(record).lifetime()
            return ours, 0 if np.isinf(ours) else abs(ours - theirs), 10 * self.tol * ours

        return float(
            self._checked(estimate, "The mean exit time", "The exit is too rare. Raise tol.")
        )

    @cached_property
    def _finer(self) -> Record | None:
        """The same problem, solved further into the tails, if that can be done."""
        try:
            return self._again(max(_FINER * self.tol, _FINEST)) if self._again else None
        except Unresolved:
            return None

    def cdf(self, x: Any, t: Any = None) -> Array:
        """P(X_t ≤ x), in 1D."""
        if self.dim != 1:
            raise InputError('cdf is for 1D problems. In 2D, use expect("x < a and y < b", t).')
        points, shape, _ = arguments.points(x, 1)
        times, out = arguments.times(self._time(t), len(points)), np.empty(len(points))
        for time in np.unique(times):
            rows = times == time if times.ndim else slice(None)
            out[rows] = integrals.cumulative(self.living(time), points[rows, 0])
        return out.reshape(shape)[()]

    def sample(self, n: int, t: Any = None, seed: Any = None) -> Array:
        """n independent draws from the interpolated density, as (n, d)."""
        return integrals.draws(self.living(t), arguments.count(n, "n"), arguments.seed_of(seed))

    def to_xarray(
        self, times: Any = None, *, points: int | None = None, fields: Sequence[str] = FIELDS
    ) -> "xr.Dataset":
        """`density`, `score` and `velocity` at the given times, on one grid that suits them all."""
        from fplab.solver.export import dataset

        return dataset(self, times, points, fields)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NetCDF file, which `fp.load` reads back to the last bit."""
        from fplab.solver.storage import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_again": None, "_latest": None, "_fates": {}}

    def __repr__(self) -> str:
        return (
            f"<Solution of {self.sde!r} from {self.start}, t = {self.t_min:g} to {self.t1:g}, "
            f"L1 error at most {self.error.l1:.1e}>"
        )


def solved(truth: Any) -> Solution:
    if not isinstance(truth, Solution):
        raise InputError(f"truth = {reprlib.repr(truth)} must be what fp.solve returns.")
    return truth


def _each(f: Callable[[float], float], t: Any) -> Any:
    times = arguments.reals(t, "t")
    values = [f(time) for time in times.ravel().tolist()]
    return np.reshape(values, times.shape) if times.ndim else values[0]
