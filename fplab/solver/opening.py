"""How a solve begins: the start on any mesh, what it needs of the first, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.model.domain import Interval
from fplab.solver.mesh import Mesh
from fplab.solver.needs import Need
from fplab.solver.targets import Targets


@dataclass(frozen=True)
class Opening:
    time: float
    on: Callable[[Mesh], Array]
    needs: list[Need]
    length: float
    #: Whether the first slab is a warm-up.
    rough: bool = False
    #: Whether the solution holds only from t_min on.
    singular: bool = False
    #: The start as the shadow takes it, if that has an error of its own to expose.
    shadow: Callable[[Mesh], Array] | None = None
    #: An error in L1 that both share.
    error: float = 0.0
    #: How much longer than the first slab the second can probably be.
    trend: float = 1.0
    #: The mesh that the density comes from, if this goes on from an earlier march.
    after: Mesh | None = None


@dataclass(frozen=True)
class Setting:
    coefficients: Coefficients
    span: tuple[float, float]
    t_min: float
    targets: Targets


def indoors(x: Array, domain: tuple[Interval, ...], widths: Array) -> Array:
    """Points at which the coefficients are defined, next to the given ones."""
    lower, upper = confinement.bounds(domain)
    margin = np.minimum(widths, (upper - lower) / 4)
    return confinement.wrapped(np.clip(x, lower + margin, upper - margin), domain)


def images(need: Need, interval: Interval) -> Array:
    """The shifts by which the start overlaps a periodic axis."""
    if not interval.periodic:
        return np.zeros(1)
    period = interval.upper - interval.lower
    first, last = ((end - interval.lower) // period for end in (need.lower, need.upper))
    if last - first > 1000:
        raise InputError(
            f"The start spans {last - first:.0f} periods. Use fp.Uniform on one of them."
        )
    return period * np.arange(first, last + 1)


def wrapped(need: Need, interval: Interval) -> Need:
    shifts = images(need, interval)
    if len(shifts) == 1:
        return Need(
            need.lower - shifts[0], need.upper - shifts[0], need.edges - shifts[0], need.density
        )
    found = Need(interval.lower, interval.upper, need.edges - shifts[0], need.density)
    for shift in shifts[1:]:
        found = found.finer(replace(need, edges=need.edges - shift))
    return found
