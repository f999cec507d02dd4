"""Exits over all time: the march goes on past the solved span until the outcome is settled."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.base.threads import plain_blas
from fplab.model.coefficients import Coefficients
from fplab.solver.budget import Budget
from fplab.solver.following import Pair, pairs, resumed
from fplab.solver.history import Frame, Slab
from fplab.solver.layout import Layout
from fplab.solver.march import Job
from fplab.solver.record import Record
from fplab.solver.targets import Targets

#: Each round of the march covers this many times the time that has passed.
_ROUND = 64.0
_MOST_ROUNDS = 12


@dataclass
class Fate:
    """The tallies of the solution and its shadow, carried on as far as questions have needed."""

    coefficients: Coefficients
    record: Record
    t0: float
    targets: Targets
    #: After each slab: the time passed, and the solution's tally.
    _log: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        both = self.record.history, self.record.shadow
        self.tallies = np.array([h.early + sum(slab.tally for slab in h.slabs) for h in both])
        self._slabs = [slab for slab in both[0].slabs if slab.terms.any()]
        self._shadow = both[1].slabs[len(self._slabs) - 1]
        self._note(self._slabs[-1])
        self._onward, self._failure = self._march(), ""

    def _note(self, slab: Slab) -> None:
        self.passed, self.mass = slab.t1 - self.t0, slab.frame(slab.t1).mass
        self._flux = max(float(slab.flux(np.array([slab.t1])).sum()), 1e-300)
        self._log.append(np.append(self.passed, self.tallies[0]))

    def _march(self) -> Iterator[Pair]:
        budget = Budget()
        for _ in range(_MOST_ROUNDS):
            slab, span = self._slabs[-1], (self.t0, self.t0 + _ROUND * self.passed)
            layout = Layout(self.coefficients, self.targets, span[1])
            job = Job(self.coefficients, span, layout, self.targets, budget)
            yield from pairs(job, resumed(job, slab, self._shadow))

    @plain_blas
    def _advance(self, what: str) -> None:
        try:
            pair = next(self._onward, None)
        except Unresolved as error:
            pair, self._failure = None, f" {error}"
        if pair is None:
            raise Unresolved(
                f"The {what} is not settled at t = {self.t0 + self.passed:.3g}, when "
                f"{self.mass:.3g} of the mass is still inside and leaves too slowly to follow."
                f"{self._failure} For a finite time, use 1 - mass(t) and exit_flux."
            )
        self.tallies = self.tallies + pair.tallies
        self._slabs = [s for s in self._slabs if s.t1 - self.t0 > self.passed / 4] + [pair.slab]
        self._shadow = pair.shadow
        self._note(pair.slab)

    def _lately(self, column: int) -> float:
        """What one entry of the tally gained in the last doubling of time."""
        log = np.array(self._log)
        # From the last entry before that time, so that no gain is underrated.
        row = np.searchsorted(log[:, 0], self.passed / 2, "right") - 1
        return float(log[-1, 1 + column] - log[row, 1 + column]) if row >= 0 else np.inf

    def _escaped(self) -> bool:
        """Whether the mass that is left has stopped leaving, and is on its way to infinity."""
        gone, still = (
            self.tallies[0, :-1].sum(),
            self.coefficients.autonomous(self._slabs[-1].mesh.coordinates),
        )
        lately = sum(self._lately(wall) for wall in range(self.tallies.shape[1] - 1))
        if not (still and lately <= 1e-2 * self.targets.tol * gone and lately <= 1e-4 * self.mass):
            return False
        middle = self.t0 + self.passed / 2
        then = next(slab for slab in self._slabs if slab.t1 >= middle).frame(middle)
        moved = _apart(then, self._slabs[-1].frame(self._slabs[-1].t1))
        if moved < 1e-6 and self._flux < 1e-200:
            raise Unresolved(
                f"By t = {self.t0 + self.passed:.3g}, {self.mass:.3g} of the mass has settled "
                "behind a barrier that it crosses too rarely to follow. For a finite time, use "
                "1 - mass(t)."
            )
        return moved > 0.2

    def probability(self, wall: int) -> Array:
        """Of leaving through a wall, by the solution and by its shadow."""
        while True:
            so_far = self.tallies[0, wall]
            allowed = max(min(self.targets.tol, 1e-4 * so_far), 1e-30) * 0.1
            if self.mass < min(allowed, max(self.targets.tol * so_far, 1e-14)) or self._escaped():
                return self.tallies[:, wall]
            self._advance("exit probability")

    def lifetime(self) -> Array:
        """The mean exit time, by the solution and by its shadow."""
        while True:
            if (
                self.mass * max(self.passed, self.mass / self._flux)
                < self.targets.tol * self.tallies[0, -1]
            ):
                return self.tallies[:, -1] + self.mass**2 / self._flux
            # If the mass falls like a power of the time, it has to fall faster than 1/t.
            power = self._flux * self.passed / self.mass
            if self._escaped() or (
                self.mass < 1e-4 and 0.01 < power < 0.99 and self._steady_power(power)
            ):
                return np.full(2, np.inf)
            self._advance("mean exit time")

    def _steady_power(self, power: float) -> bool:
        first = self._slabs[0]
        before = (
            first.flux(np.array([first.t0])).sum()
            * (first.t0 - self.t0)
            / first.frame(first.t0).mass
        )
        return bool(abs(before - power) < 1e-4 and first.t0 - self.t0 < self.passed / 3)


def _apart(one: Frame, other: Frame) -> float:
    """The total variation between two densities, each with mass one."""
    shared = np.minimum(
        one.on_lines([axis.nodes for axis in other.mesh.axes]) / one.mass, other.values / other.mass
    )
    return float(1 - (shared * other.mesh.volumes).sum())
