"""Which assumptions of the reversal theorem a problem does not meet."""

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory.windows import Window
from fplab.model import confinement
from fplab.model.domain import ABSORBING, OPEN, PERIODIC
from fplab.solver import probes
from fplab.solver.axis import SINGULAR
from fplab.solver.solution import Solution

#: A variance or a determinant is taken for zero below this share of its usual size.
_ZERO = 1e-12


def unmet(truth: Solution, instants: list[Window]) -> list[str]:
    """A sentence for each, judged at the given times."""
    steady, found = truth.steady, []
    ends = {end for axis in truth.domain for end in axis.ends} - {OPEN, PERIODIC}
    sigmas = [steady.sde.noise(_places(steady, w.t), w.t) for w in instants]
    if any(map(_singular, sigmas)):
        found.append("singular noise: σ has no bounded inverse")
    elif sigmas[0].shape[2] != truth.dim:
        found.append(f"σ is {truth.dim} × {sigmas[0].shape[2]}, not square, though a is invertible")
    if ends:
        found.append(f"walls: the process lives in a domain with {' and '.join(sorted(ends))} ends")
    axes = [axis for w in instants for axis in steady.frame(w.t).mesh.axes]
    if ABSORBING in ends or any(SINGULAR in axis.cores[:, 2] for axis in axes):
        found.append("the density is not positive and finite: it is zero or unbounded at a wall")
    elif ends:
        found.append("the density is not positive beyond the walls")
    if any(((a.lower < a.cores[:, 0]) & (a.cores[:, 0] < a.upper)).any() for a in axes):
        found.append("the density is not smooth: the coefficients have a jump or a kink")
    if truth.t_min > truth.t0:
        found.append(
            f"singular start: it has no smooth positive density, so all is checked from t_min = "
            f"{truth.t_min:g} on"
        )
    return found


def _places(truth: Solution, t: float) -> Array:
    """Points with mass, then the nodes, then the former moved onto the walls and the axes."""
    frame, bounds = truth.frame(t), confinement.bounds(truth.domain)
    x = probes.typical(frame, 16)
    places = [x, frame.mesh.points[frame.values.ravel() > truth.floor(t)]]
    for k, (lower, upper) in enumerate(zip(*bounds, strict=True)):
        for value in {lower, upper, np.clip(0, lower, upper)} - {np.inf, -np.inf}:
            places.append(np.where(np.arange(truth.dim) == k, value, x))
    return np.concatenate(places)


def _singular(sigma: Array) -> bool:
    sigma = sigma[np.isfinite(sigma).all(axis=(1, 2))]
    a = sigma @ sigma.swapaxes(1, 2)
    variances = np.einsum("nii->ni", a)
    if (variances <= _ZERO * np.median(variances[:16], axis=0)).any():
        return True
    if (np.linalg.det(a) <= _ZERO * variances.prod(axis=1)).any():
        return True
    # A square σ that changes its orientation is singular somewhere between the points.
    return sigma.shape[1] == sigma.shape[2] and bool(np.ptp(np.sign(np.linalg.det(sigma))))
