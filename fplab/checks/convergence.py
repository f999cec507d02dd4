"""`convergence`: error against the steps of samplers, or against the points of a grid."""

import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array, Progress
from fplab.base.errors import Diverged, InputError, Unresolved
from fplab.checks import orders
from fplab.checks.law import computed, effort_for, planned
from fplab.checks.laws import gaps
from fplab.checks.laws.gaps import Gap
from fplab.checks.laws.shapes import Gridded, Shape
from fplab.particles import driver, samplers, survival
from fplab.particles.samplers import Sampler
from fplab.particles.scores import rougher
from fplab.solver.export import provenance
from fplab.solver.mesh import Grid
from fplab.solver.solution import Solution, solved
from fplab.solver.solve import solve
from fplab.solver.stencils import ORDER

#: The largest L1 error of a law that is still used. Its distances come with their floors.
_CEILING = 0.2


class _Result(NamedTuple):
    shape: Shape
    error: float
    time: float
    attrs: dict[str, Any]


#: From a count, and whether to take a rougher score than the grid's, to a result.
_Run: TypeAlias = Callable[[int, bool], _Result]


def convergence(
    truth: Solution,
    samplers: Any = None,
    steps: Any = None,
    *,
    points: Any = None,
    order: Any = None,
    distance: str = "ks",
    cutoff: float | None = None,
    score: Callable[..., Any] | None = None,
    start: Any = None,
    tol: float | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """The distance of each sampler's law from the true density, over (sampler, steps).

    `samplers` is a sampler, whose own `steps` is replaced, or a function from steps to a sampler;
    or a list or a dict of these. `error` is the chosen `distance`. Its fitted `order` is positive
    if it falls, and `status` tells a plateau from slow convergence. The other arguments are those
    of `law`.

    With `points=` in place of samplers and steps, the problem is solved again on fixed grids of so
    many points along each axis, with differences of each `order`, over (method, points).

    >>> import fplab as fp
    >>> truth = fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), t=1)
    >>> found = fp.convergence(truth, fp.ProbabilityFlow, [20, 40, 80])
    >>> round(found.order.item()), found.status.item()
    (2, 'converging')
    """
    truth, report = solved(truth), driver.reporter(progress, "convergence")
    distance = arguments.choice(distance, "distance", Gap._fields)
    if points is not None:
        unused = {"samplers": samplers, "steps": steps, "score": score, "start": start, "tol": tol}
        if given := [name for name, value in unused.items() if value is not None]:
            raise InputError(f"points= refines the solver's grid, so leave out {given[0]}.")
        dims, counts, runs = (
            ("method", "points"),
            _counts(points, "points"),
            _grids(truth, order, cutoff),
        )
    elif samplers is None or steps is None or order is not None:
        raise InputError(
            "Give samplers and steps, as in fp.convergence(truth, fp.EulerMaruyama, [40, 80, 160]),"
            " or else points= and perhaps order=."
        )
    else:
        dims, counts = ("sampler", "steps"), _counts(steps, "steps")
        options = {"cutoff": cutoff, "score": score, "start": start}
        runs = _laws(truth, samplers, counts, tol, options)
    rows = []
    for run in runs.values():
        rows.append(_row(truth, run, counts, distance, dims[1], points is None and score is None))
        report(len(rows) / len(runs))
    found = xr.concat(rows, dims[0], combine_attrs="drop_conflicts")
    found.attrs |= provenance(truth) | {"distance": distance}
    return found.assign_coords({dims[0]: list(runs), dims[1]: counts})


def _counts(given: Any, name: str) -> Array:
    listed = np.ravel(arguments.reals(given, name)).tolist()
    counts = np.unique([arguments.count(n, name) for n in listed])
    if len(counts) < 2:
        raise InputError(
            f"{name} = {reprlib.repr(given)} must list two different counts or more. An order's "
            "uncertainty and a plateau need three, as in [40, 80, 160]."
        )
    return counts


def _laws(
    truth: Solution, given: Any, counts: Array, tol: Any, options: dict[str, Any]
) -> dict[str, _Run]:
    effort = effort_for(tol)._replace(**({"ceiling": _CEILING} if tol is None else {}))

    def run(made: dict[int, Sampler], steps: int, rough: bool) -> _Result:
        changed: Any = {"score": rougher(truth)} if rough else {}
        law = computed(truth, made[steps], effort, **options | changed)
        return _Result(law.shape, law.error, law.time, law.attrs)

    many = given if isinstance(given, list | tuple) else [given]
    runs: dict[str, _Run] = {}
    for label, each in given.items() if isinstance(given, Mapping) else ((None, s) for s in many):
        make = each.with_steps if isinstance(each, Sampler) else each
        made = {n: samplers.checked(make(n) if callable(make) else make) for n in counts.tolist()}
        plans = [planned(truth, s, options["cutoff"], options["score"])[0] for s in made.values()]
        survival.check_comparable(plans[0].attributes(), plans[0].times[-1])
        name = plans[0].sampler.name if label is None else str(label)
        runs[f"{name} ({len(runs) + 1})" if name in runs else name] = partial(run, made)
    if not runs:
        raise InputError(f"samplers = {given!r} is empty. List one or more.")
    return runs


def _grids(truth: Solution, order: Any, t: Any) -> dict[str, _Run]:
    if isinstance(truth.start, str) or truth.stationary:
        raise InputError("points= solves the problem again, so truth must come from fp.solve.")
    time = truth.t1 if t is None else arguments.number(t, "cutoff")
    truth.living(time)
    frames = [truth.frame(when) for when in np.linspace(truth.t_min, truth.t1, 33)]
    ends = np.array([[(axis.lower, axis.upper) for axis in frame.mesh.axes] for frame in frames])
    walls = np.array([(axis.lower, axis.upper) for axis in truth.domain])
    box = np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)])
    lower, upper = np.where(np.isfinite(walls), walls, box).T

    def run(order: int, points: int, _: bool) -> _Result:
        fixed: Any = {"grid": Grid(lower, upper, points), "order": order, "t_min": truth.t_min}
        found = solve(truth.sde, truth.start, (truth.t0, truth.t1), tol=truth.tol, **fixed)
        return _Result(Gridded(found.living(time)), 0.0, time, {})

    listed = np.ravel(arguments.reals(ORDER if order is None else order, "order")).tolist()
    return {f"order {k:g}": partial(run, arguments.count(k, "order")) for k in listed}


