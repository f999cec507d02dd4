"""A solution's fields on one grid, as an xarray dataset."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.coefficients import stacked
from fplab.version import __version__

if TYPE_CHECKING:
    from fplab.solver.solution import Solution

#: The most points on an axis unless the user asks for more, in 1D and 2D.
_POINTS = (4001, 201)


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


def dataset(truth: "Solution", times: Any, points: int | None) -> xr.Dataset:
    if times is None:
        times = np.unique(np.linspace(truth.t_min, truth.t1, 11))
    times = np.atleast_1d(arguments.reals(times, "times"))
    if times.ndim > 1 or not len(times):
        raise InputError(f"times has shape {times.shape}; give one time or a list of them.")
    points = None if points is None else arguments.count(points, "points", least=2)
    meshes = [truth.frame(t).mesh for t in times]
    lines = [
        _line([mesh.axes[k].faces for mesh in meshes], points, _POINTS[truth.dim - 1])
        for k in range(truth.dim)
    ]
    x, dims = stacked(np.ix_(*lines)), ("time", *truth.names)
    fields = {
        "density": (dims, [truth.density(x, t) for t in times]),
        "score": ((*dims, "axis"), [truth.score(x, t) for t in times]),
        "velocity": ((*dims, "axis"), [truth.velocity(x, t) for t in times]),
    }
    coords = dict(zip(dims, [times, *lines], strict=True)) | {"axis": list(truth.names)}
    return xr.Dataset(fields, coords, provenance(truth))
