"""The score that a sampler runs on: the grid's, or the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import Diverged
from fplab.model import callables
from fplab.solver.score_field import ScoreField


@dataclass
class GridScore:
    """The extended score at some times. It counts, so each thread needs its own."""

    fields: dict[float, ScoreField]
    calls: int = 0
    strays: int = 0

    def __call__(self, y: Array, t: float) -> Array:
        s, strays = self.fields[t](y)
        self.calls, self.strays = self.calls + y.shape[1], self.strays + strays
        return s


@dataclass(frozen=True)
class GivenScore:
    function: Callable[..., Any]

    def __call__(self, y: Array, t: float) -> Array:
        s = callables.vectors(self.function, "score", y.T, t)
        if not np.isfinite(s).all():
            row = np.isfinite(s).all(axis=1).argmin()
            raise Diverged(
                f"score gave {arguments.place(s[row])} at x = {arguments.place(y[:, row])}, "
                f"t = {t:g}, and must be finite wherever particles go. If they should not be "
                "there, take more steps; otherwise continue it, as truth.extended_score does."
            )
        return np.ascontiguousarray(s.T)
