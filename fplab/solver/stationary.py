"""`stationary`: the density that does not change."""

from dataclasses import replace

import numpy as np

from fplab.base.threads import plain_blas
from fplab.base.errors import InputError, Unresolved
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING
from fplab.model.sde import SDE
from fplab.solver import shadow
from fplab.solver.budget import Budget
from fplab.solver.history import History, Slab
from fplab.solver.outflow import WALLS
from fplab.solver.passes import CARES
from fplab.solver.record import Record, floors
from fplab.solver.settling import Generator, settle, steady_coefficients
from fplab.solver.solution import Solution
from fplab.solver.solve import tolerance
from fplab.solver.targets import Targets


def stationary(sde: SDE, *, tol: float = 1e-6) -> Solution:
    """The stationary density, within `tol` in L1, as a solution whose members need no `t`.

    >>> import fplab as fp
    >>> round(fp.stationary(fp.SDE("-2*x", 1)).expect("x^2"), 6)
    0.25
    """
    coefficients, tol = steady_coefficients(sde, "stationary density"), tolerance(tol)
    if any(ABSORBING in axis.ends for axis in coefficients.domain):
        raise InputError(
            f"{sde!r} has an absorbing wall, through which mass leaves, and so has no stationary "
            "density. fp.spectrum gives the rate of that loss and the shape of what is left."
        )

    def record(tol: float) -> Record:
        return _record(coefficients, Targets(tol))

    return Solution(sde, "its stationary law", (0.0, 0.0, 1.0), tol, record(tol), record, True)


@plain_blas
def _record(coefficients: Coefficients, targets: Targets) -> Record:
    budget, error = Budget(), np.inf
    for care in CARES:
        try:
            found = settle(coefficients, replace(targets, care=care), budget, "The SDE has no stationary density")
        except Unresolved:
            if care == 1:
                raise
            break
        generator, p, centres = found
        thin = Generator(coefficients, shadow.coarser(generator.mesh, True), targets.order)
        slabs = Slab(0.0, 1.0, generator.mesh, p[None]), Slab(0.0, 1.0, thin.mesh, thin.settled(centres, 3.0)[None])
        gap = shadow.gap(*slabs)
        if (error := float(gap.l1.max()) + 1e-14) <= targets.tol:
            ours, theirs = (History([slab], np.zeros(len(WALLS) + 1)) for slab in slabs)
            return Record(ours, theirs, shadow.SHARES, floors([gap], targets.depth)[0], error, False)
    raise Unresolved(
        f"Two grids disagree on the stationary density by {error:.2g} in L1, and tol = {targets.tol:g}. "
        "It may not be unique, or its wells exchange mass too rarely to be weighed. Raise tol, add "
        "noise, or use fp.solve from the start that you have in mind."
    )
