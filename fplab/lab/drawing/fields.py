"""The density over time, with its score and velocity."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.base import quadrature
from fplab.base.arguments import Array
from fplab.checks.compare import wall_attributes
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View
from fplab.model.coefficients import stacked
from fplab.solver.solution import Solution

#: Vectors are drawn where the density is at least this share of its typical value.
_FAINT = 1e-3
_ARROWS = 17


def sampled(truth: Solution) -> xr.Dataset:
    """The fields at times that crowd towards the start, where most of the change is."""
    shares = np.linspace(0, 1, 61) ** 2 if truth.dim == 1 else np.array([0, 0.03, 0.2, 1])
    times = None if truth.stationary else truth.t_min + shares * (truth.t1 - truth.t_min)
    data = truth.to_xarray(times, points=(800, 160)[truth.dim - 1])
    for name, interval in zip(data["density"].dims[1:], truth.domain, strict=True):
        data[name].attrs |= wall_attributes(interval)
    return _settled(truth, data.isel(time=0, drop=True)) if truth.stationary else data


def _settled(truth: Solution, data: xr.Dataset) -> xr.Dataset:
    """Zeroes the vectors that are lost in the tolerance, so that no noise is drawn as flow."""
    lines = [data[name].values for name in data["density"].dims]
    spans = np.array([seen.high - seen.low for seen in _views(data.expand_dims("time"))])
    x, known = stacked(np.ix_(*lines)), np.isfinite(data["score"].values[..., 0])
    terms = np.zeros(x.shape)
    spreading = np.einsum("nii->ni", truth.sde.noise_covariance(x[known], 0))
    terms[known] = np.abs(truth.sde.ito_drift(x[known], 0)) + spreading / spans
    for name, size in (("score", 1 / spans), ("velocity", terms)):
        data[name].values[np.abs(data[name].values) < min(1000 * truth.tol, 0.01) * size] = 0
    return data


def picture(data: xr.Dataset) -> Picture:
    data = data if "time" in data.dims else data.expand_dims("time")
    if data["density"].ndim == 2:
        return Picture(
            5.4 if data.sizes["time"] > 1 else 3,
            lambda figure: _full_1d(figure, data),
            lambda ax: _curves(ax, data, "density"),
        )
    return Picture(
        5.6 if data.sizes["time"] > 1 else 5,
        lambda figure: _full_2d(figure, data),
        lambda ax: _arrows(ax, data, data.sizes["time"] - 1, "score"),
    )


def _masses(data: xr.Dataset) -> tuple[Array, list[Array]]:
    edges = [style.edges_around(data[name].values) for name in data["density"].dims[1:]]
    return data["density"].values * quadrature.volumes(edges), edges


def _views(data: xr.Dataset) -> list[View]:
    masses, edges = _masses(data)
    views = []
    for k, name in enumerate(data["density"].dims[1:]):
        margins = np.moveaxis(masses, k + 1, 1).reshape(len(masses), len(edges[k]) - 1, -1).sum(2)
        rows = np.array([style.quantiles(edges[k], margin) for margin in margins])
        views.append(style.view(name, rows, data[name].attrs))
    return views


def _bulk(data: xr.Dataset, k: int) -> Array:
    """Where the density at the k-th time is not faint."""
    density, mass = data["density"].values[k], _masses(data)[0][k]
    logs = np.log(density + np.finfo(float).tiny)
    return logs > np.log(_FAINT) + (mass * logs).sum() / (mass.sum() or 1)


def _some_times(data: xr.Dataset, most: int) -> Array:
    return np.unique(np.linspace(0, data.sizes["time"] - 1, most).round().astype(int))


def _when(data: xr.Dataset, k: int) -> str:
    return f"t = {data['time'].values[k]:.3g}" if "time" in data.coords else "stationary"


def _curves(ax: Axes, data: xr.Dataset, name: str) -> None:
    (seen,), chosen = _views(data), _some_times(data, 5)
    x, entries, shown = data[seen.name].values, {}, []
    for k, shade in zip(chosen, np.linspace(0, 0.85, len(chosen)), strict=True):
        y = data[name].values[k].ravel()
        if name != "density" and seen.scale == "linear":
            y = np.where(_bulk(data, k), y, np.nan)
        (entries[_when(data, k)],) = ax.plot(x, y, color=colormaps["viridis"](shade), lw=1.3)
        shown.append(y[seen.shows(x) & np.isfinite(y)])
    seen.apply(ax)
    if name == "density":
        style.density_axis(ax, seen, np.concatenate(shown))
        style.legend(ax, entries, loc="best")
        return
    sizes = np.abs(np.concatenate(shown))
    typical, top = np.quantile(sizes if len(sizes) else [0], [0.3, 1])
    if top > 30 * typical > 1e-5 * top:
        style.rescale(ax, "y", "asinh", linear_width=10 ** np.ceil(np.log10(typical)))
    ax.set(ylabel=name, ylim=(-1.1 * top, 1.1 * top) if top else None)


def _full_1d(figure: SubFigure, data: xr.Dataset) -> None:
    if data.sizes["time"] == 1:
        axes = style.panels(figure, 1, 3).subplots()
    else:
        first, *axes = style.panels(figure, 2, 2, gaps=(1.9, 0.6)).subplots().flat
        (seen,), (edges,), density = _views(data), _masses(data)[1], data["density"].values
        peaks = density[:, seen.shows(data[seen.name].values)].max(axis=1, keepdims=True, initial=0)
        relative = (density / np.where(peaks > 0, peaks, 1)).clip(max=1)
        look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm([seen], relative)}
        times = style.edges_around(data["time"].values)
        mesh = first.pcolormesh(times, edges, relative.T, rasterized=True, **look)
        seen.apply(first, "y")
        first.set_xlabel("t")
        style.colour_bar(first, mesh, "density / its peak at t")
    for ax, name in zip(axes, ("density", "score", "velocity"), strict=True):
        _curves(ax, data, name)


def _arrows(ax: Axes, data: xr.Dataset, k: int, name: str) -> Any:
    """The density at the k-th time, under the direction and relative size of a vector field."""
    views, density = _views(data.isel(time=[k])), data["density"].values[k]
    look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm(views, density)}
    mesh = style.plane(ax, views, _masses(data)[1], density, **look)
    style.title(ax, f"{name}, {_when(data, k)}")
    lines = [data[seen.name].values for seen in views]
    picks = [
        np.unique(np.searchsorted(line[:-1], seen.spaced(_ARROWS)))
        for line, seen in zip(lines, views, strict=True)
    ]
    rows, columns = np.meshgrid(*picks, indexing="ij")
    kept = _bulk(data, k)[rows, columns]
    rows, columns = rows[kept], columns[kept]
    # As shares of the panel's sides, so that arrows point the right way on any scale.
    vectors = data[name].values[k][rows, columns]
    x = np.column_stack([lines[0][rows], lines[1][columns]])
    for axis, seen in enumerate(views):
        marks = seen.spaced(65)
        vectors[:, axis] /= np.interp(x[:, axis], marks, np.gradient(marks))
    sizes = np.hypot(*vectors.T)
    if (usual := np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0) > 0:
        vectors /= (sizes + usual)[:, None]
        ax.quiver(*x.T, *vectors.T, color=style.colour(1), scale=12, width=0.006, pivot="middle")
    return mesh


def _full_2d(figure: SubFigure, data: xr.Dataset) -> None:
    chosen = _some_times(data, 4)
    shape = (2, len(chosen)) if len(chosen) > 1 else (1, 2)
    axes = style.panels(figure, *shape, gaps=(0.7, 0.8), top=0.55).subplots().reshape(2, -1)
    for row, name in zip(axes, ("score", "velocity"), strict=True):
        for ax, k in zip(row, chosen, strict=True):
            _arrows(ax, data, k, name)
    style.caption(figure, "Shades (the density) and arrows are scaled to each panel.")
