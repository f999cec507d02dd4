"""The density through one slab, by whichever of four integrators is cheapest there.

               time only rescales the operator        any dependence on time
explicit       one Faber series                       Dormand–Prince
implicit       Radau in 1D, rational Krylov in 2D     Radau
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model.domain import PERIODIC
from fplab.solver import explicit, exponential, outflow, series
from fplab.solver.budget import PER_POINT, Budget, OverBudget
from fplab.solver.history import tally
from fplab.solver.mesh import Mesh
from fplab.solver.operator import Bounds, Operator, operator, spectrum
from fplab.solver.stencils import stencil
from fplab.solver.targets import Targets
from fplab.solver.window import Window

#: The nominal seconds of planning and inspecting a slab, in all and for each point.
_OVERHEAD = 5e-4, 1e-7
#: Diffusion along an axis counts as damping if it takes this many e-folds off a ripple in a slab.
_DAMPING = 10.0
#: Below this nominal cost, an explicit slab is not worth loading the implicit integrators for.
_CHEAP = 4e-3
#: Diffusion keeps the fastest waves out of a density, so an ellipse lower than the spectrum by this
#: times the root of its length usually serves. It saves a sixth of the terms; more means repeats.
_FORGIVEN = 3.0
#: The pole of the Krylov space as a share of the slab, and the range in which an old one serves.
_POLE, _OLD_POLE = 1 / 7, (1 / 300, 1 / 4)


class Course(NamedTuple):
    """A slab's densities at its Chebyshev nodes, and whether each side damps ripples."""

    frames: Array
    damped: tuple[bool, bool]
    #: If a wall absorbs, the series of the flux through each.
    outflow: Array | None
    #: For a warm-up, which no series can follow: the mass through each wall, and ∫ mass dt.
    tally: Array | None = None