def _row(
    truth: Solution,
    run: _Run,
    counts: Array,
    distance: str,
    dim: str,
    on_grid_score: bool,
) -> xr.Dataset:
    results, notes = dict[int, _Result](), [""] * len(counts)
    for k, count in enumerate(counts.tolist()):
        try:
            results[k] = run(count, False)
        except (Diverged, Unresolved) as error:
            if k == len(counts) - 1 and not results:
                raise
            notes[k] = str(error)
    table, costs = np.full((len(counts), 2, 3), np.nan), np.full(len(counts), np.nan)
    for k, result in results.items():
        target = Gridded(truth.living(result.time))
        table[k] = gaps.between(result.shape, target, truth.domain, result.error + truth.error.l1)[
            :2
        ]
        costs[k] = result.attrs.get("score_evaluations", np.nan)
    done, which = list(results), Gap._fields.index(distance)
    if on_grid_score:  # its own error would otherwise pass for the sampler's plateau
        with suppress(Diverged, Unresolved):
            rough = run(int(counts[done[-1]]), True).shape
            moved = gaps.between(rough, target, truth.domain, 0.0).gap - table[done[-1], 0]
            table[:, 1] += np.abs(moved)
    changes = [
        gaps.quick(results[a].shape, results[b].shape, truth.domain)[which]
        for a, b in pairwise(done[-3:])
    ]
    errors, floors = table[done, :, which].T
    trend = orders.trend(counts[done], errors, floors, np.array(changes))
    variables: dict[str, Any] = {"error": (dim, table[:, 0, which])}
    for k, name in enumerate(Gap._fields):
        variables |= {name: (dim, table[:, 0, k]), f"{name}_floor": (dim, table[:, 1, k])}
    variables |= {"score_evaluations": (dim, costs)} if result.attrs else {}
    variables |= {"order": trend.order, "order_error": trend.order_error, "status": trend.status}
    variables |= {"plateau": trend.status == "plateau", "plateau_level": trend.plateau}
    kept = ("cutoff", "score", "terminal", "law_tol")
    attrs = {name: result.attrs[name] for name in kept if name in result.attrs} or {
        "time": result.time
    }
    return xr.Dataset(variables | {"note": (dim, notes)}, attrs=attrs)
