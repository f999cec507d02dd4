"""The Gaussian transitions of an affine SDE, from which ancestral steps and denoising are made."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.catalogue import Chain
from fplab.model.domain import OPEN
from fplab.particles.steps import Ancestral
from fplab.solver.solution import Solution

#: Of the transitions, and of what passes for affine. Tighter would refuse a callable's rounding.
_ACCURACY, _AFFINE = 1e-10, 1e-8
#: The times and the places at which the coefficients are tried.
_TIMES, _PLACES = 9, 257


class Transition(NamedTuple):
    """X_t = gain · X_s + shift + N(0, added)."""

    gain: Array
    shift: Array
    added: Array


def is_affine(truth: Solution) -> bool:
    """Whether space is free, the drift affine and the noise the same everywhere."""
    if any(axis.ends != (OPEN, OPEN) for axis in truth.domain):
        return False
    coefficients, rng = truth.sde.coefficients(truth.dim), np.random.default_rng(0)
    for t in truth.t_min + (truth.t1 - truth.t_min) * (np.arange(_TIMES) + 0.382) / _TIMES:
        shares = rng.random((truth.dim, _PLACES))
        axes = truth.frame(t).mesh.axes
        x = [a.lower + (a.upper - a.lower) * share for a, share in zip(axes, shares, strict=True)]
        values = coefficients.sampled(x, t)
        b, a = values[: truth.dim], values[truth.dim :]
        design = np.vstack([shares, np.ones(_PLACES)]).T
        misses = np.vstack([b - (design @ np.linalg.lstsq(design, b.T)[0]).T, a - a[:, :1]])
        if (np.abs(misses).max(axis=1) > _AFFINE * np.abs(values).max(axis=1)).any():
            return False
    return True


class Transitions:
    """Those of an affine SDE, for a run over the falling `times`."""

    def __init__(self, truth: Solution, times: Array) -> None:
        sde, axes = truth.sde, truth.frame(times[-1]).mesh.axes
        # On its own clock, a DDPM chain has none of its kinks.
        self._clock: Callable[[float], Any] = sde.clock if isinstance(sde, Chain) else float
        steady = sde.steady if isinstance(sde, Chain) else sde
        self._coefficients = steady.coefficients(truth.dim)
        self._units = np.array([axis.upper - axis.lower for axis in axes])
        self._found: dict[tuple[float, float], Transition] = {}
        self._times = [truth.t0, *times[::-1].tolist()]
        self._noises = [np.zeros((truth.dim, truth.dim))]

    def step(self, t: float, end: float) -> Ancestral:
        """X_end given X_t and given that X_t0 is at its conditional mean."""
        gain, shift, added = self._between(end, t)
        back, before = np.linalg.inv(gain), self._noise(end)
        carried = gain @ before
        # Σ − Σ Aᵀ (A Σ Aᵀ + Q)⁻¹ A Σ, in a form that does not cancel.
        left = carried.T @ np.linalg.pinv(carried @ gain.T + added, rcond=1e-14) @ added @ back.T
        variances, directions = np.linalg.eigh((left + left.T) / 2)
        root, units = directions * np.sqrt(variances.clip(0)), self._units[:, None]
        parts = (units * back / units.T, units * (back @ added) * units.T)
        return Ancestral(t, *parts, -self._units * (back @ shift), units * root)

    def _noise(self, t: float) -> Array:
        """The covariance added since t0. It is always reached by the run's own times."""
        last = max(bisect_right(self._times, t) - 1, 0)
        for k in range(len(self._noises), last + 1):
            self._noises.append(self._carried(k - 1, self._times[k]))
        return self._carried(last, t)

    def _carried(self, k: int, t: float) -> Array:
        gain, _, added = self._between(self._times[k], t)
        return gain @ self._noises[k] @ gain.T + added

    def _between(self, s: float, t: float) -> Transition:
        """In units of the density's extent, so that the axes' own units do not matter."""
        dim, units = len(self._units), self._units
        corners = list(np.column_stack([np.zeros(dim), np.diag(units)]))

        def rates(time: float, state: Array) -> Array:
            values = self._coefficients.sampled(corners, time)
            b, a = values[:dim] / units[:, None], values[dim:, 0]
            slope, state = b[:, 1:] - b[:, :1], state.reshape(dim, -1)
            out = slope @ state
            a = np.array([[a[0], a[-1]], [a[-1], a[dim - 1]]])[:dim, :dim] / np.outer(units, units)
            out[:, dim] += b[:, 0]
            out[:, dim + 1 :] = out[:, dim + 1 :] + out[:, dim + 1 :].T + a
            return out.ravel()

        if (s, t) not in self._found:
            state, span = np.eye(dim, 2 * dim + 1), (float(self._clock(s)), float(self._clock(t)))
            if span[1] > span[0]:
                floors = np.where(np.arange(2 * dim + 1) == dim, 1e-13, 1e-22) * np.ones((dim, 1))
                options = {"rtol": _ACCURACY, "atol": floors.ravel(), "first_step": np.ptp(span)}
                solved = solve_ivp(rates, span, state.ravel(), "DOP853", **options)
                state = solved.y[:, -1].reshape(dim, -1)
                if not solved.success or np.linalg.svd(state[:, :dim])[1].min() < 1e-12:
                    raise Unresolved(
                        f"The SDE's transition from t = {s:g} to {t:g} cannot be inverted: it "
                        "forgets where it began. Take more steps, or an earlier cutoff."
                    )
            self._found[s, t] = Transition(state[:, :dim], state[:, dim], state[:, dim + 1 :])
        return self._found[s, t]
