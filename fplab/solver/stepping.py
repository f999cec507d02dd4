"""The density through one slab, by whichever integrator is cheapest there."""

from math import sqrt

import numpy as np

from fplab.base.arguments import Array
from fplab.solver import explicit, exponential, series
from fplab.solver.budget import PER_POINT, Budget
from fplab.solver.mesh import Mesh
from fplab.solver.operator import operator, spectrum
from fplab.solver.stencils import stencil
from fplab.solver.targets import Targets
from fplab.solver.window import Window

#: The nominal seconds of planning and inspecting a slab, in all and for each point.
_OVERHEAD = 4e-4, 1e-7
#: Diffusion along an axis counts as damping if it takes this many e-folds off a ripple in a slab.
_DAMPING = 10.0


def evolve(
    mesh: Mesh,
    window: Window,
    values: Array,
    p: Array,
    count: int,
    targets: Targets,
    budget: Budget,
    rough: bool,
) -> tuple[Array, tuple[bool, bool]]:
    """The density at `count` Chebyshev nodes of the window, and whether each side damps ripples.

    `values` is the window's sample on the mesh.
    """
    op, q = operator(mesh, values, stencil(targets.order)), p * mesh.volumes
    budget.spend(_OVERHEAD[0] + _OVERHEAD[1] * mesh.size, window.t0)
    terms, rank = window.weights.shape
    frames = None
    if rank == 1:
        times = series.integrals(count, terms) @ window.weights[:, 0] * window.length
        bounds = spectrum(op, np.ones(1)) * abs(times[-1])
        if times[-1] > 0 and (terms == 1 or (times[1:] >= times[:-1]).all()):
            small = mesh.volumes * (0.1 * targets.tail * targets.depth * p.max() / (1 + 99 * rough))
            frames = _by_series(op, times, bounds, q, small, budget, window.t0)
    if frames is None:
        shares = series.nodes(count)[0]
        weights = series.basis(shares, terms) @ window.weights
        each = np.array([spectrum(op, w) for w in weights]) * window.length
        radii, bounds = np.hypot(each[:, 0], each[:, 1]), each.mean(axis=0)
        reach = np.maximum(radii[1:], radii[:-1]) * np.diff(shares)
        # At the stability limit the finest ripples barely decay, and a rough start is all ripples.
        steps = np.floor(reach * (3 if rough else 1) / explicit.STABLE) + 1
        budget.spend(steps.sum() * explicit.STAGES * mesh.size * PER_POINT, window.t0)
        frames = explicit.advance(
            op, window.weights, window.length, shares, steps.astype(np.intp), q
        )
    frames /= mesh.volumes
    return frames, (bounds[2] > _DAMPING, bounds[3] > _DAMPING)


def _by_series(op, times, bounds, q, small, budget, t):  # type: ignore[no-untyped-def]
    real, imaginary, tau = bounds[0], bounds[1], times[-1]
    likely = 1.2 * imaginary + 5.5 * sqrt(real) + 20
    budget.spend(likely * q.size * PER_POINT, t)
    ellipse = real / 2 / tau, (real / 2 + 1) / tau, max(imaginary, 0.1) / tau
    frames, taken, largest = exponential.advance(op, times, ellipse, int(2 * likely), q, small)
    # Terms far above the density would cancel, and leave their rounding in the tails.
    return frames if largest * small.max() < 30 * q.max() else None
