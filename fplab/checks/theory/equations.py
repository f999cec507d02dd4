"""The forward equation, the velocity, and the weak continuity equation."""

from collections.abc import Callable

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory import bumps
from fplab.checks.theory.mistakes import Mistake
from fplab.checks.theory.sides import Sides
from fplab.checks.theory.windows import Window
from fplab.model.domain import Interval
from fplab.solver import probes
from fplab.solver.solution import Solution

#: The step of the differences, in cells and in the time of a change; the shadow's are longer.
_CELLS, _MOMENT, _LONGER = 0.07, 0.01, 1.5
#: Terms that vanish, as they do for a uniform density, are measured against this share of the pace.
_LEAST = 0.5
#: Gauss nodes in time, for the solution and for the shadow.
_NODES = (14, 12)


def in_time(f: Callable[[Array], Array], t: float, window: Window, span: Interval) -> Array:
    """The derivative at t of a function from times (k,) to (k, ...), which stays within `span`."""
    step = min(_MOMENT / window.scales(t).pace, (span.upper - span.lower) / 16)
    steps = np.full((1, 1), step * _LONGER**window.coarse)
    return probes.gradient(lambda times: f(times[:, 0]), np.array([[t]]), steps, [span])[1][
        0, ..., 0
    ]


def sized(terms: Array, window: Window, t: float) -> Array:
    """What to measure a residual against, given the sum of its terms' sizes at each point."""
    return terms + max(np.nanmedian(terms), _LEAST * window.scales(t).pace)


def _fluxes(truth: Solution, x: Array, t: float, steps: Array) -> Array:
    """b p and −½ ∇·(a p), from the density's values alone, as (n, 2, d)."""

    def spread(z: Array) -> Array:
        return truth.sde.noise_covariance(z, t) * truth.density(z, t)[:, None, None]

    slopes = probes.gradient(spread, x, np.resize(steps, x.shape), truth.domain)[1]
    carried = truth.sde.ito_drift(x, t) * truth.density(x, t)[:, None]
    return np.stack([carried, -np.einsum("nijj->ni", slopes) / 2], axis=1)


def _at(window: Window) -> tuple[Array, Array, Array]:
    """Points off the grid, the steps of differences there, and the density."""
    truth, x = window.truth, window.points(window.t)
    steps = _CELLS * _LONGER**window.coarse * truth.frame(window.t).mesh.cells(x)
    return x, steps, truth.density(x, window.t)


def forward_equation(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """∂p/∂t by differences in time, against the right side by differences in space."""
    (x, steps, p), t, wrong = _at(window), window.t, mistake.on(truth)
    slopes = probes.gradient(lambda z: _fluxes(wrong, z, t, steps), x, steps, truth.domain)[1]
    terms = -np.einsum("nkii->nki", slopes) / p[:, None, None]
    slab = Interval(window.s, window.truth.record.history.slab(t).t1)
    change = in_time(lambda times: np.array([truth.density(x, r) for r in times]), t, window, slab)
    return Sides(
        change / p, terms.sum(axis=(1, 2)), sized(np.abs(terms).sum(axis=(1, 2)), window, t)
    )


def current(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """p v from the score and ∇·a, against the forward equation's own flux."""
    (x, steps, p), t = _at(window), window.t
    units = p[:, None] * window.scales(t).widths
    terms = _fluxes(truth, x, t, steps) / units[:, None]
    size = sized(np.abs(terms).sum(axis=(1, 2)), window, t)[:, None]
    return Sides(mistake.on(truth).current(x, t) / units, terms.sum(axis=1), size)


def weak_continuity(truth: Solution, window: Window, mistake: Mistake) -> Sides:
    """The change of E φ, against the integral of E[∂φ/∂r + v·∇φ], for bumps that move and grow."""
    first, wrong = bumps.of(window, window.s), mistake.on(truth)
    sway = np.resize([1, -1, -1, 1, 1, 1], first.centres.shape) * window.scales(window.s).widths
    last = bumps.fitted(first.centres + sway, 1.2 * bumps.of(window, window.t).radii, truth.domain)
    moved, grown = last.centres - first.centres, last.radii - first.radii
    nodes, weights = np.polynomial.legendre.leggauss(_NODES[window.coarse])
    terms = []
    for share, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        r = window.time(share)
        tests = bumps.Bumps(
            first.centres + share * moved, first.radii + share * grown, truth.domain
        )
        x, masses = bumps.masses(truth.frame(r))
        _, slopes, z = tests.slopes(x)
        v = np.nan_to_num(wrong.velocity(x, r)) * window.speed(share)
        own = -(slopes * (moved.T[..., None] + z * grown.T[..., None])).sum(axis=0)
        terms.append(weight * np.array([own, (slopes * v.T[:, None]).sum(axis=0)]) @ masses)
    before, after = (
        tests(x) @ masses
        for tests, (x, masses) in (
            (first, bumps.masses(truth.frame(window.s))),
            (last, bumps.masses(truth.frame(window.t))),
        )
    )
    return Sides(after - before, np.sum(terms, axis=(0, 1)), (before + after).mean() / 2)
