"""Particles by themselves: a histogram, and their paths if several times were kept."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.base import arguments, quadrature
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View

_PATHS = 40


def picture(samples: Any) -> Picture:
    x, names, times = arguments.reals(samples, "samples", finite=False), ["x", "y"], None
    if isinstance(samples, xr.DataArray) and {"particle", "axis"} <= set(samples.dims):
        x, names = samples.transpose(..., "particle", "axis").values, [*samples["axis"].values]
        times = samples["time"].values if "time" in samples.dims else None
    last = x if times is None else x[-1]
    last = last[:, None] if last.ndim == 1 else last
    if last.ndim != 2 or last.shape[1] not in (1, 2) or not len(last):
        raise InputError(f"Points of shape {x.shape} cannot be drawn: give (n,), (n, 1) or (n, 2).")

    def full(figure: SubFigure) -> None:
        if times is None:
            _histogram(style.panels(figure, 1, 1).subplots(), last, names)
            return
        left, right = style.panels(figure, 1, 2).subplots()
        _paths(left, x[:, :_PATHS], times, names)
        _histogram(right, last, names)
        style.title(right, f"t = {times[-1]:g}: {right.get_title()}")

    return Picture(3.6, full, lambda ax: _histogram(ax, last, names))


def _views(x: Array, names: Any) -> list[View]:
    finite = x[np.isfinite(x).all(axis=1)]
    rows = np.quantile(finite if len(finite) else np.zeros((1, x.shape[1])), style.SHARES, axis=0)
    return [style.view(name, row, {}) for name, row in zip(names, rows.T, strict=False)]


def _histogram(ax: Axes, x: Array, names: Any) -> None:
    views, finite = _views(x, names), np.isfinite(x).all(axis=1)
    bins = int(np.clip(2 * len(x) ** 0.4, 10, 300 if len(views) == 1 else 120))
    counts, edges = np.histogramdd(x[finite], [seen.spaced(bins) for seen in views])
    density = counts / len(x) / quadrature.volumes(edges)
    if len(views) == 1:
        ax.stairs(density, edges[0], fill=True, color=style.colour(0), alpha=0.6)
        views[0].apply(ax)
        style.density_axis(ax, views[0], density)
    else:
        look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm(views, density)}
        mesh = style.plane(ax, views, list(edges), density, **look)
        ax.set_box_aspect(1)
        style.colour_bar(ax, mesh, "density")
    missing = {"not finite": (~finite).sum(), "out of sight": finite.sum() - int(counts.sum())}
    notes = "".join(f", {count:,} {words}" for words, count in missing.items() if count)
    style.title(ax, f"{len(x):,} particles{notes}")


def _paths(ax: Axes, x: Array, times: Array, names: Any) -> None:
    flat = x.shape[2] == 1
    ax.plot(times if flat else x[..., 0], x[..., -1], color=style.colour(0), lw=0.6, alpha=0.6)
    ax.plot(np.full(x.shape[1], times[-1]) if flat else x[-1, :, 0], x[-1, :, -1], "k.", ms=4)
    ax.set(xlabel="t" if flat else names[0], ylabel=names[x.shape[2] - 1])
    style.title(ax, f"{x.shape[1]} paths")
