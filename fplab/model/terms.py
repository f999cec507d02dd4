"""The terms of which every reverse-time drift is made, as plain arrays."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.model.catalogue import Chain
from fplab.model.sde import SDE


class Terms(NamedTuple):
    """b, ∇·a and a s, each (n, d), and a, which is (d, d, n) or (d, d, 1)."""

    drift: Array
    divergence: Array
    pull: Array
    covariance: Array

    @property
    def velocity(self) -> Array:
        """v = b − ½ ∇·a − ½ a s."""
        return self.drift - 0.5 * (self.divergence + self.pull)


def terms_at(sde: SDE, x: Array, t: float, s: Array) -> Terms:
    """At (n, d) points whose score is s."""
    (n, dim), coefficients, axes = x.shape, sde.coefficients(x.shape[1]), list(x.T)
    entries = np.array(np.broadcast_arrays(*coefficients.covariance(axes, t), np.zeros(1))[:-1])
    a = entries[None] if dim == 1 else entries[[[0, 2], [2, 1]]]
    drift, divergence, pull = np.zeros((3, dim, n))
    # A chain's noise is a callable, whose divergence would be found numerically.
    level = isinstance(sde, Chain)
    parts = coefficients.drift(axes, t), [0.0] * dim if level else coefficients.divergence(axes, t)
    for i in range(dim):
        drift[i], divergence[i] = parts[0][i], parts[1][i]
        pull[i] = sum(a[i, j] * s[:, j] for j in range(dim))
    return Terms(drift.T, divergence.T, pull.T, a)
