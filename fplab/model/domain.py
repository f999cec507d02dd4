"""Where an SDE lives, and what happens at the ends."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

from fplab.base import arguments
from fplab.base.errors import InputError

OPEN, REFLECTING, ABSORBING, PERIODIC = "open", "reflecting", "absorbing", "periodic"


@dataclass(frozen=True, init=False)
class Interval:
    """One axis of a domain. Ends may be infinite; `walls` is one kind or a (lower, upper) pair.

    >>> Interval(0, 1, walls=("reflecting", "absorbing")).ends
    ('reflecting', 'absorbing')
    """

    lower: float
    upper: float
    walls: tuple[str, str]

    def __init__(self, lower: float = -inf, upper: float = inf, walls: Any = REFLECTING) -> None:
        lower = arguments.number(lower, "lower", finite=False)
        upper = arguments.number(upper, "upper", finite=False)
        if not lower < upper:
            raise InputError(f"Interval({lower:g}, {upper:g}) is empty: lower must be below upper.")
        pair = walls if isinstance(walls, list | tuple) else (walls, walls)
        if len(pair) != 2:
            raise InputError(f"walls = {walls!r} must be one kind, or a (lower, upper) pair.")
        kinds = tuple(arguments.choice(w, "walls", (REFLECTING, ABSORBING, PERIODIC)) for w in pair)
        if PERIODIC in kinds and (kinds[0] != kinds[1] or not isfinite(upper - lower)):
            raise InputError(
                f"Interval({lower:g}, {upper:g}, walls={walls!r}) cannot wrap around: "
                'a periodic axis has two finite ends and walls="periodic".'
            )
        vars(self).update(lower=lower, upper=upper, walls=kinds)

    @property
    def ends(self) -> tuple[str, str]:
        """The kind of each end, which is "open" where it is infinite."""
        return (
            self.walls[0] if isfinite(self.lower) else OPEN,
            self.walls[1] if isfinite(self.upper) else OPEN,
        )

    @property
    def periodic(self) -> bool:
        return self.walls[0] == PERIODIC


def intervals(domain: Any) -> tuple[Interval, ...] | None:
    """A user's `domain` with one Interval for each axis, or None for all of space."""
    if domain is None:
        return None
    axes = list(domain) if isinstance(domain, list | tuple) else [domain]
    if len(axes) not in (1, 2) or not all(a is None or isinstance(a, Interval) for a in axes):
        raise InputError(
            f"domain = {domain!r} must be an fp.Interval(lower, upper), or in 2D a list of two "
            "in which None is the whole line."
        )
    return tuple(axis or Interval() for axis in axes)
