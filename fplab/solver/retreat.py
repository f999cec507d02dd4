"""The backward equation's march: u(x, s) from a later time t to earlier ones, slab by slab.

Its own time is −s. The density is its guide: that gives the box and the widest cells, and says
where u has to be right. A shadow on a coarser and smaller mesh follows, as it does forwards.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.base.threads import plain_blas
from fplab.model.altered import altered
from fplab.solver import interpolation, probes, series, shadow
from fplab.solver.adjoint import transposed
from fplab.solver.budget import Budget, OverBudget
from fplab.solver.guidance import Guide, Moves, within
from fplab.solver.history import History, Slab
from fplab.solver.layout import Layout
from fplab.solver.march import TERMS
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need
from fplab.solver.operator import operator
from fplab.solver.passes import CARES
from fplab.solver.planning import SLACK
from fplab.solver.solution import Solution
from fplab.solver.stencils import stencil
from fplab.solver.stepping import Stepper
from fplab.solver.targets import Targets
from fplab.solver.window import Window, open_window

#: A warm-up damps a sawtooth by this many e-folds, even where nothing diffuses or drifts.
_SETTLING = 25.0
#: Cells that the shadow lacks at each open end, so that an error which comes from there shows.
_TRIMMED = 3.0
#: The length of the next slab over that of the warm-up, in 1D and 2D.
_AFTER_WARM_UP = (2.0, 0.7)
_TRIES = 30


class Ending(NamedTuple):
    """What u is at t."""

    on: Callable[[Mesh], Array]
    #: ∫ p |u|, and (n, d) points that stand for it.
    size: float
    places: Array


class Retreat(NamedTuple):
    """u and its shadow over −s, from `first` on. Before that lies the warm-up."""

    ours: History
    theirs: History
    first: float
    #: For each slab, the size of u where the mass is.
    scales: Array
    #: The worst ∫ p |u − shadow|, over ∫ p |u|.
    error: float


@plain_blas
def retreat(
    truth: Solution, ending: Ending, t: float, latest: float, earliest: float, allowed: float = 0.0
) -> Retreat:
    """u for the times from `latest`, which is before t, down to `earliest`.

    Its error is at most 5 tol, or what is `allowed` if that is more.
    """
    given = truth.sde.coefficients(truth.dim)
    rates = probes.deformation(given, ending.places, truth.frame(t).mesh.cells(ending.places), t)
    # Ripples must be gone before the drift can stretch them into waves that look real.
    warm = (t - latest) / np.clip(2 * (t - latest) * np.quantile(rates, 0.9), 1, 1e3)
    budget, error = Budget(), np.inf
    for care in CARES:
        march = _March(truth, ending, Targets(truth.tol, care=care), budget, (-t, -earliest))
        try:
            found = march.run(warm * care**0.25)
        except OverBudget as refusal:
            if care == 1:
                raise Unresolved(f"{march.limited(refusal)} Solve with a larger tol.") from None
            break
        if (error := found.error) <= max(5 * truth.tol, allowed):
            return found
    raise Unresolved(
        f"Two grids disagree on the backward equation from t = {t:g} by {error:.2g}, and tol = "
        f"{truth.tol:g} allows {5 * truth.tol:g}. It is too rough; solve with a larger tol."
    )


class _March:
    def __init__(
        self,
        truth: Solution,
        ending: Ending,
        targets: Targets,
        budget: Budget,
        span: tuple[float, float],
    ) -> None:
        self.guide, self.targets, self.span = Guide(truth, ending.size, targets), targets, span
        self.coefficients = altered(truth.sde.coefficients(truth.dim), pace=-1.0)
        self.layout = Layout(self.coefficients, targets, span[1])
        self.steppers = Stepper(targets, budget), Stepper(targets, Budget(1e3))
        self.sources, self.now = [ending.on, ending.on], span[0]

    def limited(self, refusal: OverBudget) -> str:
        return f"The backward equation stopped at s = {-self.now:.6g}. " + str(refusal).replace(
            f"t = {self.now:.6g}", f"t = {-self.now:.6g}"
        )

    def run(self, length: float) -> Retreat:
        slabs, scales, error = list[tuple[Slab, Slab]](), [], 0.0
        mesh, needs, warm = None, None, True
        while warm or self.now < self.span[1]:
            mesh, window, frames, needs, length = self._slab(mesh, needs, length, warm)
            thin = shadow.coarser(mesh, True, cells=_TRIMMED)
            values = window.sample(self.coefficients, thin)
            others = self._evolve(1, thin, window, values, len(frames) - 1, warm)[0]
            ours, theirs = (
                Slab(window.t0, window.t1, m, series.through(f))
                for m, f in ((mesh, frames), (thin, others))
            )
            self.sources = [_carried(mesh, frames[-1]), _carried(thin, others[-1])]
            if warm:  # only its end counts
                ours, theirs = (
                    Slab(window.t1 - 1e-9 * window.length, window.t1, m, f[-1:])
                    for m, f in ((mesh, frames), (thin, others))
                )
                first = window.t1
            miss, scale = self.guide.gap(ours, theirs)
            slabs.append((ours, theirs))
            scales.append(scale)
            self.now, warm, error = window.t1, False, max(error, miss)
        own, other = (History(list(side), np.zeros(0)) for side in zip(*slabs, strict=True))
        return Retreat(own, other, first, np.array(scales), error)

    def _evolve(
        self, side: int, mesh: Mesh, window: Window, values: Array, count: int, warm: bool
    ) -> tuple[Array, Moves]:
        """u at the nodes in time, and what moved it."""
        op = operator(mesh, values, stencil(self.targets.order))
        op, weights = transposed(op, window.weights, warm * _SETTLING / window.length)
        u, window = self.sources[side](mesh), replace(window, weights=weights)
        floor = self.guide.floor(mesh, u, -window.t0)
        care, halfway = 0.01 if warm else 1.0, series.basis(np.array([0.5]), len(weights)) @ weights
        frames, _ = self.steppers[side].advance(mesh, op, window, u, floor, count, care)
        shares, dim = halfway[0] * window.length, mesh.dim
        given = np.einsum("r,krij->kij", shares[: values.shape[1]], values)
        damping = shares[-1] * op.terms[-dim:, -1, :, : op.columns]
        return frames, Moves(given[:dim], given[dim : 2 * dim], damping)

    def _slab(
        self, last: Mesh | None, needs: list[Need] | None, length: float, warm: bool
    ) -> tuple[Mesh, Window, Array, list[Need], float]:
        """The next slab that is fine enough, and the needs and the length of the one after it."""
        now, guide = self.now, self.guide
        for _ in range(_TRIES):
            end = guide.end(now, length, self.span[1])
            if end - now < 64 * np.spacing(abs(now)):
                break
            whole, rings = guide.needs(-end, -now), [axis.periodic for axis in guide.truth.domain]
            wanted = list(map(within, whole, needs, rings)) if needs else whole
            mesh = self.layout.mesh(wanted, last, now, end - now)
            window, values = open_window(
                self.coefficients, mesh, now, end, self.span, self.targets.coefficients
            )
            count = TERMS[mesh.dim == 2 and not mesh.stiff]
            frames, moves = self._evolve(0, mesh, window, values, count, warm)
            shown, haste = guide.judge(mesh, moves, window, frames, warm)
            stretch = 0.9 * min(max(haste, 1e-30) ** (-1.15 / count), 4)
            worst, spills = max(s.rough.max() for s in shown), guide.spills(shown, whole)
            if haste > 2 * SLACK:
                length = max(stretch, 0.1) * window.length
            elif worst <= SLACK and not spills:
                stretch = _AFTER_WARM_UP[mesh.dim - 1] if warm else stretch
                onward = [s.onward(stretch) for s in shown]
                return mesh, window, frames, onward, stretch * window.length
            # A much shorter slab may well get by on the same mesh.
            if haste < 1e3 or max(s.rough[0].max() for s in shown) > SLACK:
                if spills and not warm:  # it sheds ripples, which are no reason to refine
                    shown = [s._replace(rough=s.rough[:1]) for s in shown]
                again = [s.again(warm) for s in shown]
                needs = list(map(Need.finer, again, needs)) if needs and worst < 1e5 else again
        raise Unresolved(
            f"No grid holds the backward equation at s = {-now:.6g}: too little noise smooths it "
            "there. Use a smoother f or an earlier time, or solve with a larger tol."
        )


def _carried(mesh: Mesh, values: Array) -> Callable[[Mesh], Array]:
    def on(other: Mesh) -> Array:
        return interpolation.resample(mesh, values[None], [axis.nodes for axis in other.axes])[0]

    return on
