"""A sampler's error: by source as bars, and against steps, score evaluations or grid points."""

from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture

_NAMES = {"w1": "Wasserstein-1 distance", "tv": "total variation", "ks": "Kolmogorov distance"}
_MARKERS = "os^Dv<>"


def budget(found: xr.Dataset) -> Picture:
    def full(figure: SubFigure) -> None:
        # The empty column makes room for the labels.
        grid = style.panels(figure, 1, 3, gaps=(0.3, 0), top=0.6, width_ratios=[0.06, 1, 1])
        left, right = (figure.add_subplot(grid[k]) for k in (1, 2))
        _bars(left, found, "w1")
        _bars(right, found, "tv")
        right.tick_params(labelleft=False)
        style.caption(figure, fill(found.attrs.get("summary", ""), 125))

    return Picture(3.5, full, lambda ax: _bars(ax, found, "w1"))


def _bars(ax: Axes, found: xr.Dataset, name: str) -> None:
    bars = dict(zip(found["source"].values, found[name].values.tolist(), strict=True))
    floor, total = bars.pop("integration"), bars.pop("total")
    if (plain := float(found[f"{name}_without_corrector"])) != bars["discretisation"]:
        bars |= {"without corrector": plain} if np.isfinite(plain) else {}
    bars |= {"integration": floor, "sum of the five": float(found[f"{name}_sum"]), "total": total}
    colours = {found.attrs.get("largest"): style.colour(1), "total": "0.2"}
    colours |= {"sum of the five": "0.6", "without corrector": style.colour(5)}
    low = min((value for value in bars.values() if value > 0), default=1e-9) / 5
    style.rescale(ax, "x", "log")
    ax.axvspan(low, max(floor, low), color=style.NOISE)
    ax.barh([*bars], [*bars.values()], color=[colours.get(key, style.colour(0)) for key in bars])
    for k, value in enumerate(bars.values()):
        text = f" {value:.2g}" if value else " off"
        ax.text(max(value, low), k, text, va="center", fontsize="small")
    high = max(*bars.values(), low)
    ax.set(xlim=(low, 2 * high * (high / low) ** 0.12), xlabel=_NAMES[name])
    ax.invert_yaxis()


def convergence(found: xr.Dataset) -> Picture:
    along = [str(found["error"].dims[-1])]
    along += ["score_evaluations"] * ("score_evaluations" in found)

    def full(figure: SubFigure) -> None:
        grid = style.panels(figure, 1, len(along), gaps=(0.15, 0), right=3.3)
        for k, name in enumerate(along):
            entries = _curves(ax := figure.add_subplot(grid[k]), found, name)
            if k:
                ax.set_ylabel("")
                ax.tick_params(labelleft=False)
        style.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))

    return Picture(3.6, full, lambda ax: style.legend(ax, _curves(ax, found, along[0])))


def _curves(ax: Axes, found: xr.Dataset, along: str) -> dict[str, object]:
    distance, entries = found.attrs.get("distance", "ks"), dict[str, object]()
    if found["error"].ndim == 1:
        found = found.expand_dims("sampler" if "sampler" in found.coords else "method")
    kind, floor = found["error"].dims[0], float(found[f"{distance}_floor"].median())
    for k, label in enumerate(found[kind].values):
        row = found.isel({kind: k})
        look: Any = {"color": style.colour(k), "marker": _MARKERS[k % len(_MARKERS)], "ms": 4}
        (entries[f"{fill(str(label), 42)}\n{_verdict(row)}"],) = ax.plot(
            row[along], row["error"], **look
        )
        if row["plateau"]:
            ax.axhline(float(row["plateau_level"]), color=style.colour(k), ls=":", lw=1)
    ax.set(xscale="log", xlabel=along.replace("_", " "), ylabel=_NAMES[distance])
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    if floor > low / 30:
        ax.axhspan(low := min(low, floor / 2), floor, color=style.NOISE)
        entries["numerical error"] = Patch(color=style.NOISE)
    ax.set_ylim(low, high)
    if found[along].max() < 100 * found[along].min():
        ticks = np.unique(found[along].values[np.isfinite(found[along].values)])
        ticks = ticks[:: len(ticks) // 7 + 1]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)
    return entries


def _verdict(row: xr.Dataset) -> str:
    if row["plateau"]:
        return f"plateau at {float(row['plateau_level']):.2g}"
    order, doubt = float(row["order"]), float(row["order_error"])
    if np.isnan(order):
        return str(row["status"].item())
    return f"order {order:.2f}" + f" ± {doubt:.2f}" * bool(np.isfinite(doubt))
