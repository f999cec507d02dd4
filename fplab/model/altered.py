"""Coefficients that are made from others: run backwards in time, or with a term changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.model.coefficients import Coefficients, Coordinates, Entries


@dataclass(frozen=True, eq=False)
class Altered(Coefficients):
    """The drift `sign` · b + `pushed` · ∇·a and the noise `louder` · σ, at the time `pace` · t."""

    source: Coefficients
    sign: float = 1.0
    pushed: float = 0.0
    louder: float = 1.0
    pace: float = 1.0

    def drift(self, x: Coordinates, t: Any) -> Entries:
        if self.pushed:
            return self.terms(x, t)[0]
        return _scaled(self.sign, self.source.drift(x, self.pace * t))

    def noise(self, x: Coordinates, t: Any) -> list[Entries]:
        return [_scaled(self.louder, row) for row in self.source.noise(x, self.pace * t)]

    def divergence(self, x: Coordinates, t: Any) -> Entries:
        return _scaled(self.louder**2, self.source.divergence(x, self.pace * t))

    def terms(self, x: Coordinates, t: Any) -> tuple[Entries, list[Entries], Entries]:
        b, sigma, divergence = self.source.terms(x, self.pace * t)
        b = [_sum(self.sign * u, self.pushed * v) for u, v in zip(b, divergence, strict=True)]
        return b, [_scaled(self.louder, row) for row in sigma], _scaled(self.louder**2, divergence)


def _sum(u: Any, v: Any) -> Any:
    """Terms that cancel leave no rounding behind, which a solve would take for a rough drift."""
    return u + v if np.ndim(v) == 0 else np.where(np.abs(u + v) < 1e-7 * np.abs(u), 0, u + v)


def _scaled(factor: float, entries: Entries) -> Entries:
    return entries if factor == 1 else [factor * entry for entry in entries]


def altered(source: Coefficients, **changes: Any) -> Altered:
    given = source.domain, source.given_drift, source.given_noise, source.stratonovich
    return Altered(*given, source, **changes)
