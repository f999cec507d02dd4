"""The steps of every method, each written once. They draw nothing: each gives a `Move`.

A reverse step runs from forward time `t` down to `end`, and lists the `times` of its scores.
"""

from dataclasses import dataclass
from math import sqrt
from typing import TypeAlias

import numpy as np

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients
from fplab.particles.dynamics import ReverseField
from fplab.particles.moves import Move, displaced

#: For each stage of a Runge–Kutta method: how far along the step it looks, following the stage
#: before it, and its weight.
METHODS = {
    "euler": ((0.0, 1.0),),
    "heun": ((0.0, 1 / 2), (1.0, 1 / 2)),
    "rk4": ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)),
}


def forward(coefficients: Coefficients, x: Array, t: float, h: float) -> Move:
    """X + h b + √h σ G."""
    b, sigma = coefficients.drift(list(x), t), coefficients.noise(list(x), t)
    return Move(displaced(x, h, [[(1.0, entry)] for entry in b]), sqrt(h), sigma)


@dataclass(frozen=True)
class Predictor:
    """Y + h b̃ + √h σ G."""

    t: float
    end: float

    @property
    def times(self) -> list[float]:
        return [self.t]

    def __call__(self, field: ReverseField, y: Array) -> Move:
        h, (drift, sigma) = self.t - self.end, field.drift(y, self.t)
        return Move(displaced(y, h, drift), sqrt(h), sigma)


@dataclass(frozen=True)
class Denoiser(Predictor):
    """Y + h b̃, which is Tweedie's formula to first order in h."""

    def __call__(self, field: ReverseField, y: Array) -> Move:
        return Move(super().__call__(field, y).mean, 0.0, [[]] * len(y))


@dataclass(frozen=True, eq=False)
class Ancestral:
    """gain · Y + pull · s + shift + root · G. Back to t0 it is Tweedie's formula, with no noise."""

    t: float
    gain: Array
    pull: Array
    shift: Array
    root: Array

    @property
    def times(self) -> list[float]:
        return [self.t]

    def __call__(self, field: ReverseField, y: Array) -> Move:
        mean = self.gain @ y + self.pull @ field.score(y, self.t) + self.shift[:, None]
        return Move(mean, float(self.root.any()), self.root.tolist())


@dataclass(frozen=True)
class Corrector:
    """Y + η s + √(2η) ξ."""

    t: float
    eta: float

    @property
    def times(self) -> list[float]:
        return [self.t]

    def __call__(self, field: ReverseField, y: Array) -> Move:
        mean = displaced(y, self.eta, [[(1.0, s)] for s in field.score(y, self.t)])
        return Move(mean, sqrt(2 * self.eta), np.eye(len(y)).tolist(), langevin=True)


@dataclass(frozen=True)
class Flow:
    """One Runge–Kutta step of dY/dt = v."""

    t: float
    end: float
    method: str

    @property
    def times(self) -> list[float]:
        return [(1 - share) * self.t + share * self.end for share, _ in METHODS[self.method]]

    def __call__(self, field: ReverseField, y: Array) -> Move:
        h, mean, v = self.end - self.t, y, None
        for (share, weight), t in zip(METHODS[self.method], self.times, strict=True):
            v = field.velocity(y if v is None else field.confine(displaced(y, share * h, v)), t)
            mean = displaced(mean, weight * h, v)
        return Move(mean, 0.0, [[]] * len(y))


Step: TypeAlias = Predictor | Ancestral | Corrector | Flow
