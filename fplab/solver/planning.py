"""From what the last slab showed to what the next one needs: box, spacing and length."""

from dataclasses import replace

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.model.domain import OPEN
from fplab.solver.axis import Axis
from fplab.solver.inspection import Profile
from fplab.solver.needs import Need

#: A slab is planned to meet each target, and kept if it misses by no more than this factor.
SLACK = 4.0
#: Cells beyond the density's predicted reach. More cost points, and fewer cost rejected slabs.
_SPARE_CELLS = 1.0
#: Margins are wider by this factor where slabs are dearer than points: in 1D, and when factorising.
_SPARE_IF_DEAR = 1.3
#: The extra cells, as a share, for a density that does not get smoother.
_STEADY = 0.05
#: An end moves by at most this many times the axis' length at once.
_MOST_GROWTH = 2.0
#: The cells by which such a tail advanced in the two halves of the time.
_WARMED = (11.0, 8.5)


@kernel
def _occupied(filled: Array) -> Array:
    """For each frame, the ξ of the first and last place where the density matters."""
    out = np.empty((len(filled), 2))
    for k in range(len(filled)):
        for side in range(2):
            line = filled[k, ::-1] if side else filled[k, :]
            i = 0
            while i < len(line) - 1 and line[i] < 1:
                i += 1
            edge = float(i)
            if i and line[i - 1] > 0 and line[i] >= 1:
                edge -= np.log(line[i]) / np.log(line[i] / line[i - 1])
            out[k, side] = len(line) - 1 - edge if side else edge
    return out


@kernel
def _wanted(rough: Array, cells: Array, order: float, coarsening: float, safety: float) -> Array:
    """The cells per unit length that would bring the local error to what is allowed."""
    out = np.empty(len(rough))
    for i in range(len(rough)):
        worst = 0.0
        for j in range(max(i - 3, 0), min(i + 4, len(rough))):
            worst = max(worst, rough[j])
        out[i] = (
            cells[i]
            * safety
            * min(max(worst ** (1 / (order if worst > 1 else coarsening)), 0.2), 3.0)
        )
    return out


def wanted(axis: Axis, rough: Array, order: float, coarsening: float, safety: float) -> Array:
    """The same on an axis. What its pins supply anyway is no need, or it would outlive them."""
    density = _wanted(rough, axis.metric[0], float(order), float(coarsening), safety)
    if len(axis.cores):
        density[(density < axis.supplied) | axis.in_core] = 0
    return density


def _growth(first: float, second: float, stretch: float) -> float:
    """How far an edge will advance, from how far it did in the two halves of the last slab."""
    if second <= 0:
        return max(second - first, 0) * min(stretch, 2) ** 2 / 2
    ratio = min(second / first, 2.0) if first > 0 else 2.0
    # Spreading slows ever less, so a slowing is only partly believed.
    ratio = ratio**0.3 if ratio < 1 else ratio ** min(1, 1.5 / stretch)
    halves = 2 * stretch
    return second * (halves if abs(ratio - 1) < 1e-3 else ratio * (ratio**halves - 1) / (ratio - 1))


