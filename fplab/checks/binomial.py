"""Exact facts about a count of k in n, at any size."""

from typing import Any

import numpy as np
from scipy import special

from fplab.base.arguments import Array


def mean_deviation(n: int, share: Array) -> Array:
    """E|k/n − share|, by de Moivre's formula."""
    share = np.clip(share, 0, 1)
    share = np.minimum(share, 1 - share)
    k = np.floor(n * share) + 1
    logs = special.xlogy(k, share) + special.xlog1py(n - k + 1, -share)
    return 2 / n * np.exp(logs - special.betaln(k, n - k + 1))


def residual(k: Array, n: int, share: Array) -> Array:
    """How many standard errors k lies above n · share.

    It is the signed root of the deviance, which stays near normal where few particles are due.
    """
    expected = n * np.clip(share, 0, 1 - 1e-15)
    deviance = special.kl_div(k, expected) + special.kl_div(n - k, n - expected)
    return np.sign(k - expected) * np.sqrt(2 * np.maximum(deviance, 0))


def normal_score(k: Any, rest: Any, mass: Any, rest_mass: Any, jitter: Any) -> Array:
    """An exactly standard normal number for a split into k and `rest`, if the masses are right.

    A uniform `jitter` places it within the step that the distribution function takes at k.
    """
    # The nearer tail keeps its digits.
    high, n = k * rest_mass > rest * mass, k + rest
    k, other = np.where(high, rest, k), np.where(high, mass, rest_mass) / (mass + rest_mass)
    at_most = np.where(k < n, special.betainc(np.maximum(n - k, 1), k + 1, other), 1)
    fewer = np.where(k > 0, special.betainc(n - k + 1, np.maximum(k, 1), other), 0)
    tail = np.clip(fewer + jitter * (at_most - fewer), 1e-300, 1 - 1e-16)
    return np.where(high, -1, 1) * special.ndtri(tail)
