"""All that a solve finds out, in the solver's own time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.solver.history import History
from fplab.solver.shadow import Gap


@dataclass(frozen=True, eq=False)
class Record:
    history: History
    shadow: History
    #: The lowest density that is trusted, at some times.
    times: Array
    floors: Array
    l1: float
    singular: bool

    @cached_property
    def _log_floors(self) -> Array:
        return np.log(self.floors)

    def floor(self, t: Any) -> Any:
        return np.exp(np.interp(t, self.times, self._log_floors))

    @property
    def unseen(self) -> float:
        """About how much mass may have crossed the open ends of the meshes."""
        masses = (self.floor(slab.t1) * slab.mesh.typical_volume for slab in self.history.slabs)
        return 0.1 * float(max(masses))

    def flux(self, times: Array, wall: int, tol: float) -> tuple[Array, Array, Array]:
        """Through one wall at each time: the flux, the doubt in it, and the doubt allowed."""
        ours, theirs = (
            np.array([history.slab(t).flux(np.array([t]))[0, wall] for t in times])
            for history in (self.history, self.shadow)
        )
        # A mesh that has only just met the wall lacks the mass that it cut off before.
        slabs = [self.history.slab(t) for t in times]
        lengths = np.array([slab.t1 - slab.t0 for slab in slabs])
        cells = np.array([slab.mesh.typical_volume for slab in slabs])
        unseen = 0.1 * self.floor(times) * cells / lengths
        return ours, np.abs(ours - theirs) + unseen, max(1e-3, 10 * tol) * ours

    def score_error(self) -> float:
        """The worst rms of the shadow's miss in the score, over ‖s‖ plus its median."""
        worst = 0.0
        living = [slab for slab in self.history.slabs if slab.terms.any()]
        for slab in living[:: len(self.history.slabs) // 100 + 1]:
            for share in (0.02, 0.6):
                t = slab.t0 + share * (slab.t1 - slab.t0)
                frame = self.history.frame(t)
                heavy = np.flatnonzero((frame.values > self.floor(t)) & ~frame.mesh.in_core)
                chosen = heavy[:: len(heavy) // 2000 + 1]
                if not len(chosen):
                    return np.inf
                index = np.unravel_index(chosen, frame.mesh.shape)[-frame.mesh.dim :]
                x = np.column_stack(
                    [a.nodes[i] for a, i in zip(frame.mesh.axes, index, strict=True)]
                )
                weights = (frame.values * frame.mesh.volumes).ravel()[chosen]
                ours, theirs = frame.evaluate(x), self.shadow.frame(t).evaluate(x)
                s = ours[:, 1:] / ours[:, :1]
                miss = np.linalg.norm(theirs[:, 1:] - s * theirs[:, :1], axis=1) / ours[:, 0]
                size = np.linalg.norm(s, axis=1)
                median = np.quantile(size, 0.5, weights=weights, method="inverted_cdf")
                # A flat density has no score, so the box sets the least scale.
                least = 1 / max(axis.upper - axis.lower for axis in frame.mesh.axes)
                relative = miss / (size + max(median, least))
                worst = max(worst, np.average(relative**2, weights=weights) ** 0.5)
        return float(worst)


def floors(gaps: list[Gap], depth: float) -> tuple[Array, bool]:
    """The lowest trusted density at each time compared, and whether all are within `depth`."""
    # The worst dispute of a slab stands for the times between those that were compared.
    lowest = np.concatenate([max(gap.disputed, 0.5 * depth) * gap.level for gap in gaps])
    return lowest, all(gap.disputed <= depth for gap in gaps)