class Showing:
    """How one axis fared in some frames of a slab: as a rule its start, its middle and its end."""

    def __init__(self, axis: Axis, profile: Profile, order: int, dear: bool) -> None:
        self._spare = _SPARE_IF_DEAR if dear else 1.0
        self.axis, self.order, (self.rough, self.filled, damped, tails) = axis, order, profile
        self._most_trend = 1.4 if damped else 1.12  # without damping, ripples pass for sharpening
        # On a coarser mesh the tails worsen faster than the order says.
        self._coarsening = order * (1.3 if tails else 1.0)
        opened = axis.ends[0] == OPEN, axis.ends[1] == OPEN
        if len(axis.cores):
            self.rough[:, axis.in_core] = 0
        #: For each frame: the roughness, and the density at either end if that is open.
        self.worst, highest = _summary(self.rough, self.filled, opened)
        self.sound = highest <= SLACK

    def _density(self, rough: Array, safety: float) -> Array:
        return wanted(self.axis, rough, self.order, self._coarsening, safety)

    def _box(self, low: float, high: float) -> list[float]:
        """From ξ to x. Far outside a clustered axis its cells are vast, so growth is limited."""
        axis = self.axis
        lower, upper = axis.position(np.array([low, high])).tolist()
        length, most = axis.upper - axis.lower, [_MOST_GROWTH] * 2
        broken = any(axis.lower < place < axis.upper for place in axis.cores[:, 0].tolist())
        for side, cells in enumerate(([3, 9], [-4, -10]) if broken else ()):
            # Beyond a break the map says nothing about the tail, but the tail's own slope does.
            fall = np.ptp(np.log(np.maximum(self.filled[-1, cells], 1e-300)))
            steep = fall * length / np.ptp(axis.nodes[cells])
            most[side] = min(max(25 / max(steep, 1), 0.25), _MOST_GROWTH)
        return [
            max(lower, axis.lower - most[0] * length),
            min(upper, axis.upper + most[1] * length),
        ]

    def again(self, tried: Need) -> Need:
        """The need for another try at the same slab."""
        axis, (roughest, *edges) = self.axis, self.worst.max(axis=0).tolist()
        extra, rough = min(max(6.0, 0.12 * axis.n), 24), self.rough.max(axis=0)
        wider = self._box(-0.5 - extra, axis.n - 0.5 + extra)
        lower = wider[0] if edges[0] > SLACK else axis.lower
        upper = wider[1] if edges[1] > SLACK else axis.upper
        if max(edges) > SLACK:  # a spill sheds ripples, which are no reason to refine
            rough, roughest = self.rough[0], self.worst[0, 0] * (max(self.worst[0, 1:]) <= SLACK)
        if roughest <= 2:
            return replace(tried, lower=lower, upper=upper, met_by=None)
        density = self._density(rough, 1.03)
        return Need(lower, upper, axis.faces, density, axis.speed).finer(tried)

    def onward(self, last: float, length: float, left: float, warmed: bool = False) -> Need:
        """The need of the next slab, from its length, the last one's, and the time left."""
        axis, stretch = self.axis, length / last
        (low0, high0), (low1, high1), (low, high) = _occupied(self.filled).tolist()
        down, up = (low0 - low1, low1 - low), (high1 - high0, high - high1)
        if warmed:  # a warm-up shows only its end, where the tail is that of a Gaussian
            down = up = _WARMED
        speed = self._speed(down, up, last, left)
        if speed != axis.speed:
            slip = (speed - axis.speed) * last / 2 * axis.metric[0, axis.n // 2]
            down, up = (down[0] + slip, down[1] + slip), (up[0] - slip, up[1] - slip)
        low -= _growth(*down, stretch) * self._spare + _SPARE_CELLS * self._spare**2
        high += _growth(*up, stretch) * self._spare + _SPARE_CELLS * self._spare**2
        # A density that sharpened will go on doing so.
        first, before, after = (max(each, 0.02) for each in self.worst[:, 0].tolist())
        sharpening = max(after / before, 1.0) if after > first else 1.0
        trend = min(sharpening ** (min(2 * stretch, 3) / self.order), self._most_trend)
        # Errors pile up in a density that stays as rough as it is.
        density = self._density(self.rough[-1], trend * (1 + _STEADY * min(after / first, 1.0)))
        inside = (low > -1.5 or axis.ends[0] != OPEN) and (
            high < axis.n + 0.5 or axis.ends[1] != OPEN
        )
        serves = inside and after * trend**self.order < 0.7
        lower, upper = self._box(low, high)
        moved = axis.speed * last
        faces = axis.faces + moved if moved else axis.faces
        kept = axis if serves and not (speed or moved) else None
        return Need(lower + moved, upper + moved, faces, density, speed, kept)

    def settling(self, spills: bool, ripples: bool, held: Array) -> Need:
        """The need for another try at a settled density, which has to cover the `held` places.

        While any axis `spills`, roughness is no guide, but `ripples` larger than the spill are.
        """
        axis, (low, high) = self.axis, _occupied(self.filled)[0].tolist()
        density = self._density(self.rough[0], 1.03)
        if spills:
            density = np.minimum(density, axis.metric[0] * (1.3 if ripples else 1.0))
            for side, line in enumerate((density, density[::-1])):
                line[: 8 * (self.worst[0, 1 + side] > SLACK)] = 0
        # The density at the end, and how fast it falls a little way in, say how much is missing.
        logs = np.log(np.maximum(self.filled[0], 1e-300))
        falls = np.maximum([logs[7] - logs[4], logs[-8] - logs[-5]], 1e-3) / 3
        missing = (2 + np.log(np.maximum(self.worst[0, 1:], 1))) / falls
        extra = np.clip(missing, 2, 0.4 * axis.n) / (1 + 2 * ripples)
        low = -0.5 - extra[0] if self.worst[0, 1] > 1 else low - 2
        high = axis.n - 0.5 + extra[1] if self.worst[0, 2] > 1 else high + 2
        lower, upper = self._box(low, high)
        return Need(min(lower, held.min()), max(upper, held.max()), axis.faces, density)

    def _speed(
        self, down: tuple[float, float], up: tuple[float, float], last: float, left: float
    ) -> float:
        """The axis travels while the density drifts much faster than it spreads, and far."""
        axis = self.axis
        if len(axis.cores) or axis.ends != (OPEN, OPEN):
            return 0.0
        per_length = float(axis.metric[0, axis.n // 2])
        shift = (3 * (up[1] - down[1]) - (up[0] - down[0])) / 2
        cells = shift + axis.speed * last * per_length
        spread = abs(sum(up) + sum(down)) / 2
        sets_off = abs(cells) > 3 * spread and abs(cells) * left > 150 * last
        worthwhile = abs(cells) > 2 and (axis.speed or sets_off)
        return cells / last / per_length if worthwhile else 0.0


@kernel
def _summary(rough: Array, filled: Array, opened: tuple[bool, bool]) -> tuple[Array, float]:
    """Also clears the roughness next to an open end, where the zeros beyond it cause some."""
    out, n = np.zeros((len(rough), 3)), rough.shape[1]
    for k in range(len(rough)):
        for side in range(2):
            if opened[side]:
                for i in range(3):
                    rough[k, n - 1 - i if side else i] = 0
                out[k, 1 + side] = filled[k, n - 1 if side else 0]
        for i in range(n):
            out[k, 0] = max(out[k, 0], rough[k, i])
    return out, out.max()
