"""The observed order of convergence, from the sharpest evidence that the runs give."""

import numpy as np

from fplab.base.arguments import Array

#: A move between levels below this share of the spread is rounding, or the model's own error.
_ROUNDING = 3e-6
#: An error is clear if it is this many standard errors.
_CLEAR = 8
#: A slope below this is no order: the error stands still, or changes its sign between levels.
_SLOWEST = 0.25


def _slope(steps: Array, errors: Array, weights: Array | None = None) -> float:
    order = float(-np.polyfit(np.log(steps), np.log(errors), 1, w=weights)[0])
    return order if order > _SLOWEST else np.nan


def of_paths(steps: Array, ends: Array) -> float:
    """From where the same starts end at each level, (level, n, d), if those ends converge."""
    moves = np.abs(np.diff(ends, axis=0)) / (ends[-1].std(axis=0) + 1e-300)
    typical = np.median(moves.max(axis=2), axis=1)
    seen = np.flatnonzero(typical > _ROUNDING)[-3:]
    if len(seen) < 2 or typical[-1] > min(0.02, typical.max() / 2):
        return np.nan
    # A move is C (before⁻ᵖ − after⁻ᵖ), which is a power of the steps only if they rise evenly.
    order = 1.0
    for _ in range(8):
        errors = typical / ((steps[1:] / steps[:-1]) ** order - 1)
        order = _slope(steps[1:][seen], errors[seen], 10.0 ** np.arange(len(seen)))
        if np.isnan(order):
            break
    return order


def of_errors(steps: Array, errors: Array, noise: Array) -> float:
    """From signed errors, (level, kind), with one standard error for each level."""
    clear = np.flatnonzero(np.abs(errors).max(axis=1) > _CLEAR * noise)
    if not len(clear):
        return np.nan
    # The errors keep their pattern as they shrink, so the last clear one is the best gauge.
    last = errors[clear[-1]]
    pattern = last * (np.abs(last) > np.abs(last).max() / 2)
    sizes = errors @ pattern / np.abs(pattern).sum()
    used = [k for k in range(max(clear[-1] - 1, 0), len(sizes)) if sizes[k] > 1.5 * noise[k]]
    weights = np.minimum(sizes / noise, 12)
    return _slope(steps[used], sizes[used], weights[used]) if len(used) > 1 else np.nan
