"""`fplab check`: the verdict on a file of points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks.compare import compare
from fplab.checks.dependence import dependent_lag
from fplab.lab import summary
from fplab.lab.reading.samples import Points
from fplab.lab.reading.times import rows_at
from fplab.solver.solution import Solution

#: The share of files of exact draws that fail. A larger one would see slightly smaller faults.
LEVEL = 1e-3
#: So many times are judged in one call. Each takes a quarter of a second in 2D.
MOST_TIMES = 100
_BY_GRAVITY = ("wrong", "inconclusive", "correct")


@dataclass(frozen=True)
class Finding:
    status: str
    reason: str
    numbers: dict[str, float]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The rows that are compared with the density at one time, which a trajectory may lack."""

    x: Array
    t: float | None
    #: Why the rows are not independent; empty if they are.
    dependence: str


def snapshots(points: Points, t: float | None) -> list[Snapshot]:
    """Needs no solution, so that a file is refused before the work begins."""
    if points.times is None:
        if t is None:
            raise InputError("The file does not say what time its points are at. Give --time.")
        return [_snapshot(points.x, t)]
    times, steps = np.unique(points.times), np.diff(points.times)
    if len(times) > 1 and ((steps > 0).all() or (steps < 0).all()):
        return [Snapshot(points.x, t, "each has a time of its own, as along one trajectory")]
    if t is not None:
        return [_snapshot(points.x[rows_at(points.times, t)], t)]
    if len(times) > MOST_TIMES:
        raise InputError(
            f"The file holds {len(times):,} times, and at most {MOST_TIMES} are judged at once. "
            "Pick one with --time."
        )
    return [_snapshot(points.x[points.times == time], float(time)) for time in times]


def _snapshot(x: Array, t: float) -> Snapshot:
    lag = dependent_lag(x)
    kind = "the one before it" if lag == 1 else f"the one {lag:,} before it"
    return Snapshot(x, t, f"each stays close to {kind}, as along a trajectory" * bool(lag))


def judge(
    points: Points, parts: list[Snapshot], truth: Solution, tolerance: float | None
) -> Finding:
    """The gravest finding over the times."""

    def compared(x: Array, t: float) -> xr.Dataset:
        # A file may round the first or last time to just outside the span.
        ends = [end for end in (truth.t_min, truth.t1) if np.isclose(t, end, rtol=1e-6, atol=0)]
        return compare(xr.DataArray(x, attrs=points.attrs), truth, ends[0] if ends else t)

    found = min(
        (_finding(part, compared, bool(truth.exit_walls), len(parts), tolerance) for part in parts),
        key=lambda one: (_BY_GRAVITY.index(one.status), one.numbers["p_value"]),
    )
    worst = f" That is the worst of {len(parts)} times." * (len(parts) > 1)
    source = f"Read from column{'s' * (truth.dim - 1)} {points.source}."
    return replace(found, reason=f"{found.reason}{worst}\n{source}")


def _finding(
    part: Snapshot,
    compared: Callable[[Array, float], xr.Dataset],
    absorbs: bool,
    tries: int,
    tolerance: float | None,
) -> Finding:
    numbers = {"n": len(part.x), "p_value": np.nan}
    if part.t is not None:
        comparison = compared(part.x, part.t)
        numbers = summary.scalars(comparison)
        # Each time is one more chance of a false alarm.
        numbers["p_value"] = np.nan if part.dependence else min(tries * numbers["p_value"], 1.0)
    lost = (np.isinf(part.x) if absorbs else ~np.isfinite(part.x)).any(axis=1)
    if lost.any():
        kind = "infinite" if absorbs else "NaN or infinite"
        reason = f"{lost.sum():,} of {len(part.x):,} points are {kind}, so the sampler has failed."
        return Finding("wrong", reason, numbers | {"not_finite": int(lost.sum())})
    dependent = (
        f"the rows are dependent: {part.dependence}, so they get no p-value. Give one point "
        "from each of many independent runs"
    )
    if part.t is None:
        return Finding("inconclusive", f"{dependent}.", numbers)
    figures = (
        f"{numbers['n']:,} point{'s' * (numbers['n'] > 1)} at t = {part.t:g}: "
        f"KS {numbers['ks']:.2g} (noise floor {numbers['ks_floor']:.2g})"
    )
    excess = numbers["ks"] - numbers["ks_floor"]
    if "absorbed" in numbers:
        share, expected = numbers["absorbed"], numbers["absorbed_expected"]
        figures += f", {share:.3g} absorbed against {expected:.3g}"
        noise = np.sqrt(2 / np.pi * expected * (1 - expected) / numbers["n"])
        excess = np.fmax(excess, abs(share - expected) - noise)
    elif absorbs:
        figures += ", taken as the survivors since none is NaN"
    figures += "." if part.dependence else f", p = {numbers['p_value']:.2g}."
    if numbers["p_value"] >= LEVEL:
        return Finding("correct", f"no difference from the true law shows.\n{figures}", numbers)
    if tolerance is not None and excess < tolerance:
        return Finding("correct", f"the bias is within {tolerance:g}.\n{figures}", numbers)
    if part.dependence:
        return Finding("inconclusive", f"{dependent}, or thin the rows.\n{figures}", numbers)
    tests = comparison["tests"]
    advice = (
        "Any finite step leaves some bias; --tolerance says how much may pass."
        if tolerance is None
        else f"The bias, {excess:.2g}, is not within {tolerance:g}."
    )
    reason = f'the points differ from the true law, most in the test of "{tests.idxmin().item()}".'
    return Finding("wrong", f"{reason}\n{figures}\n{advice}", numbers)
