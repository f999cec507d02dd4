"""`stationary`: the density that does not change."""

from dataclasses import replace

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.base.threads import plain_blas
from fplab.model.coefficients import Coefficients
from fplab.model.domain import OPEN
from fplab.model.sde import SDE
from fplab.solver import shadow
from fplab.solver.budget import Budget
from fplab.solver.history import History, Slab
from fplab.solver.mesh import Mesh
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
    if coefficients.absorbs:
        raise InputError(
            f"{sde!r} has an absorbing wall, through which mass leaves, and so has no stationary "
            "density. fp.spectrum gives the rate of that loss and the shape of what is left."
        )

    def record(tol: float) -> Record:
        return _record(coefficients, Targets(tol))

    return Solution(sde, "its stationary law", (0.0, 0.0, 1.0), tol, record(tol), record, True)


def _beyond(mesh: Mesh, p: Array) -> float:
    """About the mass outside the open ends, which neither solution has."""
    masses, total = np.abs(p * mesh.volumes), 0.0
    for k, axis in enumerate(mesh.axes):
        line = masses.sum(axis=mesh.dim - 1 - k)
        for end, inward in zip(axis.ends, (line, line[::-1]), strict=True):
            if end == OPEN:
                ratio = min(inward[5] / max(inward[6], 1e-300), 0.995)
                total += 2 * inward[5] * ratio**6 / (1 - ratio)
    return total


@plain_blas
def _record(coefficients: Coefficients, targets: Targets) -> Record:
    budget, error = Budget(), np.inf
    for care in CARES:
        try:
            found = settle(
                coefficients,
                replace(targets, care=care),
                budget,
                "The SDE has no stationary density",
            )
        except Unresolved:
            if care == 1:
                raise
            break
        generator, p, centres = found
        thin = Generator(coefficients, shadow.coarser(generator.mesh, True), targets.order)
        slabs = (
            Slab(0.0, 1.0, generator.mesh, p[None]),
            Slab(0.0, 1.0, thin.mesh, thin.settled(centres, 3.0)[None]),
        )
        gap = shadow.gap(*slabs)
        if (error := gap.l1 + _beyond(generator.mesh, p) + 1e-14) <= targets.tol:
            ours, theirs = (History([slab], np.zeros(len(WALLS) + 1)) for slab in slabs)
            return Record(
                ours, theirs, shadow.SHARES, floors([gap], targets.depth)[0], error, False
            )
    raise Unresolved(
        f"Two grids disagree on the stationary density by {error:.2g} in L1, and tol = "
        f"{targets.tol:g}. It may not be unique, or its wells exchange mass too rarely to be "
        "weighed. Raise tol, add noise, or use fp.solve from the start that you have in mind."
    )
