"""The drifts that move particles, from an SDE's exact coefficients and any score."""

from collections.abc import Callable
from dataclasses import dataclass

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients, Entries
from fplab.particles.moves import Terms, inner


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
        s, (b, sigma, divergence) = self.score(y, t), self.coefficients.terms(list(y), t)
        terms: Terms = [[(drift, b[i]), (noise, divergence[i])] for i in range(len(y))]
        for pairs, row in zip(terms, sigma, strict=True):
            pairs += [(noise * inner(row, other), s[j]) for j, other in enumerate(sigma)]
        return terms, sigma
