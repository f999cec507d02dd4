"""How a solve begins: the start on any mesh, what it needs of the first, and for how long.

A smooth start is sampled at the nodes. A rough one is spread onto them with its moments kept, and
becomes a density in a first slab, the warm-up, in which it diffuses over a few cells.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array, place
from fplab.base.errors import InputError, Unresolved
from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, OPEN, Interval
from fplab.model.starts import Gaussian, Mixture, Samples, Start
from fplab.solver import interpolation, shapes
from fplab.solver.budget import MOST_POINTS, Budget, OverBudget
from fplab.solver.history import Frame
from fplab.solver.mesh import Mesh
from fplab.solver.motion import Motion, linearised, motion
from fplab.solver.needs import Need, fit, stretches
from fplab.solver.shapes import Shape
from fplab.solver.stepping import Stepper
from fplab.solver.targets import Targets
from fplab.solver.window import steady

#: A warm-up starts from ripples down to the cell, so it needs this much more than a smooth density.
_FINER = 1.25
#: And this much more is needed along an axis without noise.
_NO_NOISE = 1.17
#: Up to this many blurred points are summed one by one.
_FEW_POINTS = 64
#: The grid that a refusal's advice aims at.
_COMFORTABLE = 250_000


@dataclass(frozen=True)
class Opening:
    time: float
    on: Callable[[Mesh], Array]
    needs: list[Need]
    length: float
    #: Whether the first slab is a warm-up.
    rough: bool = False
    #: Whether the solution holds only from t_min on.
    singular: bool = False
    #: The start as the shadow takes it, if that has an error of its own to expose.
    shadow: Callable[[Mesh], Array] | None = None
    #: An error in L1 that both share.
    error: float = 0.0


@dataclass(frozen=True)
class _Setting:
    coefficients: Coefficients
    span: tuple[float, float]
    t_min: float
    targets: Targets


def opening(
    coefficients: Coefficients, start: Start, span: tuple[float, float], t_min: float, targets: Targets
) -> Opening:
    confinement.check(start, coefficients.domain)
    setting = _Setting(coefficients, span, t_min, targets)
    if isinstance(start, Mixture):
        return _of_shape(setting, shapes.of_mixture(start, targets))
    if not isinstance(start, Samples):
        return _of_shape(setting, shapes.of_density(start, targets))
    if not start.bandwidth:
        return _of_points(setting, start.points)
    if len(start.points) <= _FEW_POINTS:
        blurred = Mixture(np.ones(len(start.points)), start.points, stds=start.bandwidth)
        return _of_shape(setting, shapes.of_mixture(blurred, targets))
    ours, theirs = (_of_shape(setting, _blurred(start, targets, f)) for f in (_FINER, _FINER * 0.9))
    return replace(ours, shadow=theirs.shadow or theirs.on)


def _of_shape(setting: _Setting, shape: Shape) -> Opening:
    coefficients, (t0, t1) = setting.coefficients, setting.span
    domain = coefficients.domain
    centres = _indoors(shape.centres, domain, shape.widths)
    if shape.breaks is None or any(map(_breaks_inside, shape.breaks, domain, shape.needs)):
        return _of_rough_shape(setting, shape, centres)
    # Where the start is not zero on an absorbing wall, it jumps there as soon as time begins.
    touched = [_absorbed_at(shape, k, interval, setting.targets) for k, interval in enumerate(domain)]
    rough = any(map(len, touched))
    moved = motion(coefficients, centres, t0, t1 - t0)
    length = moved.when(np.maximum(moved.drifted, moved.diffused / 0.9) / shape.widths)
    length = min(length, _warm_up(setting, centres)[0]) if rough else length
    drifted, diffused = (part.max(axis=0) for part in moved.after(length))
    grown = drifted + 3.3 * diffused * (shape.scanned is not None)
    needs = []
    for need, more, width, walls in zip(shape.needs, grown, diffused, touched, strict=True):
        density = need.density * (1 if width else _NO_NOISE)
        need = Need(need.lower - more, need.upper + more, need.edges, density)
        if len(walls) and width:
            fine = np.full(len(walls), 0.7 * setting.targets.per_sigma / width)
            need = need.finer(stretches(walls - 5 * width, walls + 5 * width, fine))
        needs.append(need)

    def on(mesh: Mesh) -> Array:
        shifts = map(_images, shape.needs, domain)
        lines = [axis.nodes + each[:, None] for axis, each in zip(mesh.axes, shifts, strict=True)]
        values = sum(shape.on_lines(list(image)) for image in product(*lines))
        return values / ((values * (mesh.volumes if rough else mesh.measure)).sum() or 1)

    return Opening(t0, on, list(map(_wrapped, needs, domain)), length, rough, rough)


def _indoors(x: Array, domain: tuple[Interval, ...], widths: Array) -> Array:
    """Points at which the coefficients are defined, next to the given ones."""
    lower, upper = confinement.bounds(domain)
    margin = np.minimum(widths, (upper - lower) / 4)
    return confinement.wrapped(np.clip(x, lower + margin, upper - margin), domain)


def _absorbed_at(shape: Shape, axis: int, interval: Interval, targets: Targets) -> Array:
    """The absorbing walls of one axis on which the start is not negligible."""
    found = []
    for end, wall, inward in zip(interval.ends, (interval.lower, interval.upper), (1, -1), strict=True):
        if end == ABSORBING:
            lines = [np.linspace(need.lower, need.upper, 257) for need in shape.needs]
            lines[axis] = np.array([np.nextafter(wall, inward * np.inf)])
            least = 30 * targets.depth * targets.edge * shape.at(shape.centres).max()
            found += [wall] * bool(shape.on_lines(lines).max() > least)
    return np.array(found)


def _breaks_inside(breaks: list[float], interval: Interval, need: Need) -> bool:
    if interval.periodic or interval.ends == (OPEN, OPEN):
        return bool(breaks)
    hair = 1e-9 * (need.upper - need.lower)
    inner = [x for x in breaks if interval.lower + hair < x < interval.upper - hair]
    # One break at a wall is the end of the box, and a second is a singularity there.
    return bool(inner) or len({round(x / hair / 1e3) for x in breaks}) < len(breaks)


def _images(need: Need, interval: Interval) -> Array:
    """The shifts by which the start overlaps a periodic axis."""
    if not interval.periodic:
        return np.zeros(1)
    period = interval.upper - interval.lower
    first, last = ((end - interval.lower) // period for end in (need.lower, need.upper))
    if last - first > 1000:
        raise InputError(f"The start spans {last - first:.0f} periods. Use fp.Uniform on one of them.")
    return period * np.arange(first, last + 1)


def _wrapped(need: Need, interval: Interval) -> Need:
    shifts = _images(need, interval)
    if len(shifts) == 1:
        return Need(need.lower - shifts[0], need.upper - shifts[0], need.edges - shifts[0], need.density)
    found = Need(interval.lower, interval.upper, need.edges - shifts[0], need.density)
    for shift in shifts[1:]:
        found = found.finer(replace(need, edges=need.edges - shift))
    return found


def _warm_up(setting: _Setting, x: Array) -> tuple[float, Motion]:
    """The length of the warm-up: up to t_min, but only while the noise outruns the drift."""
    coefficients, t0 = setting.coefficients, setting.span[0]
    if setting.t_min <= t0:
        raise InputError(f"t_min = {setting.t_min:g} must come after t0, as the start is singular.")
    here = motion(coefficients, x, t0, setting.span[1] - t0)
    length = setting.t_min - t0
    for _ in range(30):
        width = here.after(length)[1]
        around = [_indoors(x + k * width, coefficients.domain, width) for k in (-4, 0, 4)]
        drifted, diffused = motion(coefficients, np.vstack(around), t0, length).after(length)
        diffused = diffused.reshape(3, *x.shape)
        if not diffused.all() or ((drifted <= 3 * diffused.reshape(drifted.shape)).all() and (diffused.max(axis=0) <= 2 * diffused[1]).all()):
            break
        length /= 4
    return length, here


def _no_noise(x: Array, widths: Array) -> Unresolved:
    point = x[np.flatnonzero(~(widths > 0).all(axis=1))[0]]
    return Unresolved(
        f"The start is singular, and at x = {place(point)} no noise acts along one direction to "
        "smooth it. Use a start with a smooth density, such as fp.Gaussian or fp.Samples with a "
        "bandwidth."
    )


def _too_fine(needs: list[Need], setting: _Setting, moved: Motion, length: float, blur: bool) -> None:
    """Refuse a warm-up that no mesh can hold, and say which t_min would do."""
    size = np.prod([float(fit(need, (OPEN, OPEN)).n) for need in needs])
    if size <= MOST_POINTS:
        return
    width = moved.after(length)[1].min(axis=0)
    wider = 1.3 * width * (size / _COMFORTABLE) ** (1 / len(needs))
    later = setting.span[0] + moved.when((moved.diffused.min(axis=1) / wider).min(axis=1))
    fixes = [f"t_min={_rounded_up(later):g}"] * bool(later < 0.5 * setting.span[1] + 0.5 * setting.span[0])
    fixes += [f"bandwidth={_rounded_up(wider.max()):g}"] * blur
    raise Unresolved(
        f"The start has diffused by only {width.min():.2g} at t = {setting.span[0] + length:.3g}, "
        f"which needs a grid of {size:,.0f} points, and the limit is {MOST_POINTS:,}. "
        f"Use {' or '.join(fixes) or 'a smoother start'}."
    )


def _rounded_up(value: float) -> float:
    unit = 10.0 ** (np.floor(np.log10(abs(value))) - 1)
    return float(f"{np.ceil(value / unit) * unit:.3g}")


def _of_rough_shape(setting: _Setting, shape: Shape, centres: Array) -> Opening:
    domain, targets = setting.coefficients.domain, setting.targets
    lower, upper = confinement.bounds(domain)
    boxes = [(max(n.lower, a), min(n.upper, b)) for n, a, b in zip(shape.needs, lower, upper, strict=True)]
    length, moved = _warm_up(setting, centres)
    drifted, widths = moved.after(length)
    if not widths.all():
        raise _no_noise(centres, widths)
    needs = []
    for k, (low, high) in enumerate(boxes):
        reach = targets.sigmas(1.0) * widths[:, k].max() + drifted[:, k].max()
        places = np.array(shape.breaks[k] + [x for x in (low, high) if x in (lower[k], upper[k])] if shape.breaks and len(boxes) == 1 else [])
        starts, stops = (places, places) if len(places) else (np.array([low]), np.array([high]))
        density = np.full(len(starts), targets.per_sigma * 1.1 / widths[:, k].min())
        need = Need(low - reach, high + reach, shape.needs[k].edges, shape.needs[k].density)
        needs.append(_wrapped(need.finer(stretches(starts - reach, stops + reach, density)), domain[k]))
    _too_fine(needs, setting, moved, length, False)

    def spread(mesh: Mesh, every: int) -> Array:
        edges = []
        for k, (axis, (low, high)) in enumerate(zip(mesh.axes, boxes, strict=True)):
            # In 1D the rule is exact for the weights, so the cells may be wider than the warm-up.
            own = axis.nodes[:: 1 if mesh.dim == 1 else 6]
            cuts = [own + shift for shift in _images(shape.needs[k], domain[k])]
            cuts += [shape.scanned[k][::every]] if shape.scanned else []
            edges.append(np.unique(np.clip(np.concatenate([*cuts, (low, high)]), low, high)))
        x, terms, error = quadrature.rule(shape.at, edges, 1e-2 * targets.tol * targets.care)
        if error > 0.3 * targets.tol * terms.sum():
            raise Unresolved(
                f"The start cannot be integrated to better than {error / terms.sum():.1g}, as it is "
                f"too singular near x = {place(x[terms.argmax()])}. Raise tol, or move that place to 0."
            )
        heavy = terms > 0
        return interpolation.deposit(mesh, confinement.wrapped(x[heavy], domain), terms[heavy] / terms.sum())

    return Opening(setting.span[0], lambda m: spread(m, 11), needs, length, True, True, lambda m: spread(m, 13))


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


def _around(x: Array, groups: list[tuple[Array, Array]], reach: Array, density: Array) -> list[Need]:
    """The needs of the groups, given a reach and a density at the first and last point of each."""
    needs, begin = [], 0
    for k, (firsts, lasts) in enumerate(groups):
        mine = slice(begin, begin := begin + 2 * len(firsts))
        far, fine = (part[mine, k].reshape(2, -1).max(axis=0) for part in (reach, density))
        needs.append(stretches(x[firsts, k] - far, x[lasts, k] + far, fine))
    return needs


def _of_points(setting: _Setting, x: Array) -> Opening:
    coefficients, targets = setting.coefficients, setting.targets
    domain = coefficients.domain
    x = confinement.wrapped(x[confinement.within(x, domain)], domain)
    for k, interval in enumerate(domain):
        for end, wall in zip(interval.ends, (interval.lower, interval.upper), strict=True):
            if end == ABSORBING and (x[:, k] == wall).all():
                raise InputError(f"The start lies on the absorbing wall at {wall:g}, and is gone at once. Move it inside.")
    groups = _groups(x)
    probes = _off_walls(setting, x[np.concatenate([rows for pair in groups for rows in pair])])
    if len(x) == 1 and coefficients.dim == 2 and (found := _of_degenerate_point(setting, probes[0])):
        return found
    length, moved = _warm_up(setting, probes)
    drifted, widths = moved.after(length)
    if not widths.all():
        raise _no_noise(probes, widths)
    slices = widths * _conditional(coefficients, probes, setting.span[0] + length / 2)[:, None]
    reach = 1.1 * targets.sigmas(1 / len(x)) * widths + drifted
    needs = _around(x, groups, reach, _FINER * targets.per_sigma / np.maximum(slices, 1e-6 * widths))
    needs = list(map(_wrapped, needs, domain))
    _too_fine(needs, setting, moved, length, True)
    masses = np.full(len(x), 1 / len(x))
    return Opening(setting.span[0], lambda mesh: interpolation.deposit(mesh, x, masses), needs, length, True, True)


def _off_walls(setting: _Setting, x: Array) -> Array:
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


def _of_degenerate_point(setting: _Setting, x: Array) -> Opening | None:
    """With noise along one direction only, a point starts as its tangent's Gaussian a little later."""
    coefficients, t0, targets = setting.coefficients, setting.span[0], setting.targets
    whole = setting.t_min - t0
    xx, yy, xy = coefficients.sampled([*x[:, None]], t0 + whole / 2)[2:, 0]
    if xy**2 < (1 - 1e-6) * xx * yy:
        return None
    length = 0.05 * whole
    for _ in range(40):
        mean, cov, bend = linearised(coefficients, x, t0, length)
        if not cov[0, 1] ** 2 < (1 - 1e-4) * cov[0, 0] * cov[1, 1] and bend < 0.1:
            raise _no_noise(x[None], np.zeros((1, 2)))
        # The skew that the tangent leaves out fades as the law widens, until the SDE's own scale.
        if (error := 2 * bend * max(length / whole, bend**2) ** 1.5) < 0.1 * targets.tol * targets.care:
            break
        length /= 3
    later = replace(setting, span=(t0 + length, setting.span[1]))
    found = _of_shape(later, shapes.of_mixture(Gaussian(mean, cov=cov), targets))
    return replace(found, singular=True, error=error)


