"""The plausible mistakes that serve as controls, each as a solution whose fields are wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.theory.windows import Window
from fplab.model.altered import altered
from fplab.solver.solution import Solution

#: A mistake that changes a term by less than this share of all the terms changes nothing.
_NOTHING = 1e-9


@dataclass(frozen=True)
class Mistake:
    """Factors on the drift, on ∇·a added to it, on the noise and on the score.

    One that leaves them all alone is structural, and is made by the statement itself.
    """

    name: str
    sign: float = 1.0
    pushed: float = 0.0
    louder: float = 1.0
    score: float = 1.0

    @property
    def structural(self) -> bool:
        return self == Mistake(self.name)

    def on(self, truth: Solution) -> Solution:
        """The same densities, with the fields that this mistake gives."""
        if self.structural:
            return truth
        right = truth.sde.coefficients(truth.dim)
        wrong = altered(right, sign=self.sign, pushed=self.pushed, louder=self.louder)
        times = truth.t0, truth.t_min, truth.t1
        found = _Mistaken(
            truth.sde.having(wrong),
            truth.start,
            times,
            truth.tol,
            truth.record,
            None,
            truth.stationary,
        )
        found.factor = self.score
        return found

    def changes(self, window: Window, marginals: bool) -> bool:
        """Whether the SDE has the term that it gets wrong; for `marginals`, that v feels it."""
        truth, t = window.truth, window.time(0.5)
        x, scales = window.points(t), window.scales(t)
        if self.structural:
            return self is not FLOW or bool(truth.sde.noise(x, t).any())
        if self.louder != 1 and not marginals:
            return bool(truth.sde.noise(x, t).any())
        change = np.abs(self.on(truth).velocity(x, t) - truth.velocity(x, t)) / scales.widths
        least = 100 * truth.tol if marginals or self.score != 1 else _NOTHING
        return bool((change > least * scales.pace).any())


class _Mistaken(Solution):
    factor = 1.0

    def score(self, x: Any, t: Any = None) -> Array:
        return self.factor * super().score(x, t)


NONE = Mistake("")
#: The forward equation and v hold half of ∇·a, and the reverse drift all of it.
DROPPED, DROPPED_IN_REVERSE = (Mistake("∇·a dropped", pushed=share) for share in (0.5, 1.0))
HALF = Mistake("½ lost", louder=2**0.5)
SIGN = Mistake("score's sign", score=-1.0)
UNREVERSED = Mistake("time not reversed", sign=-1.0)
SWAPPED, FROZEN = Mistake("times swapped"), Mistake("Jacobian frozen")
FLOW = Mistake("flow for SDE")
