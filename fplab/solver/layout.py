"""Meshes for one problem: fitted to each slab's needs within the domain, or fixed by the user."""

from dataclasses import replace
from math import prod, ulp

import numpy as np

from fplab.base.arguments import Array, place
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, OPEN, PERIODIC
from fplab.solver import walls
from fplab.solver.axis import JUMP, KINK, PLAIN, Axis
from fplab.solver.budget import MOST_POINTS, OverBudget
from fplab.solver.features import Features
from fplab.solver.inspection import Profile
from fplab.solver.mesh import Mesh
from fplab.solver.needs import FEWEST_CELLS, WORTH_CLUSTERING, Need, Pin, fit, narrowest, sheltered
from fplab.solver.planning import Showing
from fplab.solver.targets import Targets

#: An axis that still serves is replaced only by one with at most this share of its cells.
_WORTH_CHANGING = 0.85
#: The most breaks of the coefficients on one axis that get a cluster each, in 1D and 2D. More
#: than that in 2D lie along a curve, where clusters are no use.
_MOST_PINS = (200, 4)
#: Up to this many equal cells cost less on a periodic axis than clusters, which need a seam.
_EQUAL_ON_RING = (3000, 300)
#: Where every point costs dearly, in a factorisation, clusters need save only this factor.
_GAIN_IF_STIFF = 1.2
#: A singular wall this near, as a share of the extent, is met however fine the cells are there.
_NEAR = 1e-6


