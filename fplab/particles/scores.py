"""The score that a sampler runs on: the grid's, or the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import Diverged
from fplab.model import callables
from fplab.solver.history import Frame
from fplab.solver.score_field import ScoreField
from fplab.solver.solution import Solution

#: The multiple of the lowest trusted density below which `FineScore` keeps to the tables. Lower
#: would reach the density's own noise, and higher would leave more of the ripple.
_HIGH = 100.0
#: In 2D its tables are this much finer. The ripple falls with the fourth power.
_FINER = 3
#: The share by which a continued score is taken to be off. It is exact only for a Gaussian tail.
_OFF = 0.5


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
class FineScore:
    """The same, more finely interpolated wherever the density is high.

    A table's slight ripple moves no particle visibly, but a flow leaves it in the density.
    """

    fields: dict[float, ScoreField]

    @cached_property
    def _finer(self) -> dict[float, ScoreField]:
        def refined(table: ScoreField) -> ScoreField:
            mesh = table.frame.mesh.refined(_FINER)
            values = table.frame.on_lines([axis.nodes for axis in mesh.axes])
            return ScoreField(Frame(mesh, values), table.floor)

        return {t: refined(table) for t, table in self.fields.items()}

    def __call__(self, y: Array, t: float) -> Array:
        table = self.fields[t]
        s, found = table(y)[0], table.frame.evaluate(np.ascontiguousarray(y.T)).T
        high = np.flatnonzero((found[0] > 2 * table.floor) & ~np.isnan(found[1]))
        p = found[0, high]
        # The solver's own gradient is mended at walls, but has tiny jumps, which a 2D lattice
        # would try to resolve. The weight is smooth in p for the same reason.
        fine = found[1:, high] / p if len(y) == 1 else self._finer[t](y.take(high, axis=1))[0]
        weight = 1 / (1 + (_HIGH * table.floor / p) ** 2)
        for row, better in zip(s, fine, strict=True):
            row[high] += weight * (better - row[high])
        return s


def rougher(truth: Solution, sign: int = -1) -> Callable[[Array, float], Array]:
    """A user's kind of score that is worse than the grid's, to show what the grid's errors do.

    It is the shadow's, and is weakened where the grid's is only continued from the trusted region,
    or strengthened if `sign` is 1.
    """
    table_at = lru_cache(maxsize=4096 if truth.dim == 1 else 4)(truth.shadow.score_field)

    def score(x: Array, t: float) -> Array:
        table = table_at(t)
        height = table.frame.evaluate(np.ascontiguousarray(x))[:, 0].clip(0) / table.floor
        return (table(x.T)[0] * (1 + sign * _OFF / (1 + height))).T

    return score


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
