"""A start with a density: sampled at the nodes if smooth, and spread onto them if it jumps."""

from dataclasses import replace
from itertools import product

import numpy as np

from fplab.base import quadrature
from fplab.base.arguments import Array, place
from fplab.base.errors import Unresolved
from fplab.model import confinement
from fplab.model.domain import ABSORBING, OPEN, Interval
from fplab.solver import interpolation
from fplab.solver.mesh import Mesh
from fplab.solver.motion import motion
from fplab.solver.needs import Need, stretches
from fplab.solver.opening import Opening, Setting, images, indoors, wrapped
from fplab.solver.shapes import FIRST_SPREAD, Shape
from fplab.solver.targets import Targets
from fplab.solver.warm_up import duration, no_noise, refuse_too_fine

#: This many more cells are needed along an axis without noise.
_NO_NOISE = 1.17


def from_shape(setting: Setting, shape: Shape) -> Opening:
    # What is cut from the tails counts twice: it is missing there, and the rest is scaled up.
    return replace(_of_shape(setting, shape), error=2 * shape.omitted)


def _of_shape(setting: Setting, shape: Shape) -> Opening:
    coefficients, (t0, t1) = setting.coefficients, setting.span
    domain = coefficients.domain
    centres = indoors(shape.centres, domain, shape.widths)
    if shape.breaks is None or any(map(_breaks_inside, shape.breaks, domain, shape.needs)):
        return _of_rough_shape(setting, shape, centres)
    # Where the start is not zero on an absorbing wall, it jumps there as soon as time begins.
    touched = [
        _absorbed_at(shape, k, interval, setting.targets) for k, interval in enumerate(domain)
    ]
    rough = any(map(len, touched))
    moved = motion(coefficients, centres, t0, t1 - t0)
    spread = FIRST_SPREAD[coefficients.dim - 1]
    change = np.maximum(moved.drifted, moved.diffused / spread) / shape.widths
    length = moved.when(change)
    # The second slab widens the density by the same factor as the first.
    trend = np.clip(0.7 * (moved.when(change / np.sqrt(2 + spread**2)) / length - 1), 0.6, 4)
    length = min(length, duration(setting, centres)[0]) if rough else length
    drifted, diffused = (part.max(axis=0) for part in moved.after(length))
    grown = drifted + 3.5 * spread**0.5 * diffused * (shape.scanned is not None)
    needs = []
    for need, more, width, walls in zip(shape.needs, grown, diffused, touched, strict=True):
        density = need.density * (1 if width else _NO_NOISE)
        need = Need(need.lower - more, need.upper + more, need.edges, density)
        if len(walls) and width:
            fine = np.full(len(walls), 0.7 * setting.targets.per_sigma / width)
            need = need.finer(stretches(walls - 5 * width, walls + 5 * width, fine))
        needs.append(need)

    def on(mesh: Mesh) -> Array:
        shifts = map(images, shape.needs, domain)
        lines = [axis.nodes + each[:, None] for axis, each in zip(mesh.axes, shifts, strict=True)]
        values = np.sum([shape.on_lines(list(image)) for image in product(*lines)], axis=0)
        return values / ((values * (mesh.volumes if rough else mesh.measure)).sum() or 1)

    return Opening(t0, on, list(map(wrapped, needs, domain)), length, rough, rough, trend=trend)


def _absorbed_at(shape: Shape, axis: int, interval: Interval, targets: Targets) -> Array:
    """The absorbing walls of one axis on which the start is not negligible."""
    found = []
    for end, wall, inward in zip(
        interval.ends, (interval.lower, interval.upper), (1, -1), strict=True
    ):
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


def _of_rough_shape(setting: Setting, shape: Shape, centres: Array) -> Opening:
    domain, targets = setting.coefficients.domain, setting.targets
    lower, upper = confinement.bounds(domain)
    boxes = [
        (max(n.lower, a), min(n.upper, b))
        for n, a, b in zip(shape.needs, lower, upper, strict=True)
    ]
    length, moved = duration(setting, centres)
    drifted, widths = moved.after(length)
    if not widths.all():
        raise no_noise(centres, widths)
    needs = []
    for k, (low, high) in enumerate(boxes):
        reach = targets.sigmas(1.0) * widths[:, k].max() + drifted[:, k].max()
        places = np.array(
            shape.breaks[k] + [x for x in (low, high) if x in (lower[k], upper[k])]
            if shape.breaks and len(boxes) == 1
            else []
        )
        starts, stops = (places, places) if len(places) else (np.array([low]), np.array([high]))
        density = np.full(len(starts), targets.per_sigma * 1.1 / widths[:, k].min())
        need = Need(low - reach, high + reach, shape.needs[k].edges, shape.needs[k].density)
        needs.append(
            wrapped(need.finer(stretches(starts - reach, stops + reach, density)), domain[k])
        )
    refuse_too_fine(needs, setting, moved, length, False)

    def spread(mesh: Mesh, every: int) -> Array:
        edges = []
        for k, (axis, (low, high)) in enumerate(zip(mesh.axes, boxes, strict=True)):
            # In 1D the rule is exact for the weights, so the cells may be wider than the warm-up.
            own = axis.nodes[:: 1 if mesh.dim == 1 else 6]
            cuts = [own + shift for shift in images(shape.needs[k], domain[k])]
            cuts += [shape.scanned[k][::every]] if shape.scanned else []
            edges.append(np.unique(np.clip(np.concatenate([*cuts, (low, high)]), low, high)))
        x, terms, error = quadrature.rule(shape.at, edges, 1e-2 * targets.tol * targets.care)
        if error > 0.3 * targets.tol * terms.sum():
            raise Unresolved(
                f"The start cannot be integrated to better than {error / terms.sum():.1g}: "
                f"it is too singular near x = {place(x[terms.argmax()])}. Raise tol, or move "
                "that place to 0."
            )
        heavy = terms > 0
        return interpolation.deposit(
            mesh, confinement.wrapped(x[heavy], domain), terms[heavy] / terms.sum()
        )

    return Opening(
        setting.span[0], lambda m: spread(m, 11), needs, length, True, True, lambda m: spread(m, 13)
    )
