"""Where a move takes the points of two rules: a cloud of Gaussians, and its measurements."""

from collections.abc import Callable
from math import log, sqrt
from typing import NamedTuple, TypeAlias

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.checks.laws.shapes import Rules

#: From (d, n) points to the means and the covariances of a `Cloud`.
Mover: TypeAlias = Callable[[Array], tuple[Array, Array]]


class Cloud(NamedTuple):
    rules: Rules
    means: Array
    #: xx, yy and xy, as (3, n) or, if they are the same at every point, (3, 1). In 1D xy is zero.
    covariances: Array


class Survey(NamedTuple):
    #: For each axis: where the cloud begins and ends, the factor by which the move stretches it on
    #: the whole, and the least standard deviation along it with the other axis held fixed.
    lower: Array
    upper: Array
    growth: Array
    narrowest: Array
    #: For each Gaussian, the square of the standard deviations within which it matters.
    depths: Array


def surveyed(cloud: Cloud, lengths: Array, faint: float) -> tuple[Cloud, Survey]:
    """If it outgrows the `lengths` that it came from by far, the cloud is trimmed first."""
    for trimmed in (False, True):
        table, depths = _survey(*cloud.rules[:2], cloud.means, cloud.covariances, faint)
        if trimmed or (table[1] - table[0] < 2 * lengths).all():
            break
        cloud = _trimmed(cloud, faint)
    return cloud, Survey(table[0], table[1], table[2], table[3], depths)


@kernel
def _survey(
    points: Array, masses: Array, means: Array, covariances: Array, faint: float
) -> tuple[Array, Array]:
    dim, n = means.shape
    table, depths, varied = np.empty((4, dim)), np.empty(n), covariances.shape[1] > 1
    for i in range(n):
        depths[i] = 2 * log(abs(masses[i]) * (n / faint) + 1)
    for k in range(dim):
        lower, upper, narrowest = np.inf, -np.inf, np.inf
        total = old = new = before = after = 0.0
        for i in range(n):
            own, other = covariances[k, i * varied], covariances[1 - k, i * varied]
            reach, mass = sqrt(depths[i] * own), abs(masses[i])
            lower, upper = min(lower, means[k, i] - reach), max(upper, means[k, i] + reach)
            narrowest = min(narrowest, own - covariances[2, i * varied] ** 2 / max(other, 1e-300))
            x, z = points[k, i] - points[k, n // 4], means[k, i] - means[k, n // 4]
            total, old, new = total + mass, old + mass * x, new + mass * z
            before, after = before + mass * x * x, after + mass * z * z
        before, after = before - old * old / total, after - new * new / total
        table[0, k], table[1, k], table[3, k] = lower, upper, sqrt(max(narrowest, 0.0))
        table[2, k] = sqrt(after / before) if before > 0 and after > 0 else 1.0
    return table, depths


def _trimmed(cloud: Cloud, faint: float) -> Cloud:
    """Without the few light points that a steep drift throws far beyond all others."""
    (points, masses, split, dropped), kept = cloud.rules, np.ones(cloud.means.shape[1], bool)
    for row in cloud.means:
        order = row.argsort()
        for side in (order, order[::-1]):
            kept[side[np.abs(masses[side]).cumsum() < faint]] = False
    dropped += float(np.abs(masses[~kept]).sum()) / 2
    rules = Rules(points.compress(kept, axis=1), masses[kept], int(kept[:split].sum()), dropped)
    varied, covariances = cloud.covariances.shape[1] > 1, cloud.covariances
    covariances = covariances.compress(kept, axis=1) if varied else covariances
    return Cloud(rules, cloud.means.compress(kept, axis=1), covariances)


def common(covariances: Array, dim: int) -> Array:
    """A covariance that every point has at least, as (3,)."""
    if covariances.shape[1] == 1:
        return covariances[:, 0]
    if dim == 1:
        return covariances.min(axis=1)
    (xx, yy, xy), mean = covariances, covariances.mean(axis=1)
    if not (whole := mean[0] * mean[1] - mean[2] ** 2) > 1e-9 * mean[0] * mean[1]:
        return 0 * mean
    half = (xx * mean[1] + yy * mean[0] - 2 * xy * mean[2]) / (2 * whole)
    least = half - np.sqrt(np.maximum(half**2 - (xx * yy - xy**2) / whole, 0))
    return max(least.min(), 0) * mean
