"""`solve`: checks the problem, then passes over it with growing care until the shadow agrees."""

from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Progress
from fplab.base.errors import InputError, Unresolved
from fplab.model.catalogue import Chain
from fplab.model.coefficients import Coefficients
from fplab.model.sde import SDE
from fplab.model.starts import Start, as_start
from fplab.solver import shadow
from fplab.solver.axis import Axis
from fplab.solver.budget import MOST_BYTES, MOST_POINTS, Budget, OverBudget
from fplab.solver.following import Pair, pairs
from fplab.solver.history import History
from fplab.solver.layout import Layout
from fplab.solver.march import Job
from fplab.solver.mesh import Grid, Mesh
from fplab.solver.opening import opening
from fplab.solver.record import Record
from fplab.solver.solution import Solution
from fplab.solver.stencils import ORDER
from fplab.solver.targets import Targets

TIGHTEST, LOOSEST = 1e-12, 1e-1
#: The care of each pass. Thirty times the care costs a quarter more points on each axis.
_CARES = (1.0, 1 / 30, 1 / 1000)


def solve(
    sde: SDE,
    start: Any,
    t: Any,
    *,
    tol: float = 1e-6,
    t_min: float | None = None,
    grid: Grid | None = None,
    order: int = ORDER,
    progress: Progress | None = None,
) -> Solution:
    """The density of the SDE at every time, within `tol` in L1, or `Unresolved`.

    `t` is the last time, or a pair (t0, t1). A singular start is resolved from `t_min` on, by
    default a thousandth of the span after t0. With a fixed `grid`, the error is estimated but not
    held to `tol`. `order` is that of the differences: even, and at most 16.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(2, std=1), t=1)
    >>> round(truth.expect("x", t=1), 6)
    0.735759
    """
    if not isinstance(sde, SDE):
        raise InputError(
            f"sde = {sde!r} must be an fp.SDE, or one of the catalogue, as in fp.vp()."
        )
    law, (t0, t1), tol = as_start(start), arguments.span(t), tolerance(tol)
    first = t0 + 1e-3 * (t1 - t0) if t_min is None else arguments.number(t_min, "t_min")
    if not t0 <= first < t1:
        raise InputError(f"t_min = {first:g} must lie between t0 = {t0:g} and t1 = {t1:g}.")
    if arguments.count(order, "order", least=2) % 2 or order > ORDER:
        raise InputError(f"order = {order} must be even and at most {ORDER}.")
    clock, worked = (sde.clock, sde.steady) if isinstance(sde, Chain) else (float, sde)
    coefficients = worked.coefficients(law.dim)
    fixed = None if grid is None else _fixed(grid, coefficients)
    span = float(clock(t0)), float(clock(t1))

    def record(tol: float) -> Record:
        targets = Targets(tol, int(order))
        return _record(coefficients, law, span, float(clock(first)), targets, fixed, progress)

    found = record(tol)
    times = t0, first if found.singular else t0, t1
    return Solution(sde, law, times, tol, found, None if fixed else record)


def tolerance(tol: Any) -> float:
    value = arguments.number(tol, "tol")
    if 0 < value < TIGHTEST:
        raise Unresolved(f"tol = {value:g} is lost in the rounding of float64. Use 1e-11 or more.")
    if not 0 < value <= LOOSEST:
        raise InputError(f"tol = {value:g} must be above 0 and at most {LOOSEST:g}.")
    return value


def _fixed(grid: Grid, coefficients: Coefficients) -> Mesh:
    if not isinstance(grid, Grid) or len(grid.points) > coefficients.dim:
        raise InputError(f"grid = {grid!r} must be an fp.Grid for a {coefficients.dim}D problem.")
    axes = []
    for k, interval in enumerate(coefficients.domain):
        lower, upper, n = (part[k % len(part)] for part in (grid.lower, grid.upper, grid.points))
        walls = (interval.lower, interval.upper)
        if any(
            np.isfinite(wall) and wall != end
            for wall, end in zip(walls, (lower, upper), strict=True)
        ):
            raise InputError(
                f"The grid runs from {lower:g} to {upper:g}, but must end at the walls {walls}."
            )
        axes.append(Axis(lower, upper, n, interval.ends))
    mesh = Mesh(tuple(axes))
    if mesh.size > MOST_POINTS:
        raise InputError(f"The grid has {mesh.size:,} points, and the limit is {MOST_POINTS:,}.")
    return mesh


def _record(
    coefficients: Coefficients,
    start: Start,
    span: tuple[float, float],
    t_min: float,
    targets: Targets,
    fixed: Mesh | None,
    progress: Progress | None,
) -> Record:
    budget, best, miss = Budget(), None, ""
    for care in _CARES:
        careful = Targets(targets.tol, targets.order, care)
        job = Job(coefficients, span, Layout(coefficients, careful, fixed), careful, budget)
        begun = opening(coefficients, start, span, t_min, careful)
        kept: list[Pair] = []
        stored = worst = 0.0
        try:
            for pair in pairs(job, begun):
                if progress:
                    progress("solving", (pair.slab.t1 - span[0]) / (span[1] - span[0]))
                if begun.rough and pair.slab.t1 <= t_min:
                    continue
                kept.append(pair)
                worst = max(worst, _l1(pair, targets, fixed))
                if not (fixed or worst <= targets.tol):
                    miss = f"{worst:.2g} by t = {pair.slab.t1:.6g}"
                    break
                if (
                    stored := stored + pair.slab.terms.nbytes + pair.shadow.terms.nbytes
                ) > MOST_BYTES:
                    raise OverBudget(
                        f"The solution passes {MOST_BYTES / 1e9} GB at t = {pair.slab.t1:.6g}."
                    )
            else:
                best = _assemble(kept, worst, begun.rough, targets)
                if fixed or all(
                    (p.gap.disputed <= targets.depth * p.gap.level).all() for p in kept
                ):
                    break
        except Unresolved as error:
            if best:  # it meets tol, and knows that it cannot be trusted quite as far down
                break
            if isinstance(error, OverBudget):
                raise Unresolved(f"{error} Raise tol, or shorten the span.") from None
            raise
    if not best:
        raise Unresolved(
            f"The L1 error is still {miss} on the finest grid, and tol = {targets.tol:g}. The "
            f"coefficients may be singular or noisy. Use tol = {min(10 * worst, LOOSEST):.0e} or more."
        )
    return best


def _l1(pair: Pair, targets: Targets, fixed: Mesh | None) -> float:
    """The gap is the shadow's error less the solution's, which at low orders is not much smaller."""
    gain = shadow.COARSER**-targets.order - 1
    lost = np.abs(pair.gap.mass - 1).max()
    return float(pair.gap.l1.max() / min(gain, 1) + lost + 1e-14)


def _assemble(kept: list[Pair], l1: float, singular: bool, targets: Targets) -> Record:
    times = np.concatenate([p.slab.t0 + (p.slab.t1 - p.slab.t0) * shadow.SHARES for p in kept])
    floors = np.concatenate(
        [np.maximum(0.5 * targets.depth * p.gap.level, _guarded(p.gap)) for p in kept]
    )
    slabs, shadows = History([p.slab for p in kept]), History([p.shadow for p in kept])
    return Record(slabs, shadows, times, floors, l1, singular)


def _guarded(gap: shadow.Gap) -> Any:
    """The worst dispute of a slab stands for the times between those that were compared."""
    return (gap.disputed / gap.level).max() * gap.level
