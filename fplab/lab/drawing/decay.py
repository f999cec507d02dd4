"""How a density settles or drains: decay rates with their modes, survival and exit fluxes."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View

_MAPS, _CURVES = 4, len(style.COLOURS)


def exits(data: xr.Dataset) -> Picture:
    def survival(ax: Axes) -> None:
        ax.plot(data["time"], data["survival"], color=style.colour(0))
        ax.set(xlabel="t", ylabel="survival", ylim=(0, 1.03))

    def full(figure: SubFigure) -> None:
        left, right = figure.subplots(1, 2)
        survival(left)
        entries = {}
        for k, wall in enumerate(data["wall"].values):
            flux, dashes = data["exit_flux"].sel(wall=wall), ("-", "--", "-.", ":")[k]
            (entries[wall],) = right.plot(data["time"], flux, color=style.colour(k), ls=dashes)
        right.set(xlabel="t", ylabel="exit flux")
        style.legend(right, entries)

    return Picture(2.8, full, survival)


def spectrum(data: xr.Dataset) -> Picture:
    def rates(ax: Axes) -> None:
        ax.plot(data["k"], data["rate"].real, "o", color=style.colour(0))
        slowest, fastest = data["rate"].values.real[[0, -1]]
        if fastest > 100 * slowest > 0:
            style.rescale(ax, "y", "log")
        ax.set(xlabel="k", ylabel="decay rate")
        ax.locator_params("x", integer=True)

    def full(figure: SubFigure) -> None:
        flat = data["mode"].ndim == 2
        panels = 1 if flat else min(data.sizes["k"], _MAPS)
        first, *others = figure.subplots(
            1, 1 + panels, width_ratios=[0.4] + [2 / (1 + panels)] * panels
        )
        rates(first)
        (_curves if flat else _maps)(others, data)

    return Picture(3.0, full, rates)


def _views(data: xr.Dataset) -> list[View]:
    views = []
    for name in data["mode"].dims[1:]:
        edges = style.edges_around(data[name].values)
        sizes = abs(data["mode"]).max([other for other in data["mode"].dims if other != name])
        rows = style.quantiles(edges, sizes.values * np.diff(edges))
        views.append(style.view(name, rows, data[name].attrs))
    return views


def _label(rate: complex) -> str:
    return f"rate {rate if rate.imag else rate.real:.3g}"


def _curves(axes: list[Axes], data: xr.Dataset) -> None:
    (seen,), (ax,), entries = _views(data), axes, {}
    for k, mode in enumerate(data["mode"].values.real[:_CURVES]):
        label = f"{data['k'].values[k]}: {_label(data['rate'].values[k])}"
        (entries[label],) = ax.plot(data[seen.name], mode, color=style.colour(k))
    seen.apply(ax)
    ax.set_ylabel("mode")
    style.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))


def _maps(axes: list[Axes], data: xr.Dataset) -> None:
    views = _views(data)
    edges = [style.edges_around(data[seen.name].values) for seen in views]
    for ax, mode, rate in zip(axes, data["mode"].values.real, data["rate"].values, strict=False):
        top = np.abs(mode).max()
        style.plane(ax, views, edges, mode, cmap=style.SIGNED_MAP, vmin=-top, vmax=top)
        ax.set_title(_label(rate), fontsize="medium")
