"""What a user's network predicts and how it counts time, translated to and from the score.

With X_t = α data + σ noise, every prediction is affine in the score s: noise = −σ s, and
data = (x + σ² s)/α. On `time="sigma"` the user's points are x/α.
"""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import arrays
from fplab.model.catalogue import Chain, Schedule
from fplab.model.scaling import Scaling, scaling_of
from fplab.model.sde import SDE
from fplab.model.terms import terms_at

PREDICTIONS = ("score", "noise", "data", "v_prediction", "velocity")
TIMES = ("t", "sigma", "index")


@dataclass(frozen=True)
class Conventions:
    """Points are (n, d). Times are forward times unless named otherwise: one, or (n, 1)."""

    sde: SDE
    predicts: str
    time: str
    array: str
    #: None if the SDE is not linear.
    scaling: Scaling | None

    @property
    def grid(self) -> int:
        """The number of steps of a DDPM chain."""
        return len(self.sde.given["betas"]) if isinstance(self.sde, Chain) else 0

    def scales(self, t: Any) -> tuple[Any, Any]:
        assert self.scaling
        return self.scaling.at(t)

    def user_time(self, t: Array) -> Array:
        """Index i is the state after i + 1 steps of the chain, so that −1 is the data."""
        if self.time == "sigma":
            assert self.scaling
            return np.asarray(self.scaling.level(t))
        return t * self.grid - 1 if self.time == "index" else t

    def forward_time(self, given: Array) -> Array:
        if self.time == "sigma":
            assert self.scaling
            return self.scaling.time(given)
        return (given + 1) / self.grid if self.time == "index" else given

    def unit(self, t: Any) -> Any:
        """The SDE's x for the user's x = 1."""
        return self.scales(t)[0] if self.time == "sigma" else 1.0

    def prediction(self, s: Array, x: Array, t: Any) -> Array:
        """What the user's network gives where the SDE's points x have the score s."""
        if self.predicts == "score":
            return s * self.unit(t) if self.time == "sigma" else s
        if self.predicts == "velocity" and self.time != "sigma":
            return self._terms(x, t, s)[0] / (self.grid if self.time == "index" else 1)
        alpha, sigma = self.scales(t)
        if self.predicts in ("noise", "velocity"):
            return -sigma * s
        return self.from_parts((x + sigma**2 * s) / alpha, -sigma * s, alpha, sigma)

    def from_parts(self, data: Array, noise: Array, alpha: Any, sigma: Any) -> Array:
        """The prediction, if it is "data" or "v_prediction"."""
        if self.predicts == "data":
            return data
        return (alpha * noise - sigma * data) / np.hypot(alpha, sigma)

    def score(self, given: Array, x: Array, t: Any) -> Array:
        """The inverse of `prediction`."""
        if self.predicts == "score":
            return given / self.unit(t)
        if self.predicts == "velocity" and self.time != "sigma":
            rest, a = self._terms(x, t, np.zeros(x.shape))
            if not (np.linalg.det(a) > 0).all():
                raise InputError(
                    f"The noise is degenerate at t = {np.min(t):g}, so a velocity does not tell "
                    "the score there. Ask at a time at which every axis has noise."
                )
            pull = 2 * (rest - given * (self.grid if self.time == "index" else 1))
            return np.linalg.solve(a, pull[..., None])[..., 0]
        alpha, sigma = self.scales(t)
        if not np.all(sigma > 0):
            raise InputError(
                f"No noise has been added at t = {np.min(t):g}, so predicts={self.predicts!r} "
                "does not tell the score there. Ask at a later time."
            )
        if self.predicts == "data":
            return (alpha * given - x) / sigma**2
        if self.predicts == "v_prediction":
            size = np.hypot(alpha, sigma)
            given = (sigma * x / size + alpha * given) / size
        return -given / sigma

    def _terms(self, x: Array, t: Any, s: Array) -> tuple[Array, Array]:
        """The flow's velocity, and a as (n, d, d) or (1, d, d)."""
        if not np.ndim(t):
            terms = terms_at(self.sde, x, float(t), s)
            return terms.velocity, terms.covariance.transpose(2, 0, 1)
        a, sde = self.sde.noise_covariance(x, t), self.sde
        pull = sde.noise_divergence(x, t) + (a @ s[..., None])[..., 0]
        return sde.ito_drift(x, t) - pull / 2, a


def checked(predicts: Any, time: Any, array: Any) -> tuple[str, str, str]:
    return (
        arguments.choice(predicts, "predicts", PREDICTIONS),
        arguments.choice(time, "time", TIMES),
        arrays.checked(array),
    )


def conventions_for(
    sde: SDE, dim: int, span: tuple[float, float], predicts: Any, time: Any, array: Any
) -> Conventions:
    """The user's three words, checked against an SDE that runs over about that span of time."""
    predicts, time, array = checked(predicts, time, array)
    if time == "index" and not isinstance(sde, Chain):
        raise InputError(
            f'time="index" counts the steps of a DDPM chain, but the SDE is {reprlib.repr(sde)}. '
            "State it as fp.ddpm(betas)."
        )
    needed = time == "sigma" or predicts not in ("score", "velocity")
    # α and σ count from t = 0, where an SDE that is solved from another time may not be defined.
    usable = span[0] == 0 or (span[0] > 0 and (needed or isinstance(sde, Schedule)))
    scaling = scaling_of(sde, dim, span[1]) if usable else None
    if needed and not scaling:
        word = 'time="sigma"' if time == "sigma" else f"predicts={predicts!r}"
        raise InputError(
            f"{word} needs X_t = α data + σ noise, which holds if the drift is f(t) x and the "
            f"noise is g(t), from t = 0 on and without walls. That is not so for {sde!r}. "
            'Use time="t" with predicts="score" or "velocity".'
        )
    return Conventions(sde, predicts, time, array, scaling)
