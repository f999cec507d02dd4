"""Where a backward march begins: a function, or a point."""

from collections.abc import Callable

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array, place
from fplab.base.errors import InputError, Unresolved
from fplab.model.coefficients import stacked
from fplab.solver import interpolation, probes
from fplab.solver.history import Frame
from fplab.solver.mesh import Mesh
from fplab.solver.motion import linearised
from fplab.solver.retreat import Ending
from fplab.solver.solution import Solution

#: The fewest points on an axis at which f is looked at, and further panels for it, in 1D and 2D.
_LOOKED_AT, _PANELS = (13_000, 520), (1024, 1)


def of_point(truth: Solution, y: Array, t: float, latest: float) -> Ending:
    """u(x, s) is then the transition density from (x, s) to (y, t), for s up to `latest`."""
    coefficients, moment = truth.sde.coefficients(truth.dim), 1e-2 * (t - latest)
    if _flat(truth.sde.noise_covariance(y, t - moment)[0]) and _flat(
        linearised(coefficients, y[0], t - moment, moment)[1]
    ):
        raise Unresolved(
            f"Just before t = {t:g}, no noise reaches one direction at y = {place(y)}, so the "
            "transition law has no density there. Add noise, or follow the point with fp.flow."
        )
    return Ending(
        lambda mesh: interpolation.deposit(mesh, y, np.ones(1), keep=False),
        float(truth.density(y, t)[0]),
        y,
    )


def _flat(covariance: Array) -> bool:
    return not np.linalg.det(covariance) > 1e-6 * covariance.diagonal().prod()


def of_function(truth: Solution, f: Callable[[Array], Array], t: float, size: float) -> Ending:
    """`size` is ∫ p |f|."""
    frame, floor = truth.frame(t), truth.floor(t)

    def finite(x: Array) -> Array:
        values = f(x)
        if (bad := ~np.isfinite(values)).any():
            if (reached := frame.evaluate(x[bad])[:, 0] > floor).any():
                raise InputError(
                    f"f is {values[bad][reached][0]} at x = {place(x[bad][reached][0])}. "
                    "It must be finite wherever the density is not zero."
                )
            values = np.where(bad, 0, values)
        return values

    def on(mesh: Mesh) -> Array:
        values = finite(mesh.points).reshape(mesh.shape)
        fine = mesh.refined(1.7, _LOOKED_AT[mesh.dim - 1])
        lines = [axis.nodes for axis in fine.axes]
        missed = finite(stacked(np.ix_(*lines)).reshape(-1, mesh.dim)).reshape(fine.shape)
        missed = np.abs(missed - Frame(mesh, values).on_lines(lines))
        if (missed * frame.on_lines(lines) * fine.volumes).sum() <= 0.3 * truth.tol * size:
            return values
        # f jumps, or does not suit a wall. Its moments are kept, which is all that diffusion keeps.
        # Panels two cells wide err by a sawtooth alone, which the warm-up removes.
        edges = [
            np.union1d(axis.nodes[:: mesh.dim], axis.divided(_PANELS[mesh.dim - 1]))
            for axis in mesh.axes
        ]
        box = np.abs(values * mesh.volumes).sum() * frame.values.max()
        rtol = 0.1 * truth.tol * min(max(size / (box + 1e-300), 1e-3), 1)
        x, terms, _ = quadrature.rule(finite, edges, rtol)
        return interpolation.deposit(mesh, x[terms != 0], terms[terms != 0], keep=False)

    return Ending(on, size, probes.typical(frame, 32))
