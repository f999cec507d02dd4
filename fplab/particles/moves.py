"""A Gaussian move, which is what every step comes to, and sums of coefficients' entries.

Points are (d, n) here, so that each coordinate is contiguous. An entry of a coefficient is one
number if it is the same at every point, and otherwise (n,).
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model.coefficients import Entries
from fplab.particles.streams import Stream

#: For each axis, pairs of entries whose products add up to a vector's component.
Terms = list[list[tuple[Any, Any]]]


def varies(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.ndim > 0


def nonzero(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [(u, v) for u, v in pairs if (varies(u) or u) and (varies(v) or v)]


def inner(left: Entries, right: Entries) -> Any:
    return sum(u * v for u, v in nonzero(zip(left, right, strict=True)))


def displaced(y: Array, h: float, terms: Terms) -> Array:
    """y + h Σ u v, as a new array."""
    out = np.empty(y.shape)
    for into, source, pairs in zip(out, y, terms, strict=True):
        for u, v in nonzero(pairs):
            if varies(u):
                u, v = (1.0, u * v) if varies(v) else (v, u)
            if varies(v):
                _add(into, source, float(h * u), np.ascontiguousarray(v))
            else:
                np.add(source, h * u * v, out=into)
            source = into
        if source is not into:
            into[:] = source
    return out


@kernel
def _add(out: Array, x: Array, weight: float, v: Array) -> None:
    if out.ctypes.data == x.ctypes.data:  # the vectoriser shuns a loop whose arrays overlap
        for i in range(len(out)):
            out[i] += weight * v[i]
    else:
        for i in range(len(out)):
            out[i] = x[i] + weight * v[i]


class Move(NamedTuple):
    """From each point to mean + scale · σ G, with G standard normal."""

    mean: Array
    scale: float
    #: The d rows of σ, which are empty if the move has no noise.
    sigma: list[Entries]
    #: Whether the drift is the score alone, which is singular at more walls than b̃ is.
    langevin: bool = False

    def covariance(self, i: int, j: int) -> Array:
        """One entry of the move's covariance, as (n,)."""
        entry = self.scale**2 * inner(self.sigma[i], self.sigma[j])
        return np.broadcast_to(entry, self.mean.shape[1])

    def draw(self, stream: Stream, out: Array) -> Array:
        """Add the noise to `out`, which holds the mean."""
        for column in zip(*self.sigma, strict=True):
            driven = nonzero(zip(out, column, strict=True))
            if len(driven) == 1 and not varies(driven[0][1]):
                stream.shake(driven[0][0], self.scale * driven[0][1])
            elif driven:
                g = stream.normals(out.shape[1])
                out = displaced(out, self.scale, [[(entry, g)] for entry in column])
        return out
