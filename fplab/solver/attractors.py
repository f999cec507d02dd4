"""Where a stationary density can be, judged from the coefficients: a first guess for a mesh."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from fplab.base.arguments import Array
from fplab.model import confinement
from fplab.model.coefficients import Coefficients, stacked
from fplab.solver.needs import Need, stretches
from fplab.solver.targets import Targets

_DISTANCES = np.geomspace(1e-12, 1e12, 241)
_STEPS = np.array([_DISTANCES, -_DISTANCES])


def _sampled(coefficients: Coefficients, x: Array) -> Array:
    """The entries of b and a at (n, d) points, as (entry, n), and NaN outside the domain."""
    domain, values = coefficients.domain, np.full((3 * coefficients.dim - 1, len(x)), np.nan)
    inside = confinement.within(x, domain) & np.isfinite(x).all(axis=1)
    if inside.any():
        points = confinement.wrapped(x[inside], domain)
        values[:, inside] = coefficients.sampled([*points.T], 0.0, strict=False)
    return values


def _drift(coefficients: Coefficients, x: Array) -> Array:
    return _sampled(coefficients, x)[: coefficients.dim].T


def _newton(coefficients: Coefficients, x: Array) -> Array:
    """The zeros of the drift that Newton's method reaches from the seeds."""
    found, dim = [np.empty((0, x.shape[1]))], x.shape[1]
    size = np.abs(x) + 1e-300
    for _ in range(70):
        b, nudge = _drift(coefficients, x), 1e-7 * np.maximum(np.abs(x), 1e-3 * size)
        slope = np.stack(
            [
                (_drift(coefficients, x + nudge * e) - b) / nudge[:, [k]]
                for k, e in enumerate(np.eye(dim))
            ],
            axis=2,
        )
        fine = np.isfinite(slope).all(axis=(1, 2))
        fine[fine] = np.linalg.det(slope[fine]) != 0
        step = np.linalg.solve(slope[fine], b[fine][:, :, None])[:, :, 0]
        x, size = (
            x[fine] - step,
            np.minimum(size[fine], np.maximum(np.abs(x[fine]), 1e3 * np.abs(step)) + 1e-300),
        )
        done = (np.abs(step) <= 1e-10 * np.abs(x) + 1e-18).all(axis=1)
        found.append(x[done])
        x, size = x[~done], size[~done]
        if not len(x):
            break
    zeros = np.concatenate(found)
    return confinement.wrapped(
        zeros[confinement.within(zeros, coefficients.domain)], coefficients.domain
    )


def _rest_points(coefficients: Coefficients) -> Array:
    """Zeros of the drift, looked for at every scale and then evenly around those found."""
    dim, lines = coefficients.dim, []
    for axis in coefficients.domain:
        if np.isfinite(axis.upper - axis.lower):
            lines.append(np.linspace(axis.lower, axis.upper, 27)[1:-1])
            continue
        origin = next((end for end in (axis.lower, axis.upper) if np.isfinite(end)), 0.0)
        far = _DISTANCES[30 : -30 : 1 if dim == 1 else 13]
        lines.append(origin + np.concatenate([-far, 1.3 * far]))
    zeros = _newton(coefficients, stacked(np.ix_(*lines)).reshape(-1, dim))
    if len(zeros):
        low, high, more = zeros.min(axis=0), zeros.max(axis=0), 400 if dim == 1 else 24
        lines = list(np.linspace(2 * low - high, 2 * high - low, more).T)
        zeros = np.vstack([zeros, _newton(coefficients, stacked(np.ix_(*lines)).reshape(-1, dim))])
        rounded = np.round(
            (zeros - low) / (np.ptp(zeros, axis=0) + 1e-6 * np.abs(zeros).max(axis=0) + 1e-15), 4
        )
        zeros = zeros[np.unique(rounded, axis=0, return_index=True)[1]]
    return zeros


def _rays(coefficients: Coefficients, centre: Array) -> Array:
    """The coefficients along each axis from a point, as (axis, entry, way, distance)."""
    dim = coefficients.dim
    x = centre + _STEPS[None, :, :, None] * np.eye(dim)[:, None, None, :]
    found = _sampled(coefficients, x.reshape(-1, dim))
    return found.reshape(-1, dim, *_STEPS.shape).swapaxes(0, 1)


def _first(counts: Array) -> float:
    """The least distance, either way, at which something holds."""
    return float(np.abs(_STEPS[counts]).min(initial=np.inf))


