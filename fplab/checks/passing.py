"""The particles as they pass through the model, for samplers whose single steps cannot be probed.

Churn that is shared out over the steps, as in EDM, never makes a small step in a short run. But
such a sampler hands its particles to the model at every level, and under the true density
E[(x − c)·s] = −d at each. Averaged over a run, that is far sharper than a look at the end alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array

#: A bias below this share of the variance is not held against a sampler.
_TOLERANCE = 0.005


@dataclass
class Passage:
    """Listens to the model's calls during one run of n particles."""

    n: int
    #: How many of them are looked at.
    count: int
    total: Array | float = 0.0
    weight: float = 0.0

    def __call__(self, x: Array, s: Array) -> None:
        if len(x) == self.n:
            x, s = x[: self.count], s[: self.count]
            pull = np.einsum("ni,ni->n", x - x[:1000].mean(axis=0), s) / x.shape[1]
            # Where the modes are narrow and far apart, the mean is mostly noise.
            weight = 1 / (1 + np.square(pull).mean())
            self.total, self.weight = self.total - weight * (pull + 1), self.weight + weight

    def excess(self) -> tuple[float, float]:
        """By what share the particles' variance is too large, and its standard error."""
        each = np.divide(self.total, self.weight or np.nan)
        return float(np.mean(each)), float(np.std(each) / np.sqrt(min(self.n, self.count)))


class Limit(NamedTuple):
    value: float
    #: A right sampler's extrapolation stays within this of zero.
    margin: float


def extrapolated(three: list[tuple[float, float]]) -> Limit:
    """From the excess at three step counts that double, at an order from 1 to 2."""
    (first, _), (middle, noise), (last, error) = three
    early, late = first - middle, middle - last
    ratio = float(np.clip(early / late, 2, 4)) if late else 4.0
    # Errors of two orders may cancel between two levels, but then differ much from the third.
    doubt = 0.4 * max(abs(early), abs(late)) + 4 * np.hypot(ratio * error, noise) / (ratio - 1)
    return Limit(last - late / (ratio - 1), float(_TOLERANCE + doubt))
