"""An audit: a score's error over time and space, its laws, and the weights of the modes."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import SubFigure

from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View

#: Errors are coloured over this ratio. The largest are far out, and would hide the others.
_RANGE = 1e3
#: Contours of the true density are drawn at these shares of its peak.
_CONTOURS = np.array([0.01, 0.3])


def picture(found: xr.Dataset) -> Picture:
    def full(figure: SubFigure) -> None:
        flat = found["true_law"].ndim == 1
        grid = style.panels(figure, 2, 2 if flat else 3, gaps=(1.25, 0.85), right=0.8)
        top, bottom = grid.subplots()
        _over_time(top[0], found)
        (_line if flat else _plane)([*top[1:], *bottom[:-1]], found)
        _weights(bottom[-1], found)

    return Picture(5.8, full, lambda ax: _over_time(ax, found))


def _over_time(ax: Axes, found: xr.Dataset) -> None:
    entries = {}
    for k, name in enumerate(name for name in ("error", "curl") if name in found):
        values = found[f"relative_{name}"].clip(min=1e-8)
        (entries[name],) = ax.plot(found["time"], values, ".-", color=style.colour(6 - 3 * k))
    style.rescale(ax, "x", _time_scale(found))
    ax.set(xlabel="t", ylabel="rms, relative to the true score", yscale="log")
    if values.max() < 10 * values.min() and len(entries) == 1:
        ax.set_ylim(float(values.max()) / 5, 5 * float(values.min()) + float(values.max()))
    style.legend(ax, entries)


def _time_scale(found: xr.Dataset) -> str:
    return "log" if 0 < 20 * found["time"][0] < found["time"][-1] else "linear"


def _views(found: xr.Dataset, density: xr.DataArray) -> tuple[list[View], list[Any]]:
    """Axes that show all of the densities, which are over space and one more dimension or none."""
    names = found["true_law"].dims
    edges = [style.edges_around(found[name].values) for name in names]
    mass = density.fillna(0)
    for name, line in zip(names, edges, strict=True):
        mass = mass * xr.DataArray(np.diff(line), dims=[name])
    views = []
    for name, line in zip(names, edges, strict=True):
        rows = np.atleast_2d(mass.sum([n for n in names if n != name]).transpose(..., name))
        rows = np.array([style.quantiles(line, row) for row in rows if row.any()])
        views.append(style.view(name, rows, found[name].attrs))
    return views, edges


def _laws(found: xr.Dataset) -> xr.DataArray:
    return xr.concat([found["law"], found["true_law"].expand_dims(sampler=["true"])], "sampler")


def _label(found: xr.Dataset, k: int) -> str:
    name, ks, floor = (found[key].values[k] for key in ("sampler", "ks", "ks_floor"))
    return f"{name}: KS {ks:.2g} (floor {floor:.1g})" if np.isfinite(ks) else f"{name}: not found"


def _error_look(error: Any, density: Any) -> dict[str, Any]:
    seen = error[np.isfinite(error) & (density > 1e-3 * density.max(axis=-1, keepdims=True))]
    top = max(seen.max(initial=0), 1e-6)
    return {"cmap": "magma_r", "norm": LogNorm(top / _RANGE, top, clip=True)}


def _line(axes: list[Axes], found: xr.Dataset) -> None:
    (over, laws), error, density = axes, found["local_error"].values, found["density"].values
    (seen,), _ = _views(found, found["density"])
    x, t = found[seen.name].values, found["time"].values
    mesh = over.pcolormesh(
        x, t, error, shading="nearest", rasterized=True, **_error_look(error, density)
    )
    if len(t) > 1:
        over.contour(
            x, t, density / density.max(1)[:, None], _CONTOURS[:1], colors="c", linewidths=1
        )
        over.set_ylim(t[0], t[-1])
    seen.apply(over)
    style.rescale(over, "y", _time_scale(found))
    over.set_ylabel("t")
    style.title(over, "error, and 1 % of the peak density")
    style.colour_bar(over, mesh)

    (seen,), _ = _views(found, _laws(found))
    entries: dict[str, Any] = {"true": laws.fill_between(x, found["true_law"], color=style.NOISE)}
    for k, law in enumerate(found["law"].values):
        (entries[_label(found, k)],) = laws.plot(x, law, color=style.colour(k), lw=1)
    seen.apply(laws)
    style.density_axis(laws, seen, _laws(found).fillna(0).values[:, seen.shows(x)])
    style.legend(laws, entries, loc="upper left")


def _plane(axes: list[Axes], found: xr.Dataset) -> None:
    for ax, name in zip(axes, ("error", "curl"), strict=False):
        then = found.isel(time=int(found[f"relative_{name}"].fillna(0).values.argmax()))
        values, density = then[f"local_{name}"].values, then["density"].values
        look = _error_look(np.abs(values).ravel(), density.ravel())
        if name == "curl":
            look = {"cmap": style.SIGNED_MAP, "vmin": -look["norm"].vmax, "vmax": look["norm"].vmax}
        views, edges = _views(found, then["density"])
        style.colour_bar(ax, style.plane(ax, views, edges, values, **look))
        _outline(ax, found, density, "c" if name == "error" else "k")
        style.title(ax, f"{name} at t = {float(then['time']):.2g}")
    (views, edges), true = _views(found, _laws(found)), found["true_law"].values
    look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm(views, true)}
    for k, (ax, law) in enumerate(zip(axes[2:], found["law"].values, strict=True)):
        style.colour_bar(ax, style.plane(ax, views, edges, law, **look))
        _outline(ax, found, true, "k")
        style.title(ax, _label(found, k))


def _outline(ax: Axes, found: xr.Dataset, density: Any, colour: str) -> None:
    lines = [found[name].values for name in found["true_law"].dims]
    ax.contour(*lines, density.T, _CONTOURS * density.max(), colors=colour, linewidths=0.5)


def _weights(ax: Axes, found: xr.Dataset) -> None:
    modes = np.arange(found.sizes["mode"])
    entries: dict[str, Any] = {"true": ax.bar(modes, found["true_weight"], color=style.NOISE)}
    for k, name in enumerate(found["sampler"].values):
        weight, error = found["weight"].values[k], found["weight_error"].values[k]
        look: dict[str, Any] = {"fmt": "os"[k], "color": style.colour(k), "ms": 4}
        entries[name] = ax.errorbar(modes + 0.3 * k - 0.15, weight, error, **look)
    ax.set(xlabel="mode", ylabel="weight", ylim=(0, 1.3 * ax.get_ylim()[1]))
    if len(modes) <= (8 if found.sizes["axis"] == 1 else 4):
        places = found["peak"].values
        places = places.round(1 - int(np.log10(np.abs(places).max() or 1) // 1)) + 0.0
        ax.set_xticks(modes, ["\n".join(f"{v:g}" for v in peak) for peak in places])
        ax.set_xlabel("")
        style.title(ax, "modes, by their peaks")
    style.legend(
        ax,
        entries,
        loc="upper center",
        ncols=3,
        columnspacing=0.5,
        handletextpad=0.2,
        handlelength=1,
    )
