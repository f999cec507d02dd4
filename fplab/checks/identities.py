"""`identities`: every statement of the theory, tried on one solution and on a broken control."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from fplab.base import arguments
from fplab.base.arguments import Progress
from fplab.base.errors import Diverged, Unresolved
from fplab.base.threads import plain_blas
from fplab.checks.theory import assumptions, equations, flows, paths, transitions, windows
from fplab.checks.theory.mistakes import (
    DROPPED,
    DROPPED_IN_REVERSE,
    FLOW,
    FROZEN,
    HALF,
    NONE,
    SIGN,
    SWAPPED,
    UNREVERSED,
    Mistake,
)
from fplab.checks.theory.table import RELATIVE, STANDARD_ERRORS, Identities
from fplab.checks.theory.windows import Window
from fplab.particles import driver
from fplab.solver.export import provenance
from fplab.solver.solution import Solution, solved

#: The chance that any of the rows on particles fails although the theory holds.
FALSE_ALARMS = 1e-3
#: A tolerance is this many times the estimated error, as it is for all that is derived from p.
_ALLOWANCE = 10.0
#: The checks' own steps and solves are held to this share of tol, however good the density is.
_OWN_ERROR = 0.01
#: The share of the points that may lie where nothing is trusted.
_MOST_LOST = 0.2
#: The search for a control ends at one that exceeds its tolerance by this factor.
_PLAIN = {RELATIVE: 100.0, STANDARD_ERRORS: 2.0}
#: A mistake that leaves a residual within the tolerance and below this has changed nothing.
_UNCHANGED = 1e-4
#: Where a statement is tried: at many times, in three windows, in the middle one alone, or in three
#: that are as long as the density itself allows.
_INSTANTS, _WINDOWS, _MIDDLE, _LONG = range(4)


class _Statement(NamedTuple):
    name: str
    measure: Callable[..., Any]
    scope: int
    #: The subtlest first.
    mistakes: tuple[Mistake, ...]
    unit: str = RELATIVE


_IN_REVERSE = DROPPED_IN_REVERSE, UNREVERSED, HALF
_STATEMENTS = (
    _Statement(
        "forward_equation", equations.forward_equation, _INSTANTS, (DROPPED, HALF, UNREVERSED)
    ),
    _Statement("velocity", equations.current, _INSTANTS, (DROPPED, HALF, SIGN, UNREVERSED)),
    _Statement("flow_identity", flows.identity, _WINDOWS, (SWAPPED,)),
    _Statement("flow_composition", flows.composition, _WINDOWS, (SWAPPED,)),
    _Statement("flow_end_derivative", flows.end_derivative, _WINDOWS, (SWAPPED,)),
    _Statement("flow_start_derivative", flows.start_derivative, _WINDOWS, (FROZEN, SWAPPED)),
    _Statement("log_determinant", flows.log_determinant, _WINDOWS, (FROZEN, DROPPED, HALF)),
    _Statement("same_marginals", flows.same_marginals, _WINDOWS, (DROPPED, HALF, UNREVERSED)),
    _Statement("two_time_law", paths.two_time_law, _MIDDLE, (FLOW,), STANDARD_ERRORS),
    _Statement(
        "quadratic_variation", paths.quadratic_variation, _WINDOWS, (FLOW,), STANDARD_ERRORS
    ),
    _Statement("weak_continuity", equations.weak_continuity, _WINDOWS, (DROPPED, SIGN, UNREVERSED)),
    _Statement(
        "transition_marginals", transitions.carries_marginals, _MIDDLE, (DROPPED, HALF, UNREVERSED)
    ),
    _Statement("chapman_kolmogorov", transitions.chapman_kolmogorov, _MIDDLE, (DROPPED, HALF)),
    _Statement("kernel_mass", transitions.kernel_mass, _MIDDLE, (DROPPED, HALF)),
    _Statement("kernel_reverse_law", paths.kernel_law, _MIDDLE, _IN_REVERSE, STANDARD_ERRORS),
    _Statement("reverse_marginals", paths.reverse_marginals, _LONG, _IN_REVERSE, STANDARD_ERRORS),
    _Statement(
        "martingale",
        paths.martingale,
        _WINDOWS,
        (DROPPED_IN_REVERSE, SIGN, UNREVERSED, HALF),
        STANDARD_ERRORS,
    ),
)
_ON_PARTICLES = sum(statement.unit == STANDARD_ERRORS for statement in _STATEMENTS)


@plain_blas
def identities(truth: Solution, *, seed: Any = 0, progress: Progress | None = None) -> Identities:
    """A dataset over `identity`, with a row for each statement of the theory.

    A row `holds` if its `residual` is within its `tolerance`. `control` is the same residual under
    the `mistake` named, and should exceed the tolerance; it is NaN if no mistake changes anything
    for this SDE. A row that cannot be computed is NaN, does not hold, and says why in its `note`.

    >>> import fplab as fp
    >>> found = identities(fp.solve(fp.SDE("-x", 1), fp.Gaussian(2, std=0.5), t=0.5))
    >>> bool(found.holds.all()), bool((found.control > found.tolerance).all())
    (True, True)
    """
    steady, seed = solved(truth).steady, arguments.seed_of(seed)
    report = driver.reporter(progress, "identities")
    instants, spans = windows.instants(steady, seed), windows.windows(steady, seed)
    middle = len(instants) // 2
    small = any(np.isfinite(axis.upper - axis.lower) for axis in truth.domain)
    long = windows.windows(steady, seed, fitting=False) if small else spans
    scopes = [instants[middle:] + instants[:middle], spans, spans[:1], long]
    rows = []
    for statement in _STATEMENTS:
        rows.append(_row(statement, scopes[statement.scope]))
        report(len(rows) / len(_STATEMENTS))
    data = {name: ("identity", [row[name] for row in rows]) for name in rows[0]}
    attrs = provenance(truth) | {
        "seed": arguments.recorded(seed),
        "particles": paths.PARTICLES,
        "false_alarm_rate": FALSE_ALARMS,
        "unmet_assumptions": "; ".join(assumptions.unmet(truth, instants)),
        "windows": np.sort([truth.unclocked([w.s, w.t]) for w in spans], axis=0).ravel(),
    }
    return Identities(data, {"identity": [s.name for s in _STATEMENTS]}, attrs)


def _row(statement: _Statement, tried: list[Window]) -> dict[str, Any]:
    residual = tolerance = control = np.nan
    mistake, note = "", ""
    try:
        judge = _on_grid if statement.unit == RELATIVE else _on_particles
        residual, tolerance = judge(statement, tried)
        control, mistake = _control(statement, tried, tolerance)
    except (Unresolved, Diverged) as refusal:
        note = str(refusal)
    return {
        "residual": residual,
        "tolerance": tolerance,
        "holds": bool(residual <= tolerance < np.inf),
        "control": control,
        "mistake": mistake,
        "unit": statement.unit,
        "note": note,
    }


def _on_grid(statement: _Statement, tried: list[Window]) -> tuple[float, float]:
    """The largest residual, of those that fail if any do, and its tolerance. Each time has its
    own, from the distance between the solution and its shadow then."""
    truth, found = tried[0].truth, []
    shadow, least = truth.shadow, max(truth.error.l1, _OWN_ERROR * truth.tol)
    for window in tried:
        ours = statement.measure(truth, window, NONE)
        gap = ours.gap(statement.measure(shadow, replace(window, coarse=True), NONE))
        miss, tolerance = ours.miss(_MOST_LOST), _ALLOWANCE * (gap + least)
        found.append((not miss <= tolerance < np.inf, miss, tolerance))
    return max(found)[1:]


def _on_particles(statement: _Statement, tried: list[Window]) -> tuple[float, float]:
    """The worst miss, and the limit that shares the false alarms evenly among all the means."""
    misses = np.abs(np.concatenate([statement.measure(window, NONE) for window in tried]))
    return float(misses.max()), float(-ndtri(FALSE_ALARMS / _ON_PARTICLES / len(misses) / 2))


def _control(statement: _Statement, tried: list[Window], tolerance: float) -> tuple[float, str]:
    """The first mistake that fails plainly, or else the one that shows most."""
    best, refusal = (np.nan, ""), None
    marginals = statement.measure is paths.reverse_marginals
    for window in tried[:3]:
        for mistake in (m for m in statement.mistakes if m.changes(window, marginals)):
            try:
                if statement.unit == RELATIVE:
                    miss = statement.measure(window.truth, window, mistake).miss(1.0)
                else:
                    miss = float(np.abs(statement.measure(window, mistake)).max())
            except (Unresolved, Diverged) as error:  # a wrong SDE may have no solution at all
                refusal = error
                continue
            if miss > _PLAIN[statement.unit] * tolerance:
                return miss, mistake.name
            if miss > min(tolerance, _UNCHANGED) and not miss <= best[0]:
                best = miss, mistake.name
    if refusal and not best[1]:
        raise Unresolved(f"No control could be computed. {refusal}")
    return best
