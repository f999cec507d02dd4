"""Where a stationary density can be, judged from the coefficients alone: a first guess for a mesh."""

import numpy as np

from fplab.base.arguments import Array
from fplab.model import confinement
from fplab.model.coefficients import Coefficients, stacked
from fplab.solver.needs import Need, stretches
from fplab.solver.targets import Targets

_DISTANCES = np.geomspace(1e-12, 1e12, 241)


def _drift(coefficients: Coefficients, x: Array) -> Array:
    """b at (n, d) points, and NaN outside the domain."""
    domain, b = coefficients.domain, np.full(x.shape, np.nan)
    inside = confinement.within(x, domain) & np.isfinite(x).all(axis=1)
    if inside.any():
        points = confinement.wrapped(x[inside], domain)
        b[inside] = coefficients.sampled([*points.T], 0.0, strict=False)[: x.shape[1]].T
    return b


def _newton(coefficients: Coefficients, x: Array) -> Array:
    """The zeros of the drift that Newton's method reaches from the seeds."""
    found, dim = [np.empty((0, x.shape[1]))], x.shape[1]
    size = np.abs(x) + 1e-300
    for _ in range(70):
        b, nudge = _drift(coefficients, x), 1e-7 * np.maximum(np.abs(x), 1e-3 * size)
        slope = np.stack([(_drift(coefficients, x + nudge * e) - b) / nudge[:, [k]] for k, e in enumerate(np.eye(dim))], axis=2)
        fine = np.isfinite(slope).all(axis=(1, 2))
        fine[fine] = np.linalg.det(slope[fine]) != 0
        step = np.linalg.solve(slope[fine], b[fine][:, :, None])[:, :, 0]
        x, size = x[fine] - step, np.minimum(size[fine], np.maximum(np.abs(x[fine]), 1e3 * np.abs(step)) + 1e-300)
        done = (np.abs(step) <= 1e-10 * np.abs(x) + 1e-18).all(axis=1)
        found.append(x[done])
        x, size = x[~done], size[~done]
        if not len(x):
            break
    zeros = np.concatenate(found)
    return confinement.wrapped(zeros[confinement.within(zeros, coefficients.domain)], coefficients.domain)


def _rest_points(coefficients: Coefficients) -> Array:
    """Zeros of the drift, looked for at every scale and then evenly around those found."""
    dim, lines = coefficients.dim, []
    for axis in coefficients.domain:
        if np.isfinite(axis.upper - axis.lower):
            lines.append(np.linspace(axis.lower, axis.upper, 27)[1:-1])
            continue
        origin = next((end for end in (axis.lower, axis.upper) if np.isfinite(end)), 0.0)
        far = _DISTANCES[30:-30 : 1 if dim == 1 else 13]
        lines.append(origin + np.concatenate([-far, 1.3 * far]))
    zeros = _newton(coefficients, stacked(np.ix_(*lines)).reshape(-1, dim))
    if len(zeros):
        low, high, more = zeros.min(axis=0), zeros.max(axis=0), 400 if dim == 1 else 24
        lines = list(np.linspace(2 * low - high, 2 * high - low, more).T)
        zeros = np.vstack([zeros, _newton(coefficients, stacked(np.ix_(*lines)).reshape(-1, dim))])
        rounded = np.round((zeros - low) / (np.ptp(zeros, axis=0) + 1e-6 * np.abs(zeros).max(axis=0) + 1e-15), 4)
        zeros = zeros[np.unique(rounded, axis=0, return_index=True)[1]]
    return zeros


