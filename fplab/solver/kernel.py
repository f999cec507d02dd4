"""`reverse_kernel`: the law of an earlier state given a later one, by Bayes' rule."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.model import confinement
from fplab.model.domain import ABSORBING, REFLECTING
from fplab.solver import endings, integrals
from fplab.solver.history import Frame
from fplab.solver.mesh import Mesh
from fplab.solver.retreat import Retreat, retreat
from fplab.solver.solution import Solution, solved


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """The law of X_s given X_t = y. Points are (n, d), or in 1D also (n,) or a number."""

    truth: Solution
    y: Array
    t: float
    s: float
    #: p_s(x) q(s, x; t, y) / p_t(y), on a mesh. It is not normalised.
    frame: Frame
    #: An estimate of the L1 error, which is at most 10 tol.
    error: float

    @property
    def mass(self) -> float:
        return self.frame.mass

    def density(self, x: Any) -> Array:
        """Never negative."""
        points, shape, _ = arguments.points(x, self.truth.dim)
        found = self.frame.evaluate(confinement.wrapped(points, self.truth.domain))[:, 0]
        return np.where(np.isnan(points).any(axis=1), np.nan, found.clip(0)).reshape(shape)[()]

    def sample(self, n: int, seed: Any = None) -> Array:
        """n independent draws, as (n, d)."""
        return integrals.draws(self.frame, arguments.count(n, "n"), arguments.seed_of(seed))

    def __repr__(self) -> str:
        return (
            f"<The law at s = {self.s:g} given X = {arguments.place(self.y)} at t = {self.t:g}, "
            f"under {self.truth.sde!r}, L1 error at most {self.error:.1e}>"
        )


def reverse_kernel(truth: Solution, y: Any, t: float, s: float) -> Kernel:
    """The Bayes kernel p_s(x) q(s, x; t, y) / p_t(y), for one point y and forward times s < t.

    q comes from one solve of the backward equation. The result is good to 10 tol in L1.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=1)
    >>> round(float(reverse_kernel(truth, 2.0, t=1, s=0).density(1.0)), 5)  # of N(1, 1/2)
    0.56419
    """
    point, _, _ = arguments.points(arguments.reals(y, "y"), solved(truth).dim)
    if len(point) != 1:
        raise InputError(
            f"y holds {len(point)} points, but a kernel is given one. Call it for each."
        )
    t, s = arguments.number(t, "t"), arguments.number(s, "s")
    late, early = float(truth.clock(t)), float(truth.clock(s))
    if not early < late:
        raise InputError(
            f"s = {s:g} must come before t = {t:g}: the kernel looks back from t. For the law of a "
            "later state, use fp.solve(sde, fp.Point(y), (t, s))."
        )
    point = confinement.wrapped(point, truth.domain)
    if not truth.trusted(point, t)[0]:
        raise InputError(
            f"y = {arguments.place(point)} is not where the density at t = {t:g} is trusted, so "
            "nothing can be conditioned on it. Choose y nearer to the mass, or lower tol."
        )
    guide, error = truth.steady, np.inf
    while guide:
        found = retreat(guide, endings.of_point(guide, point, late, early), late, early, early)
        ours, theirs = bayes(guide, found, point, late, early)
        lines = [axis.nodes for axis in ours.mesh.axes]
        error = float((np.abs(ours.values - theirs.on_lines(lines)) * ours.mesh.volumes).sum())
        if (error := error + abs(ours.mass - 1)) <= 10 * truth.tol:
            return Kernel(truth, point[0], t, s, ours, error)
        guide = guide.finer  # type: ignore[assignment]
    raise Unresolved(
        f"The kernel from y = {arguments.place(point)} is in doubt by {error:.2g} in L1, and tol = "
        f"{truth.tol:g} allows ten times that. Choose y nearer to the mass, or raise tol."
    )


def bayes(truth: Solution, found: Retreat, y: Array, t: float, s: float) -> list[Frame]:
    """The kernel on a mesh, from the solution and the march, and again from their shadows."""
    return [
        Frame((both := product(p.frame(s), u.frame(-s))).mesh, both.values / p.density(y, t)[0])
        for p, u in ((truth, found.ours), (truth.shadow, found.theirs))
    ]


def product(p: Frame, u: Frame) -> Frame:
    """p u, on u's mesh with enough more cells. Both vanish at an absorbing wall, so it is even."""
    axes = u.mesh.refined(2).axes
    ends = [tuple(REFLECTING if end == ABSORBING else end for end in a.ends) for a in axes]
    mesh = Mesh(tuple(replace(axis, ends=pair) for axis, pair in zip(axes, ends, strict=True)))  # type: ignore[arg-type]
    lines = [axis.nodes for axis in mesh.axes]
    return Frame(mesh, p.on_lines(lines) * u.on_lines(lines))
