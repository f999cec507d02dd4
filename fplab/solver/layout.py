"""Meshes for one problem: fitted to what each slab needs, or fixed by the user."""

from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import place
from fplab.model.coefficients import Coefficients
from fplab.model.domain import OPEN
from fplab.solver.axis import Axis
from fplab.solver.budget import MOST_POINTS, OverBudget
from fplab.solver.inspection import Profile
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need, fit
from fplab.solver.planning import Showing
from fplab.solver.targets import Targets

#: An axis that still serves is replaced only by one with at most this share of its cells.
_WORTH_CHANGING = 0.88


@dataclass
class Layout:
    coefficients: Coefficients
    targets: Targets
    fixed: Mesh | None = None

    def mesh(self, needs: list[Need], current: Mesh | None, t: float, length: float) -> Mesh:
        if self.fixed:
            return self.fixed
        axes = tuple(map(self._axis, needs))
        if current and all(new is old for new, old in zip(axes, current.axes, strict=True)):
            return current
        mesh = Mesh(axes)
        if mesh.size > MOST_POINTS:
            raise OverBudget(
                f"At t = {t:.6g} the density needs a grid of {' × '.join(f'{a.n:,}' for a in axes)} "
                f"points, and the limit is {MOST_POINTS:,}: it is too fine for its extent."
            )
        return mesh

    def _axis(self, need: Need) -> Axis:
        axis = fit(need, (OPEN, OPEN))
        return need.met_by if need.met_by and axis.n > _WORTH_CHANGING * need.met_by.n else axis

    def showings(self, mesh: Mesh, profiles: list[Profile]) -> list[Showing]:
        if self.fixed:  # there is nothing to adapt, and so nothing to find fault with
            profiles = [Profile(0 * rough, 0 * filled) for rough, filled in profiles]
        order = self.targets.order
        return [
            Showing(axis, profile, order) for axis, profile in zip(mesh.axes, profiles, strict=True)
        ]

    def stuck(self, mesh: Mesh, showings: list[Showing], t: float) -> str:
        where = place([s.axis.nodes[np.argmax(s.rough.max(axis=0))] for s in showings])
        return (
            f"No grid holds the density after t = {t:.6g}; it is roughest near x = {where}. "
            "The SDE may blow up, be singular there, or press mass into a point. End before that "
            "time, keep the domain off that place, or raise tol."
        )
