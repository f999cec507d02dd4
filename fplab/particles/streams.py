"""Random numbers for blocks of particles: NumPy's SFC64 bit stream, and a ziggurat over it.

The generator is inlined because NumPy's own normals would cost more than the rest of a step.
"""

from copy import deepcopy
from functools import cache, cached_property
from math import copysign, erfc, exp, log, pi, sqrt
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import inlined, kernel, unmanaged

#: With this many layers of equal area, 99.6 % of the draws need one comparison and no more.
_LAYERS = 1024
#: Where the tail begins: the one value for which the layers end exactly at the peak.
_TAIL = 4.038849846109504
_UNIT = 2.0**-53


def sequence(seed: int, *key: int) -> np.random.SeedSequence:
    """One of a seed's independent sequences."""
    return np.random.SeedSequence(seed, spawn_key=key)


class Stream:
    """The randomness of one block."""

    def __init__(self, source: np.random.SeedSequence) -> None:
        self._source = source
        self.state = np.random.SFC64(source).state["state"]["state"].copy()

    @cached_property
    def rng(self) -> np.random.Generator:
        """For the few draws that are not normal."""
        return np.random.default_rng(self._source.spawn(1)[0])

    def shake(self, x: Array, scale: float) -> None:
        """Add `scale` times a standard normal to each entry of a contiguous row."""
        _shake(self.state, ziggurat(), x, float(scale))

    def normals(self, n: int) -> Array:
        self.shake(out := np.zeros(n), 1.0)
        return out

    def copy(self) -> "Stream":
        return deepcopy(self)


@cache
def ziggurat() -> Array:
    """The half widths of the layers under exp(−x²/2), from the base up, and the curve there."""
    area = _TAIL * exp(-(_TAIL**2) / 2) + sqrt(pi / 2) * erfc(_TAIL / sqrt(2))
    edges = [area / exp(-(_TAIL**2) / 2), _TAIL]
    while len(edges) < _LAYERS:
        edges.append(sqrt(-2 * log(area / edges[-1] + exp(-(edges[-1] ** 2) / 2))))
    widths = np.array([*edges, 0.0])
    return np.array([widths, np.exp(-(widths**2) / 2)])


@inlined
def next_bits(state: Any) -> tuple[Any, Any]:
    """64 bits and the next state, which is a tuple so that it stays in registers."""
    a, b, c, counter = state
    bits, turned = a + b + counter, (c << np.uint64(24)) | (c >> np.uint64(40))
    return bits, (b ^ (b >> np.uint64(11)), c * np.uint64(9), turned + bits, counter + np.uint64(1))


@inlined
def _uniform(state: Any) -> tuple[float, Any]:
    """A draw from (0, 1]."""
    bits, state = next_bits(state)
    return (np.int64(bits >> np.uint64(11)) + 1) * _UNIT, state


@inlined
def _candidate(state: Any, widths: Array) -> tuple[float, Any, Any]:
    """A point across a random layer, and that layer."""
    bits, state = next_bits(state)
    layer = np.int64(bits) & (_LAYERS - 1)
    return (np.int64(bits) >> 10) * _UNIT * widths[layer], layer, state


@unmanaged
def _settle(state: Any, table: Array, g: float, layer: int) -> tuple[float, Any]:
    """The normal that becomes of a candidate which may lie above the curve."""
    widths, heights = table[0], table[1]
    while abs(g) >= widths[layer + 1]:
        u, state = _uniform(state)
        if not layer:  # Marsaglia's method for the tail
            v, state = _uniform(state)
            if -2 * log(v) > (log(u) / _TAIL) ** 2:
                return copysign(_TAIL - log(u) / _TAIL, g), state
        elif heights[layer] + u * (heights[layer + 1] - heights[layer]) < exp(-g * g / 2):
            break
        else:
            g, layer, state = _candidate(state, widths)
    return g, state


@kernel
def _shake(saved: Array, table: Array, x: Array, scale: float) -> None:
    state, widths, i = (saved[0], saved[1], saved[2], saved[3]), table[0], 0
    while i < len(x):
        # The inner loop calls nothing, so that all of it stays in registers.
        g, layer, state = _candidate(state, widths)
        while abs(g) < widths[layer + 1] and i < len(x) - 1:
            x[np.uint64(i)] += scale * g
            i += 1
            g, layer, state = _candidate(state, widths)
        g, state = _settle(state, table, g, layer)
        x[i] += scale * g
        i += 1
    saved[0], saved[1], saved[2], saved[3] = state
