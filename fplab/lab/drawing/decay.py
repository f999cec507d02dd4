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
        left, right = style.panels(figure, 1, 2).subplots()
        survival(left)
        entries = {}
        for k, wall in enumerate(data["wall"].values):
            flux, dashes = data["flux"].sel(wall=wall), ("-", "--", "-.", ":")[k]
            (entries[wall],) = right.plot(data["time"], flux, color=style.colour(k), ls=dashes)
        right.set(xlabel="t", ylabel="exit flux")
        style.legend(right, entries)

    return Picture(2.8, full, survival)


def spectrum(data: xr.Dataset) -> Picture:
    def rates(ax: Axes) -> None:
        values = data["rate"].values
        ax.plot(data[data["rate"].dims[0]], values, "o", color=style.colour(0))
        style.rescale(ax, "y", "log" if values[-1] > 100 * values[0] else "linear")
        ax.set(xlabel="k", ylabel="decay rate")
        ax.locator_params("x", integer=True)

    def full(figure: SubFigure) -> None:
        if data["mode"].ndim == 2:
            grid, draw = style.panels(figure, 1, 2, right=1.8, width_ratios=[1, 3]), _curves
        else:
            grid, draw = (
                style.panels(figure, 1, 1 + min(data["rate"].size, _MAPS), gaps=(0.6, 0)),
                _maps,
            )
        first, *others = grid.subplots()
        rates(first)
        draw(others, data)

    return Picture(2.8, full, rates)


def _views(data: xr.Dataset) -> list[View]:
    views = []
    for name in data["mode"].dims[1:]:
        edges = style.edges_around(data[name].values)
        sizes = abs(data["mode"]).max([other for other in data["mode"].dims if other != name])
        rows = style.quantiles(edges, sizes.values * np.diff(edges))
        views.append(style.view(name, rows, data[name].attrs))
    return views


def _label(data: xr.Dataset, k: int) -> str:
    rate, frequency = (data[name].values[k] for name in ("rate", "frequency"))
    return f"{k + 1}: rate {rate:.3g}" + (f" {frequency:+.3g}i" if frequency else "")


def _curves(axes: list[Axes], data: xr.Dataset) -> None:
    (seen,), (ax,), entries = _views(data), axes, {}
    for k, mode in enumerate(data["mode"].values[:_CURVES]):
        (entries[_label(data, k)],) = ax.plot(data[seen.name], mode, color=style.colour(k))
    seen.apply(ax)
    ax.set_ylabel("mode")
    style.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))


def _maps(axes: list[Axes], data: xr.Dataset) -> None:
    views = _views(data)
    nodes = [data[seen.name].values for seen in views]
    for k, (ax, mode) in enumerate(zip(axes, data["mode"].values, strict=False)):
        top = np.abs(mode).max()
        style.plane(
            ax, views, nodes, mode, shading="gouraud", cmap=style.SIGNED_MAP, vmin=-top, vmax=top
        )
        style.title(ax, _label(data, k))
