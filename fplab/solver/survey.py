"""A close look along one axis at a function that the user gave, for what a mesh could step over.

It yields the spacing that smooth but narrow features need, and the places of jumps and kinks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, kernel, store, zeros
from fplab.solver.differences import along
from fplab.solver.stencils import ORDER, REACH, roughness

_ZOOM = 8
#: A suspected place is looked at from this share of a step away.
_ASIDE = 1e-3
_MOST_VALUES = 8_000_000
_MOST_BREAKS = 200


class Break(NamedTuple):
    position: float
    #: Whether the function itself jumps or is unbounded there, and not only a derivative.
    jump: bool


class TooRough(Exception):
    """The function is noisy, or breaks in more places than can be followed."""


@dataclass
class Survey:
    """`sample(x, lines)` gives the function as (lines, x), for all lines if `lines` is None.
    `allowed(values, lines)` is the error that may be left at each, and `lattice` maps [0, 1]
    smoothly onto the axis."""

    sample: Callable[[Array, Any], Array]
    allowed: Callable[[Array, Any], Array]
    lattice: Callable[[Array], Array]
    #: The share of what is allowed at which an isolated rough place is still followed up.
    keen: float = 1.0
    #: Lower ends, upper ends and cells per unit length.
    stretches: list[tuple[float, float, float]] = field(default_factory=list)
    breaks: list[Break] = field(default_factory=list)
    _spent: int = 0

    def scan(self, u: Array, values: Array | None = None, lines: Any = None) -> None:
        """Look at equally spaced `u`, with ever longer strides."""
        x = self.lattice(u)
        values = self._values(x, lines) if values is None else values
        allowed, seen, stride = self.allowed(values, lines), np.zeros(len(u) + 1, np.intp), 1
        while len(u) // stride > 2 * ORDER:
            excess, worst = _excess(values, allowed, stride, roughness(ORDER))
            # A kink shows as a few rough points among smooth ones, however slight it is.
            sharp = stride == 1 and excess.max() > self.keen
            least = min(max(self.keen, 300 * np.median(excess)), 1.0) if sharp else 1.0
            for run in _runs(np.flatnonzero(excess > least), seen, stride):
                if stride > 1:
                    sides = x[(run - 1) * stride], x[(run + 1) * stride]
                    density = np.minimum(excess[run] ** (1 / ORDER), 2) * 2 / (sides[1] - sides[0])
                    self.stretches += zip(*sides, density, strict=True)
                elif not self._zoom(u, run, excess[run], np.unique(worst[run]), lines):
                    continue
                seen[run[0] * stride + 1 : run[-1] * stride + 2] = 1
            stride *= 2

    def probe(self, places: Array, x: Array, values: Array) -> None:
        """Look at places where something may lie between the points x, which gave `values`."""
        after = np.searchsorted(x, places)
        inside = (after > REACH) & (after < len(x) - REACH - 1)
        if not inside.any():
            return
        after, steps = after[inside], np.diff(x)[after[inside] - 1]
        # Right at such a place, a formula like sin(x)/x is all rounding.
        centres = places[inside] + _ASIDE * steps
        shifted = (centres[:, None] + steps[:, None] * np.arange(-REACH, REACH + 1)).ravel()
        close, weights = np.ascontiguousarray(self.sample(shifted, None), float), roughness(ORDER)
        excess, worst = (
            each[REACH :: ORDER + 1]
            for each in _excess(close, self.allowed(close, None), 1, weights)
        )
        if excess.max() <= 1:
            return
        seen = _excess(values, self.allowed(values, None), 1, weights)[0]
        for k in np.flatnonzero(excess > np.maximum(100 * (seen[after - 1] + seen[after]), 1)):
            self._chase(centres[k], steps[k], worst[k : k + 1], excess[k])

    def _zoom(self, u: Array, run: Array, excess: Array, crossing: Array, lines: Any) -> bool:
        """Look closer at a run of points that the lattice does not resolve. Says if that is all."""
        crossing, known = crossing if lines is None else lines[crossing], len(self.breaks)
        if run[-1] - run[0] <= ORDER + 2:
            centre, near = self.lattice(u[run[excess.argmax()]] + np.array([0, u[1] - u[0]]))
            self._chase(centre, near - centre, crossing, excess.max())
        elif excess.max() > 1:
            low, high = max(run[0] - ORDER, 0), min(run[-1] + ORDER, len(u) - 1)
            self.scan(np.linspace(u[low], u[high], _ZOOM * (high - low)), None, crossing)
        return bool(excess.max() > 1 or len(self.breaks) > known)

    def _values(self, x: Array, lines: Any) -> Array:
        values = np.ascontiguousarray(self.sample(x, lines), float)
        self._spent += values.size + 2000
        if self._spent > _MOST_VALUES or len(self.breaks) > _MOST_BREAKS:
            raise TooRough
        return values

    def _chase(self, centre: float, step: float, lines: Any, first: float) -> None:
        """Close in on a feature narrower than `step`, until it turns out smooth or stays rough."""
        offsets, excess = np.arange(-10 * _ZOOM, 10 * _ZOOM + 1), first
        ends, finest, most = self.lattice(np.array([0.0, 1.0])), 1e-13 * step, first
        while step > max(finest, 8 * _ZOOM * np.spacing(abs(centre))):
            step /= _ZOOM
            x = centre + step * offsets
            x = x[(x > ends[0]) & (x < ends[1])]
            close = self._values(x, lines)
            found, _ = _excess(close, self.allowed(close, lines), 1, roughness(ORDER))
            before, excess, most = excess, found.max(), max(most, excess)
            if excess < 1e-5 * self.keen**0.5 or excess < min(1, 1e-3 * before):
                break
            centre = x[found.argmax()]
        else:
            self.breaks.append(Break(float(centre), bool(excess > 1)))
            return
        # A kink fades by the same factor at each zoom, and a smooth feature all at once.
        if excess > 1e-3 * before:
            self.breaks.append(Break(float(centre), False))
        elif most > 1:
            # If it was only just too narrow for the last step, the excess then tells its width.
            nearly = _ZOOM * before ** (-1 / ORDER) if before < 1e4 else 0
            spacing = step * max(nearly, _ZOOM / 2 if excess < 1e-5 else 1.0)
            reach = 2 * REACH * spacing
            self.stretches.append((centre - reach, centre + reach, 1 / spacing))


def _runs(flagged: Array, seen: Array, stride: int) -> list[Array]:
    """The flagged points in groups. What a shorter stride has `seen` is left out: it is dealt with,
    and would spoil this one's stencils."""
    if len(flagged):
        before = np.cumsum(seen)
        low, high = (np.clip((flagged + k) * stride, 0, len(seen) - 1) for k in (-REACH, REACH + 1))
        flagged = flagged[before[low] == before[high]]
    return np.split(flagged, np.flatnonzero(np.diff(flagged) > 3) + 1) if len(flagged) else []


@kernel
def _excess(
    values: Array, allowed: Array, stride: int, weights: tuple[float, ...]
) -> tuple[Array, Array]:
    """At every `stride`-th point: the worst error of interpolation over what is allowed, and the
    line on which it occurs."""
    n = (values.shape[1] - 1) // stride + 1
    excess, worst = np.zeros(n), np.zeros(n, np.intp)
    if n <= ORDER:
        return excess, worst
    v, errors = np.zeros(n + LANES), np.empty(n + LANES)
    for line in range(len(values)):
        varies = False
        for i in range(n):
            v[i] = values[line, i * stride]
            varies |= v[i] != values[line, 0]
        if not varies:
            continue
        for i in range(REACH, n - REACH, LANES):
            store(errors, i, along(zeros(), v, i, weights))
        for i in range(REACH, n - REACH):
            if abs(errors[i]) > excess[i] * allowed[line, i * stride]:
                excess[i], worst[i] = abs(errors[i]) / allowed[line, i * stride], line
    return excess, worst
