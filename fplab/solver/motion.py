"""Rough scales of the first motion: how far drift and noise carry some points, and how soon."""

from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array
from fplab.model.coefficients import Coefficients

_LENGTHS = 4.0 ** np.arange(-24, 1)


@dataclass(frozen=True)
class Motion:
    """How far drift and noise each move the points in rising lengths of time, as (length, point,
    axis), if the coefficients stayed as they are at those points."""

    lengths: Array
    drifted: Array
    diffused: Array

    def when(self, growth: Array) -> float:
        """The length at which the largest of some rising quantities reaches one, or the longest."""
        logs = np.log(np.maximum(growth.reshape(len(growth), -1).max(axis=1), 1e-300))
        return float(np.exp(np.interp(0, np.maximum.accumulate(logs), np.log(self.lengths))))

    def after(self, length: float) -> tuple[Array, Array]:
        """The two distances at one length of time."""
        k = int(np.clip(np.searchsorted(self.lengths, length), 1, len(self.lengths) - 1))
        share = np.log(length / self.lengths[k - 1]) / np.log(self.lengths[k] / self.lengths[k - 1])
        share = min(max(share, 0.0), 1.0)
        drifted, diffused = (
            d[k] * np.maximum(d[k - 1] / np.maximum(d[k], 1e-300), 1e-3) ** (1 - share)
            for d in (self.drifted, self.diffused)
        )
        return drifted, diffused


def motion(coefficients: Coefficients, x: Array, t0: float, longest: float) -> Motion:
    lengths = longest * _LENGTHS
    pieces = np.diff(lengths, prepend=0)
    times = t0 + (lengths - pieces / 2)[:, None]
    values = coefficients.sampled([*x.T], times if coefficients.may_use_time else times[:1])
    dim = coefficients.dim
    sums = np.cumsum(np.abs(values[: 2 * dim]).transpose(1, 2, 0) * pieces[:, None, None], axis=0)
    return Motion(lengths, sums[..., :dim], np.sqrt(sums[..., dim:]))


def linearised(
    coefficients: Coefficients, x: Array, t0: float, length: float
) -> tuple[Array, Array, float]:
    """The mean and covariance a short time after a start at the point x, from the SDE's tangent.

    This sees the noise that reaches an axis only through the drift. The last result is how far
    the SDE departs from its tangent over that law, as a share of the law's width.
    """
    dim, steps = len(x), 8
    (drifted,), (diffused,) = motion(coefficients, x[None], t0, length).after(length)
    nudge = np.maximum(drifted + diffused, 1e-6 * np.abs(x))
    nudge = np.where(nudge > 0, nudge, nudge.max() * length or 1e-6)

    def rates(t: float, state: Array) -> Array:
        points = x + state[0] + np.vstack([np.zeros(dim), np.diag(nudge), -np.diag(nudge)])
        values = coefficients.sampled([*points.T], t)
        slope = (values[:dim, 1 : dim + 1] - values[:dim, dim + 1 :]) / (2 * nudge)
        a = values[[[1]] if dim == 1 else [[2, 4], [4, 3]], 0]
        return np.vstack([values[:dim, 0], slope @ state[1:] + state[1:] @ slope.T + a])

    state, h = np.zeros((dim + 1, dim)), length / steps
    for t in t0 + h * np.arange(steps):
        k1 = rates(t, state)
        k2 = rates(t + h / 2, state + h / 2 * k1)
        k3 = rates(t + h / 2, state + h / 2 * k2)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(t + h, state + h * k3))
    mean, cov = x + state[0], state[1:]
    widths = np.sqrt(np.maximum(cov.diagonal(), 1e-300))
    points = mean + np.vstack([np.zeros(dim), np.diag(widths), -np.diag(widths), widths, -widths])
    values = coefficients.sampled([*points.T], t0 + length)
    b, a = values[:dim] - values[:dim, :1], values[dim : 2 * dim] - values[dim : 2 * dim, :1]
    curved = np.abs(b[:, 1:].sum(axis=1)) - 8 * np.spacing(np.abs(values[:dim]).max(axis=1))
    bend = np.maximum(curved / widths, np.abs(a).max(axis=1) / widths**2).max() * length
    turning = np.abs(np.linalg.eigvals(b[:, 1 : dim + 1] / widths)).max() * length
    return mean, cov, float(bend + turning**4)
