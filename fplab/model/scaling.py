"""α(t) and σ(t) of an SDE solved by X_t = α X_0 + σ noise, and the time of a noise level."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import integrate, optimize

from fplab.base.arguments import Array
from fplab.model.catalogue import Schedule
from fplab.model.sde import SDE

#: An SDE is taken to be linear if it is so at these points, at these shares of its time.
_WITNESSES = np.array([[0.37, -1.21], [-2.9, 0.013], [41.0, 7.7], [-0.004, -130.0]])
_SHARES = (0.013, 0.31, 0.58, 0.97)
#: No noise level is looked for beyond this time.
_LATEST = 1e12


@dataclass(frozen=True)
class Scaling:
    #: From forward times to (α, σ).
    at: Callable[[Any], tuple[Any, Any]]
    #: The last time at which the SDE is defined.
    horizon: float

    def level(self, t: Any) -> Any:
        """σ/α, the noise level on unscaled data."""
        alpha, sigma = self.at(t)
        with np.errstate(divide="ignore"):
            return np.divide(sigma, alpha)

    def time(self, level: Array) -> Array:
        """The inverse of `level`, kept between 0 and the horizon."""
        distinct, where = np.unique(level, return_inverse=True)
        return np.array([self._time(value) for value in distinct])[where].reshape(level.shape)

    def _time(self, level: float) -> float:
        def excess(t: float) -> float:
            alpha, sigma = self.at(t)
            return float(sigma - level * alpha)

        if level <= 0:
            return 0.0
        last = min(1.0, self.horizon)
        while excess(last) < 0:
            if last >= min(self.horizon, _LATEST):
                return last
            last = min(2 * last, self.horizon)
        return float(optimize.brentq(excess, 0, last, xtol=1e-300, rtol=1e-15, maxiter=2000))


def rates(sde: SDE, dim: int, t: float) -> tuple[float, float]:
    """f and g² of a linear SDE, dX = f X dt + g dW."""
    coefficients, one = sde.coefficients(dim), [np.ones(1)] * dim
    pair = coefficients.drift(one, t)[0], coefficients.covariance(one, t)[0]
    return float(np.ravel(pair[0])[0]), float(np.ravel(pair[1])[0])


def scaling_of(sde: SDE, dim: int, end: float = 1.0) -> Scaling | None:
    """None unless the drift is f(t) x and the noise is g(t) on every axis, in all of space."""
    if isinstance(sde, Schedule):
        return Scaling(sde.scales, sde.horizon) if sde.scales else None
    if any(np.isfinite([axis.lower, axis.upper]).any() for axis in sde.domain or ()):
        return None
    x = _WITNESSES[:, :dim]
    for t in end * np.array(_SHARES):
        f, g2 = rates(sde, dim, t)
        pairs = (sde.ito_drift(x, t), f * x), (sde.noise_covariance(x, t), g2 * np.eye(dim))
        if not all(np.abs(got - line).max() <= 1e-10 * np.abs(line).max() for got, line in pairs):
            return None
    return Scaling(_integrated(sde, dim, end), np.inf)


def _integrated(sde: SDE, dim: int, end: float) -> Callable[[Any], tuple[Any, Any]]:
    def slopes(t: float, state: Array) -> list[float]:
        f, g2 = rates(sde, dim, t)
        return [f, 2 * f * state[1] + g2]

    @cache
    def until(last: float) -> Any:
        least = 1e-18 * last * rates(sde, dim, last / 2)[1] + 1e-300
        options = {"rtol": 1e-12, "atol": [1e-15, least], "dense_output": True}
        return integrate.solve_ivp(slopes, (0, last), [0, 0], "DOP853", **options).sol

    def at(t: Any) -> tuple[Any, Any]:
        doublings = np.ceil(np.log2(max(np.max(t) / end, 1)))
        logs, variance = until(end * 2**doublings)(np.ravel(t)).reshape(2, *np.shape(t))
        return np.exp(logs), np.sqrt(np.maximum(variance, 0))

    return at
