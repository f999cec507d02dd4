"""The flux through each absorbing wall."""

import numpy as np

from fplab.base.arguments import Array
from fplab.model.domain import ABSORBING
from fplab.solver import series
from fplab.solver.mesh import Mesh
from fplab.solver.operator import U_DOWN, W_DOWN, Operator
from fplab.solver.stencils import REACH, face_weights, lagrange

WALLS = ("x_lower", "x_upper", "y_lower", "y_upper")


def outflow(mesh: Mesh, op: Operator, weights: Array, q: Array) -> Array:
    """The series of each wall's flux, as (term, wall), from the masses at a slab's nodes."""
    count = len(q)
    stages = series.basis(series.nodes(count)[0], len(weights)) @ weights
    found = np.zeros((count, len(WALLS)))
    for k, axis in enumerate(mesh.axes):
        across = k == mesh.dim - 1
        along = mesh.sides[not across].weights
        for side, wall in enumerate((axis.lower, axis.upper)):
            if axis.ends[side] != ABSORBING:
                continue
            near = np.arange(REACH) if side == 0 else axis.n - 1 - np.arange(REACH)
            if wall in axis.cores[:, 0]:  # the scheme's own flux, as the mirror has a kink there
                carried, spread = np.array([face_weights(op.first), face_weights(op.second[1:])])
            else:
                carried, spread = lagrange()[:2, REACH : 2 * REACH]
            parts = [q, op.terms[U_DOWN + across], op.terms[W_DOWN + across]]
            masses, u, w = (
                p[:, : mesh.shape[0], : op.columns].swapaxes(1, 1 + across)[:, near] for p in parts
            )
            functional = 2 * (u * carried[:, None] * (1 - 2 * side) + w * spread[:, None]) * along
            found[:, 2 * k + side] = np.einsum("tr,rij,tij->t", stages, functional, masses)
    # The first node is left out: the smallest cells have not yet settled on a new mesh.
    return series.without_first(count) @ found[1:]
