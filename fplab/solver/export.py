"""A solution's fields on one grid, as an xarray dataset."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from fplab.base import arguments, limits
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.coefficients import stacked
from fplab.solver.outflow import WALLS
from fplab.version import __version__

if TYPE_CHECKING:
    from fplab.solver.solution import Solution

#: The most points on an axis unless the user asks for more, in 1D and 2D.
_POINTS = (4001, 201)
_SCALARS = ("density", "log_density", "trusted")
_VECTORS = ("score", "extended_score", "velocity", "reverse_drift", "current")
#: An axis with one of these names gets a trailing underscore.
_TAKEN = ("time", "axis", "problem", *_SCALARS, *_VECTORS)


def provenance(truth: "Solution") -> dict[str, Any]:
    """What a result records about the solution that it rests on."""
    return {
        "sde": repr(truth.sde),
        "start": str(truth.start),
        "t0": truth.t0,
        "t1": truth.t1,
        "tol": truth.tol,
        "error_l1": truth.error.l1,
        "fplab_version": __version__,
    }


def _line(lines: list[Array], points: int | None, most: int) -> Array:
    """Points that are everywhere about as dense as the densest of the given lines."""
    edges = np.unique(np.concatenate(lines))
    middles, density = (edges[1:] + edges[:-1]) / 2, np.zeros(len(edges) - 1)
    for line in lines:
        cells = np.concatenate([[0], 1 / np.diff(line), [0]])
        density = np.maximum(density, cells[np.searchsorted(line, middles)])
    index = np.concatenate([[0], np.cumsum(density * np.diff(edges))])
    count = points or min(3 * int(index[-1]), most)
    return np.interp((np.arange(count) + 0.5) / count * index[-1], index, edges)


def dataset(truth: "Solution", times: Any, points: int | None, fields: Sequence[str]) -> xr.Dataset:
    if times is None:
        times = np.linspace(truth.t_min, truth.t1, 1 if truth.stationary else 11)
    times = np.atleast_1d(arguments.reals(times, "times"))
    if times.ndim > 1 or not len(times):
        raise InputError(f"times has shape {times.shape}; give one time or a list of them.")
    points = None if points is None else arguments.count(points, "points", least=2)
    each = len(times) * (1 + truth.dim * len(fields))
    size = each * (points or _POINTS[truth.dim - 1]) ** truth.dim
    limits.check_size(size, "The dataset", "Ask for fewer times, or lower points=.")
    meshes = [truth.frame(t).mesh for t in times]
    lines = [
        _line([mesh.axes[k].faces for mesh in meshes], points, _POINTS[truth.dim - 1])
        for k in range(truth.dim)
    ]
    x = stacked(np.ix_(*lines))
    dims = ("time", *(name + "_" * (name in _TAKEN) for name in truth.names))
    names = [arguments.choice(name, "fields", (*_SCALARS, *_VECTORS)) for name in fields]
    data = {
        name: (dims + ("axis",) * (name in _VECTORS), [getattr(truth, name)(x, t) for t in times])
        for name in names
    }
    coords = dict(zip(dims, [times, *lines], strict=True)) | {"axis": list(truth.names)}
    return xr.Dataset(data, coords, provenance(truth))


def exits(truth: "Solution", times: Any) -> xr.Dataset:
    if times is None:
        slabs = truth.record.history.slabs
        each = [np.linspace(s.t0, s.t1, 300 // len(slabs) + 2) for s in slabs]
        times = np.unique(np.clip(np.concatenate(each), truth.t_min, truth.t1))
    times = np.ravel(arguments.reals(times, "times"))
    survival, fluxes = truth.mass(times), []
    for wall in truth.exit_walls:
        value, doubt, allowed = truth.record.flux(times, WALLS.index(wall), truth.tol)
        fluxes.append(np.where(doubt <= allowed, value, np.nan))
    data = {"survival": ("time", survival), "flux": (("wall", "time"), fluxes)}
    return xr.Dataset(data, {"time": times, "wall": list(truth.exit_walls)}, provenance(truth))
