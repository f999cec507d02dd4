"""What the density tells a backward march: where to put its meshes, and where u must be right."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import correlate1d

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.domain import OPEN
from fplab.solver import interpolation, series
from fplab.solver.axis import Axis
from fplab.solver.history import Slab
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need, stretches
from fplab.solver.planning import wanted
from fplab.solver.solution import Solution
from fplab.solver.stencils import ORDER, REACH, SAWTOOTH
from fplab.solver.targets import Targets
from fplab.solver.window import Window

#: Cells beyond the density's box. u is wrong at an open end, by half as much in each cell inward.
_MARGIN = 12.0
#: The fewest cells, as a share of the density's. With fewer, its modes would fall between them.
_COARSER = 0.75
#: u is held to the full accuracy down to this share of the bulk's density, and ever less below.
_BULK = 1e-3
#: The local error of u in space and in time, as a share of tol.
_SPACE, _TIME = 0.05, 0.1
#: The box ends where u is below this share of tol, and has some cells to spare beyond that.
_NEGLIGIBLE, _SPARE = 3e-3, 4
#: Cells are strained where u has this share of the error that is allowed.
_STRAINED = 1e-3
#: How far out a Gaussian stays above that.
_SIGMAS = 7.0
#: The most by which a slab's length is taken to multiply the error that drift makes in one cell.
_MOST_PILED = 400.0


class Moves(NamedTuple):
    """Rates halfway through a slab, times its length, as (axis, rows, columns)."""

    drift: Array
    variance: Array
    damping: Array


class Shown(NamedTuple):
    """How one axis held u in a slab."""

    axis: Axis
    #: For each frame and cell, the local error over what is allowed.
    rough: Array
    #: For each frame, the first and last cell in which u matters.
    held: Array
    #: How far drift carries the roughest part of u, and any part; and the variance that noise adds.
    way: float
    reach: float
    variance: float

    def again(self, warm: bool) -> Need:
        """The need of another try. A warm-up hides the way that its roughest part has come."""
        n, first, last = self.axis.n, self.held[:, 0].min(), self.held[:, 1].max()
        more = [0.6 * n if room < _SPARE else 2 * _SPARE for room in (first, n - 1 - last)]
        box = self._box(first - more[0], last + more[1])
        return self._need(self.rough.max(axis=0), self.way * warm, 1.05, *box)

    def onward(self, stretch: float) -> Need:
        """The need of a slab that is `stretch` times as long."""
        first, last = self.held[-1]
        lower, upper = self._box(first - 2 * _SPARE, last + 2 * _SPARE)
        half = np.ptp(self.axis.nodes[[first, last]]) / 2
        more = np.hypot(half, _SIGMAS * np.sqrt(self.variance * stretch)) - half
        more += 1.5 * self.reach * stretch
        return self._need(self.rough[-1], self.way * stretch, 1.0, lower - more, upper + more)

    def _box(self, first: float, last: float) -> tuple[float, float]:
        """From cells to places. Where u reaches a wall, its cells say nothing about distances."""
        axis = self.axis
        lower, upper = axis.position(np.array([first, last], float)).tolist()
        return (
            -np.inf if first < 0 and axis.ends[0] != OPEN else lower,
            np.inf if last >= axis.n - 1 and axis.ends[1] != OPEN else upper,
        )

    def _need(self, rough: Array, way: float, safety: float, lower: float, upper: float) -> Need:
        faces, density = self.axis.faces, wanted(self.axis, rough, ORDER, ORDER, safety)
        # Fine cells that u does not strain are the density's or a pin's, and do not move with it.
        ways = way * (rough > _STRAINED)
        need = stretches(faces[:-1] - ways, faces[1:] + ways, density)
        return Need(lower, upper, need.edges, need.density)


@dataclass(frozen=True)
class Guide:
    truth: Solution
    #: ∫ p |u| at the latest time.
    size: float
    targets: Targets

    def end(self, now: float, length: float, last: float) -> float:
        """Where a slab of about this length ends, in the march's time: it meets at most two of the
        density's meshes, and follows a travelling one no further than its own width."""
        for axis in self.truth.record.history.slab(np.nextafter(-now, -np.inf)).mesh.axes:
            if axis.speed:
                length = min(length, (axis.upper - axis.lower) / abs(axis.speed))
        ahead = -self.truth.cuts[::-1]
        end = min([now + length, *ahead[ahead > now][1:2]])
        return last if end + 0.1 * (end - now) > last else float(end)

    def needs(self, early: float, late: float) -> list[Need]:
        """The box and the cells of the density between two times."""
        cuts = self.truth.cuts
        times = [early, late, *cuts[(early < cuts) & (cuts < late)]]
        inside = np.clip(np.add.outer(times, np.array([-1e-6, 1e-6]) * (late - early)), early, late)
        inside = self._solved(inside)
        meshes = dict.fromkeys(self.truth.frame(t).mesh for t in inside.ravel().tolist())
        found = []
        for k in range(self.truth.dim):
            each = [_widened(mesh.axes[k]) for mesh in meshes]
            lower, upper = min(n.lower for n in each), max(n.upper for n in each)
            need = reduce(Need.finer, each)
            found.append(Need(lower, upper, need.edges, need.density))
        return found

    def _solved(self, s: Any) -> Any:
        """Before t_min, the density then stands in."""
        return s if self.truth.stationary else np.maximum(s, self.truth.t_min)

    def _weights(self, mesh: Mesh, u: Array, s: float) -> tuple[Array, Array, float]:
        """What makes an error of u relative at each node; the density; and u's size in the bulk."""
        frame = self.truth.frame(s := self._solved(s))
        p = frame.on_lines([axis.nodes for axis in mesh.axes])
        levelled, (level, _, mass, _) = mesh.levelled(p), mesh.levels(p[None])[:, 0]
        masses = p * mesh.volumes
        # A heavy tail is low, but its cells are wide enough to hold mass that matters.
        share = np.clip(np.maximum(levelled / level, masses / masses.max()), 0, 1)
        share *= ~mesh.in_core & (levelled > self.truth.floor(s))
        bulk, least = np.minimum(np.sqrt(share / _BULK), 1), self.size / mass
        scale, heavy = (max((w * np.abs(u)).max(), least) for w in (bulk, share))
        return np.maximum(bulk / scale, share / heavy), np.maximum(p, 0), scale

    def floor(self, mesh: Mesh, u: Array, s: float) -> Array:
        """For the time stepper: ten times what it may get wrong, over `Targets.tail`."""
        weights = self._weights(mesh, u, s)[0]
        scale = 1 / np.maximum(weights, 1e-4 * weights.max())
        return np.asarray(0.3 * self.targets.bulk / self.targets.tail * scale)

    def judge(
        self, mesh: Mesh, moves: Moves, window: Window, frames: Array, warm: bool
    ) -> tuple[list[Shown], float]:
        """How each axis fared, and the error in time over what is allowed.

        Of a warm-up, only the end counts.
        """
        if not np.isfinite(frames[-1]).all():
            raise Unresolved(f"The backward equation overflowed at s = {-window.t0:.6g}.")
        shares = np.array([1.0] if warm else [0.0, 0.5, 1.0])
        seen = frames[-1:] if warm else series.combine(series.thirds(len(frames)), frames)
        times = -(window.t0 + shares * window.length)
        weights = np.array([self._weights(mesh, u, s)[0] for u, s in zip(seen, times, strict=True)])
        weights /= self.targets.tol * self.targets.care
        last = np.abs(series.combine(series.nodes(len(frames))[1][-2:], frames))
        haste = 0.0 if warm else float(((last[1] + last[0] / 4) * weights).max()) / _TIME
        sizes = np.abs(frames[[0, -1]] if warm else seen)
        # Where the density has no say, u must not be so large that it would matter if it had.
        matters = sizes * weights.max(axis=(1, 2), keepdims=True) >= _NEGLIGIBLE
        matters |= sizes == sizes.max(axis=(1, 2), keepdims=True)
        padded, pad, shown = mesh.padded(seen), REACH * (mesh.dim - 1), []
        for k, axis in enumerate(mesh.axes):
            side = k + 2 - mesh.dim
            saw = correlate1d(padded, np.r_[SAWTOOTH[:0:-1], SAWTOOTH], axis=1 + side)
            saw = saw[:, pad : pad + mesh.shape[0], REACH:-REACH]
            piled = np.minimum(moves.damping[k], _MOST_PILED)
            errors = np.abs(saw) * weights * (0.2 + piled) / _SPACE
            along, drift = matters.any(axis=2 - side), np.abs(moves.drift[k])
            held = np.column_stack(
                [along.argmax(axis=1), axis.n - 1 - along[:, ::-1].argmax(axis=1)]
            )
            way = drift[errors[-1] >= 1e-2 * errors[-1].max()].max()
            reach, variance = (part[matters[-1]].max() for part in (drift, moves.variance[k]))
            shown.append(Shown(axis, errors.max(axis=2 - side), held, way, reach, variance))
        return shown, haste

    def spills(self, shown: list[Shown], whole: list[Need]) -> bool:
        """Whether u reaches an end of its mesh that is not an end of the density's box."""
        for (axis, _, held, *_), need, interval in zip(
            shown, whole, self.truth.domain, strict=True
        ):
            lower, upper = max(need.lower, interval.lower), min(need.upper, interval.upper)
            near, far = axis.position(np.array([-_SPARE, axis.n + _SPARE], float))
            if (held[:, 0].min() < _SPARE and axis.ends[0] == OPEN and near > lower) or (
                held[:, 1].max() >= axis.n - _SPARE and axis.ends[1] == OPEN and far < upper
            ):
                return True
        return False

    def gap(self, ours: Slab, theirs: Slab) -> tuple[float, float]:
        """The worst ∫ p |u − shadow| over ∫ p |u| in a slab, and the size of u in the bulk."""
        shares, mesh = np.array([0.21, 0.6, 1.0]), ours.mesh
        lines, found = [axis.nodes for axis in mesh.axes], []
        others = interpolation.resample(theirs.mesh, theirs.values(shares), lines)
        for share, u, other in zip(shares, ours.values(shares), others, strict=True):
            _, p, scale = self._weights(mesh, u, -(ours.t0 + share * (ours.t1 - ours.t0)))
            masses = p * mesh.volumes
            found.append(((masses * np.abs(u - other)).sum() / self.size, scale))
        miss, scale = np.max(found, axis=0)
        return float(miss), float(scale)


def _widened(axis: Axis) -> Need:
    """The need that an axis meets, without its pins, and with a margin at each open end."""
    density = np.where(axis.metric[0] > 2 * axis.supplied, _COARSER * axis.metric[0], 0)
    cells, length = np.diff(axis.faces), axis.upper - axis.lower
    more = [min(_MARGIN * cells[k], length) * (axis.ends[k] == OPEN) for k in (0, -1)]
    edges = np.r_[axis.lower - more[0], axis.faces[1:-1], axis.upper + more[1]]
    return Need(float(edges[0]), float(edges[-1]), edges, density)


def within(whole: Need, own: Need, periodic: bool) -> Need:
    """u's own need, cut to the density's box and with the density's cells at least."""
    need = whole.finer(own)
    if periodic and (own.lower <= whole.lower or own.upper >= whole.upper):
        return need
    return Need(max(whole.lower, own.lower), min(whole.upper, own.upper), need.edges, need.density)
