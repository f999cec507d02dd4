"""The reverse SDE and the flow in continuous time, under any score and from any start.

The equation for the density is solved with the sampler's own steps as the time integrator: Euler's
on finer and finer schedules, extrapolated to no step at all, and Runge–Kutta's for the flow. That
needs no smoothness of the score in the far tails, and follows the mass wherever it goes.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from fplab.base.errors import Diverged, Unresolved
from fplab.checks.laws import gaps, openings, pacing, shapes
from fplab.checks.laws.branches import Branches
from fplab.checks.laws.chain import Chain, Outcome
from fplab.checks.laws.shapes import Blend, Gridded
from fplab.particles.samplers import EulerMaruyama, ProbabilityFlow
from fplab.particles.scores import FineScore, GridScore

#: The parts into which the coarsest steps are cut, run after run, in 1D and 2D.
_SDE = ((1, 2, 3, 4, 6, 8, 12, 16, 24, 32), (1, 2, 3, 4, 6, 8, 12))
_FLOW = ((2, 4, 8, 16, 32), (1, 2, 4, 8))
#: The runs that one extrapolation uses. More would amplify their own errors further.
_DEPTH = 5
#: The fastest fall of the error from run to run that is believed.
_FASTEST = 10.0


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
    coarsest, rough = pacing.smooth(plan, effort.tol)
    ladder = (_FLOW if flow else _SDE)[plan.truth.dim - 1]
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
            own += rough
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
        if isinstance(shape, Branches):
            chain = replace(chain, cuts=shape.cuts)
        report(parts / ladder[-1])
    report(1.0)
    if best and best.error <= effort.ceiling:
        return best
    raise failure or Unresolved(
        f"The continuous-time limit still changes by {best.error if best else 2:.2g} in L1 at "
        f"{steps} steps, and at most {effort.ceiling:g} is allowed. The score is too steep, or too "
        "rough in time. Stop at a later cutoff, or give a larger tol=."
    )
