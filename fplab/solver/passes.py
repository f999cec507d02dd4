"""Passes over a problem with growing care, until the shadow agrees with the solution."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fplab.base.arguments import Progress
from fplab.base.errors import Unresolved
from fplab.base.threads import plain_blas
from fplab.model.coefficients import Coefficients
from fplab.model.domain import OPEN
from fplab.model.starts import Start
from fplab.solver import shadow
from fplab.solver.beginning import opening
from fplab.solver.budget import MOST_BYTES, Budget, OverBudget
from fplab.solver.following import Pair, pairs, resumed
from fplab.solver.history import History, Slab
from fplab.solver.layout import Layout
from fplab.solver.march import Job
from fplab.solver.mesh import Mesh
from fplab.solver.opening import Opening
from fplab.solver.outflow import WALLS
from fplab.solver.record import Record, floors
from fplab.solver.targets import Targets

#: The care of each pass. Thirty times the care costs a quarter more points on each axis.
CARES = (1.0, 1 / 30, 1 / 1000)
#: A pass is repeated for its tails' sake only if it took less than this many nominal seconds.
_WORTH_REPEATING = 6.0
#: The factors on the care when a pass, or only the rest of it, is repeated for its tails.
_CARE_FOR_TAILS, _MENDING = 1 / 8, 1 / 5
#: The L1 error that rounded coefficients cause, as a share of their grain.
_ROUNDED = 0.5


class _Missed(Unresolved):
    """The pass is over tol."""


@plain_blas
def record(
    coefficients: Coefficients,
    start: Start,
    span: tuple[float, float],
    t_min: float,
    targets: Targets,
    fixed: Mesh | None,
    progress: Progress | None,
) -> Record:
    budget, best, missed, care = Budget(), None, None, 1.0
    for _ in CARES:
        careful, before = replace(targets, care=care), budget.seconds
        job = Job(
            coefficients, span, Layout(coefficients, careful, span[1], fixed), careful, budget
        )
        try:
            begun = opening(coefficients, start, span, t_min, careful)
            best, deep = _gather(job, begun, _told(_mended(job, begun), span, progress), t_min)
        except Unresolved as error:
            if best:  # it meets tol, and knows that it cannot be trusted quite as far down
                break
            if isinstance(error, _Missed):
                missed, care = error, care * CARES[1]
                continue
            advice = " Raise tol, or shorten the span." * isinstance(error, OverBudget)
            raise Unresolved(f"{missed or error}{advice * (not missed)}") from None
        if fixed or deep or before - budget.seconds > _WORTH_REPEATING:
            break
        care *= _CARE_FOR_TAILS
    if not best:
        raise Unresolved(str(missed))
    return best


def _mended(job: Job, begun: Opening) -> Iterator[Pair]:
    """The pairs of a pass. Where the shadow first objects, it goes back one slab and on with
    more care, which costs far less than a new pass."""
    # In 1D more care costs little, so it is taken well before the promised depth is in doubt.
    depth = job.targets.depth * (0.4, 1.0)[job.coefficients.dim - 1]
    last, tol = None, job.targets.tol
    for pair in pairs(job, begun):
        gap = pair.gap
        strained = gap and (gap.l1 > 0.9 * tol or gap.disputed > depth)
        if strained and last and not job.layout.fixed:
            job.layout.targets = targets = replace(job.targets, care=job.targets.care * _MENDING)
            job = replace(job, targets=targets)
            break
        last = pair if gap else None
        yield pair
    else:
        return
    yield from pairs(job, resumed(job, last.slab, last.shadow))


def _told(
    found: Iterator[Pair], span: tuple[float, float], progress: Progress | None
) -> Iterator[Pair]:
    for pair in found:
        if progress:
            progress("solving", (pair.slab.t1 - span[0]) / (span[1] - span[0]))
        yield pair


def _gather(job: Job, begun: Opening, found: Iterator[Pair], t_min: float) -> tuple[Record, bool]:
    """The record of one pass, and whether it is trusted to the full depth."""
    targets, kept, gaps = job.targets, list[Pair](), list[shadow.Gap]()
    early, gone = np.zeros((2, len(WALLS) + 1)), 0.0
    early[:, -1] = begun.time - job.span[0]
    # The gap is the shadow's error less the solution's, which at low orders is not much smaller.
    gain, stored, worst = min(shadow.COARSER**-targets.order - 1, 1), 0, 0.0
    for pair in found:
        gone += sum(pair.tallies[0, :-1].tolist())
        if pair.gap is None or (begun.singular and pair.slab.t1 <= t_min):
            early += pair.tallies
            continue
        kept.append(pair)
        gaps.append(pair.gap)
        unaccounted = abs(pair.gap.mass + gone - 1)
        # The shadow shares the rounding of the coefficients.
        rounding = max(_ROUNDED * job.coefficients.grain, 1e-14)
        if rounding > max(targets.tol, 1e-14) and not job.layout.fixed:
            raise Unresolved(
                f"A callable gives float32, whose rounding is more than tol = {targets.tol:g} "
                "allows. Compute it in float64, or use tol=1e-06."
            )
        error = float(pair.gap.l1 / gain + unaccounted + begun.error + rounding)
        worst = max(worst, error)
        if not (job.layout.fixed or error <= targets.tol):
            raise _Missed(
                f"The L1 error reaches {error:.2g} by t = {pair.slab.t1:.6g} on the finest "
                f"grid that the limits allow, and tol = {targets.tol:g}. The problem is too "
                f"rough for that; try tol={min(10 ** np.ceil(np.log10(3 * error)), 0.1):g} or more."
            )
        if (stored := stored + pair.slab.terms.nbytes + pair.shadow.terms.nbytes) > MOST_BYTES:
            raise OverBudget(
                f"The solution outgrows {MOST_BYTES / 1e9} GB at t = {pair.slab.t1:.6g}."
            )
    times = np.concatenate([p.slab.t0 + (p.slab.t1 - p.slab.t0) * shadow.SHARES for p in kept])
    if (last := kept[-1].slab).t1 < job.span[1]:
        mesh = Mesh(tuple(replace(axis, ends=(OPEN, OPEN), speed=0.0) for axis in last.mesh.axes))
        nothing = Slab(last.t1, job.span[1], mesh, np.zeros((1, *mesh.shape)))
        kept.append(Pair(nothing, nothing, None, early))
    ours, theirs = (
        History([p.slab for p in kept], early[0]),
        History([p.shadow for p in kept], early[1]),
    )
    lowest, deep = floors(gaps, targets.depth)
    return Record(ours, theirs, times, lowest, worst, begun.singular), deep
