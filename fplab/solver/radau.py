"""Implicit time steps: Radau IIA with five stages, of order nine, which damps all stiff modes."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from fplab.base.arguments import Array
from fplab.solver import series, shifted
from fplab.solver.matrices import Split
from fplab.solver.mesh import Mesh
from fplab.solver.window import Window

STAGES = 5
_ITERATIONS = 12


class Method(NamedTuple):
    """The stages' times and the inverse of the Butcher matrix. That is Re(right · diag(poles) ·
    left), in which one of each pair of conjugate poles stands for both."""

    times: Array
    inverse: Array
    poles: Array
    left: Array
    right: Array

    @property
    def residues(self) -> Array:
        """A step multiplies a mode by 1 + Re Σ residue · z / (pole − z)."""
        return np.asarray(self.right[-1] * self.left.sum(axis=1))


@cache
def method() -> Method:
    roots = legendre.legroots([0] * (STAGES - 1) + [-1, 1])
    roots[-1] = 1
    integrals = legendre.legvander(roots, STAGES) @ legendre.legint(
        np.eye(STAGES), lbnd=-1, scl=0.5
    )
    inverse = legendre.legvander(roots, STAGES - 1) @ np.linalg.inv(integrals)
    poles, vectors = np.linalg.eig(inverse)
    kept = poles.imag >= 0
    right = vectors[:, kept] * np.where(poles[kept].imag > 0, 2, 1)
    return Method((roots + 1) / 2, inverse, poles[kept], np.linalg.inv(vectors)[kept], right)


def advance_steady(matrices: Split, mesh: Mesh, times: Array, q: Array) -> Array:
    """The masses at each of `times`, one step apart, under an operator that does not change."""
    rule, factor = method(), shifted.factoriser(matrices.square(), mesh)
    frames, solvers, one = [q.ravel()], dict[float, shifted.Solver](), np.ones(1)
    residues = rule.residues
    for h in np.diff(times).tolist():
        key = round(h / times[-1], 12)  # the nodes are symmetric, so each length comes twice
        if key and key not in solvers:
            solvers[key] = factor(one, rule.poles / h)
        rate = matrices.inner[0] @ frames[-1]
        change = (
            (residues @ solvers[key](np.array([rate] * len(residues)))).real if key else 0 * rate
        )
        frames.append(frames[-1] + matrices.spread(change))
    return np.reshape(frames, (len(times), *q.shape))


def step_seconds(mesh: Mesh) -> float:
    """The nominal cost of a step of `advance`."""
    each = 2 * shifted.factor_seconds(mesh) + _ITERATIONS * shifted.solve_seconds(mesh)
    return len(method().poles) * each


def advance(
    matrices: Split,
    mesh: Mesh,
    window: Window,
    stops: Array,
    q: Array,
    limits: tuple[float, Array],
    spend: Callable[[float], None],
) -> Array:
    """The masses at each of `stops`, which are shares of a window, under weights that change.

    The stages are iterated with the operator frozen mid-step, until each mass changes by less than
    the `limits`, a relative and an absolute one. A step on which that takes too long is halved.
    """
    rule, factor = method(), shifted.factoriser(matrices.square(), mesh)
    weights = window.weights

    def step(q: Array, begin: float, end: float) -> Array:
        spend(step_seconds(mesh))
        h = (end - begin) * window.length
        stages = series.basis(begin + (end - begin) * rule.times, len(weights)) @ weights
        solve, limit = factor(stages[-2], rule.poles / h), limits[0] * np.abs(q) + limits[1]
        y, moved, before = (
            0.0 * (matrices.inner[0] @ np.zeros((len(q), STAGES))),
            q[:, None],
            np.inf,
        )
        for _ in range(_ITERATIONS):
            rates = sum(
                (part @ moved) * w for part, w in zip(matrices.inner, stages.T, strict=True)
            )
            y += (rule.right @ solve(rule.left @ (rates - y @ rule.inverse.T / h).T)).real.T
            older, moved = moved, q[:, None] + matrices.spread(y)
            change = np.max(np.abs(moved[:, -1] - older[:, -1]) / limit)
            if change < 1:
                return moved[:, -1]
            if not change < before:
                break
            before = change
        middle = (begin + end) / 2
        return step(step(q, begin, middle), middle, end)

    frames = [q.ravel()]
    for begin, end in pairwise(stops):
        frames.append(step(frames[-1], begin, end))
    return np.reshape(frames, (len(stops), *q.shape))
