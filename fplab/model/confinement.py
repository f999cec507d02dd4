"""A start inside a domain: wrapped on a periodic axis, and cut off at a wall."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.domain import Interval
from fplab.model.starts import Density, Mixture, Start

#: The share of a start that may lie beyond the walls.
MOST_CUT = 1e-3


def bounds(domain: Sequence[Interval]) -> tuple[Array, Array]:
    """The lower and upper limits of each axis; a periodic one has none."""
    limits = [(-np.inf, np.inf) if axis.periodic else (axis.lower, axis.upper) for axis in domain]
    lower, upper = np.array(limits).T
    return lower, upper


def within(x: Array, domain: Sequence[Interval]) -> Array:
    lower, upper = bounds(domain)
    return np.asarray(((x >= lower) & (x <= upper)).all(axis=1))


def wrapped(x: Array, domain: Sequence[Interval]) -> Array:
    """(n, d) points with each periodic coordinate brought into its period."""
    for k, axis in enumerate(domain):
        if axis.periodic and ((x[:, k] < axis.lower) | (x[:, k] > axis.upper)).any():
            x = x.copy()
            with np.errstate(invalid="ignore"):
                turned = axis.lower + (x[:, k] - axis.lower) % (axis.upper - axis.lower)
            x[:, k] = np.minimum(turned, axis.upper)
    return x


def apart(x: Array, y: Array, domain: Sequence[Interval]) -> Array:
    """x − y for points (..., d), the short way round a periodic axis."""
    found = x - y
    for k, axis in enumerate(domain):
        if axis.periodic:
            period = axis.upper - axis.lower
            found[..., k] -= period * np.round(found[..., k] / period)
    return found


def check(start: Start, domain: Sequence[Interval]) -> None:
    """Refuse a start that has more than MOST_CUT beyond the walls."""
    lower, upper = bounds(domain)
    if np.isinf([lower, upper]).all():
        return
    if isinstance(start, Density):
        if (start.lower >= lower).all() and (start.upper <= upper).all():
            return
        points, terms, _ = start.rule
        beyond = terms[~within(points, domain)].sum() / terms.sum()
    elif isinstance(start, Mixture):
        widths = np.sqrt(np.einsum("kii->ki", start.covs))
        beyond = start.weights @ _beyond(start.means, widths, lower, upper)
    elif start.bandwidth:
        beyond = _beyond(start.points, start.bandwidth, lower, upper).mean()
    else:
        beyond = 1 - within(start.points, domain).mean()
    if beyond > MOST_CUT * (1 + 1e-9):
        walls = " × ".join(f"[{a:g}, {b:g}]" for a, b in zip(lower, upper, strict=True))
        raise InputError(
            f"{100 * beyond:.3g} % of the start {start!r} lies outside the domain {walls}, and at "
            f"most {100 * MOST_CUT:g} % is cut off. Move the start or the walls, or state the "
            "truncated law with fp.Density(f, lower, upper)."
        )


def _beyond(means: Array, widths: Any, lower: Array, upper: Array) -> Array:
    tails = ndtr((lower - means) / widths) + ndtr((means - upper) / widths)
    return np.minimum(tails.sum(axis=1), 1)


def draw(start: Start, domain: Sequence[Interval], n: int, seed: Any = None) -> Array:
    """n points from the start as the domain holds it."""
    check(start, domain)
    seed = arguments.seed_of(seed)
    x, rng = start.sample(n, seed=seed), np.random.default_rng([seed, 1])
    while (outside := ~within(x, domain)).any():
        x[outside] = start.sample(outside.sum(), seed=rng)
    return wrapped(x, domain)