def _widths(coefficients: Coefficients, centre: Array) -> Array:
    """Along each axis, the distance at which the drift, or a change in the noise, begins to count."""
    dim, domain = coefficients.dim, coefficients.domain
    steps = np.concatenate([_DISTANCES, -_DISTANCES])
    values, widths = [], np.full(dim, np.nan)
    for k, unit in enumerate(np.eye(dim)):
        x = centre + steps[:, None] * unit
        inside = confinement.within(x, domain)
        found = np.full((3 * dim - 1, len(x)), np.nan)
        found[:, inside] = coefficients.sampled([*confinement.wrapped(x[inside], domain).T], 0.0, strict=False)
        values.append(found)
        b, a = np.abs(found[k]), found[dim + k]
        near = np.nanmax(np.append(a[[0, len(_DISTANCES)]], 0))
        if np.nanmax(np.append(a, 0)) > 0:
            counts = (b * np.abs(steps) > a) | (a > 2 * near) if near > 1e-9 * np.nanmax(a[np.abs(steps) < 1e3]) else (b * np.abs(steps) > a) & (np.abs(steps) > 1e-9)
            widths[k] = np.abs(steps[counts]).min(initial=np.inf)
    for k in np.flatnonzero(np.isnan(widths)):  # no noise: as in an oscillator, energies balance
        other, widths[k] = dim - 1 - k, np.inf
        if np.isfinite(widths[other]):
            energy = np.nanmax(np.append(np.abs(values[other][k][np.abs(steps) == widths[other]]), 0)) * widths[other]
            widths[k] = np.abs(steps[np.abs(values[k][other] * steps) > energy]).min(initial=np.inf)
    lengths = np.array([axis.upper - axis.lower for axis in domain])
    widths = np.minimum(widths, lengths / 4)
    return np.where(np.isfinite(widths), widths, 1.0)


def first_needs(coefficients: Coefficients, targets: Targets) -> tuple[list[Need], Array]:
    """Needs that cover every rest point of the drift, and those points."""
    domain = coefficients.domain
    with np.errstate(all="ignore"):
        centres = _rest_points(coefficients)
        if not len(centres):
            centres = np.array([[np.clip(0.0, a.lower, a.upper) if np.isinf(a.upper - a.lower) else (a.lower + a.upper) / 2 for a in domain]])
        centres = centres[np.unique(np.linspace(0, len(centres) - 1, 40).astype(int))]
        widths = np.array([_widths(coefficients, centre) for centre in centres])
    needs = []
    for axis, x, width in zip(domain, centres.T, widths.T, strict=True):
        reach, density = 0.75 * targets.sigmas(1.0) * width, 1.3 * targets.per_sigma / width
        lower, upper = (x - reach).min(), (x + reach).max()
        if np.isfinite(axis.upper - axis.lower):
            lower, upper = axis.lower, axis.upper
        need = stretches(np.append(x - reach, lower), np.append(x + reach, upper), np.append(density, density.min() / 3))
        needs.append(need)
    return needs, centres


def way_out(coefficients: Coefficients, lower: Array, upper: Array) -> Array | None:
    """A point far outside a box from which the drift carries mass off for good, if there is one."""
    dim, centre, half = coefficients.dim, (lower + upper) / 2, (upper - lower) / 2
    angles = np.linspace(0, 2 * np.pi, 2 if dim == 1 else 128, endpoint=False)
    rays = np.round(np.column_stack([np.cos(angles), np.sin(angles)])[:, :dim], 12)
    bounded = np.array([np.isfinite(axis.upper - axis.lower) for axis in coefficients.domain])
    leaving = np.ones(len(rays), bool)
    for radius in (1e4, 100.0):
        x = centre + rays * half * np.where(bounded, 0.99, radius)
        inside = confinement.within(x, coefficients.domain)
        values = np.full((3 * dim - 1, len(x)), np.nan)
        values[:, inside] = coefficients.sampled([*x[inside].T], 0.0, strict=False) if inside.any() else 0
        with np.errstate(all="ignore"):
            b = values[:dim].T / half * ~bounded
            noise = (values[dim : 2 * dim].T / half**2 * rays**2 * ~bounded).sum(axis=1)
            outward = (b * rays).sum(axis=1) * radius > 10 * noise
        if dim == 2 and not outward.all():
            # Where the drift turns, an outward stretch proves nothing; it must also hold its course.
            turning = np.sign(rays[:, 0] * b[:, 1] - rays[:, 1] * b[:, 0])
            outward &= np.roll(outward, 1) & np.roll(outward, -1) & (np.roll(turning, 1) * np.roll(turning, -1) <= 0) & (not bounded.any())
        leaving &= outward
    return x[leaving][0] if leaving.any() else None
