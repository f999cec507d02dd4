"""A start made of points, spread onto the nodes with their moments kept."""

from dataclasses import replace

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, OPEN
from fplab.model.starts import Gaussian, Samples
from fplab.solver import interpolation, shapes
from fplab.solver.budget import MOST_POINTS, Budget, OverBudget
from fplab.solver.history import Frame
from fplab.solver.mesh import Mesh
from fplab.solver.motion import linearised, motion
from fplab.solver.needs import Need, fit, stretches
from fplab.solver.opening import Opening, Setting, wrapped
from fplab.solver.shape_opening import from_shape
from fplab.solver.shapes import Shape
from fplab.solver.stepping import Stepper
from fplab.solver.targets import Targets
from fplab.solver.warm_up import COMFORTABLE, FINER, duration, no_noise, refuse_too_fine, rounded_up
from fplab.solver.window import steady


def from_points(setting: Setting, x: Array) -> Opening:
    coefficients, targets = setting.coefficients, setting.targets
    domain = coefficients.domain
    x = confinement.wrapped(x[confinement.within(x, domain)], domain)
    for k, interval in enumerate(domain):
        for end, wall in zip(interval.ends, (interval.lower, interval.upper), strict=True):
            if end == ABSORBING and (x[:, k] == wall).all():
                raise InputError(
                    f"The start lies on the absorbing wall at {wall:g}. Move it inside."
                )
    groups = _groups(x)
    probes = _off_walls(setting, x[np.concatenate([rows for pair in groups for rows in pair])])
    if (
        len(x) == 1
        and coefficients.dim == 2
        and (found := _of_degenerate_point(setting, probes[0]))
    ):
        return found
    length, moved = duration(setting, probes)
    drifted, widths = moved.after(length)
    if not widths.all():
        raise no_noise(probes, widths)
    slices = widths * _conditional(coefficients, probes, setting.span[0] + length / 2)[:, None]
    reach = 1.1 * targets.sigmas(1 / len(x)) * widths + drifted
    needs = _around(x, groups, reach, FINER * targets.per_sigma / np.maximum(slices, 1e-6 * widths))
    needs = list(map(wrapped, needs, domain))
    refuse_too_fine(needs, setting, moved, length, True)
    masses = np.full(len(x), 1 / len(x))
    return Opening(
        setting.span[0],
        lambda mesh: interpolation.deposit(mesh, x, masses),
        needs,
        length,
        True,
        True,
    )


def _groups(x: Array) -> list[tuple[Array, Array]]:
    """For each axis, the rows of the first and last points of runs that have no wide gap."""
    found = []
    for column in x.T:
        order = np.argsort(column)
        gaps = np.diff(column[order])
        widest = np.argpartition(gaps, -48)[-48:] if len(gaps) > 48 else np.arange(len(gaps))
        cuts = np.union1d(widest, np.linspace(0, len(x) - 1, 17).astype(int))
        found.append((order[np.r_[0, cuts[:-1] + 1]], order[cuts]))
    return found


def _around(
    x: Array, groups: list[tuple[Array, Array]], reach: Array, density: Array
) -> list[Need]:
    """The needs of the groups, given a reach and a density at the first and last point of each."""
    needs, begin = [], 0
    for k, (firsts, lasts) in enumerate(groups):
        mine = slice(begin, begin := begin + 2 * len(firsts))
        far, fine = (part[mine, k].reshape(2, -1).max(axis=0) for part in (reach, density))
        needs.append(stretches(x[firsts, k] - far, x[lasts, k] + far, fine))
    return needs


def _off_walls(setting: Setting, x: Array) -> Array:
    """Points on a wall, moved to where they typically are by t_min: the noise may vanish on it."""
    coefficients, t0 = setting.coefficients, setting.span[0]
    lower, upper = confinement.bounds(coefficients.domain)
    inward = (x == lower) * 1.0 - (x == upper)
    offset = 1e-9 * np.abs(x) + 1e-30
    for _ in range(12 * inward.any()):
        moved = motion(coefficients, x + inward * offset, t0, setting.t_min - t0)
        offset = np.sqrt(offset * (moved.drifted[-1] + moved.diffused[-1]))
        offset = np.clip(offset, 1e-9 * np.abs(x) + 1e-30, (upper - lower) / 2)
    return x + inward * offset


def _conditional(coefficients: Coefficients, x: Array, t: float) -> Array:
    """The noise's width along one axis with the other held fixed, over its whole width."""
    if coefficients.dim == 1:
        return np.ones(len(x))
    xx, yy, xy = coefficients.sampled([*x.T], t)[2:]
    return np.sqrt(np.maximum(1 - xy**2 / np.maximum(xx * yy, 1e-300), 0))


def _of_degenerate_point(setting: Setting, x: Array) -> Opening | None:
    """With noise in one direction only, a point starts a little later, as a Gaussian."""
    coefficients, t0, targets = setting.coefficients, setting.span[0], setting.targets
    whole = setting.t_min - t0
    xx, yy, xy = coefficients.sampled([*x[:, None]], t0 + whole / 2)[2:, 0]
    if xy**2 < (1 - 1e-6) * xx * yy:
        return None
    length = 0.05 * whole
    for _ in range(40):
        mean, cov, bend = linearised(coefficients, x, t0, length)
        if not cov[0, 1] ** 2 < (1 - 1e-4) * cov[0, 0] * cov[1, 1] and bend < 0.1:
            raise no_noise(x[None], np.zeros((1, 2)))
        # The skew that the tangent leaves out fades as the law widens, until the SDE's own scale.
        if (
            error := 2 * bend * max(length / whole, bend**2) ** 1.5
        ) < 0.1 * targets.tol * targets.care:
            break
        length /= 3
    later = replace(setting, span=(t0 + length, setting.span[1]))
    found = from_shape(later, shapes.of_mixture(Gaussian(mean, cov=cov), targets))
    return replace(found, singular=True, error=error)


def blurred(start: Samples, targets: Targets, finer: float) -> Shape:
    """Many points with a bandwidth: spread onto a mesh, and then diffused by plain noise."""
    x, width, dim = start.points, start.bandwidth, start.dim
    groups = _groups(x)
    probes = x[np.concatenate([rows for pair in groups for rows in pair])]
    each = np.ones_like(probes)
    needs = _around(
        x, groups, 1.4 * targets.sigmas(1 / len(x)) * width * each, targets.per_sigma / width * each
    )
    mesh = Mesh(tuple(fit(replace(n, density=finer * n.density), (OPEN, OPEN)) for n in needs))
    if mesh.size > MOST_POINTS:
        wider = 1.3 * width * (mesh.size / COMFORTABLE) ** (1 / dim)
        raise OverBudget(
            f"bandwidth = {width:g} needs a grid of {mesh.size:,} points, and the limit is "
            f"{MOST_POINTS:,}. Use bandwidth={rounded_up(wider):g}."
        )
    noise = np.zeros((3 * dim - 1, 1, *mesh.shape))
    noise[dim : 2 * dim] = 1
    p = interpolation.deposit(mesh, x, np.full(len(x), 1 / len(x)))
    frame = Frame(
        mesh,
        Stepper(targets, Budget()).evolve(mesh, steady(0, width**2), noise, p, 12, True).frames[-1],
    )
    return Shape(
        frame.on_lines,
        lambda z: np.maximum(frame.evaluate(z)[:, 0], 0),
        needs,
        probes[::8],
        width * each[::8],
        [[]] * dim,
    )
