"""The density that an SDE settles into, on a mesh that is adapted until it holds it.

With absorbing walls this is the shape that the surviving mass settles into.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from fplab.base.arguments import Array, place
from fplab.base.errors import InputError, Unresolved
from fplab.model.coefficients import Coefficients
from fplab.model.domain import PERIODIC
from fplab.model.sde import SDE
from fplab.solver import attractors, matrices, shifted
from fplab.solver.budget import Budget, OverBudget
from fplab.solver.layout import Layout
from fplab.solver.march import show
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need
from fplab.solver.operator import operator
from fplab.solver.planning import SLACK
from fplab.solver.stencils import stencil
from fplab.solver.targets import Targets
from fplab.solver.window import steady

#: The mesh is first found for this tolerance, at which a try is cheap.
_SCOUTING = 1e-2
_TRIES = 60


@dataclass(frozen=True, eq=False)
class Generator:
    """The operator of an SDE that does not depend on time, on one mesh."""

    coefficients: Coefficients
    mesh: Mesh
    order: int

    @cached_property
    def values(self) -> Array:
        return steady(0, 1).sample(self.coefficients, self.mesh)

    @cached_property
    def matrices(self) -> matrices.Split:
        return matrices.split(operator(self.mesh, self.values, stencil(self.order)), self.mesh)

    @cached_property
    def rate(self) -> float:
        """A typical rate at which drift and noise cross the mesh."""
        dim = self.mesh.dim
        typical = np.median(np.abs(self.values[: 2 * dim]).reshape(2 * dim, -1), axis=1)
        widths = np.array(
            [np.ptp(axis.nodes[[axis.n // 5, -1 - axis.n // 5]]) for axis in self.mesh.axes]
        )
        return float((typical[:dim] / widths + typical[dim:] / widths**2).sum()) or 1.0

    def settled(self, centres: Array, tilt: float = 0.0) -> Array:
        """The density with mass one. It is not unique if the first guess's `tilt` matters."""
        mesh, (axis, *_) = self.mesh, self.mesh.axes
        if mesh.dim == 1 and mesh.closed and axis.ends[0] != PERIODIC:
            # No flux crosses any face. That fixes each ratio of neighbours, however deep a valley.
            held = int(np.clip(axis.index(centres[:1, 0])[0], 2, axis.n - 3))
            flux, unit = self.matrices.inner[0], sparse.eye_array(1, axis.n, k=held)
            system = sparse.vstack([flux[1 : held + 1], -unit, flux[held + 1 : -1]], "csr")
            q = shifted.factoriser([system], mesh)(np.ones(1), np.zeros(1))(unit.toarray())[0]
        else:
            rows, columns = (np.linspace(0, tilt, n) for n in mesh.shape)
            q = (mesh.volumes * np.exp(rows[:, None] + 0.7 * columns)).ravel()
            # The shift must stand clear of the rounding, which the finest cells make far larger.
            shift = (1e-5 if mesh.stiff else 1e-9) if mesh.closed else 1e-3
            relax = shifted.resolvent(self.matrices, mesh, shift * self.rate)
            for _ in range(8 if mesh.closed else 150):
                before, q = q, relax(q)
                q /= q.sum()
                if np.abs(q - before).sum() < 1e-13:
                    break
        p = q.reshape(mesh.shape) / mesh.volumes
        return np.asarray(p / (p * mesh.measure).sum())


def steady_coefficients(sde: SDE, what: str) -> Coefficients:
    if not isinstance(sde, SDE):
        raise InputError(f"sde = {sde!r} must be an fp.SDE.")
    coefficients = sde.coefficients(sde.dim or _dimension(sde))
    probes = [
        np.clip(np.array([-1.7, 0.3, 2.1]), a.lower, a.upper)
        if np.isinf(a.upper - a.lower)
        else np.linspace(a.lower, a.upper, 5)[1:-1]
        for a in coefficients.domain
    ]
    if not coefficients.autonomous(probes):
        raise InputError(
            f"{sde!r} depends on t, and so has no {what}. Fix the time in it, or use fp.solve."
        )
    return coefficients


def _dimension(sde: SDE) -> int:
    """Callables with no domain or names are taken as 1D, unless they reach for a second axis."""
    try:
        sde.coefficients(1).sampled([np.ones(3)], 0.0, strict=False)
    except (IndexError, ValueError):
        return 2
    return 1


