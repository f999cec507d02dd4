"""`solve`: the user's problem, checked and handed to the solver."""

from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Progress
from fplab.base.errors import InputError, Unresolved
from fplab.model.catalogue import Chain
from fplab.model.coefficients import Coefficients
from fplab.model.sde import SDE
from fplab.model.starts import as_start
from fplab.solver import passes
from fplab.solver.axis import Axis
from fplab.solver.budget import MOST_POINTS
from fplab.solver.mesh import Grid, Mesh
from fplab.solver.record import Record
from fplab.solver.solution import Solution
from fplab.solver.stencils import ORDER
from fplab.solver.targets import Targets

TIGHTEST, LOOSEST = 1e-12, 1e-1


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
        return passes.record(coefficients, law, span, float(clock(first)), targets, fixed, progress)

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
        axes.append(Axis(lower, upper, int(n), interval.ends))
    mesh = Mesh(tuple(axes))
    if mesh.size > MOST_POINTS:
        raise InputError(
            f"The grid has {mesh.size:,} points, and the limit is {MOST_POINTS:,}. "
            "Use fewer, or leave out grid=."
        )
    return mesh
