"""Statements on paths, tried on particles. Each gives misses in standard errors.

Every run is made twice, with fine steps and with coarse ones, so that their bias can be removed.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory import bumps, transitions
from fplab.checks.theory.bumps import Bumps
from fplab.checks.theory.mistakes import FLOW, Mistake
from fplab.checks.theory.sides import REFINED, standard_errors
from fplab.checks.theory.windows import Window
from fplab.model import confinement
from fplab.particles.flow import flow
from fplab.particles.sample import sample
from fplab.particles.samplers import EulerMaruyama
from fplab.particles.simulate import simulate
from fplab.solver.backward import backward

PARTICLES = 16_384
#: A window is looked at between so many parts, each of which takes these many coarse steps.
_PARTS, _STEPS = 8, 3
#: The flow is dearer than the SDE, and plain to tell from it with this many paths.
_FLOWED = 1500
#: Boole's weights, for half a window.
_BOOLE = np.array([7, 32, 12, 32, 7]) / 180


class _Run(NamedTuple):
    """Forward paths as (time, particle, axis): between the parts, and at each step of the first."""

    parts: Array
    steps: Array


def _times(window: Window, finer: int) -> Array:
    return window.time(np.linspace(0, 1, _PARTS * _STEPS * finer + 1))


def _forward(window: Window) -> list[_Run]:
    def run(finer: int) -> _Run:
        truth, rng, every = window.truth, window.rng(0, finer), _STEPS * finer
        x, span = truth.sample(PARTICLES, window.s, rng), (window.s, window.t)
        paths = simulate(truth.sde, x, span, 1, PARTICLES, seed=rng, keep=_times(window, finer))
        return _Run(paths.values[::every].copy(), paths.values[: every + 1].copy())

    return window.once("paths", lambda: [run(REFINED), run(1)])


def _reversed(window: Window, mistake: Mistake, start: Array | None) -> list[Array]:
    """Where the reverse SDE ends at s, from the given points or from the law at t."""
    found, wrong = [], mistake.on(window.truth)
    for finer in (REFINED, 1):
        times, rng = _times(window, finer)[::-1], window.rng(1 + (start is None), finer)
        sampler = EulerMaruyama(len(times) - 1, schedule=times)
        found.append(sample(wrong, sampler, PARTICLES, seed=rng, start=start).values)
    return found


def _features(tests: Bumps, x: Array) -> Array:
    """The bumps, and odd functions that see a shift along each axis."""
    values, slopes, _ = tests.slopes(x)
    return np.concatenate([values, *(slopes * tests.radii.T[..., None] / 4)])


def two_time_law(window: Window, mistake: Mistake) -> Array:
    """f(X_t) less its conditional mean by the backward equation, weighted by functions of X_s."""
    pairs = [run.parts[[0, -1]] for run in _forward(window)]
    if mistake is FLOW:
        x = pairs[0][0, : _FLOWED * window.truth.dim**2]  # a bump meets fewer paths in 2D
        pairs = [np.array([x, flow(window.truth, x, window.s, window.t)])]
    u, tests, runs = transitions.of_payoff(window)(window.s), bumps.of(window, window.s), []
    for x, y in pairs:
        surprise = transitions.payoff(window, y) - u.evaluate(x)[:, 0]
        runs.append(_features(tests, x) * surprise)
    return standard_errors(runs, window.length)


def quadratic_variation(window: Window, mistake: Mistake) -> Array:
    """Σ φ(X) |ΔX|² along the first part of the window, against ∫ E[φ trace a] on the grid."""
    truth, paths = window.truth, [run.steps for run in _forward(window)]
    if mistake is FLOW:
        paths = [_flowed(window, paths[0][0, :_FLOWED], finer) for finer in (REFINED, 1)]
    tests, units, expected = bumps.of(window, window.s), window.scales(window.s).widths ** -2, 0.0
    for share, weight in zip(np.linspace(0, 1 / _PARTS, 3), (1, 4, 1), strict=True):
        r = window.time(share)
        x, masses = bumps.masses(truth.frame(r))
        trace = np.einsum("nii,i->n", truth.sde.noise_covariance(x, r), units)
        expected += weight * window.speed(share) / (6 * _PARTS) * tests(x) @ (trace * masses)
    runs = []
    for path in paths:
        squares = np.nan_to_num(confinement.apart(path[1:], path[:-1], truth.domain) ** 2) @ units
        total = sum(tests(x) * square for x, square in zip(path, squares, strict=False))
        runs.append(total - np.reshape(expected / truth.mass(window.s), (-1, 1)))
    return standard_errors(runs, window.length / 4)


def _flowed(window: Window, x: Array, finer: int) -> Array:
    path = [x]
    for s, t in pairwise(_times(window, finer)[: _STEPS * finer + 1]):
        path.append(flow(window.truth, path[-1], s, t))
    return np.array(path)


def _against(tests: Bumps, ends: list[Array], x: Array, masses: Array) -> Array:
    expected = _features(tests, x) @ masses / masses.sum()
    return standard_errors([_features(tests, y) - expected[:, None] for y in ends])


def reverse_marginals(window: Window, mistake: Mistake) -> Array:
    """The reverse SDE from the law at t, against the law at s of the paths that live until t."""
    truth = window.truth
    x, masses = bumps.masses(truth.frame(window.s))
    if truth.exit_walls:
        alive = window.once("alive", lambda: backward(truth, 1, window.t).solve(window.s).ours)
        masses = masses * alive.frame(-window.s).evaluate(x)[:, 0]
    return _against(bumps.of(window, window.s), _reversed(window, mistake, None), x, masses)


def kernel_law(window: Window, mistake: Mistake) -> Array:
    """The reverse SDE from one point, against the Bayes kernel."""
    kernel, start = transitions.kernel(window), np.repeat(transitions.target(window), PARTICLES, 0)
    tests = bumps.around(kernel, window.truth.domain)
    return _against(tests, _reversed(window, mistake, start), *bumps.masses(kernel))


def martingale(window: Window, mistake: Mistake) -> Array:
    """Compensated increments along forward paths that are read backwards, over each half of the
    window: plain, and weighted by functions of the path up to that half."""
    wrong, tests, runs = mistake.on(window.truth), bumps.of(window, window.time(0.5)), []
    shares = np.linspace(1, 0, _PARTS + 1)
    for run in _forward(window):
        paths = run.parts[::-1, ~np.isnan(run.parts[-1, :, 0])]
        rates = []
        for share, y in zip(shares, paths, strict=True):
            r = window.time(share)
            drift, a = np.nan_to_num(wrong.reverse_drift(y, r)), wrong.sde.noise_covariance(y, r)
            rates.append(tests.generated(y, drift, a) * window.speed(share))
        first, middle, last = (_features(tests, y) for y in paths[:: _PARTS // 2])
        count, rows = len(tests.centres), []
        for begin, end, part, pasts in (
            (first, middle, rates[:5], [first]),
            (middle, last, rates[4:], [first, middle]),
        ):
            increments = end[:count] - begin[:count] - np.tensordot(_BOOLE, part, 1)
            rows += [increments, *(np.resize(increments, past.shape) * past for past in pasts)]
        runs.append(np.concatenate(rows))
    return standard_errors(runs, window.length)
