"""Colours, text, and axes that are fitted to where the mass is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator, NullLocator, SymmetricalLogLocator

from fplab.base.arguments import Array
from fplab.model.domain import ABSORBING, PERIODIC, REFLECTING

#: Okabe and Ito's palette, which stays distinct with every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
NOISE, DENSITY_MAP, SIGNED_MAP = "0.85", "Blues", "RdBu_r"
#: The quantiles from which a view is chosen.
SHARES = np.array([5e-4, 0.25, 0.5, 0.75, 1 - 5e-4])
#: The height of a result's label, in inches.
TITLE = 0.3
_WALLS = {REFLECTING: "-", ABSORBING: "--", PERIODIC: ":"}


class Picture(NamedTuple):
    """How a result is drawn: in full on a figure so many inches high, or on one pair of axes."""

    height: float
    full: Callable[[SubFigure], Any]
    main: Callable[[Axes], Any]


def panels(
    figure: SubFigure,
    rows: int,
    columns: int,
    *,
    gaps: Any = (0.9, 0.85),
    left: float = 0.95,
    right: float = 0.2,
    top: float = 0.3,
    **ratios: Any,
) -> Any:
    """A grid with margins and gaps in inches. Measuring them would double the time to draw."""
    width, height = figure.bbox.width / figure.dpi, figure.bbox.height / figure.dpi
    bottom, top = 0.55, top + TITLE * bool(figure.get_suptitle())
    wide = (width - left - right - gaps[0] * (columns - 1)) / columns
    tall = (height - bottom - top - gaps[1] * (rows - 1)) / rows
    sides = {"left": left / width, "right": 1 - right / width, "wspace": gaps[0] / wide}
    sides |= {"bottom": bottom / height, "top": 1 - top / height, "hspace": gaps[1] / tall}
    return figure.add_gridspec(rows, columns, **sides, **ratios)


def caption(figure: SubFigure, text: str) -> None:
    """A line above all the panels, which need a `top` of 0.55 to leave room for it."""
    down = (0.05 + TITLE * bool(figure.get_suptitle())) * figure.dpi / figure.bbox.height
    figure.text(0.5, 1 - down, text, ha="center", va="top", parse_math=False)


def title(ax: Axes, text: str, **options: Any) -> None:
    ax.set_title(text, fontsize="medium", y=1, **options)


def colour_bar(ax: Axes, mesh: Any, label: str = "", **options: Any) -> None:
    bar = ax.figure.colorbar(
        mesh, ax.inset_axes((1.03, 0, 0.04, 1)), label=label, format="{x:g}", **options
    )
    bar.ax.minorticks_off()


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def legend(ax: Axes, entries: Mapping[str, Any], **options: Any) -> None:
    """A legend whose labels stay text, whatever dollar signs or underscores they hold."""
    options.setdefault("frameon", False)
    box = ax.legend([*entries.values()], [" "] * len(entries), fontsize="small", **options)
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def rescale(ax: Axes, which: str, scale: str, **options: Any) -> None:
    """A scale with few and plain ticks, which are most of the cost of drawing."""
    getattr(ax, f"set_{which}scale")(scale, **options)
    axis = getattr(ax, f"{which}axis")
    if scale == "asinh":
        axis.set_major_locator(SymmetricalLogLocator(linthresh=options["linear_width"], base=10))
    if scale != "linear":
        axis.get_major_locator().set_params(numticks=5 if which == "x" else 6, subs=[1])
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis=which, scilimits=(-2, 4))  # type: ignore[arg-type]


@dataclass(frozen=True)
class View:
    """The part of one axis that is shown."""

    name: str
    low: float
    high: float
    scale: str
    #: On an asinh scale, the reach of the linear part.
    core: float
    walls: list[tuple[float, str]]

    def apply(self, ax: Axes, which: str = "x") -> None:
        rescale(
            ax, which, self.scale, **({"linear_width": self.core} if self.scale == "asinh" else {})
        )
        ax.set(**{f"{which}lim": (self.low, self.high), f"{which}label": self.name})
        for place, kind in self.walls:
            (ax.axvline if which == "x" else ax.axhline)(place, c="0.2", lw=1.5, ls=_WALLS[kind])

    def spaced(self, n: int) -> Array:
        """Points that look evenly spaced."""
        if self.scale == "asinh":
            ends = np.arcsinh(np.array([self.low, self.high]) / self.core)
            return self.core * np.sinh(np.linspace(ends[0], ends[1], n))
        return (np.geomspace if self.scale == "log" else np.linspace)(self.low, self.high, n)

    def shows(self, x: Array) -> Array:
        return (x >= self.low) & (x <= self.high)


def view(name: Any, quantiles: Array, domain: Mapping[str, Any]) -> View:
    """From rows of quantiles at SHARES. All rows are in sight, and the last sets the scale."""
    rows = np.atleast_2d(quantiles)
    low, high = rows[:, 0].min(), rows[:, -1].max()
    first, lower, median, upper, last = rows[-1]
    ends = zip(("lower", "upper"), domain.get("ends", "").split(), strict=False)
    walls = [(domain[end], kind) for end, kind in ends if kind in _WALLS]
    if low > 0 and median > 10 * first and last > 15 * median:
        return View(str(name), max(low, 1e-6 * lower), 1.5 * high, "log", 0, walls)
    if last - first > 15 * (upper - lower) > 5 * abs(median):
        core = 10 ** np.round(np.log10(upper - lower))
        return View(str(name), low - abs(low) / 2, high + abs(high) / 2, "asinh", core, walls)
    span = (high - low) or abs(high) or 1.0
    near = [place for place, _ in walls if low - span < place < high + span]
    low, high = min([low, *near]), max([high, *near])
    return View(str(name), low - 0.05 * span, high + 0.05 * span, "linear", 0, walls)


def quantiles(edges: Array, masses: Array) -> Array:
    below = np.r_[0, np.cumsum(masses)]
    return np.interp(SHARES * below[-1], below, edges)


def edges_around(x: Array) -> Array:
    return np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]


def plane(ax: Axes, views: list[View], edges: list[Array], values: Array, **options: Any) -> Any:
    """Values over (x, y), as colours."""
    mesh = ax.pcolormesh(*edges, values.T, rasterized=True, **options)
    for which, seen in zip("xy", views, strict=True):
        seen.apply(ax, which)
    return mesh


def density_norm(views: list[View], density: Array) -> Normalize:
    """Colours under which faint modes and tails still show."""
    top = float(density.max()) or 1.0
    if any(seen.scale != "linear" for seen in views):
        return LogNorm(1e-8 * top, top)
    return PowerNorm(0.5, 0, top)


def density_axis(ax: Axes, seen: View, shown: Array) -> None:
    """The vertical axis for the densities in sight: logarithmic for heavy tails and spikes."""
    top = float(shown.max(initial=0)) or 1.0
    if seen.scale == "linear":
        rescale(ax, "y", "linear")
        ax.set_ylim(0, 1.25 * top)
    else:
        rescale(ax, "y", "log")
        ax.set_ylim(max(shown[shown > 0].min(initial=top) / 3, 1e-12 * top), 10 * top)
    ax.set_ylabel("density")