def settle(
    coefficients: Coefficients, targets: Targets, budget: Budget, refusal: str
) -> tuple[Generator, Array, Array]:
    """The generator on a mesh that holds the settled density, that density, and the rest points."""
    scouting = replace(targets, tol=max(_SCOUTING, targets.tol), care=1.0, deeper=1.0)
    needs, centres = attractors.first_needs(coefficients, scouting)
    try:
        box = np.array([(need.lower, need.upper) for need in needs]).T
        if (point := attractors.way_out(coefficients, *box)) is not None:
            raise _Unsettled(f"mass that gets as far as x = {place(point)} drifts off for good.")
        needs = _adapt(coefficients, scouting, needs, centres, budget)[2]
        wider = (targets.sigmas(1.0) / scouting.sigmas(1.0) - 1) / 3
        needs = [
            Need(
                n.lower - wider * (n.upper - n.lower),
                n.upper + wider * (n.upper - n.lower),
                n.edges,
                n.density * targets.per_sigma / scouting.per_sigma,
            )
            for n in needs
        ]
        generator, p, _ = _adapt(coefficients, targets, needs, centres, budget)
    except _Unsettled as error:
        raise Unresolved(
            f"{refusal}: {error} Add a drift that confines it, or reflecting walls."
        ) from None
    except OverBudget as error:
        raise Unresolved(f"{refusal} that a grid can hold. {error}") from None
    return generator, p, centres


class _Unsettled(Exception):
    pass


def _adapt(
    coefficients: Coefficients, targets: Targets, needs: list[Need], centres: Array, budget: Budget
) -> tuple[Generator, Array, list[Need]]:
    layout, reach = Layout(coefficients, targets, 1.0), [need.upper - need.lower for need in needs]
    layout.factorised = len(needs) == 2
    for _ in range(_TRIES):
        mesh = layout.mesh(needs, None, 0.0, 1.0)
        budget.spend(2e-3 + shifted.factor_seconds(mesh), 0.0)
        generator = Generator(coefficients, mesh, targets.order)
        if not generator.values[mesh.dim :].any():
            raise Unresolved("The SDE has no stationary density, as it has no noise. Add some.")
        with np.errstate(all="ignore"):
            p = generator.settled(centres)
        if not np.isfinite(p).all():
            raise _Unsettled("its mass runs off, or gathers in a point.")
        # A valley between two wells sets their weights, so it has to be resolved however deep.
        layout.targets = replace(
            targets,
            deeper=min(
                targets.deeper, _valley(mesh, p, centres) / replace(targets, deeper=1).depth
            ),
        )
        noisy = [entry.any() for entry in generator.values[mesh.dim : 2 * mesh.dim]]
        showings, _ = show(layout, mesh, p[None], (bool(noisy[0]), bool(noisy[-1])))
        spills = any(showing.worst[0, 1:].max() > SLACK for showing in showings)
        ripples = -p.min() > 0.1 * max(
            np.abs(np.take(p, [0, -1], k)).max() for k in (-mesh.dim, -1)
        )
        needs = [
            showing.settling(spills, ripples, x)
            for showing, x in zip(showings, centres.T, strict=True)
        ]
        if all(showing.worst.max() <= SLACK for showing in showings):
            return generator, p, needs
        if any(map(partial(_fills, mesh, p), range(mesh.dim), reach)):
            break
    raise _Unsettled("its mass spreads without end, or gathers in a point.")


def _fills(mesh: Mesh, p: Array, k: int, first: float) -> bool:
    """Whether an axis has far outgrown its `first` length, and the mass has kept pace with it."""
    axis = mesh.axes[k]
    masses = np.abs(p * mesh.volumes).sum(axis=1 - (k + 2 - mesh.dim))
    low, high = np.interp([0.05, 0.95], np.cumsum(masses) / masses.sum(), axis.nodes)
    length = axis.upper - axis.lower
    return bool(length > 1e14 * first or (length > 300 * first and high - low > 0.05 * length))


def _valley(mesh: Mesh, p: Array, centres: Array) -> float:
    """In 1D, a little under the lowest density between wells, relative to the peak."""
    if mesh.dim > 1 or not mesh.closed or mesh.axes[0].ends[0] == PERIODIC:
        return 1.0
    first, last = np.searchsorted(mesh.axes[0].nodes, [centres.min(), centres.max()])
    return max(1e-5 * float(np.abs(p[0, first:last]).min(initial=p.max()) / p.max()), 1e-200)
