"""The kernel and the sparse matrix are one operator, which conserves mass; so are its adjoint's."""

import findiff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fplab.solver import explicit, matrices
from fplab.solver.adjoint import transposed
from fplab.solver.axis import Axis
from fplab.solver.mesh import Mesh
from fplab.solver.operator import DAMP_DOWN, operator
from fplab.solver.stencils import stencil

ENDS = st.sampled_from(
    [("open", "open")] * 4
    + [
        ("periodic", "periodic"),
        ("reflecting", "reflecting"),
        ("absorbing", "reflecting"),
        ("open", "absorbing"),
    ]
)
AXES = st.builds(Axis, st.just(-1.0), st.just(2.0), st.integers(16, 35), ENDS)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(AXES, min_size=1, max_size=2),
    st.booleans(),
    st.sampled_from([4, 16]),
    st.integers(0, 99),
)
def test_the_kernel_applies_the_matrix(axes, affine, order, seed):
    rng, mesh = np.random.default_rng(seed), Mesh(tuple(axes))
    values = rng.random((3 * mesh.dim - 1, 1, *((1, 1) if affine else mesh.shape))) + np.zeros(
        mesh.shape
    )
    for k in range(mesh.dim):
        values[k] += sum(rng.normal() * x for x in mesh.coordinates)
    op, q, h = operator(mesh, values, stencil(order)), rng.random(mesh.shape), 1e-11
    split = matrices.split(op, mesh)
    rate = split.spread(split.inner[0] @ q.ravel()).reshape(mesh.shape)
    moved = explicit.advance(op, np.ones((1, 1)), h, np.array([0.0, 1.0]), np.array([1]), q)[1]
    assert (moved - q) / h == pytest.approx(rate, abs=1e-3)
    assert np.abs(rate).max() > 1
    u, (adjoint, _) = rng.random(mesh.shape), transposed(op, np.ones((1, 1)), 300.0)
    split = matrices.split(adjoint, mesh)
    back = split.spread(split.inner[0] @ u.ravel()).reshape(mesh.shape)
    moved = explicit.advance(adjoint, np.ones((1, 1)), h, np.array([0.0, 1.0]), np.array([1]), u)[1]
    assert (moved - u) / h == pytest.approx(back, abs=1e-3)
    adjoint.terms[DAMP_DOWN:] = 0
    split = matrices.split(adjoint, mesh)
    assert q.ravel() @ split.spread(split.inner[0] @ u.ravel()) == pytest.approx((u * rate).sum())
    if all(end in ("reflecting", "periodic") for axis in axes for end in axis.ends):
        assert abs(rate.sum()) < 1e-14 * np.abs(rate).sum()


@pytest.mark.parametrize("order", range(2, 17, 2))
def test_the_weights_are_findiffs(order):
    offsets = np.arange(order + 1.0) - order // 2
    for derivative, ours in enumerate(stencil(order)[:2], 1):
        theirs = findiff.coefficients(derivative, offsets=offsets.tolist(), analytic_inv=True)
        half = theirs["coefficients"][order // 2 + 2 - derivative :]
        assert np.trim_zeros(np.array(ours)) == pytest.approx(half, rel=1e-12)
