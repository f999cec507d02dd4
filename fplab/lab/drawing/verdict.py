"""A verdict: the error of whole runs against their steps, and the defect of one step over time."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.checks.diagnose import Diagnosis
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture

#: The characters in a line of the reason, and its height in inches.
_COLUMNS, _LINE = 135, 0.17


def picture(data: xr.Dataset) -> Picture:
    """Of a verdict's `data`."""
    lines = textwrap.wrap(f"{data.attrs['status']}: {data.attrs['reason']}", _COLUMNS)
    probed = "defect" in data and data["defect"].size > 0

    def full(figure: SubFigure) -> None:
        top = 0.45 + _LINE * len(lines)
        axes = style.panels(figure, 1, 1 + probed, top=top).subplots(squeeze=False)[0]
        _runs(axes[0], data)
        if probed:
            _steps(axes[1], data)
        down = (0.08 + style.TITLE * bool(figure.get_suptitle())) * figure.dpi / figure.bbox.height
        figure.text(0.02, 1 - down, "\n".join(lines), va="top", fontsize=9, parse_math=False)

    return Picture(3.1 + _LINE * len(lines), full, lambda ax: _runs(ax, data))


def factors(found: Diagnosis) -> Picture:
    """Of a diagnosis: each term over its right size."""
    terms = {k: v for k in ("drift", "score", "divergence") if np.isfinite(v := getattr(found, k))}

    def main(ax: Axes) -> None:
        ax.errorbar(
            [*terms.values()], [*terms], xerr=2 * found.error, fmt="o", color=style.colour(0)
        )
        ax.axvline(1, color="0.4", lw=1)
        reach = 1.3 * max([0.02, *(abs(value - 1) + 2 * found.error for value in terms.values())])
        ax.set(xlim=(1 - reach, 1 + reach), ylim=(len(terms) - 0.4, -0.6))
        ax.set_xlabel("size of the term over its right size")
        style.title(ax, f"one step at t = {found.t:.3g}, with churn {found.churn:.3f}")

    return Picture(2.0, lambda figure: main(style.panels(figure, 1, 1).subplots()), main)


def _runs(ax: Axes, data: xr.Dataset) -> None:
    style.title(ax, "whole runs")
    ax.set(xlabel="steps", ylabel="Kolmogorov distance")
    if "ks" not in data or not np.isfinite(data["ks"]).any():
        ax.text(0.5, 0.5, "no run gave particles", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    steps, ks, floor = (data[name].values for name in ("steps", "ks", "ks_floor"))
    bottom = np.nanmin([ks, floor]) / 3
    entries = {
        "error": ax.plot(steps, ks, "o-", color=style.colour(0))[0],
        "noise floor": ax.fill_between(steps, bottom, floor, color=style.NOISE, lw=0),
    }
    if np.isfinite(resolution := float(data["resolution"])):
        entries["resolution"] = ax.axhline(resolution, color=style.colour(1), ls="--", lw=1)
    for which in "xy":
        style.rescale(ax, which, "log")
    ax.set_xticks(steps[:: 1 + len(steps) // 9])
    ax.set_ylim(min(bottom, np.fmin(resolution, 1) / 2), 1.5)
    style.legend(ax, entries, loc="upper right")


def _steps(ax: Axes, data: xr.Dataset) -> None:
    t, defect = data["time"].values, 100 * data["defect"].values
    allowed, error = (100 * data[f"defect_{name}"].values for name in ("allowed", "error"))
    entries = {
        "defect ± 2 standard errors": ax.errorbar(
            t, defect, 2 * error, fmt="o", ms=3, lw=0.8, color=style.colour(0)
        ),
        "allowed": ax.fill_between(t, -allowed, allowed, color=style.NOISE, lw=0),
    }
    reach = 1.5 * max(np.max(np.abs(defect) + 2 * error), np.median(allowed))
    style.rescale(ax, "x", "log" if t.min() > 0 and np.median(t) < t.max() / 10 else "linear")
    ax.set(xlabel="t", ylabel="defect (% of the step's terms)", ylim=(-reach, reach))
    style.title(ax, "small steps")
    style.legend(ax, entries, loc="upper right", ncols=2)
