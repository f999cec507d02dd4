"""Points carried by a field of the solution, in shared Dormand–Prince steps of order eight.

SciPy's own driver fails as a whole once one point has no velocity. Here that point alone is lost.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import DOP853

from fplab.base.arguments import Array, place
from fplab.base.errors import Unresolved
from fplab.base.threads import plain_blas
from fplab.model import confinement
from fplab.model.domain import ABSORBING, REFLECTING
from fplab.solver.solution import Solution

#: The error of one step, in cells and as a share of tol; and the factor on it for a tangent.
_ERROR, _TANGENT = 0.1, 30.0
#: In the tails the score is only good to about this many times the lowest trusted density over the
#: density, up to a limit. Steps that were held to less would follow its ripples.
_RIPPLES, _MOST_RIPPLES = 20.0, 1e-3
#: A point whose step fails is lost if its speed takes it through an absorbing wall within this
#: share of a slab. The speed grows without bound on the way, which no step could follow.
_DOOM = 0.25
#: A point that meets a wall within this many cells is lost in the error of its velocity.
_AT_WALL = 1e-10
#: The first step as a share of its slab. A longer one is mostly rejected.
_FIRST = 0.2
_MOST_STEPS = 20_000


@dataclass
class Transport:
    truth: Solution
    #: From states (n, d, k) and a time to their rates. Column 0 is the point, and any others are
    #: tangents there.
    rates: Callable[[Array, float], Array]
    #: A step this short is accepted whatever its error, and loses the points that it cannot move.
    shortest: float = 0.0
    _length: float = np.inf
    _steps: int = 0

    @plain_blas
    def advance(self, state: Array, begin: float, end: float) -> Array:
        """The states at `end`, with NaN for those that were lost. No slab may end on the way."""
        out, rows, t = np.full(state.shape, np.nan), np.arange(len(state)), begin
        # The coefficients may jump at either end, and are taken from between them.
        hair = min(1e-12 * abs(end - begin) + 2 * np.spacing(abs(end)), abs(end - begin) / 2)
        inner = min(begin, end) + hair, max(begin, end) - hair
        if np.isinf(self._length) and not self.truth.stationary:
            slab = self.truth.record.history.slab(sum(inner) / 2)
            self._length = _FIRST * (slab.t1 - slab.t0)
        stay = 1  # of the steps, each interval may take one for nothing
        while t != end and len(rows):
            left = abs(end - t)
            h = np.copysign(
                left / np.ceil(left / min(max(self._length, self.shortest), left) - 1e-9), end - t
            )
            moved, errors, strayed = self._step(state, t, h, inner)
            if min(abs(h), self._length) <= self.shortest:
                errors, strayed = np.zeros(len(state)), np.where(np.isinf(strayed), np.inf, 0)
            lost = strayed <= 1
            if (failed := ~(errors <= 1) & ~lost).any():
                lost[failed] = self._doomed(state[failed], float(np.clip(t, *inner)), end)
            worst = np.nan_to_num(errors[~lost], nan=1e4, posinf=1e4).max(initial=0)
            growth = min(max(0.85 * max(worst, 1e-8) ** -0.125, 0.2), 5)
            # A step cut short by the end says little against longer ones.
            kept = self._length if growth > 1 and abs(h) == left else 0.0
            self._length = max(abs(h) * growth, kept)
            if worst <= 1:
                state, t = moved, end if abs(h) == left else t + h
            self._steps, stay = self._steps + 1 - stay, 0
            if self._steps > _MOST_STEPS or (worst > 1 and t + h / 8 == t):
                hardest = state[np.nan_to_num(errors, nan=np.inf).argmax(), :, 0]
                raise Unresolved(
                    f"The flow needs more than {_MOST_STEPS:,} steps, or shorter ones than float64 "
                    f"has, near x = {place(hardest)} "
                    f"at t = {t:.6g}. Go in shorter stretches of time, or solve with a larger tol."
                )
            state, rows = state[~lost], rows[~lost]
        out[rows] = state
        return out

    def _step(
        self, state: Array, t: float, h: float, inner: tuple[float, float]
    ) -> tuple[Array, Array, Array]:
        """The new states, their errors over what is allowed, and for those that left the trusted
        region, the cells that they had gone by then."""
        truth, stages = self.truth, np.empty((DOP853.n_stages + 1, *state.shape))
        now = float(np.clip(t, *inner))
        x, frame = confinement.wrapped(state[..., 0], truth.domain), truth.frame(now)
        scales, p = frame.mesh.widths(x), np.maximum(frame.evaluate(x)[:, 0], 1e-300)
        lower, upper = confinement.bounds(truth.domain)
        strayed, flat = np.full(len(x), np.inf), stages.reshape(len(stages), -1)
        for k, (weights, share) in enumerate(
            zip([*DOP853.A, DOP853.B], [*DOP853.C, 1], strict=True)
        ):
            moved = self._inside(state + (h * weights[:k] @ flat[:k]).reshape(state.shape))
            stages[k] = self.rates(moved, float(np.clip(t + share * h, *inner)))
            if not np.isfinite(flat[k]).all():
                gone = ~np.isfinite(stages[k]).all(axis=(1, 2))
                first, there = gone & np.isinf(strayed), moved[..., 0]
                way = np.abs((there - state[..., 0]) / scales).max(axis=1)
                # A stage at a wall or beyond shows only that the step is too long.
                way[((there <= lower) | (there >= upper)).any(axis=1) & (way > _AT_WALL)] = 1e300
                strayed[first] = way[first]
                stages[k, gone] = 0
        allowed = _ERROR * truth.tol + np.minimum(_RIPPLES * truth.floor(now) / p, _MOST_RIPPLES)
        sizes = _TANGENT * np.abs(moved / scales[..., None]).max(axis=1)
        sizes[:, 0] = 1
        fifth, third = (
            np.abs((e @ flat).reshape(state.shape) / scales[..., None] / sizes[:, None]).max((1, 2))
            for e in (DOP853.E5, DOP853.E3)
        )
        errors = abs(h) * fifth**2 / np.hypot(fifth, 0.1 * third + 1e-300) / allowed
        return moved, np.where(np.isinf(strayed), errors, np.nan), strayed

    def _inside(self, state: Array) -> Array:
        """No path crosses a wall that reflects, but a stage of a step may."""
        for k, axis in enumerate(self.truth.domain):
            for end, wall, keep in zip(
                axis.ends, (axis.lower, axis.upper), (np.maximum, np.minimum), strict=True
            ):
                if end == REFLECTING:
                    keep(state[:, k, 0], wall, out=state[:, k, 0])
        return state

    def _doomed(self, state: Array, t: float, end: float) -> Array:
        truth, doomed = self.truth, np.zeros(len(state), bool)
        if end < t or not truth.exit_walls:
            return doomed
        slab, x = truth.record.history.slab(t), state[..., 0]
        ahead = x + truth.velocity(x, t) * min(end - t, _DOOM * (slab.t1 - slab.t0))
        for column, axis in zip(ahead.T, truth.domain, strict=True):
            doomed |= (axis.ends[0] == ABSORBING) & (column < axis.lower)
            doomed |= (axis.ends[1] == ABSORBING) & (column > axis.upper)
        return doomed