@dataclass
class Stepper:
    targets: Targets
    budget: Budget
    #: The last 2D factorisation, as (operator, γ, resolvent).
    _kept: tuple[Operator, float, Any] | None = field(default=None, repr=False)

    def evolve(
        self, mesh: Mesh, window: Window, values: Array, p: Array, count: int, rough: bool
    ) -> Course:
        """`values` is the window's sample on the mesh, and `count` the number of nodes."""
        op = operator(mesh, values, stencil(self.targets.order))
        if not rough:
            return self._course(mesh, op, window, p, count, 1.0)
        parts, stiffness = 1, spectrum(op, window.weights[0], 1.0)[0] * window.length
        if not mesh.closed:  # the flux begins with a spike, which only short parts can sum
            parts += int(np.log(max(stiffness, 1)) / np.log(6))
        cuts, total = np.r_[0, 6.0 ** np.arange(1 - parts, 1)], np.zeros(len(outflow.WALLS) + 1)
        for begin, end in pairwise(cuts):
            part = window.cut(end, begin)
            course = self._course(mesh, op, part, p, count, 0.01)
            terms = series.through(course.frames)
            p, total = course.frames[-1], total + tally(mesh, terms, course.outflow, part.length)
        return course._replace(tally=total)

    def _course(
        self, mesh: Mesh, op: Operator, window: Window, p: Array, count: int, care: float
    ) -> Course:
        level, _, mass, _ = mesh.levels(p[None])[:, 0].tolist()
        floor = self.targets.floor(level, mass, mesh.sizes)
        frames, bounds = self.advance(mesh, op, window, p * mesh.volumes, floor, count, care)
        flux = None if mesh.closed else outflow.outflow(mesh, op, window.weights, frames)
        _divide(frames, mesh.volumes)
        return Course(frames, (bounds.down > _DAMPING, bounds.across > _DAMPING), flux)

    def advance(
        self,
        mesh: Mesh,
        op: Operator,
        window: Window,
        q: Array,
        floor: Array,
        count: int,
        care: float,
    ) -> tuple[Array, Bounds]:
        """The unknowns at `count` nodes in time, and the `spectrum` over the window.

        Below `floor`, an unknown needs no more relative accuracy. A `care` below one is for a
        start that is all ripples.
        """
        self.budget.spend(_OVERHEAD[0] + _OVERHEAD[1] * mesh.size, window.t0)
        (terms, rank), frames = window.weights.shape, None
        if rank == 1:
            times, tau = _clock(series.integrals(count, terms), window.weights, window.length)
            if tau > 0:
                bounds = Bounds(*spectrum(op, times[-1:], self.targets.overshoot).tolist())
                frames = self._rescaled(mesh, op, window, times, bounds, q, floor, care)
        if frames is None:
            return self._general(mesh, op, window, count, q, floor, care)
        return frames, bounds

    def _rescaled(
        self,
        mesh: Mesh,
        op: Operator,
        window: Window,
        times: Array,
        bounds: Bounds,
        q: Array,
        floor: Array,
        care: float,
    ) -> Array | None:
        """The masses at `times` on the operator's own clock, or None if the series failed."""
        (real, mapped, _, _, own, steep), tau = bounds, float(times[-1])
        spend = partial(self.budget.spend, t=window.t0)
        # On a clustered mesh most of the drift belongs to the map, and leaves the spectrum real.
        # The ellipse must also be tall enough near zero, for waves that hardly decay.
        own, tall = min(own, mapped), sqrt(steep * (real / 2 + 1) / 2)
        whole, small = max(own, tall), floor * (0.1 * self.targets.tail * care)
        thin = max(max(own, 0.8 * tall) - _FORGIVEN * sqrt(real), 0.3 * own)
        for imaginary in dict.fromkeys((thin if care == 1 else whole, whole, max(mapped, tall))):
            terms = 1.2 * imaginary + 5.5 * sqrt(real) + 20
            seconds = terms * mesh.size * PER_POINT
            if seconds > _CHEAP:
                implicit = self._implicit(mesh, op, times, q, floor, care, seconds, spend)
                if implicit is not None:
                    return implicit
            spend(seconds)
            ellipse = real / 2 / tau, (real / 2 + 1) / tau, max(imaginary, 0.1) / tau
            frames, largest = exponential.advance(op, times, ellipse, int(2 * terms), q, small)
            if largest <= (1 if imaginary < whole else exponential.CANCELLING):
                return frames
        return None

    def _implicit(
        self,
        mesh: Mesh,
        op: Operator,
        times: Array,
        q: Array,
        floor: Array,
        care: float,
        rival: float,
        spend: Any,
    ) -> Array | None:
        """The same implicitly, unless that would take longer than the `rival`'s nominal seconds."""
        from fplab.solver import krylov, matrices, radau, shifted

        factor, solve, tau = shifted.factor_seconds(mesh), shifted.solve_seconds(mesh), times[-1]
        if mesh.dim == 1:
            if (seconds := 1e-3 + 3 * len(times) * (factor + solve)) > rival:
                return None
            spend(seconds)
            frames = radau.advance_steady(matrices.split(op, mesh), mesh, times, q)
            return _conserved(mesh, op, frames)
        kept = self._kept
        if kept and not (_OLD_POLE[0] < kept[1] / tau < _OLD_POLE[1] and _same(kept[0], op)):
            kept = self._kept = None
        if (0 if kept else factor) + 32 * solve > rival:
            return None
        if not kept:
            spend(factor)
            gamma = _POLE * tau
            kept = self._kept = (
                op,
                gamma,
                shifted.resolvent(matrices.split(op, mesh), mesh, 1 / gamma),
            )
        if op.adjoint:
            scale = (floor / np.sqrt(mesh.volumes)).ravel()
        else:
            scale = np.sqrt(np.abs(q) + floor / self.targets.depth).ravel()
        error = self.targets.depth * self.targets.tail * 30 * sqrt(care)
        frames, solves = krylov.advance(kept[2], kept[1], times, q, scale, max(error, 1e-13))
        spend(solves * solve)
        return _conserved(mesh, op, frames)

    def _general(
        self,
        mesh: Mesh,
        op: Operator,
        window: Window,
        count: int,
        q: Array,
        floor: Array,
        care: float,
    ) -> tuple[Array, Bounds]:
        shares, spend = series.nodes(count)[0], partial(self.budget.spend, t=window.t0)
        weights = series.basis(shares, len(window.weights)) @ window.weights
        each = np.array([spectrum(op, w, 1.0) for w in weights]) * window.length
        radii, bounds = np.hypot(each[:, 0], each[:, 1]), Bounds(*each.mean(axis=0).tolist())
        reach = np.maximum(radii[1:], radii[:-1]) * np.diff(shares)
        # At the stability limit the finest ripples barely decay, and a rough start is all ripples.
        steps = np.floor(reach * (1 if care == 1 else 3) / explicit.STABLE) + 1
        seconds = steps.sum() * explicit.STAGES * mesh.size * PER_POINT / (3 - mesh.dim)
        if seconds > 4 * _CHEAP:
            from fplab.solver import matrices, radau

            implicit = count * radau.step_seconds(mesh)
            if mesh.dim == 2 and min(seconds, implicit) > self.budget.seconds:
                raise OverBudget(
                    f"At t = {window.t0:.6g} the problem is stiff, as it is at most walls, and "
                    "time does more than rescale its coefficients. In 2D that is past the work "
                    "limit, unless the drift and the noise variance share one factor in t."
                )
            if seconds > implicit:
                relative = max(0.1 * self.targets.bulk, 1e-11)
                least = np.maximum(
                    0.1 * self.targets.tail * floor, mesh.in_core * relative * q.max()
                )
                split, limits = matrices.split(op, mesh), (relative, least.ravel())
                frames = radau.advance(split, mesh, window, shares, q, limits, spend)
                return _conserved(mesh, op, frames), bounds
        spend(seconds)
        whole = steps.astype(np.intp)
        return explicit.advance(op, window.weights, window.length, shares, whole, q), bounds


@kernel
def _clock(integrals: Array, weights: Array, length: float) -> tuple[Array, float]:
    """The integral of the one weight at each node, and the last of them; zero if it ever falls."""
    times, rising = np.zeros(len(integrals)), True
    for m in range(1, len(times)):
        for k in range(len(weights)):
            times[m] += integrals[m, k] * weights[k, 0] * length
        rising &= times[m] >= times[m - 1]
    return times, times[-1] * rising


@kernel
def _divide(frames: Array, volumes: Array) -> None:
    sizes = volumes.reshape(-1)
    for m in range(len(frames)):
        frame = frames[m].reshape(-1)
        for k in range(len(sizes)):
            frame[k] /= sizes[k]


def _conserved(mesh: Mesh, op: Operator, frames: Array) -> Array:
    """Implicit solves for the masses lose some in their rounding, in proportion to the time."""
    if mesh.closed and not op.adjoint and (mesh.dim == 2 or mesh.axes[0].ends[0] == PERIODIC):
        masses = frames.sum(axis=(1, 2), keepdims=True)
        frames *= masses[0] / masses
    return frames


def _same(one: Operator, other: Operator) -> bool:
    pairs = (one.terms, other.terms), (one.down, other.down), (one.across, other.across)
    return all(np.array_equal(*pair) for pair in pairs)
