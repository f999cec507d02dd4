"""How a solve begins: the start on any mesh, what it needs of the first, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.model.starts import Mixture, Samples, Start
from fplab.solver import interpolation
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need, stretches
from fplab.solver.targets import Targets


@dataclass(frozen=True)
class Opening:
    on: Callable[[Mesh], Array]
    needs: list[Need]
    length: float
    #: A rough start means something on a mesh only once it has diffused over the first slab.
    rough: bool = False
    #: The start as the shadow takes it, if that has an error of its own to expose.
    shadow: Callable[[Mesh], Array] | None = None


def opening(
    coefficients: Coefficients,
    start: Start,
    span: tuple[float, float],
    t_min: float,
    targets: Targets,
) -> Opening:
    if isinstance(start, Mixture):
        return _mixture(coefficients, start, span, targets)
    assert isinstance(start, Samples)
    return _points(coefficients, start.points, (span[0], t_min), targets)


def _sigmas(level: float) -> float:
    """How many standard deviations out a Gaussian falls to this share of its peak."""
    return np.sqrt(-2 * np.log(np.minimum(level, 1e-3)))


def _per_sigma(targets: Targets) -> float:
    """The cells to a standard deviation that a Gaussian's tail needs."""
    return 0.53 * _sigmas(targets.depth) * targets.care ** (-1 / targets.order)


def _motion(
    coefficients: Coefficients, x: Array, span: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Rising lengths of time, and how far drift and noise alone move each point along each axis
    in them, as (length, axis, point)."""
    lengths = (span[1] - span[0]) * 4.0 ** np.arange(-24, 1)
    pieces = np.diff(lengths, prepend=0)
    times = span[0] + (lengths - pieces / 2)[:, None]
    values = coefficients.sampled([*x.T], times if coefficients.may_use_time else times[:1])
    dim = coefficients.dim
    sums = np.cumsum(np.abs(values[: 2 * dim]).swapaxes(0, 1) * pieces[:, None, None], axis=0)
    return lengths, sums[:, :dim], np.sqrt(sums[:, dim:])


def _when(lengths: Array, growth: Array) -> float:
    """The length of time at which a rising quantity reaches one, or else the longest."""
    return float(np.exp(np.interp(0, np.log(np.maximum(growth, 1e-300)), np.log(lengths))))


def _mixture(
    coefficients: Coefficients, start: Mixture, span: tuple[float, float], targets: Targets
) -> Opening:
    precisions = np.linalg.inv(start.covs)
    heights = start.weights / np.sqrt(np.linalg.det(2 * np.pi * start.covs))
    widths, slices = (
        np.sqrt(np.einsum("kii->ki", start.covs)),
        np.einsum("kii->ki", precisions) ** -0.5,
    )
    level = min(heights.max(), 1 / (start.weights / np.sqrt(heights)).sum() ** 2 * 2)
    sigmas = _sigmas(targets.depth * targets.edge * level / heights)[:, None]
    some = slice(None, None, -(-len(heights) // 32))
    lengths, drifted, diffused = _motion(coefficients, start.means[some], span)
    growth = np.maximum(drifted, diffused / 0.8) / slices[some].T
    length = _when(lengths, growth.max(axis=(1, 2)))
    low, high = (
        start.means + sign * sigmas * np.hypot(widths, slices.min(axis=0)) for sign in (-1, 1)
    )
    needs = [
        stretches(low[:, i], high[:, i], _per_sigma(targets) / slices[:, i])
        for i in range(start.dim)
    ]

    def on(mesh: Mesh) -> Array:
        values = np.zeros(mesh.shape)
        for mean, width, precision, height in zip(
            start.means, widths, precisions, heights, strict=True
        ):
            near = [
                slice(*np.searchsorted(axis.nodes, (m - 14 * w, m + 14 * w)))
                for axis, m, w in zip(mesh.axes, mean, width, strict=True)
            ]
            z = mesh.oriented(
                [a.nodes[s] - m for a, s, m in zip(mesh.axes, near, mean, strict=True)]
            )
            square = precision[0, 0] * z[0] ** 2
            if mesh.dim == 2:
                square = square + precision[1, 1] * z[1] ** 2 + 2 * precision[0, 1] * z[0] * z[1]
            values[..., *near] += height * np.exp(-square / 2)
        return values

    return Opening(on, needs, length)


def _points(
    coefficients: Coefficients, x: Array, span: tuple[float, float], targets: Targets
) -> Opening:
    lengths, drifted, diffused = _motion(coefficients, x, span)
    if not diffused[-1].min() > 0:
        raise Unresolved("no noise")
    length = lengths[-1]
    width, sigmas = diffused[-1].T, _sigmas(targets.depth * targets.edge)
    reach = sigmas * width * 1.1 + drifted[-1].T
    needs = [
        stretches(
            x[:, i] - reach[:, i], x[:, i] + reach[:, i], 1.4 * _per_sigma(targets) / width[:, i]
        )
        for i in range(x.shape[1])
    ]
    masses = np.full(len(x), 1 / len(x))
    return Opening(
        lambda mesh: interpolation.deposit(mesh, x, masses) / mesh.volumes, needs, length, True
    )
