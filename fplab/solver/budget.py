"""The limits on one solve. Work is counted and not timed, so a result never depends on the load."""

from dataclasses import dataclass

from fplab.base.errors import Unresolved

#: In nominal seconds of one core of 2020.
MOST_SECONDS = 45.0
MOST_POINTS = 1_200_000
MOST_BYTES = 1.6e9
#: The nominal seconds of one application of the operator, for each point.
PER_POINT = 6e-9


class OverBudget(Unresolved):
    """A limit was reached; `solve` adds what would help."""


@dataclass
class Budget:
    seconds: float = MOST_SECONDS

    def spend(self, seconds: float, t: float) -> None:
        self.seconds -= seconds
        if not self.seconds >= 0:
            raise OverBudget(
                f"The work limit (about {MOST_SECONDS:.0f} s) ran out at t = {t:.6g}: the density "
                "changes too often, or on too fine a scale, for this tolerance."
            )
