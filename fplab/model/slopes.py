"""Numerical derivatives of a user's function, whose length scale is unknown.

Each point begins with a short step, which no feature of the function can hide from. The step
shrinks while the function is not smooth across it, and then grows while that takes away rounding
error and agrees with what the shorter step found. No point's result depends on the others.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import exact_kernel

#: The first step, relative to |x|. A longer one may stride over a bump, and a shorter one takes
#: more rounds. It is no round number, so that it is no multiple of a period.
_FIRST = 1.37e-5
#: What stands for |x| at zero, and the longest step relative to |x| or 1.
_ORIGIN, _LONGEST = 1e-12, 2.0**-7
_FACTOR, _ROUNDS = 16.0, 12
#: A function is smooth across a step if its higher differences are this share of its change. The
#: derivative's error is then about the square. Up to _ROUGH, they may be the function's own noise.
_SMOOTH, _ROUGH = 1e-4, 0.1
#: A step stops growing once the derivative is this accurate; and the same for moving particles,
#: at half the cost.
ENOUGH, ENOUGH_TO_MOVE = 1e-11, 1e-8


class _Probe(NamedTuple):
    """What one step shows, each as (point, entry)."""

    slope: Array
    #: A bound on the slope's error, and its likely size if the function is smooth.
    doubt: Array
    likely: Array
    #: How much the values differ, and the share of that which is neither a parabola nor rounding.
    spread: Array
    roughness: Array


def slope(
    f: Callable[[Array], Array],
    x: Array,
    axis: int,
    limits: Sequence[float],
    form: Callable[[Array], Array] = np.asarray,
    enough: float = ENOUGH,
) -> Array:
    """The derivative of form(f) along an axis, as (n, entries), with no look beyond the limits.

    A jump counts as flat, as it does in a formula.
    """
    size, widest = np.abs(x[:, axis]), (limits[1] - limits[0]) / 8
    step = np.minimum(_FIRST * np.where(size > 1e-280, size, _ORIGIN), widest)

    def probe(rows: Array, steps: Array) -> _Probe:
        return _probe(f, form, x.take(rows, axis=0), axis, limits, steps)

    with np.errstate(all="ignore"):
        best = probe(np.arange(len(x)), step)
        smooth = _shrink(probe, best, step, 4 * np.spacing(size))
        _grow(probe, best, step, np.minimum(_LONGEST * np.maximum(size, 1), widest), smooth, enough)
    return best.slope


def _largest(values: Array) -> Array:
    """Of each point's few entries, ten times faster than `max` along so short an axis."""
    return np.asarray(reduce(np.maximum, values.T))


def _shrink(probe: Callable[..., _Probe], best: _Probe, step: Array, shortest: Array) -> Array:
    """Improve `best` and `step` in place. Gives whether the function is smooth across each step."""
    rows, first_spread = np.arange(len(step)), best.spread.copy()
    for _ in range(_ROUNDS):
        before = _largest(best.roughness)[rows]
        going = ~(before <= _SMOOTH) & (step[rows] / _FACTOR >= shortest[rows])
        if not len(rows := rows[going]):
            break
        new, before = probe(rows, step[rows] / _FACTOR), before[going]
        noisy = (before < _ROUGH) & (_largest(new.roughness) > 4 * before)
        rows = rows[~noisy]
        step[rows] /= _FACTOR
        for kept, found in zip(best, new, strict=True):
            kept[rows] = found[~noisy]
    best.slope[(best.roughness > 1) & (best.spread > first_spread / 2)] = 0
    return _largest(best.roughness) < _ROUGH


def _grow(
    probe: Callable[..., _Probe],
    best: _Probe,
    step: Array,
    longest: Array,
    smooth: Array,
    enough: float,
) -> None:
    rows = np.flatnonzero(smooth)
    wanting = (best.doubt > enough * np.abs(best.slope)).compress(smooth, axis=0)
    going = _largest(wanting)
    while True:
        going &= 2 * step[rows] < longest[rows]
        rows, wanting = rows[going], wanting.compress(going, axis=0)
        if not len(rows):
            return
        step[rows] = np.minimum(step[rows] * _FACTOR, longest[rows])
        new = probe(rows, step[rows])
        going = _adopt(best.slope, best.doubt, rows, new.slope, new.likely, wanting, enough)


