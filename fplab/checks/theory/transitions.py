"""Statements on the transition density, which set the backward equation against the forward one."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory import bumps
from fplab.checks.theory.mistakes import NONE, Mistake
from fplab.checks.theory.sides import Sides
from fplab.checks.theory.windows import Window
from fplab.model.starts import Point
from fplab.solver import endings, probes
from fplab.solver.history import Frame, History
from fplab.solver.kernel import product
from fplab.solver.retreat import Ending, retreat
from fplab.solver.solution import Solution
from fplab.solver.solve import solve

_ROUGHLY = 1e-2


class Expected(NamedTuple):
    """A solution of the backward equation, over the first half of a window."""

    history: History

    def __call__(self, s: float) -> Frame:
        return self.history.frame(-s)


def _marched(window: Window, mistake: Mistake, ending: Ending, name: str) -> Expected:
    # A wrong SDE may leave the density's box, which costs it accuracy that a control does not need.
    times, allowed = (window.t, window.time(0.5), window.s), 0.0 if mistake is NONE else _ROUGHLY
    found = window.once(
        (name, mistake), lambda: retreat(mistake.on(window.truth), ending, *times, allowed)
    )
    return Expected(found.theirs if window.coarse else found.ours)


def payoff(window: Window, x: Array) -> Array:
    """A function of X_t with more than one hill."""
    tests = bumps.of(window, window.t)
    return bumps.Bumps(tests.centres[[1, 6]], tests.radii[[1, 6]], tests.domain)(x).sum(axis=0)


def of_payoff(window: Window, mistake: Mistake = NONE) -> Expected:
    def ending() -> Ending:
        x, masses = bumps.masses(window.truth.frame(window.t))
        size = float(payoff(window, x) @ masses)
        return endings.of_function(window.truth, lambda z: payoff(window, z), window.t, size)

    return _marched(window, mistake, window.once("payoff's ending", ending), "payoff")


def target(window: Window) -> Array:
    """The point y on which the kernel is conditioned, as (1, d)."""
    return window.points(window.t, 3)[2:]


def of_target(window: Window, mistake: Mistake = NONE) -> Expected:
    ending = endings.of_point(window.truth, target(window), window.t, window.time(0.5))
    return _marched(window, mistake, ending, "point")


def kernel(window: Window) -> Frame:
    """The Bayes kernel at the window's start, times p_t(y)."""
    return product(window.truth.frame(window.s), of_target(window)(window.s))


def _carried(truth: Solution, window: Window, u: Expected) -> Array:
    """∫ p u, at the start and in the middle."""
    return np.array([product(truth.frame(r), u(r)).mass for r in (window.s, window.time(0.5))])


def carries_marginals(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """∫∫ p_s(x) q(s, x; t, y) f(y), against ∫ p_t f."""
    x, masses = bumps.masses(truth.frame(window.t))
    expected = payoff(window, x) @ masses
    return Sides(_carried(truth, window, of_payoff(window, mistake)), expected, expected)


def kernel_mass(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    p = truth.density(target(window), window.t)
    return Sides(_carried(truth, window, of_target(window, mistake)), p, p)


def chapman_kolmogorov(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """q(s, x; t, y) by a forward solve from x, against a forward leg to r and a backward leg from
    y, and against a backward leg all the way."""
    s, r, t = window.s, window.time(0.5), window.t

    def from_point() -> tuple[Array, Solution]:
        x = probes.typical(kernel(window), 3)[1:2]
        return x, solve(truth.sde, Point(x[0]), (s, t), tol=truth.tol, t_min=r)

    (x, q), u = window.once("transition", from_point), of_target(window, mistake)
    q = q.shadow if window.coarse else q
    direct = q.density(target(window), t)
    return Sides(np.r_[product(q.frame(r), u(r)).mass, u(s).evaluate(x)[:, 0]], direct, direct)