class Layout:
    def __init__(
        self, coefficients: Coefficients, targets: Targets, t1: float, fixed: Mesh | None = None
    ) -> None:
        self.coefficients, self.targets, self.t1, self.fixed = coefficients, targets, t1, fixed
        #: Whether every mesh will be factorised, and whether the last one had to be.
        self.factorised = self._stiff = False
        self._features = [Features(coefficients, k, targets.tol) for k in range(coefficients.dim)]

    def mesh(
        self, needs: list[Need], source: Mesh | None, t: float, length: float, rough: bool = False
    ) -> Mesh:
        """The mesh for a slab. It is the `source`, the last slab's, if that will do."""
        if self.fixed:
            return self.fixed
        times = [t + length / 2, t + 0.37 * (self.t1 - t), t + 0.93 * (self.t1 - t)]
        times = times if self.coefficients.may_use_time else times[:1]
        for _ in range(3):
            axes = tuple(self._axis(k, needs, times[0], length, rough) for k in range(len(needs)))
            if source and all(new is old for new, old in zip(axes, source.axes, strict=True)):
                return source
            if prod([axis.n for axis in axes]) > MOST_POINTS:
                sizes, when = " × ".join(f"{a.n:,}" for a in axes), f" at t = {t:.6g}" * bool(t)
                raise OverBudget(
                    f"The density needs a grid of {sizes} points{when}, and the limit is "
                    f"{MOST_POINTS:,}: it is too fine for its extent."
                )
            _refuse_unplaceable(axes, t)
            mesh = Mesh(axes)
            stiff, self._stiff = self._stiff, mesh.stiff
            if (
                not sum(known.look(axes, times) for known in self._features)
                and stiff == self._stiff
            ):
                break
        return Mesh(tuple(map(sheltered, axes, source.axes))) if source and mesh.pinned else mesh

    def _axis(self, k: int, needs: list[Need], t: float, length: float, rough: bool) -> Axis:
        need, known, interval = needs[k], self._features[k], self.coefficients.domain[k]
        kept = need.met_by
        if known.need:
            need = need.finer(known.need)
        if known.breaks or interval.ends != (OPEN, OPEN):
            need = self._anchored(need, k, length)
        pins = [
            Pin(
                b.position,
                max(need.cell(b.position) * self._share(b.jump), narrowest(b.position)),
                JUMP if b.jump else KINK,
                self.targets.strength,
            )
            for b in known.breaks
            if max(need.lower, interval.lower) < b.position < min(need.upper, interval.upper)
        ]
        pins = pins if len(pins) <= _MOST_PINS[len(needs) - 1] else []
        if interval.periodic and not interval.lower < need.lower < need.upper < interval.upper:
            axis = self._ring(replace(need, lower=interval.lower, upper=interval.upper), k, pins)
        else:
            axis = self._between_walls(need, k, needs, pins, t, rough)
        similar = kept and kept.ends == axis.ends and len(kept.cores) == len(axis.cores)
        return kept if kept and similar and axis.n > _WORTH_CHANGING * kept.n else axis

    def _share(self, jump: bool) -> float:
        targets = self.targets
        return targets.jump_share if jump else targets.wall_share(2, False)

    def _anchored(self, need: Need, k: int, length: float) -> Need:
        """An axis may not travel into a wall or a break; it covers that ground instead."""
        interval, way = self.coefficients.domain[k], need.speed * length
        lower, upper = need.lower + min(way, 0), need.upper + max(way, 0)
        clear = interval.lower < lower and upper < interval.upper
        if not way or (
            clear and not any(lower < b.position < upper for b in self._features[k].breaks)
        ):
            return need
        return Need(lower, upper, np.array([lower, upper]), need.density.max(keepdims=True))

    def _ring(self, need: Need, k: int, pins: list[Pin]) -> Axis:
        ends, breaks = (PERIODIC, PERIODIC), self._features[k].breaks
        equal = fit(need, ends, gain=np.inf)
        smooth = not pins and all(b.position != need.lower for b in breaks)
        if smooth and equal.n <= _EQUAL_ON_RING[self.coefficients.dim - 1]:
            return equal
        # The map has a kink at the seam, which a cluster on either side makes harmless.
        width = min(need.cell(need.lower), need.cell(need.upper)) * self._share(True)
        return fit(
            need,
            ends,
            pins + [Pin(x, width, JUMP, self.targets.strength) for x in (need.lower, need.upper)],
        )

    def _between_walls(
        self, need: Need, k: int, needs: list[Need], pins: list[Pin], t: float, rough: bool
    ) -> Axis:
        interval, box, ends = self.coefficients.domain[k], [need.lower, need.upper], [OPEN, OPEN]
        spare: list[Pin] = []
        for side, position in enumerate((interval.lower, interval.upper)):
            gap = (box[side] - position) * (1 - 2 * side)
            if gap > 0.1 * (need.upper - need.lower) or interval.periodic:
                continue
            cell = min(need.cell(position), (interval.upper - interval.lower) / FEWEST_CELLS)
            reach = min(30 * cell, interval.upper - interval.lower)
            wall = walls.examine(self.coefficients, k, side, self._across(needs, 1 - k), t, reach)
            if wall.remote:  # the end stays open, and nears the wall geometrically
                inward = 1 - 2 * side
                known = (need.edges - position) * inward
                gap = gap if gap > 0 else 1e-3 * known[known > 0].min()
                gap = max(gap, narrowest(position), 1e8 * narrowest(0))
                box[side] = position + gap * inward
                pins = [*pins, Pin(position, 1e-8 * gap, PLAIN, self.targets.strength)]
                continue
            if gap > (0 if wall.power is None else max(cell, _NEAR * (need.upper - need.lower))):
                continue
            box[side], ends[side] = position, wall.kind
            pin = wall.pin(cell, self.targets, len(needs))
            # What a rough start loses in its first instants is only counted right in small cells.
            if wall.mirrors and not (rough and wall.kind == ABSORBING):
                spare.append(pin)
            else:
                pins = [*pins, pin]
        if box != [need.lower, need.upper]:
            need = replace(need, lower=box[0], upper=box[1])
        dear = self._stiff or self.factorised
        gain = np.inf if spare else _GAIN_IF_STIFF if dear else WORTH_CLUSTERING
        axis = fit(need, (ends[0], ends[1]), pins, gain)
        if spare and (pins or axis.n > _EQUAL_ON_RING[len(needs) - 1]):  # clusters spoil a mirror
            return fit(need, (ends[0], ends[1]), pins + spare)
        return axis

    def _across(self, needs: list[Need], k: int) -> Array:
        """Some places along axis k that the density may reach; none in 1D."""
        if len(needs) == 1:
            return np.empty(0)
        interval = self.coefficients.domain[k]
        lower, upper = max(needs[k].lower, interval.lower), min(needs[k].upper, interval.upper)
        return lower + (upper - lower) * (np.arange(9) + 0.41) / 9

    def showings(self, mesh: Mesh, profiles: list[Profile]) -> list[Showing]:
        if self.fixed:  # there is nothing to adapt, and so nothing to find fault with
            profiles = [Profile(0 * rough, 0 * filled, *rest) for rough, filled, *rest in profiles]
        order = self.targets.order
        return [
            Showing(axis, profile, order, mesh.dim == 1 or mesh.stiff)
            for axis, profile in zip(mesh.axes, profiles, strict=True)
        ]


def _refuse_unplaceable(axes: tuple[Axis, ...], t: float) -> None:
    for axis in axes:
        if ulp(max(-axis.lower, axis.upper)) * axis.finest <= 0.01:
            continue
        if (cramped := np.spacing(np.abs(axis.nodes)) * axis.metric[0] > 0.01).any():
            raise Unresolved(
                f"At t = {t:.6g} the density near {axis.nodes[cramped][0]:.9g} is narrower than "
                "float64 can place. It may be collapsing to a point; if not, move that place to 0."
            )


def stuck(showings: list[Showing], t: float) -> str:
    where = place([s.axis.nodes[np.argmax(s.rough.max(axis=0))] for s in showings])
    return (
        f"No grid holds the density after t = {t:.6g}; it is roughest near x = {where}. "
        "The SDE may blow up, be singular there, or press mass into a point. End before that "
        "time, keep the domain off that place, or raise tol."
    )