@exact_kernel
def _adopt(
    slopes: Array,
    doubts: Array,
    rows: Array,
    new: Array,
    likely: Array,
    wanting: Array,
    enough: float,
) -> Array:
    """Take the longer step's slopes where they are better. Gives the rows that want more."""
    going = np.zeros(len(rows), np.bool_)
    for k, i in enumerate(rows):
        for e in range(slopes.shape[1]):
            agrees = abs(new[k, e] - slopes[i, e]) <= 2 * doubts[i, e]
            wanting[k, e] &= likely[k, e] < doubts[i, e] and agrees
            if wanting[k, e]:
                slopes[i, e], doubts[i, e] = new[k, e], likely[k, e]
                wanting[k, e] = doubts[i, e] > enough * abs(slopes[i, e])
            going[k] |= wanting[k, e]
    return going


def _probe(
    f: Callable[[Array], Array],
    form: Callable[[Array], Array],
    x: Array,
    axis: int,
    limits: Sequence[float],
    step: Array,
) -> _Probe:
    points, step, sided = _around(x, axis, float(limits[0]), float(limits[1]), step)
    raw = f(points.reshape(-1, x.shape[1]))
    shaped = (np.ascontiguousarray(part).reshape(5, len(x), -1) for part in (raw, form(raw)))
    return _Probe(*_judged(*shaped, x[:, axis].copy(), step, sided))


@exact_kernel
def _around(x: Array, axis: int, lower: float, upper: float, steps: Array) -> tuple[Array, ...]:
    """Five points for each, the exact step between them, and whether a limit is in their way."""
    n, dim = x.shape
    points, exact, sided = np.empty((5, n, dim)), np.empty(n), np.empty(n, np.bool_)
    for i in range(n):
        here = x[i, axis]
        step = (here + steps[i]) - here
        inward = int(here - 2 * step < lower) - int(here + 2 * step > upper)
        exact[i], sided[i] = -step if inward < 0 else step, inward != 0
        for k in range(5):
            for j in range(dim):
                points[k, i, j] = x[i, j]
            points[k, i, axis] += (k if inward else k - 2) * exact[i]
    return points, exact, sided


@exact_kernel
def _judged(raw: Array, values: Array, here: Array, step: Array, sided: Array) -> Array:
    """A `_Probe`'s fields, from the function's own values and its form's, as (5, point, entry)."""
    out = np.empty((5, *values.shape[1:]))
    for i in range(len(here)):
        single = True
        for k in range(5):
            for e in range(raw.shape[2]):
                single &= raw[k, i, e] == np.float32(raw[k, i, e])
        unit, length = (2.0**-23 if single else 2.0**-52) * (6 if sided[i] else 1), abs(step[i])
        for e in range(values.shape[2]):
            level = values[2, i, e]
            a, b = values[0, i, e] - level, values[1, i, e] - level
            c, d = values[3, i, e] - level, values[4, i, e] - level
            first = -25 * a + 48 * b + 16 * c - 3 * d if sided[i] else a - 8 * b + 8 * c - d
            found = first / 12 / step[i]
            bend = abs(3 * b - a + c) + abs(a - 4 * b - 4 * c + d)  # third and fourth differences
            spread = max(a, b, c, d, 0.0) - min(a, b, c, d, 0.0) if bend == bend else np.nan
            # Rounding of x inside the function counts as well as that of its result.
            rounded, shifted = 2 * unit * (abs(level) + spread), 2 * unit * abs(here[i] * found)
            share = 1 / spread if spread else 1.0
            excess = np.maximum(bend - 8 * rounded, 0.0)
            out[0, i, e], out[3, i, e] = found, spread
            out[1, i, e] = (rounded + shifted + bend / 6) / length
            out[2, i, e] = (rounded + shifted + excess * share * excess) / length
            # The steep slope across a jump must not excuse the jump.
            out[4, i, e] = np.maximum(excess - 8 * min(shifted, spread / 50), 0.0) * share
    return out
