"""`audit`: where a learned or guided score errs, and what that does to the samples."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks.basins import basins_of
from fplab.checks.cells import cells_at
from fplab.checks.compare import wall_attributes
from fplab.checks.misfit import Misfit, centres
from fplab.checks.networks import as_score, check_truth
from fplab.checks.yields import Reversal
from fplab.model.catalogue import Chain
from fplab.particles import schedules
from fplab.solver.export import provenance
from fplab.solver.solution import Solution

SAMPLERS = ("flow", "sde")
#: The number of times, unless they are given. The cost in 2D goes with it.
_TIMES = 25
#: The points on each axis of the maps, in 1D and 2D.
_POINTS = (600, 96)


def audit(
    score: Callable[..., Any],
    truth: Solution,
    *,
    cutoff: float | None = None,
    times: Any = None,
    start: Any = None,
    seed: Any = 0,
    predicts: str = "score",
    time: str = "t",
    array: str = "numpy",
) -> xr.Dataset:
    """How a learned or guided `score(x, t)` differs from the true one, and what it then samples.

    Over forward `time`, as root mean squares under the true density: `error`, `relative_error`,
    and in 2D `curl`. `gain` is the multiple of the true score that fits best. Over time and space:
    `local_error`, `local_curl` and the true `density`. Over `sampler`, which is "flow" or "sde" in
    continuous time: its `law` at the cutoff; that law's `tv`, `ks` and `w1` from the truth, each
    with a `_floor`; and the `weight` that it gives to each mode, beside `true_weight`.

    `cutoff` and `start` are as in `sample`. `times` replaces the times of the errors. A network in
    other conventions takes `predicts`, `time` and `array`, as in `as_score`. `seed` matters only
    where a law has to be found by particles, which `method` tells.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=2)
    >>> found = audit(lambda x, t: -0.9 * x / (1 + t**2), truth)
    >>> round(float(found.relative_error.max()), 4), found.ks.values.round(3)
    (0.1, array([0.019, 0.02 ]))
    """
    if isinstance(score, Solution) or not callable(score):
        raise InputError("score must be a function f(x, t). The order is fp.audit(score, truth).")
    check_truth(truth)
    if truth.stationary:
        raise InputError("A stationary solution has no run to reverse. Give one from fp.solve.")
    words = {"predicts": predicts, "time": time, "array": array}
    name, score = (
        getattr(score, "__name__", type(score).__name__),
        as_score(score, truth.sde, **words),
    )
    last, seed = float(schedules.falling("uniform", 1, truth, cutoff)[-1]), arguments.seed_of(seed)
    misfits = [Misfit(score, truth, t) for t in _times(times, truth, last).tolist()]
    means, end = [misfit.means() for misfit in misfits], Misfit(score, truth, last)
    edges = [_grid([*misfits, end], axis) for axis in range(truth.dim)]
    lines = list(map(centres, edges))
    maps = [misfit.maps(lines) for misfit in misfits]
    basins = basins_of(cells_at(truth, last))
    yields = [Reversal(score, truth, last, start, seed, basins, edges).by(s) for s in SAMPLERS]

    space = [f"axis {k}" for k in range(truth.dim)]
    found = xr.Dataset(
        _stacked(means, "time")
        | _stacked(maps, "time", *space)
        | _stacked([one.figures | {"method": one.method} for one in yields], "sampler")
        | {
            "law": (("sampler", *space), [one.density for one in yields]),
            "true_law": (space, end.density(lines)),
            "weight": (("sampler", "mode"), [one.weights for one in yields]),
            "true_weight": ("mode", basins.weights(basins.cells)),
            "peak": (("mode", "axis"), basins.peaks),
        },
        {"time": [m.t for m in misfits], "sampler": list(SAMPLERS), "axis": list(truth.names)},
    )
    for place, axis, line, interval in zip(space, truth.names, lines, truth.domain, strict=True):
        # An axis may well be called gain.
        free = axis + "_" * (axis in found.variables or axis in found.dims)
        found = found.rename({place: free}).assign_coords(
            {free: (free, line, wall_attributes(interval))}
        )
    terminal = "the true law" if start is None else reprlib.repr(start)
    record = {
        "score": name,
        "cutoff": last,
        "terminal": terminal,
        "seed": arguments.recorded(seed),
    }
    return found.assign_attrs(
        provenance(truth) | record | {f"score_{k}": v for k, v in words.items()}
    )


def _stacked(rows: list[dict[str, Any]], *dims: str) -> dict[str, Any]:
    return {name: (dims, np.array([row[name] for row in rows])) for name in rows[0]}


def _times(given: Any, truth: Solution, last: float) -> Array:
    """By default evenly spaced late, and ever closer towards the start, where scores are steep."""
    if given is not None:
        times = np.unique(arguments.reals(given, "times"))
        if not len(times):
            raise InputError("times is empty. List one or more forward times.")
        return times
    span = truth.t1 - last
    near = max(last - truth.t0, 1e-3 * span)
    since = np.geomspace(near, near + span, 1000) - near
    way = np.linspace(0, 0.6, 1000) + 0.4 * since / span
    times = last + np.interp(np.linspace(0, 1, _TIMES), way, since)
    if isinstance(truth.sde, Chain):
        # Between its steps a chain's network is asked at the nearest, which is no fault of its own.
        steps = len(truth.sde.given["betas"])
        times = np.rint(times * steps).clip(np.ceil(last * steps - 1e-9)) / steps
    return np.unique(times.clip(last, truth.t1))


def _grid(misfits: list[Misfit], axis: int) -> Array:
    """The edges of cells on which the density at each of the times is resolved."""
    nodes, total = np.unique(np.concatenate([m.edges[axis] for m in misfits])), 0
    for misfit in misfits:
        edges, mass = misfit.edges[axis], np.moveaxis(misfit.mass, axis, 0)
        # The cube root of the density also gives points to the tails and the gaps between modes.
        need = np.cbrt(mass.reshape(len(mass), -1).sum(axis=1) * np.diff(edges) ** 2)
        total += np.interp(nodes, edges, np.r_[0, need.cumsum()] / need.sum())
    shares = np.linspace(2e-4, 1 - 2e-4, _POINTS[misfits[0].truth.dim - 1] + 1)
    return np.interp(shares * len(misfits), total, nodes)
