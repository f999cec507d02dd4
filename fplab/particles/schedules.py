"""The times that a run passes through, and those at which it is recorded."""

import reprlib
from typing import Any, TypeAlias

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.solver.solution import Solution

Schedule: TypeAlias = str | tuple[float, ...]
#: The default cutoff, as a share of the solved span.
_CUTOFF = 1e-3
#: The exponent of Karras et al. (2022).
_RHO = 7


def checked(schedule: Any, steps: int) -> Schedule:
    """A user's `schedule`, as a name or a tuple of falling times."""
    if isinstance(schedule, str):
        return arguments.choice(schedule, "schedule", ("uniform", "log", "karras"))
    times = arguments.reals(schedule, "schedule")
    if times.shape != (steps + 1,):
        raise InputError(
            f"schedule has shape {times.shape}, but {steps} steps pass through {steps + 1} times. "
            "List them all, with both ends, or change steps."
        )
    if (np.diff(times) >= 0).any():
        raise InputError(
            f"schedule = {reprlib.repr(times.tolist())} must fall at every step: "
            "list forward times, from the latest down to the cutoff."
        )
    return tuple(times.tolist())


def _slack(first: float, last: float) -> float:
    """How far apart rounding may put two ways of writing one time."""
    return 1e-12 * abs(last - first) + 4 * float(np.spacing(max(abs(first), abs(last))))


def distinct(times: Array) -> Array:
    if not np.diff(times).all():
        raise InputError(
            f"{len(times) - 1} steps from t = {times[0]:.17g} to {times[-1]:.17g} are too short "
            "to tell apart in float64. Take fewer, or count time from nearer to the start."
        )
    return times


def falling(schedule: Schedule, steps: int, truth: Solution, cutoff: Any) -> Array:
    """The steps + 1 forward times of a reverse run."""
    t0, t1, slack = truth.t0, truth.t1, _slack(truth.t0, truth.t1)
    listed = not isinstance(schedule, str)
    if cutoff is not None:
        last = arguments.number(cutoff, "cutoff")
    else:
        last = float(schedule[-1]) if listed else max(t0 + _CUTOFF * (t1 - t0), truth.t_min)
    if not truth.t_min - slack <= last < t1:
        early = t0 <= last < truth.t_min
        raise InputError(
            f"cutoff = {last:g} must lie in the solved times, from {truth.t_min:g} to below {t1:g}."
            + " The start is singular; stop later, or lower t_min= in fp.solve." * early
        )
    if listed:
        times = np.array(schedule)
        if times[0] > t1 + slack or abs(times[-1] - last) > slack:
            raise InputError(
                f"schedule runs from {times[0]:g} to {times[-1]:g}, but must begin by t1 = {t1:g} "
                f"and end at the cutoff, {last:g}. A list of times needs no cutoff=."
            )
        return times
    if schedule == "uniform":
        times = np.linspace(t1, last, steps + 1)
    elif schedule == "karras":
        ends = (t1 - t0) ** (1 / _RHO), max(last - t0, 0) ** (1 / _RHO)
        times = t0 + np.linspace(*ends, steps + 1) ** _RHO
    elif last > t0:
        times = t0 + np.geomspace(t1 - t0, last - t0, steps + 1)
    else:
        raise InputError(
            f'schedule="log" never reaches cutoff = {last:g}, the first time. '
            'Stop later, or use "karras".'
        )
    times[0], times[-1] = t1, last
    return distinct(times)


def kept(keep: Any, times: Array) -> tuple[Array, Array]:
    """The times to record, as asked for, and again with those on the schedule made equal to it."""
    asked = np.atleast_1d(arguments.reals(times[-1] if keep is None else keep, "keep")).copy()
    if asked.ndim > 1 or not len(asked):
        raise InputError(f"keep has shape {asked.shape}; it must list one or more times.")
    rising = np.sort(times)
    after = np.searchsorted(rising, asked).clip(1, len(times) - 1)
    nearest = rising[after - (asked - rising[after - 1] < rising[after] - asked)]
    exact = np.where(np.abs(asked - nearest) <= _slack(times[0], times[-1]), nearest, asked)
    if (outside := (exact < rising[0]) | (exact > rising[-1])).any():
        raise InputError(
            f"keep holds {asked[outside][0]:g}, but the run goes from t = {times[0]:g} to "
            f"{times[-1]:g}. Keep times between those, or lengthen the run."
        )
    return asked, exact
