"""Numerical derivatives of a user's function, whose length scale is unknown.

Each point begins with a short step, which no feature of the function can hide from. The step
shrinks while the function is not smooth across it, and then grows while that takes away rounding
error and agrees with what the shorter step found. No point's result depends on the others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array

#: The first step, relative to |x|. A longer one may stride over a bump, and a shorter one takes
#: more rounds. It is no round number, so that it is no multiple of a period.
_FIRST = 1.37e-5
#: What stands for |x| at zero, and the longest step relative to |x| or 1.
_ORIGIN, _LONGEST = 1e-12, 2.0**-7
_FACTOR, _ROUNDS = 16.0, 12
#: A function is smooth across a step if its higher differences are this share of its change. The
#: derivative's error is then about the square. Up to _ROUGH, they may be the function's own noise.
_SMOOTH, _ROUGH = 1e-4, 0.1
#: A step stops growing once the derivative is this accurate.
_ENOUGH = 1e-11
#: Weights on five points: of the central first derivative and the third and fourth differences,
#: and of the one-sided first derivative.
_CENTRAL = np.array([np.array([1, -8, 0, 8, -1]) / 12, [-1, 3, -3, 1, 0], [1, -4, 6, -4, 1]])
_SIDED = np.array([-25, 48, -36, 16, -3]) / 12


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
) -> Array:
    """The derivative of form(f) along an axis, as (n, entries), with no look beyond the limits.

    A jump counts as flat, as it does in a formula.
    """
    size, widest = np.abs(x[:, axis]), (limits[1] - limits[0]) / 8
    step = np.minimum(_FIRST * np.where(size > 1e-280, size, _ORIGIN), widest)

    def probe(rows: Array, steps: Array) -> _Probe:
        return _probe(f, form, x[rows], axis, limits, steps)

    with np.errstate(all="ignore"):
        best = probe(np.arange(len(x)), step)
        smooth = _shrink(probe, best, step, 4 * np.spacing(size))
        _grow(probe, best, step, np.minimum(_LONGEST * np.maximum(size, 1), widest), smooth)
    return best.slope


def _shrink(probe: Callable[..., _Probe], best: _Probe, step: Array, shortest: Array) -> Array:
    """Improve `best` and `step` in place. Gives whether the function is smooth across each step."""
    rows, first_spread = np.arange(len(step)), best.spread.copy()
    for _ in range(_ROUNDS):
        before = best.roughness[rows].max(axis=1)
        going = ~(before <= _SMOOTH) & (step[rows] / _FACTOR >= shortest[rows])
        if not len(rows := rows[going]):
            break
        new, before = probe(rows, step[rows] / _FACTOR), before[going]
        noisy = (before < _ROUGH) & (new.roughness.max(axis=1) > 4 * before)
        rows = rows[~noisy]
        step[rows] /= _FACTOR
        for kept, found in zip(best, new, strict=True):
            kept[rows] = found[~noisy]
    best.slope[(best.roughness > 1) & (best.spread > first_spread / 2)] = 0
    return np.asarray(best.roughness.max(axis=1) < _ROUGH)


def _grow(
    probe: Callable[..., _Probe], best: _Probe, step: Array, longest: Array, smooth: Array
) -> None:
    rows = np.flatnonzero(smooth)
    wanting = np.ones((len(rows), best.slope.shape[1]), bool)
    while True:
        wanting &= best.doubt[rows] > _ENOUGH * np.abs(best.slope[rows])
        going = wanting.any(axis=1) & (2 * step[rows] < longest[rows])
        rows, wanting = rows[going], wanting[going]
        if not len(rows):
            return
        step[rows] = np.minimum(step[rows] * _FACTOR, longest[rows])
        new, old, doubt = probe(rows, step[rows]), best.slope[rows], best.doubt[rows]
        wanting &= (new.likely < doubt) & (np.abs(new.slope - old) <= 2 * doubt)
        best.slope[rows] = np.where(wanting, new.slope, old)
        best.doubt[rows] = np.where(wanting, new.likely, doubt)


def _probe(
    f: Callable[[Array], Array],
    form: Callable[[Array], Array],
    x: Array,
    axis: int,
    limits: Sequence[float],
    step: Array,
) -> _Probe:
    here = x[:, axis]
    step = (here + step) - here
    inward = 1.0 * (here - 2 * step < limits[0]) - (here + 2 * step > limits[1])
    step, sided = np.where(inward < 0, -step, step), inward != 0
    points = np.tile(x, (5, 1, 1))
    points[:, :, axis] += (np.arange(5)[:, None] - 2 * ~sided) * step
    raw = f(points.reshape(-1, x.shape[1]))
    single = (raw == raw.astype(np.float32)).reshape(5, len(x), -1).all(axis=(0, 2))
    values = form(raw).reshape(5, len(x), -1)
    level, values = np.abs(values[2]), values - values[2]
    first, third, fourth = np.einsum("dk,kne->dne", _CENTRAL, values)
    first[sided] = np.einsum("k,kne->ne", _SIDED, values[:, sided])
    found, spread = first / step[:, None], np.ptp(values, axis=0)
    # Rounding of x inside the function counts as well as that of its result.
    unit = np.where(single, 2.0**-23, 2.0**-52) * np.where(sided, 6, 1)
    rounded, shifted = (2 * unit[:, None] * u for u in (level + spread, abs(here[:, None] * found)))
    noise, bend = rounded + shifted, np.abs(third) + np.abs(fourth)
    share = 1 / np.where(spread == 0, 1, spread)
    excess, length = np.maximum(bend - 8 * rounded, 0), np.abs(step[:, None])
    # The steep slope across a jump must not excuse the jump.
    roughness = np.maximum(excess - 8 * np.minimum(shifted, spread / 50), 0) * share
    doubt, likely = (noise + bend / 6) / length, (noise + excess * share * excess) / length
    return _Probe(found, doubt, likely, spread, roughness)