def _widths(rays: Array) -> Array:
    """Along each axis, how far out the drift, or a change in the noise, begins to count."""
    dim, widths = len(rays), np.full(len(rays), np.nan)
    for k in range(dim):
        b, a = np.abs(rays[k, k]), np.nan_to_num(rays[k, dim + k])
        near, pulled = a[:, 0].max(), b * _DISTANCES > a
        if near > 1e-9 * a[:, _DISTANCES < 1e3].max():
            widths[k] = _first(pulled | (a > 2 * near))
        elif a.any():  # the noise vanishes here
            widths[k] = _first(pulled & (_DISTANCES > 1e-9))
    for k in np.flatnonzero(np.isnan(widths)).tolist():  # no noise, so energies balance
        other = dim - 1 - k
        speed = np.nan_to_num(np.abs(rays[other, k][:, widths[other] == _DISTANCES])).max(initial=0)
        widths[k] = _first(np.abs(rays[k, other] * _STEPS) > speed * widths[other])
    return widths


def _scales(coefficients: Coefficients, centre: Array, targets: Targets) -> tuple[Array, Array]:
    """How far a density around a rest point reaches along each axis, and the cells it needs."""
    dim, rays, sigmas = coefficients.dim, _rays(coefficients, centre), targets.sigmas(1.0)
    lengths = np.array([axis.upper - axis.lower for axis in coefficients.domain])
    widths = np.minimum(_widths(rays), lengths / 4)
    widths = np.where(np.isfinite(widths), widths, 1.0)
    reach, density = 0.75 * sigmas * widths, 1.3 * targets.per_sigma / widths
    for k in range(dim):  # a drift that grows faster than linearly ends the density sooner
        slope = -2 * rays[k, k] / rays[k, dim + k] * np.sign(_STEPS)
        rise = cumulative_trapezoid(slope, _DISTANCES, initial=0)
        over = rise - np.minimum.accumulate(rise, axis=1) > sigmas**2 / 2
        ends = over.argmax(axis=1)
        if (
            over.any(axis=1).all()
            and np.isfinite(rise[[0, 1], ends]).all()
            and _DISTANCES[ends.max()] < reach[k]
        ):
            reach[k] = _DISTANCES[ends.max()]
            density[k] = max(density[k], slope[[0, 1], ends - 1].max() / 1.5)
    return reach, density


def first_needs(coefficients: Coefficients, targets: Targets) -> tuple[list[Need], Array]:
    """Needs that cover every rest point of the drift, and those points."""
    lower, upper = np.array([(axis.lower, axis.upper) for axis in coefficients.domain]).T
    bounded = np.isfinite(upper - lower)
    with np.errstate(all="ignore"):
        centres = _rest_points(coefficients)
        if not len(centres):
            centres = np.where(bounded, (lower + upper) / 2, np.clip(0.0, lower, upper))[None]
        centres = centres[np.unique(np.linspace(0, len(centres) - 1, 40).astype(int))]
        reach, density = np.stack([_scales(coefficients, x, targets) for x in centres], axis=1)
    lower = np.where(bounded, lower, (centres - reach).min(axis=0))
    upper = np.where(bounded, upper, (centres + reach).max(axis=0))
    parts = (centres - reach, lower), (centres + reach, upper), (density, density.min(axis=0) / 3)
    return list(map(stretches, *(np.vstack(part).T for part in parts))), centres


def way_out(coefficients: Coefficients, lower: Array, upper: Array) -> Array | None:
    """A point far outside a box from which the drift carries mass off for good, if there is one."""
    dim, centre, half = coefficients.dim, (lower + upper) / 2, (upper - lower) / 2
    angles = np.linspace(0, 2 * np.pi, 2 if dim == 1 else 128, endpoint=False)
    rays = np.round(np.column_stack([np.cos(angles), np.sin(angles)])[:, :dim], 12)
    bounded = np.array([np.isfinite(axis.upper - axis.lower) for axis in coefficients.domain])
    leaving = np.ones(len(rays), bool)
    for radius in (1e4, 100.0):
        x = centre + rays * half * np.where(bounded, 0.99, radius)
        values = _sampled(coefficients, x)
        with np.errstate(all="ignore"):
            b = values[:dim].T / half * ~bounded
            noise = (values[dim : 2 * dim].T / half**2 * rays**2 * ~bounded).sum(axis=1)
            outward = (b * rays).sum(axis=1) * radius > 10 * noise
        if dim == 2 and not outward.all():
            # Where the drift turns, an outward stretch proves nothing; it must hold its course.
            turning = np.sign(rays[:, 0] * b[:, 1] - rays[:, 1] * b[:, 0])
            outward &= (
                np.roll(outward, 1)
                & np.roll(outward, -1)
                & (np.roll(turning, 1) * np.roll(turning, -1) <= 0)
                & (not bounded.any())
            )
        leaving &= outward
    return x[leaving][0] if leaving.any() else None
