"""exp(τL) q from a rational Krylov space, which needs one factorisation however stiff L is."""

from collections.abc import Callable

import numpy as np

from fplab.base.arguments import Array
from fplab.solver import radau

MOST_VECTORS = 90
_CHECK_EVERY = 6


def advance(
    resolvent: Callable[[Array], Array],
    gamma: float,
    times: Array,
    q: Array,
    scale: Array,
    error: float,
) -> tuple[Array, int]:
    """The masses at each of `times`, and the solves taken. `resolvent` applies (1 − γL)⁻¹.

    Vectors are divided by `scale`, and the space grows until it adds less than `error` of q's norm.
    If MOST_VECTORS are too few, the result is too rough in time, and its slab is tried shorter.
    """
    size = np.linalg.norm(q.ravel() / scale)
    basis, hessenberg = (
        np.empty((MOST_VECTORS + 1, q.size)),
        np.zeros((MOST_VECTORS + 1, MOST_VECTORS)),
    )
    basis[0], found = q.ravel() / scale / size, np.zeros((len(times), 0))
    for m in range(1, MOST_VECTORS + 1):
        vector = resolvent(basis[m - 1] * scale) / scale
        for _ in range(2):
            overlaps = np.einsum("ij,j->i", basis[:m], vector)
            vector -= np.einsum("i,ij->j", overlaps, basis[:m])
            hessenberg[:m, m - 1] += overlaps
        hessenberg[m, m - 1] = rest = np.linalg.norm(vector)
        if m % _CHECK_EVERY == 0 or rest < 1e-14:
            older, found = found, _reduced(hessenberg[:m, :m], gamma, times)
            change = found - np.pad(older, ((0, 0), (0, m - older.shape[1])))
            if rest < 1e-14 or np.abs(change).max() < error:
                break
        basis[m] = vector / rest
    return (size * found @ basis[:m] * scale).reshape(len(times), *q.shape), m


def _reduced(h: Array, gamma: float, times: Array) -> Array:
    """exp(τ (1 − h⁻¹)/γ) e₁ at each τ, by Radau steps, which need no inverse of h."""
    rule, one = radau.method(), np.eye(len(h))
    rate, found = (h - one) / gamma, [one[0]]
    for length in np.diff(times):
        z = rate * (length / 8)
        parts = np.linalg.solve(rule.poles[:, None, None] * h - z, z)
        step, y = np.tensordot(rule.residues, parts, 1).real, found[-1]
        for _ in range(8):
            y = y + step @ y
        found.append(y)
    return np.array(found)
