"""Histograms over the density, with their residuals and distances against the noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from fplab.base import quadrature
from fplab.base.arguments import Array
from fplab.checks.compare import DISTANCES
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View

#: Residuals are drawn up to so many standard errors in 2D, and at least so far in 1D.
_REACH = 5


def picture(found: xr.Dataset) -> Picture:
    if found["density"].ndim == 1:
        return Picture(3.3, lambda f: _full_1d(f, found), lambda ax: overlay(ax, {"": found}))
    return Picture(3.3, lambda f: _full_2d(f, found), lambda ax: _map(ax, found, "histogram"))


def _layout(found: xr.Dataset) -> tuple[list[View], list[Array]]:
    names = found["density"].dims
    edges = [np.append(found[f"{n}_lower"], found[f"{n}_upper"][-1]) for n in names]
    masses = found["density"].values * quadrature.volumes(edges)
    margins = [
        np.moveaxis(masses, k, 0).reshape(len(e) - 1, -1).sum(1) for k, e in enumerate(edges)
    ]
    views = [
        style.view(name, style.quantiles(line, margin), found[name].attrs)
        for name, line, margin in zip(names, edges, margins, strict=True)
    ]
    return views, edges


def overlay(ax: Axes, results: Mapping[str, xr.Dataset]) -> View:
    """The 1D histograms, each over its own true density."""
    entries: dict[str, Any] = {}
    shown, views = [], []
    for k, (label, found) in enumerate(results.items()):
        (seen,), (edges,) = _layout(found)
        look: dict[str, Any] = {"fill": True, "alpha": 0.5} if len(results) == 1 else {}
        bars = ax.stairs(found["histogram"].values, edges, color=style.colour(k), **look)
        true = ax.stairs(found["density"].values, edges, color="k", lw=0.8, baseline=None)
        entries |= {"true density": true, label or ("particles" if "n" in found else "law"): bars}
        inside = seen.shows(edges[1:]) | seen.shows(edges[:-1])
        shown += [found[name].values[inside] for name in ("density", "histogram")]
        views.append(seen)
    widest = max(views, key=lambda seen: seen.high - seen.low)
    widest.apply(ax)
    style.density_axis(ax, widest, np.concatenate(shown))
    style.legend(ax, entries, loc="upper center", ncols=min(len(entries), 3))
    return widest


def _full_1d(figure: SubFigure, found: xr.Dataset) -> None:
    grid = style.panels(figure, 2, 2, gaps=(0.9, 0.16), width_ratios=[4.5, 1], height_ratios=[2, 1])
    top, side, strip = map(figure.add_subplot, (grid[0, 0], grid[:, 1], grid[1, 0]))
    seen, residual = overlay(top, {"": found}), found["residual"].values
    top.set_xlabel("")
    top.tick_params(labelbottom=False)
    style.title(top, _caption(found))
    if "n" in found:
        strip.axhspan(-2, 2, color=style.NOISE)
    strip.stairs(residual, _layout(found)[1][0], color=style.colour(0), baseline=None)
    reach = max(_reach(found), 1.1 * np.abs(residual).max())
    strip.set(ylim=(-reach, reach), ylabel=_residual(found))
    seen.apply(strip)
    _distances(side, found)


def _reach(found: xr.Dataset) -> float:
    return _REACH if "n" in found else float(np.abs(found["residual"]).max()) or 1.0


def _residual(found: xr.Dataset) -> str:
    """Between two known laws there are no standard errors."""
    return "residual (s.e.)" if "n" in found else "difference"


def _map(ax: Axes, found: xr.Dataset, name: str) -> Any:
    views, edges = _layout(found)
    look: dict[str, Any] = {"cmap": style.SIGNED_MAP, "vmin": -_reach(found), "vmax": _reach(found)}
    if name != "residual":
        look = {
            "cmap": style.DENSITY_MAP,
            "norm": style.density_norm(views, found["density"].values),
        }
    titles = {"density": "true density", "residual": _residual(found)}
    style.title(ax, titles.get(name, name if "n" in found else "law"))
    return style.plane(ax, views, edges, found[name].values, **look)


def _full_2d(figure: SubFigure, found: xr.Dataset) -> None:
    # The empty columns make room for the colour bars. Plain differences have longer labels.
    room = 0.5 if "n" in found else 0.8
    grid = style.panels(
        figure, 1, 6, gaps=(0.1, 0), top=0.55, width_ratios=[1, 1, 0.35, 1, room, 0.6]
    )
    histogram, density, residual, side = (figure.add_subplot(grid[k]) for k in (0, 1, 3, 5))
    _map(histogram, found, "histogram")
    style.colour_bar(density, _map(density, found, "density"))
    style.colour_bar(residual, _map(residual, found, "residual"), extend="both")
    for ax in density, residual:
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)
    _distances(side, found)
    style.caption(figure, _caption(found))


def _caption(found: xr.Dataset) -> str:
    if "n" not in found:
        return f"{found.attrs.get('sampler', 'law')}, t = {float(found['time']):g}"
    parts = [f"{int(found['n']):,} particles"]
    parts += [f"t = {float(found['time']):g}"] if "time" in found.coords else []
    for name, words in (("outside", "beyond the bins"), ("not_finite", "not finite")):
        parts += [f"{int(found[name]):,} {words}"] if found[name] else []
    if "absorbed" in found:
        shares = (float(found[name]) for name in ("absorbed", "absorbed_expected"))
        parts.append("{:.2%} absorbed, {:.2%} expected".format(*shares))
    return ", ".join([*parts, f"p = {float(found['p_value']):.2g}"])


def _distances(ax: Axes, found: xr.Dataset) -> None:
    ratios = np.array([found[name] / found[f"{name}_floor"] for name in DISTANCES])
    top = 4 * max(3, ratios[np.isfinite(ratios)].max(initial=1))
    style.rescale(ax, "y", "log")
    ax.axhspan(0.1, 1, color=style.NOISE)
    for k, (name, ratio) in enumerate(zip(DISTANCES, ratios.clip(0.12, top / 2), strict=True)):
        ax.plot(k, ratio, "o" if np.isfinite(ratios[k]) else "^", color=style.colour(0))
        height = ratio * 1.2 if k != 1 else ratio / 1.2
        look = {"ha": "center", "va": "bottom" if k != 1 else "top", "fontsize": "x-small"}
        ax.text(k, height, f"{float(found[name]):.2g}", look)
    ax.set(xlim=(-0.7, 2.7), ylim=(0.1, top), ylabel="distance / noise floor")
    ax.set_xticks(range(3), DISTANCES)
    style.legend(ax, {"noise": Patch(color=style.NOISE)}, loc="lower right", frameon=True)
