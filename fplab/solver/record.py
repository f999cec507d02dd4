"""All that a solve finds out, in the solver's own time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.solver.history import History


@dataclass(frozen=True, eq=False)
class Record:
    history: History
    shadow: History
    #: The lowest density that is trusted, at some times.
    times: Array
    floors: Array
    l1: float
    singular: bool

    def floor(self, t: Any) -> Any:
        return np.exp(np.interp(t, self.times, np.log(self.floors)))

    def score_error(self) -> float:
        """The worst root mean square of the shadow's miss in the score, over ‖s‖ plus its median."""
        worst = 0.0
        for slab in self.history.slabs[:: len(self.history.slabs) // 100 + 1]:
            for share in (0.02, 0.6):
                t = slab.t0 + share * (slab.t1 - slab.t0)
                frame = self.history.frame(t)
                heavy = np.flatnonzero(frame.values > self.floor(t))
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
