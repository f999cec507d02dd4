"""Test functions of compact support, Π (1 − z²)¹², and sums over a density's cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory.windows import Window, widths
from fplab.model import confinement
from fplab.model.domain import Interval
from fplab.solver import probes
from fplab.solver.history import Frame

_COUNT = 8
#: A bump of this radius has about the shape of a Gaussian of width one.
_RADIUS = 5.0
#: The fewest cells to a radius, for a density whose tails are far wider than its bulk.
_CELLS = 12.0


@dataclass(frozen=True)
class Bumps:
    """Centres and radii are (bump, d). At (n, d) points, the values are (bump, n)."""

    centres: Array
    radii: Array
    domain: tuple[Interval, ...]

    def _factors(self, x: Array) -> tuple[Array, Array, Array]:
        """z, 1 − z² and its tenth power, as (d, bump, n). A NaN point is outside every bump."""
        z = confinement.apart(x, self.centres[:, None], self.domain).transpose(2, 0, 1)
        z = np.fmin(np.fmax(np.divide(z, self.radii.T[..., None], order="C"), -1), 1)
        w = 1 - z * z
        square = w * w
        return z, w, square * np.square(np.square(square))

    def __call__(self, x: Array) -> Array:
        _, w, tenth = self._factors(x)
        return np.asarray((tenth * w * w).prod(axis=0))

    def slopes(self, x: Array) -> tuple[Array, Array, Array]:
        """The values; the gradients, as (d, bump, n); and z likewise."""
        z, w, tenth = self._factors(x)
        plain, first = tenth * w * w, tenth * w * z * (-24 / self.radii.T[..., None])
        return plain.prod(axis=0), first * plain[::-1] if len(z) == 2 else first, z

    def generated(self, x: Array, drift: Array, a: Array) -> Array:
        """drift · ∇φ + ½ Σ a_ij ∂_i∂_j φ, for a drift (n, d) and a covariance (n, d, d)."""
        z, w, tenth = self._factors(x)
        radii, spread = self.radii.T[..., None], np.einsum("nii->in", a)[:, None]
        first = tenth * w * z * (-24 / radii)
        own = first * drift.T[:, None] + tenth * (22 - 23 * w) * (12 / radii**2) * spread
        if len(z) == 1:
            return np.asarray(own[0])
        plain = tenth * w * w
        return np.asarray(own[0] * plain[1] + own[1] * plain[0] + a[:, 0, 1] * first[0] * first[1])


def fitted(centres: Array, radii: Array, domain: tuple[Interval, ...]) -> Bumps:
    """Bumps that are shrunk, by at most half, and then moved until no wall cuts them."""
    lower, upper = confinement.bounds(domain)
    radii = np.minimum(radii, [0.45 * (axis.upper - axis.lower) for axis in domain])
    radii = np.clip(np.minimum(centres - lower, upper - centres), radii / 2, radii)
    return Bumps(np.clip(centres, lower + radii, upper - radii), radii, domain)


def around(frame: Frame, domain: tuple[Interval, ...]) -> Bumps:
    """Bumps that are spread over a density, and about as wide as its features."""
    size, centres = widths(frame, probes.typical(frame, 128), domain), probes.typical(frame, _COUNT)
    return fitted(centres, np.maximum(_RADIUS * size, _CELLS * frame.mesh.cells(centres)), domain)


def of(window: Window, t: float) -> Bumps:
    truth = window.truth
    return window.once(("bumps", t), lambda: around(truth.frame(t), truth.domain))


class Masses(NamedTuple):
    """A density as point masses, on which a bump's integral is all but exact."""

    x: Array
    weights: Array


def masses(frame: Frame, least: float = 1e-8) -> Masses:
    """Those below the share `least` of the mean are left out: no bump reaches far into them."""
    mesh = frame.mesh.refined(*((2.0, 200) if frame.mesh.dim == 1 else (1.15, 80)))
    weights = (frame.on_lines([axis.nodes for axis in mesh.axes]) * mesh.volumes).ravel()
    heavy = weights > least * weights.sum() / len(weights)
    return Masses(mesh.points[heavy], weights[heavy])
