"""What a path did between two steps. Given its ends it is a Brownian bridge, whatever the drift.

`before` and `after` are the distances of the ends from a wall, negative beyond it, and `variance`
is that of the step across the wall.
"""

import numpy as np

from fplab.base.arguments import Array

#: A touch less likely than exp(−this) is not drawn for.
_UNLIKELY = 24.0


def touching(
    before: Array, after: Array, variance: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Who touches the wall, and for each 2 (before − m)(after − m) at its lowest point m."""
    product = 2 * before * after
    who = np.flatnonzero(product <= _UNLIKELY * variance)
    level = variance[who] * rng.standard_exponential(len(who))
    touched = product[who] <= level
    return who[touched], level[touched]


def hitting_share(before: Array, after: Array, variance: Array, rng: np.random.Generator) -> Array:
    """How much of the step has passed when a path that touches the wall first does so.

    The time before over the time after is inverse Gaussian. This is the sampler of Michael,
    Schucany and Haas, arranged to hold without noise and for an end on the wall.
    """
    after = np.abs(after)
    spread = variance * rng.standard_normal(len(after)) ** 2 / (2 * before)
    pace = after + spread + np.sqrt(spread * (spread + 2 * after))
    pace = np.where(rng.random(len(after)) * (pace + after) <= pace, pace, after**2 / pace)
    return before / (before + pace)
