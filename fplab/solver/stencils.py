"""Weights on a uniform grid of unit spacing: differences, and local interpolation."""

from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import comb, factorial, prod
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES

#: Points on each side of a stencil. Wider ones need fewer points, and cost more for each.
REACH = 8
ORDER = 2 * REACH
#: Weights at offsets 0 to REACH of the highest even difference, scaled to be −1 on a sawtooth.
SAWTOOTH = tuple(-((-1) ** k) * comb(ORDER, REACH + k) / 2**ORDER for k in range(REACH + 1))


class Stencil(NamedTuple):
    """Central differences by their weights from offset 1 (first) or 0 (second) to REACH.

    The peaks bound the spectrum: of the first and second difference, and what the mixed one adds.
    """

    first: tuple[float, ...]
    second: tuple[float, ...]
    peaks: tuple[float, ...]


@cache
def stencil(order: int) -> Stencil:
    # In closed form, as a library that solves for them takes half a second to import.
    reach, offsets = order // 2, np.arange(1, REACH + 1)
    ratios = [comb(order, reach + k) / comb(order, reach) for k in offsets.tolist()]
    first = -((-1.0) ** offsets) * ratios / offsets
    second = 2 * first / offsets
    phase = np.outer(np.linspace(0, np.pi, 257), np.arange(1, REACH + 1))
    odd, even = 2 * np.sin(phase) @ first, 2 * (1 - np.cos(phase)) @ second
    peaks = odd.max(), even.max(), (even + odd**2).max() - even.max()
    return Stencil(
        tuple(first.tolist()),
        (-2 * float(second.sum()), *second.tolist()),
        tuple(map(float, peaks)),
    )


@cache
def roughness(order: int) -> tuple[float, ...]:
    """Weights at offsets 0 to REACH of the leading error of interpolation between two points."""
    reach = order // 2
    scale = comb(order, reach) / 4**order
    return tuple((-1) ** k * scale * comb(order, reach + k) for k in range(REACH + 1))


@cache
def face_weights(weights: tuple[float, ...]) -> tuple[float, ...]:
    """Weights on either side of a face, such that a stencil is the difference between two faces."""
    return tuple(np.cumsum(weights[::-1])[::-1].tolist())


@cache
def end_weights() -> Array:
    """The share of the mass of the cells next to an absorbing wall that the interpolant has."""
    table = lagrange()
    powers = np.arange(1, ORDER + 1)[:, None]
    whole, half = (
        ((0.5**powers - low**powers) / powers * table).sum(axis=0) for low in (-0.5, 0.0)
    )
    # What each cell's cardinal function leaves beyond the wall is lost twice: once there, and once
    # in its negative image.
    beyond = [
        whole[REACH + j] - half[REACH + j] + whole[REACH + j + 1 : ORDER].sum()
        for j in range(REACH)
    ]
    return 1 - 2 * np.array(beyond)


@cache
def spline_filter() -> tuple[float, ...]:
    """Weights at offsets 0 to REACH that turn values into the quintic B-spline's coefficients.

    At the nodes the spline is 1 + δ²/4 + δ⁴/120, and this is the start of the inverse's series.
    """
    powers = [1.0, -1 / 4]
    while len(powers) <= REACH:
        powers.append(-powers[-1] / 4 - powers[-2] / 120)
    return tuple(
        sum(c * (-1) ** (n + k) * comb(2 * n, n + k) for n, c in enumerate(powers))
        for k in range(REACH + 1)
    )


def _expand(roots: list[Fraction]) -> list[Fraction]:
    """The coefficients of Π(u − root), lowest power first."""
    powers = [Fraction(1)]
    for root in roots:
        powers = [low - root * high for low, high in pairwise([Fraction(0), *powers, Fraction(0)])]
    return powers


def _table(columns: list[list[Any]]) -> Array:
    """Weights as polynomials in the distance u from the middle of a cell: table[power, point]."""
    table = np.zeros((len(columns), -(-len(columns) // LANES) * LANES))
    table[:, : len(columns)] = np.array(columns, float).T
    return table


@cache
def lagrange() -> Array:
    """Interpolation through the ORDER nearest points."""
    nodes = [Fraction(2 * j + 1 - ORDER, 2) for j in range(ORDER)]
    columns = []
    for node in nodes:
        others = [other for other in nodes if other != node]
        scale = prod(node - other for other in others)
        columns.append([power / scale for power in _expand(others)])
    return _table(columns)


@cache
def b_spline(width: int) -> Array:
    """The B-spline that covers `width` points."""
    columns = []
    for j in range(width):
        terms = [
            [
                (-1) ** k * comb(width, k) * c
                for c in _expand([j + k - width + Fraction(1, 2)] * (width - 1))
            ]
            for k in range(width - j)
        ]
        columns.append([sum(power) / factorial(width - 1) for power in zip(*terms, strict=True)])
    return _table(columns)
