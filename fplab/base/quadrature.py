"""Adaptive integration over a box, of functions that may jump along curves.

In 2D the integral is iterated: each line across is refined by itself, so the cost of a jump grows
with the logarithm of the accuracy.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.base.threads import plain_blas

NODES = 13
# The outer nodes lie a hair inside the panel: no jump can hide, and an end may be singular.
_NODES = -np.cos(np.linspace(0, np.pi, NODES)) * (1 - 2.0**-36)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, NODES - 1))
_WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(_TO_SERIES, lbnd=-1))
_PARTS = np.linspace(0, 1, 5)
_MAX_POINTS = 40_000_000
_MAX_DEPTH = 400


class Rule(NamedTuple):
    """Points (n, d) and each one's term of the integral, with the estimated error of their sum."""

    points: Array
    terms: Array
    error: float


def _refine(
    evaluate: Callable[[Array, Array], Array],
    lines: int,
    edges: Array,
    allowed: Callable[..., float],
) -> tuple[Array, Array, Array, Array, Array]:
    """Split panels on every line until smooth. Gives the line, node, weight and value of each
    point kept, and the error of each line."""
    line = np.repeat(np.arange(lines), len(edges) - 1)
    low, high = np.tile(edges[:-1], lines), np.tile(edges[1:], lines)
    kept, error, limit, spent = [], np.zeros(lines), None, 0
    for depth in range(_MAX_DEPTH + 1):
        half = (high - low)[:, None] / 2
        if (spent := spent + half.size * NODES) > _MAX_POINTS:
            raise Unresolved(
                f"An integral did not settle within {_MAX_POINTS:,} points: the function is too "
                "rough or too noisy. Smooth it, compute it in float64, or raise tol."
            )
        inside = np.nextafter(low, high)[:, None], np.nextafter(high, low)[:, None]
        nodes = np.clip(low[:, None] + half * (1 + _NODES), *inside)
        owner = np.repeat(line, NODES).reshape(nodes.shape)
        values, weights = (
            evaluate(owner.ravel(), nodes.ravel()).reshape(nodes.shape),
            half * _WEIGHTS,
        )
        doubt = np.abs(values @ _TO_SERIES[-3:].T).max(axis=1) * half[:, 0]
        if limit is None:
            limit = allowed(np.bincount(line, (np.abs(values) * weights).sum(axis=1), lines))
        splittable = half[:, 0] > 16 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
        split = (doubt > limit) & splittable & (depth < _MAX_DEPTH)
        kept.append([part[~split].ravel() for part in (owner, nodes, weights, values)])
        error += np.bincount(line[~split], doubt[~split], lines)
        if not split.any():
            break
        cuts = low[split, None] + 2 * half[split] * _PARTS
        cuts[:, -1] = high[split]
        line, low, high = np.repeat(line[split], 4), cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    owner, nodes, weights, values = map(np.concatenate, zip(*kept, strict=True))
    return owner, nodes, weights, values, error


@plain_blas
def rule(f: Callable[[Array], Array], edges: Sequence[Array], rtol: float) -> Rule:
    """A rule for ∫f, good to about `rtol` of ∫|f|, that starts from panels with the given edges."""
    share = rtol / 16  # of the whole, for each panel; only those at a jump come near it
    if len(edges) == 1:
        found = _refine(lambda _, x: f(x[:, None]), 1, edges[0], lambda sizes: share * sizes[0])
        return Rule(found[1][:, None], found[2] * found[3], float(found[4][0]))
    rounds: list[tuple[Array, ...]] = []
    size = 0.0

    def across(_: Array, x: Array) -> Array:
        def allowed(sizes: Array) -> float:
            nonlocal size
            size = size or float(np.trapezoid(sizes, x))
            return share / 16 * max(size / np.ptp(edges[0]), 1e-3 * sizes.max())

        def evaluate(line: Array, y: Array) -> Array:
            return f(np.column_stack([x[line], y]))

        line, y, weights, values, error = _refine(evaluate, len(x), edges[1], allowed)
        first = sum(len(done[-1]) for done in rounds)
        rounds.append((line + first, y, weights * values, x, error))
        # The lines are summed with an uneven weight. With none, a checkerboard would look flat.
        share_of_line = (y - edges[1][0]) / np.ptp(edges[1])
        uneven = 1 + 0.5 * np.sin(1 + 11.3 * share_of_line**2)
        return np.bincount(line, weights * values * uneven, len(x))

    _, kept, weights, _, error = _refine(across, 1, edges[0], lambda _: share * size)
    line, y, terms, x, errors = map(np.concatenate, zip(*rounds, strict=True))
    # Lines of panels that were split later keep a weight of zero.
    order, weight = np.argsort(x, kind="stable"), np.zeros(len(x))
    np.add.at(weight, order[np.searchsorted(x[order], kept)], weights)
    used = weight[line] > 0
    line = line[used]
    points = np.column_stack([x[line], y[used]])
    return Rule(points, terms[used] * weight[line], float(error[0] + errors @ weight))


def volumes(edges: Sequence[Array]) -> Array:
    """Of the cells between the edges along each axis."""
    return np.asarray(reduce(np.multiply.outer, map(np.diff, edges)))
