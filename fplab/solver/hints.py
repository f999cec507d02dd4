"""Where a formula could hide a feature between the points of a lattice.

A narrow bump or box is a function of some broader part of the formula, such as x − c, and sits
where that part is zero or nearest to it.
"""

from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel

#: Of one part's places, only this many count, from the middle outwards. A wave has thousands.
_MOST = 32


def places(parts: list[Any], x: Array) -> Array:
    """In rising order. A part that varies along x has x as its last axis."""
    found, middle = [np.empty(0)], x[len(x) // 2]
    for part in parts:
        if np.shape(part)[-1:] == x.shape:
            each = np.unique(_nearest_zero(np.ascontiguousarray(part).reshape(-1, len(x)), x))
            found.append(each[np.argsort(np.abs(each - middle))[:_MOST]])
    ends = np.unique(np.concatenate(found))
    close = np.diff(np.searchsorted(x, ends)) == 0  # a box lies between two such places
    return np.union1d(ends, (ends[:-1][close] + ends[1:][close]) / 2)


@kernel
def _nearest_zero(lines: Array, x: Array) -> Array:
    """The zeros of each line and its closest approaches, exactly for a line or a parabola."""
    out, count = np.empty(lines.size), 0
    for line in range(len(lines)):
        for i in range(1, len(x) - 1):
            left, here, right = lines[line, i - 1], lines[line, i], lines[line, i + 1]
            if here * right < 0 or (here == 0 and left * right < 0):
                out[count] = x[i] + (x[i + 1] - x[i]) * here / (here - right)
            elif abs(left) > abs(here) <= abs(right) and left * here > 0:
                fall, rise = (here - left) / (x[i] - x[i - 1]), (right - here) / (x[i + 1] - x[i])
                out[count] = (x[i - 1] + x[i] + (x[i + 1] - x[i - 1]) * fall / (fall - rise)) / 2
            else:
                continue
            count += abs(out[count]) < np.inf
    return out[:count]
