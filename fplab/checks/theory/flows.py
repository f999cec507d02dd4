"""The flow map's identities. Paths run back from the window's end, so that no wall absorbs them."""

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory import bumps
from fplab.checks.theory.equations import in_time, sized
from fplab.checks.theory.mistakes import FROZEN, NONE, SWAPPED, Mistake
from fplab.checks.theory.sides import Sides
from fplab.checks.theory.windows import Window
from fplab.model import confinement
from fplab.model.domain import Interval
from fplab.particles.flow import carried, flow
from fplab.solver.solution import Solution

#: A wrong velocity may jump, or run into a wall. It gets about this many steps in a window at most.
_MOST_WRONG_STEPS = 40


def _carried(
    truth: Solution, x: Array, s: float, t: float, tangent: bool, mistake: Mistake
) -> tuple[Array, Array]:
    shortest = 0.0 if mistake is NONE else abs(t - s) / _MOST_WRONG_STEPS
    return carried(mistake.on(truth), x, s, t, tangent, shortest)


def _moved(truth: Solution, x: Array, s: Array | float, t: Array | float) -> Array:
    """The flow, with no jump where a periodic axis wraps around."""
    return x + confinement.apart(flow(truth, x, s, t), x, truth.domain)


def _whole(truth: Solution, window: Window) -> Array:
    x = window.points(window.t)
    return window.once(("flow", window.coarse), lambda: _moved(truth, x, window.t, window.s))


def _tangents(truth: Solution, window: Window, mistake: Mistake) -> tuple[Array, Array]:
    """Φ and its Jacobian, from the middle of the window to its start."""
    middle, made = window.time(0.5), NONE if mistake.structural else mistake
    y, jacobian = window.once(
        ("tangents", window.coarse, made),
        lambda: _carried(truth, window.points(middle), middle, window.s, True, made),
    )
    return y, np.eye(truth.dim) + 0 * jacobian if mistake is FROZEN else jacobian


def identity(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """Φ(t, t) leaves a point where it is, and so does the way to s and back."""
    x, s, t = window.points(window.t), window.s, window.t
    back = _moved(truth, _whole(truth, window), *((t, s) if mistake is SWAPPED else (s, t)))
    return Sides(_moved(truth, back, t, t), x, window.scales(t).widths)


def composition(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    s, r, t = window.s, window.time(0.41), window.t
    halfway = _moved(truth, window.points(t), t, r)
    both = _moved(truth, halfway, *((s, r) if mistake is SWAPPED else (r, s)))
    return Sides(both, _whole(truth, window), window.scales(s).widths)


def _speeds(window: Window, x: Array, t: float) -> Array:
    """The size of the terms of v, along each axis."""
    truth, widths = window.truth, window.scales(t).widths
    b = truth.sde.ito_drift(np.where(np.isnan(x), window.points(t), x), t)
    terms = (np.abs(b) + np.abs(truth.velocity(x, t) - b)) / widths
    return sized(terms.sum(axis=1), window, t)[:, None] * widths


def _family(truth: Solution, x: Array, s: Array | float, t: Array | float) -> Array:
    """The same points under the flows between several pairs of times, as (pair, n, d)."""
    first, last = (np.repeat(times, len(x)) for times in np.broadcast_arrays(s, t))
    return _moved(truth, np.resize(x, (len(first), x.shape[1])), first, last).reshape(-1, *x.shape)


def end_derivative(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """∂Φ/∂t = v(Φ, t). With the times swapped, it would be −v where the path begins."""
    x, r, t = window.points(window.t), window.time(0.59), window.t
    paths = []

    def ends(times: Array) -> Array:
        paths.append(_family(truth, x, t, times))
        return paths[0]

    change, y = in_time(ends, r, window, Interval(window.s, t)), paths[0][0]
    v = -truth.velocity(x, t) if mistake is SWAPPED else truth.velocity(y, r)
    return Sides(change, v, _speeds(window, y, r))


def start_derivative(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """∂Φ/∂s = −(D_x Φ) v(x, s), by differences of paths against the tangent's own equation."""
    r, s = window.time(0.5), window.s
    x, jacobian = window.points(r), _tangents(truth, window, mistake)[1]
    change = in_time(lambda times: _family(truth, x, times, s), r, window, Interval(s, window.t))
    v = truth.velocity(x, r) * (1 if mistake is SWAPPED else -1)
    size = np.einsum("nij,nj->ni", np.abs(jacobian), _speeds(window, x, r))
    return Sides(change, np.einsum("nij,nj->ni", jacobian, v), size)


def log_determinant(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    r, (y, jacobian) = window.time(0.5), _tangents(truth, window, mistake)
    change = truth.log_density(window.points(r), r) - truth.log_density(y, window.s)
    with np.errstate(invalid="ignore"):
        return Sides(change, np.log(np.linalg.det(jacobian)))


def same_marginals(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """E φ(Φ(X_s)) against E φ(X_t), with no Jacobian. A path that is absorbed meets no bump."""
    s, t, tests = window.s, window.t, bumps.of(window, window.t)
    (x, before), (y, after) = (
        bumps.masses(truth.frame(s), min(10 * truth.tol, 1e-4)),
        bumps.masses(truth.frame(t)),
    )
    expected = tests(y) @ after
    return Sides(
        tests(_carried(truth, x, s, t, False, mistake)[0]) @ before, expected, expected.mean()
    )
