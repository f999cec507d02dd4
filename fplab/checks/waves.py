"""The test functions of a defect: polynomials of degree two, and waves of three lengths."""

from math import cos, sin

import numpy as np

from fplab.base import threads
from fplab.base.arguments import Array
from fplab.base.compiled import inlined, kernel
from fplab.model.domain import Interval

_BLOCK = 8192


def changes(
    domain: tuple[Interval, ...], centre: Array, spread: Array, start: Array, end: Array, spare: int
) -> Array:
    """φ(end) − φ(start), as (function, n), below some `spare` rows that are left unset.

    A periodic axis has no polynomials, and its waves fit its period.
    """
    lines = np.array([k for k, axis in enumerate(domain) if not axis.periodic], np.intp)
    origins, units = np.array(centre, float), np.array(spread, float)
    for k, axis in enumerate(domain):
        if axis.periodic:
            origins[k], units[k] = 0, (axis.upper - axis.lower) / (2 * np.pi)
    count = len(lines) * (len(lines) + 3) // 2 + 6 * len(domain) ** 2
    out, ends = np.empty((spare + count, len(start))), np.array([start, end], float, order="C")
    threads.spread(
        lambda block: _changes(out[spare:], lines, origins, units, ends, block.start, block.stop),
        threads.blocks(len(start), _BLOCK),
    )
    return out


@kernel
def _changes(
    out: Array, lines: Array, origins: Array, units: Array, ends: Array, first: int, last: int
) -> None:
    values, z = np.empty((2, len(out))), np.empty(len(units))
    for i in range(first, last):
        for side in range(2):
            for k in range(len(z)):
                z[k] = (ends[side, i, k] - origins[k]) / units[k]
            _evaluate(values[side], lines, z)
        for row in range(len(out)):
            out[row, i] = values[1, row] - values[0, row]


@inlined
def _evaluate(out: Array, lines: Array, z: Array) -> None:
    row = len(lines)
    for i in range(len(lines)):
        out[i] = z[lines[i]]
        for j in range(i, len(lines)):
            out[row], row = z[lines[i]] * z[lines[j]], row + 1
    along = complex(cos(z[0]), sin(z[0]))
    _powers(out, row, along)
    if len(z) == 2:
        across = complex(cos(z[1]), sin(z[1]))
        _powers(out, row + 6, across)
        _powers(out, row + 12, along * across)
        _powers(out, row + 18, along * across.conjugate())


@inlined
def _powers(out: Array, first: int, wave: complex) -> None:
    for row in range(first, first + 6, 2):
        out[row], out[row + 1], wave = wave.real, wave.imag, wave * wave