def _blurred(start: Samples, targets: Targets, finer: float) -> Shape:
    """Many points with a bandwidth: spread onto a mesh, and then diffused by plain noise."""
    x, width, dim = start.points, start.bandwidth, start.dim
    groups = _groups(x)
    probes = x[np.concatenate([rows for pair in groups for rows in pair])]
    each = np.ones_like(probes)
    needs = _around(x, groups, 1.4 * targets.sigmas(1 / len(x)) * width * each, targets.per_sigma / width * each)
    mesh = Mesh(tuple(fit(replace(n, density=finer * n.density), (OPEN, OPEN)) for n in needs))
    if mesh.size > MOST_POINTS:
        wider = 1.3 * width * (mesh.size / _COMFORTABLE) ** (1 / dim)
        raise OverBudget(
            f"bandwidth = {width:g} needs a grid of {mesh.size:,} points, and the limit is "
            f"{MOST_POINTS:,}. Use bandwidth={_rounded_up(wider):g}."
        )
    noise = np.zeros((3 * dim - 1, 1, *mesh.shape))
    noise[dim : 2 * dim] = 1
    p = interpolation.deposit(mesh, x, np.full(len(x), 1 / len(x)))
    frame = Frame(mesh, Stepper(targets, Budget()).evolve(mesh, steady(0, width**2), noise, p, 12, True).frames[-1])
    return Shape(
        frame.on_lines, lambda z: np.maximum(frame.evaluate(z)[:, 0], 0), needs, probes[::8], width * each[::8], [[]] * dim
    )
