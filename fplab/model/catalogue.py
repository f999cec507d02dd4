"""The forward processes of diffusion models. Each takes its dimension from the start."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import formula
from fplab.model.coefficients import VARIABLES
from fplab.model.formula import Tree
from fplab.model.sde import SDE
from fplab.model.starts import Gaussian


class Schedule(SDE):
    """An SDE of the catalogue, which knows the prior that its samplers usually start from.

    Where X_t = α X_0 + σ noise, `scales` gives (α, σ) at any times up to `horizon`.
    """

    def __init__(
        self,
        kind: str,
        given: dict[str, Any],
        drift: Any,
        noise: Any,
        prior_std: Callable[[float], Any],
        scales: Callable[[Any], tuple[Any, Any]] | None = None,
        horizon: float = np.inf,
        **options: Any,
    ) -> None:
        self.kind, self.given, self._prior_std = kind, given, prior_std
        self.scales, self.horizon = scales, horizon
        self._each_axis = drift if isinstance(drift, str) else None
        params = {name: value for name, value in given.items() if not isinstance(value, list)}
        super().__init__(drift, noise, params=params, **options)

    def _stated_dimension(self) -> int | None:
        return None if self._each_axis else super()._stated_dimension()

    def _drift_trees(self, dim: int) -> list[Tree] | Callable[..., Any]:
        if not self._each_axis:
            return super()._drift_trees(dim)
        return [formula.parse(self._each_axis, self.symbols(1) | {"x": x}) for x in VARIABLES[:dim]]

    def prior(self, t: float, dim: int) -> Gaussian:
        """The Gaussian that stands in for the law at time t."""
        return Gaussian(np.zeros(dim), std=self._prior_std(t))

    def stated(self) -> dict[str, Any]:
        return {"kind": self.kind} | self.given

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(CATALOGUE[self.kind], **self.given), ()

    def __repr__(self) -> str:
        shown = (
            f"<{len(value)} {name}>" if isinstance(value, list) else f"{name}={value:g}"
            for name, value in self.given.items()
        )
        return f"{self.kind}({', '.join(shown)})"


_BETA = "(beta_min + (beta_max - beta_min)*t)"


def _betas(beta_min: float, beta_max: float) -> dict[str, float]:
    given = {"beta_min": arguments.number(beta_min, "beta_min")}
    given["beta_max"] = arguments.positive(beta_max, "beta_max")
    if not 0 <= given["beta_min"] <= given["beta_max"]:
        raise InputError(f"beta_min = {beta_min:g} must lie between 0 and beta_max = {beta_max:g}.")
    return given


def _decay(given: dict[str, float], t: Any) -> Any:
    """∫β from 0 to t."""
    return t * (given["beta_min"] + (given["beta_max"] - given["beta_min"]) * t / 2)


def _preserving(decay: Any) -> tuple[Any, Any]:
    return np.exp(-decay / 2), np.sqrt(-np.expm1(-decay))


def vp(beta_min: float = 0.1, beta_max: float = 20) -> Schedule:
    """Variance preserving: dX = −½βX dt + √β dW, with β linear from t = 0 to 1.

    >>> vp().noise_covariance(0.0, t=1).round(9)
    array([[20.]])
    """
    given, drift, noise = _betas(beta_min, beta_max), f"-{_BETA}/2*x", f"sqrt{_BETA}"
    return Schedule("vp", given, drift, noise, lambda _: 1, lambda t: _preserving(_decay(given, t)))


def sub_vp(beta_min: float = 0.1, beta_max: float = 20) -> Schedule:
    """The drift of `vp`, with the noise variance β (1 − exp(−2∫β)).

    >>> sub_vp().noise(0.0, t=0)
    array([[0.]])
    """
    noise = f"sqrt(-{_BETA}*expm1(-(beta_min + {_BETA})*t))"
    given = _betas(beta_min, beta_max)

    def scales(t: Any) -> tuple[Any, Any]:
        return np.exp(-_decay(given, t) / 2), -np.expm1(-_decay(given, t))

    return Schedule("sub_vp", given, f"-{_BETA}/2*x", noise, lambda _: 1, scales)


def ve(sigma_min: float = 0.01, sigma_max: float = 50) -> Schedule:
    """Variance exploding: adds the variance σ(t)² − σ_min², with σ geometric from t = 0 to 1.

    >>> ve().prior(1.0, dim=1).covs.round(6)
    array([[[2500.]]])
    """
    low, high = (
        arguments.positive(sigma_min, "sigma_min"),
        arguments.positive(sigma_max, "sigma_max"),
    )
    if low >= high:
        raise InputError(f"sigma_min = {low:g} must be below sigma_max = {high:g}.")
    noise = "sigma_min*sqrt(2*log(sigma_max/sigma_min))*(sigma_max/sigma_min)^t"
    given = {"sigma_min": low, "sigma_max": high}

    def scales(t: Any) -> tuple[Any, Any]:
        return 1.0, low * np.sqrt(np.expm1(2 * t * np.log(high / low)))

    return Schedule("ve", given, "0", noise, lambda t: low * (high / low) ** t, scales)


def edm() -> Schedule:
    """Adds the variance t², so that time is the noise level.

    >>> edm().noise_covariance(0.0, t=2).round(9)
    array([[4.]])
    """
    return Schedule("edm", {}, "0", "sqrt(2*t)", lambda t: t, lambda t: (1.0, t))


def rectified_flow() -> Schedule:
    """Has the marginals of (1 − t) data + t noise, for t < 1.

    >>> rectified_flow().ito_drift(1.0, t=0.5)
    np.float64(-2.0)
    """
    drift, noise = "-1/(1 - t)*x", "sqrt(2*t/(1 - t))"
    return Schedule("rectified_flow", {}, drift, noise, lambda _: 1, lambda t: (1 - t, t), 1.0)


def cld(beta: float = 4, mass: float = 0.25) -> Schedule:
    """Critically damped Langevin in (x, v): dx = βv/M dt, dv = −β(x + Γv/M) dt + √(2Γβ) dW.

    The friction is Γ = 2√M, and the prior is N(0, 1) × N(0, M).

    >>> cld().ito_drift([0.0, 1.0], t=0)
    array([ 16., -16.])
    """
    given = {"beta": arguments.positive(beta, "beta"), "mass": arguments.positive(mass, "mass")}
    drift, noise = ["beta/mass*v", "-beta*x - 2*beta/sqrt(mass)*v"], [0, "sqrt(4*beta*sqrt(mass))"]
    return Schedule("cld", given, drift, noise, lambda _: [1, mass**0.5], names=("x", "v"))


class Chain(Schedule):
    """A DDPM chain in continuous time: the SDE `steady`, run on the clock −log ᾱ(t).

    The clock is a monotone cubic through the chain's own values, so β is continuous but has a kink
    at every step. The solver works on the clock, and never meets them.
    """

    def __init__(self, betas: Array) -> None:
        from scipy.interpolate import PchipInterpolator

        knots, ticks = np.linspace(0, 1, len(betas) + 1), np.r_[0, -np.log1p(-betas).cumsum()]
        self._clock = PchipInterpolator(knots, ticks)
        rate = self._clock.derivative()
        self.steady = vp(1, 1)
        super().__init__(
            "ddpm",
            {"betas": betas.tolist()},
            lambda x, t: -rate(self._inside(t)) / 2 * x,
            lambda x, t: np.sqrt(max(rate(self._inside(t)), 0)),
            lambda _: 1,
            lambda t: _preserving(self.clock(t)),
            1.0,
        )

    def clock(self, t: Any) -> Any:
        return self._clock(self._inside(t))[()]

    @staticmethod
    def _inside(t: Any) -> Any:
        if np.min(t) < 0 or np.max(t) > 1 + 1e-12:
            raise InputError(
                f"t = {np.min(t) if np.min(t) < 0 else np.max(t):g} is outside the DDPM chain, "
                "which runs from 0 to 1: it has taken k of its N steps at t = k/N."
            )
        return t


def ddpm(betas: Any) -> Chain:
    """Passes through the marginals of a DDPM chain: after k of its N steps at t = k/N.

    >>> float(np.exp(-ddpm([0.1, 0.2]).clock(1.0)).round(9))
    0.72
    """
    values = arguments.reals(betas, "betas")
    if values.ndim != 1 or not len(values):
        raise InputError(f"betas has shape {values.shape}; it must list one number for each step.")
    if (bad := (values <= 0) | (values >= 1)).any():
        raise InputError(f"betas holds {values[bad][0]:g}; each must lie strictly between 0 and 1.")
    return Chain(values)


CATALOGUE: dict[str, Callable[..., Schedule]] = {
    make.__name__: make for make in (vp, sub_vp, ve, edm, ddpm, rectified_flow, cld)
}
