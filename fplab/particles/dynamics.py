"""The drifts that move particles, from an SDE's exact coefficients and any score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients, Entries
from fplab.particles.moves import Terms, inner, varies

#: A noise that is equal at this many different points, and at all others, is taken to be constant.
_WITNESSES = 32


@dataclass(frozen=True)
class ReverseField:
    """All that a reverse step may ask for. Points and scores are (d, n), at forward time t."""

    coefficients: Coefficients
    score: Callable[[Array, float], Array]
    #: Brings the inner stages of a step back into the domain.
    confine: Callable[[Array], Array]

    def drift(self, y: Array, t: float) -> tuple[Terms, list[Entries]]:
        """b̃ = −b + ∇·a + a s, and σ."""
        return self._mixed(y, t, -1.0, 1.0)

    def velocity(self, y: Array, t: float) -> Terms:
        """v = b − ½ ∇·a − ½ a s."""
        return self._mixed(y, t, 1.0, -0.5)[0]

    def _mixed(self, y: Array, t: float, drift: float, noise: float) -> tuple[Terms, list[Entries]]:
        x, s = list(y), self.score(y, t)
        b, sigma = self.coefficients.drift(x, t), self.coefficients.noise(x, t)
        if callable(self.coefficients.given_noise) and _constant(sigma, y):
            # A callable's ∇·a is found numerically, at many times the cost of the step.
            sigma, divergence = [[entry[0] for entry in row] for row in sigma], [0.0] * len(y)
        else:
            divergence = self.coefficients.divergence(x, t)
        terms: Terms = [[(drift, b[i]), (noise, divergence[i])] for i in range(len(y))]
        for pairs, row in zip(terms, sigma, strict=True):
            pairs += [(noise * inner(row, other), s[j]) for j, other in enumerate(sigma)]
        return terms, sigma


def _constant(sigma: list[Entries], y: Array) -> bool:
    def level(entry: Any) -> bool:
        return varies(entry) and entry[0] == entry[-1] and bool((entry == entry[0]).all())

    return all(level(entry) for row in sigma for entry in row) and all(
        len(np.unique(axis[:_WITNESSES])) == _WITNESSES for axis in y
    )
