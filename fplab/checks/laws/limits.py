"""The reverse SDE and the flow in continuous time, under any score and from any start.

The equation for the density is solved with the sampler's own steps as the time integrator: Euler's
on finer and finer schedules, extrapolated to no step at all, and Runge–Kutta's for the flow. That
needs no smoothness of the score in the far tails, and follows the mass wherever it goes.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Diverged, Unresolved
from fplab.checks.laws import gaps, openings, shapes
from fplab.checks.laws.chain import Chain, Outcome
from fplab.checks.laws.shapes import Blend, Gridded
from fplab.model.coefficients import stacked
from fplab.particles.moves import displaced
from fplab.particles.plan import Plan
from fplab.particles.samplers import EulerMaruyama, ProbabilityFlow
from fplab.particles.scores import FineScore, GridScore
from fplab.particles.walls import Walls

#: The parts into which the coarsest steps are cut, run after run, in 1D and 2D.
_SDE = ((1, 2, 3, 4, 6, 8, 12, 16, 24, 32), (1, 2, 3, 4, 6, 8, 12))
_FLOW = ((2, 4, 8, 16, 32), (1, 2, 4, 8))
#: The runs that one extrapolation uses. More would amplify their own errors further.
_DEPTH = 5
#: The fastest fall of the error from run to run that is believed.
_FASTEST = 10.0
#: A coarsest step changes the density by about this many e-folds; and the range of their number.
_PACE, _FEWEST, _MOST = 0.7, 16, 80
#: The least rate, in e-folds for each e-fold of the time since t0.
_EARLY = 0.3
#: The times at which the pace is measured, and the most points that it is measured on.
_PROBES, _POINTS = 24, 2000


def solve(chain: Chain, from_truth: bool, report: Callable[[float], None]) -> Outcome:
    """The limit of the chain's sampler between its plan's first and last time."""
    found, plan = _refined(chain, report), chain.plan
    truth, (first, last) = plan.truth, plan.times.tolist()
    cores = any(len(axis.cores) for axis in truth.frame(last).mesh.axes)
    if plan.score is not None or truth.exit_walls or not (from_truth or cores):
        return found
    # From the true law the limit is the true law, so any gap is what the grid's score costs. That
    # is most where a flow runs along a wall.
    start = openings.source(None, truth, first)[0]
    own = found if from_truth else _refined(replace(chain, start=start, blur=0.0), report)
    gap = 3 * gaps.total_variation(own.shape, Gridded(truth.frame(last)))
    if (error := max(found.error, gap) if from_truth else found.error + gap) > chain.effort.ceiling:
        raise Unresolved(
            f"The grid's score puts an L1 error of {gap:.2g} into the continuous-time limit, and "
            f"at most {chain.effort.ceiling:g} is allowed. Solve with a lower tol=, or use score=."
        )
    return Outcome(found.shape, error)


def _refined(chain: Chain, report: Callable[[float], None]) -> Outcome:
    plan, effort = chain.plan, chain.effort
    flow = isinstance(plan.sampler, ProbabilityFlow)
    coarsest, ladder = paced(plan), (_FLOW if flow else _SDE)[plan.truth.dim - 1]
    each = effort._replace(tol=effort.tol / 2, work=effort.work / 2)
    chain = replace(chain, effort=each, lookup=FineScore if flow else GridScore)
    runs: dict[int, Outcome] = {}
    last, best, stalled, failure, before = None, None, 0, None, 0.0
    for rung, parts in enumerate(ladder):
        times = shapes.divided(coarsest, parts)[::-1]
        steps = len(times) - 1
        sampler = ProbabilityFlow(steps, "rk4") if flow else EulerMaruyama(steps)
        finer = replace(chain, plan=replace(plan, sampler=sampler, times=times))
        try:
            runs[parts] = finer.run(lambda _: None)
        except (Diverged, Unresolved) as error:  # a step that is too long may be the only cause
            if runs or rung >= 2:
                failure = error
                break
            continue
        used = list(runs)[-1 if flow else -_DEPTH :]
        weights = [prod(n / (n - m) for m in used if m != n) for n in used]
        shape = runs[parts].shape if flow else Blend(weights, [runs[n].shape for n in used])
        if last:
            change, own = 2 * gaps.total_variation(shape, last), max(runs[n].error for n in used)
            # The change is the error of the run before. This run's is far smaller if the changes
            # fall fast, and not where a wall or a rough score lowers the order.
            fall = min(max(before / max(change, 1e-300), 1.5), _FASTEST)
            found, before = Outcome(shape, change * 3 / fall + own), change
            stalled = stalled + 1 if best and found.error > 0.7 * best.error else 0
            best = min(found, best or found, key=lambda outcome: outcome.error)
            spent = change < own / 2 or stalled > 1
            if best.error <= effort.tol or (spent and best.error <= effort.ceiling):
                break
        last = shape
        report(parts / ladder[-1])
    report(1.0)
    if best and best.error <= effort.ceiling:
        return best
    raise failure or Unresolved(
        f"The continuous-time limit still changes by {best.error if best else 2:.2g} in L1 at "
        f"{steps} steps, and at most {effort.ceiling:g} is allowed. The score is too steep, or too "
        "rough in time. Stop at a later cutoff, or give a larger tol=."
    )


def paced(plan: Plan) -> Array:
    """Rising times, between which the density changes by equal amounts."""
    truth, (last, first) = plan.truth, plan.times[[0, -1]]
    early = max(first - truth.t0, 1e-6 * (last - first))
    probes = first - early + np.geomspace(early, last - first + early, _PROBES)
    probes = np.union1d(probes[1:-1], np.linspace(first, last, _PROBES // 2))
    rates = np.array([_rate(plan, t) for t in probes.tolist()])
    # A mode of little weight hardly shows in the rate, but narrows towards t0 like any other.
    least = 2 / (last - first) + _EARLY / (probes - first + early)
    # The logarithm is interpolated, so that the steps vary smoothly.
    fine = shapes.divided(probes, 16)
    rates = np.exp(np.interp(fine, probes, np.log(rates + least)))
    progress = np.r_[0, (np.diff(fine) * (rates[1:] + rates[:-1]) / 2).cumsum()]
    steps = int(np.clip(progress[-1] / _PACE, _FEWEST, _MOST))
    return np.interp(np.linspace(0, progress[-1], steps + 1), progress, fine)


def _rate(plan: Plan, t: float) -> float:
    """How fast the reverse drift and the noise each change log p_t, on average."""
    truth, frame = plan.truth, plan.truth.frame(t)
    masses = np.where(frame.mesh.in_core, 0, frame.values * frame.mesh.volumes).ravel()
    shares = (np.arange(_POINTS) + 0.5) / _POINTS * masses.clip(0).sum()
    nodes, counts = np.unique(masses.clip(0).cumsum().searchsorted(shares), return_counts=True)
    y = np.ascontiguousarray(stacked(frame.mesh.coordinates).reshape(-1, truth.dim)[nodes].T)
    walls = Walls(truth.sde.coefficients(truth.dim), y.T, plan.times)
    grid = GridScore({t: truth.score_field(t)})
    s, (drift, sigma) = grid(y, t), plan.field(grid, walls.confine).drift(y, t)
    rates = np.abs((displaced(np.zeros(y.shape), 1.0, drift) * s).sum(axis=0))
    for column in zip(*sigma, strict=True):
        rates += sum(entry * part for entry, part in zip(column, s, strict=True)) ** 2
    # At a singular wall the mean is infinite, so the highest rates are capped.
    rates = np.minimum(rates, np.quantile(rates, 0.9, weights=counts, method="inverted_cdf"))
    return float(rates @ counts / _POINTS)
