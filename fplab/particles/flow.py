"""The flow map of the probability flow, and its Jacobian."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.model import confinement
from fplab.particles.transport import Transport
from fplab.solver import probes
from fplab.solver.solution import Solution, solved


def flow(truth: Solution, x: Any, s: Any, t: Any) -> Array:
    """Φ(t, s)(x): where the velocity carries x from forward time s to t, which may be earlier.

    The result has the shape of x. `s` and `t` are each one time, or one for each point. A point
    that leaves the trusted region, or the domain through an absorbing wall, comes back as NaN.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)
    >>> flow(truth, [1.0, -0.5], 0, 3).round(6)  # the width doubles
    array([ 2., -1.])
    """
    points, _, shape = arguments.points(x, solved(truth).dim)
    return carried(truth, points, s, t, False)[0].reshape(shape)[()]


def flow_jacobian(truth: Solution, x: Any, s: Any, t: Any) -> Array:
    """D_x Φ(t, s), with ∂Φ_i/∂x_j at [n, i, j]; NaN where `flow` is.

    In 1D, points given as (n,) or a number give a result of that shape.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)
    >>> round(float(flow_jacobian(truth, 0.3, 3, 0)), 5)
    0.5
    """
    points, plain, shape = arguments.points(x, solved(truth).dim)
    shape = shape if shape == plain else (*shape, truth.dim)
    return carried(truth, points, s, t, True)[1].reshape(shape)[()]


def carried(
    truth: Solution, x: Array, s: Any, t: Any, tangent: bool, shortest: float = 0.0
) -> tuple[Array, Array]:
    """Φ at (n, d) points, and with `tangent` its Jacobian, which is otherwise empty."""
    (n, dim), steady = x.shape, truth.steady
    first, last = (np.broadcast_to(truth.clock(time, n), n) for time in (s, t))
    state = np.zeros((n, dim, 1 + dim * tangent))
    state[:, :, 0], state[:, :, 1:] = x, np.eye(dim)[:, : dim * tangent]
    state[~truth.trusted(x, s)] = np.nan
    rates = (
        _with_tangents(steady) if tangent else lambda y, r: steady.velocity(y[..., 0], r)[..., None]
    )
    for way in (1, -1):
        going = way * (last - first) > 0
        if not going.any():
            continue
        transport = Transport(steady, rates, shortest)
        begins, ends = way * first, np.where(going, way * last, -np.inf)
        # A step that ends with a slab cannot stride over a pulse of the coefficients.
        cuts = way * steady.cuts
        cuts = cuts[(begins[going].min() < cuts) & (cuts < ends.max())]
        for early, late in pairwise(np.unique(np.r_[begins[going], ends[going], cuts]).tolist()):
            rows = (begins <= early) & (late <= ends) & ~np.isnan(state[:, 0, 0])
            state[rows] = transport.advance(state[rows], way * early, way * late)
    return confinement.wrapped(state[..., 0], truth.domain), state[..., 1:]


def _with_tangents(truth: Solution) -> Callable[[Array, float], Array]:
    """The rates of a point and of its Jacobian, which are v and Dv times the Jacobian."""

    def rates(state: Array, t: float) -> Array:
        def current(x: Array) -> Array:
            """Between two modes v turns far more sharply than p v and p do."""
            p = truth.density(x, t)[:, None]
            return np.hstack([p * truth.velocity(x, t), p])

        x = state[..., 0]
        steps = probes.STEP * truth.frame(t).mesh.cells(confinement.wrapped(x, truth.domain))
        here, slopes = probes.gradient(current, x, steps, truth.domain)
        v = here[:, :-1, None] / here[:, -1:, None]
        turning = (slopes[:, :-1] - v * slopes[:, -1:]) / here[:, -1:, None]
        return np.concatenate([v, turning @ state[..., 1:]], axis=2)

    return rates
