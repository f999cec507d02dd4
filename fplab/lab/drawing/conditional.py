"""What the backward equation gives: a Bayes kernel, and a conditional expectation."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.base.arguments import Array, place
from fplab.checks.compare import wall_attributes
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture, View
from fplab.model.coefficients import stacked
from fplab.solver.backward import Backward
from fplab.solver.history import Frame
from fplab.solver.kernel import Kernel
from fplab.solver.solution import Solution

_POINTS = (600, 140)
#: The times at which an expectation is drawn, as shares of the way back from t.
_BACK = np.array([1.0, 0.5, 0.25, 0.0])


def _views(truth: Solution, frames: list[Frame]) -> list[View]:
    views = []
    for k, (name, interval) in enumerate(zip(truth.names, truth.domain, strict=True)):
        masses = [(f.values.clip(0) * f.mesh.volumes).sum(axis=truth.dim - 1 - k) for f in frames]
        rows = [
            style.quantiles(f.mesh.axes[k].faces, m) for f, m in zip(frames, masses, strict=True)
        ]
        views.append(style.view(name, np.array(rows), wall_attributes(interval)))
    return views


def _grid(views: list[View]) -> tuple[list[Array], Array]:
    lines = [seen.spaced(_POINTS[len(views) - 1]) for seen in views]
    return lines, stacked(np.ix_(*lines))


def kernel(found: Kernel) -> Picture:
    truth, given = found.truth, f"given X = {place(found.y)} at t = {found.t:g}"

    def draw(ax: Axes) -> None:
        views = _views(truth, [found.frame])
        lines, x = _grid(views)
        density, before = found.density(x), truth.density(x, found.s)
        if truth.dim == 1:
            entries = {"with nothing given": ax.fill_between(lines[0], before, color=style.NOISE)}
            (entries[given],) = ax.plot(lines[0], density, color=style.colour(0))  # type: ignore[assignment]
            views[0].apply(ax)
            style.density_axis(ax, views[0], density)
            style.legend(ax, entries)
            style.title(ax, f"The law at s = {found.s:g}")
        else:
            look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm(views, density)}
            style.colour_bar(ax, style.plane(ax, views, lines, density, **look), "density")
            ax.set_box_aspect(1)
            style.title(ax, f"s = {found.s:g}, {given}")

    return Picture(3.6, lambda figure: draw(style.panels(figure, 1, 1).subplots()), draw)


def expectation(u: Backward) -> Picture:
    truth = u.truth
    times = u.t - _BACK * (1.0 if truth.stationary else u.t - truth.t_min)
    label = f"E[{u.name} at t = {u.t:g} given x at s]"

    def curves(ax: Axes) -> None:
        (seen,), entries = _views(truth, [truth.frame(s) for s in times]), {}
        x = seen.spaced(_POINTS[0])
        for s, shade in zip(times, np.linspace(0, 0.85, len(times)), strict=True):
            (entries[f"s = {s:.3g}"],) = ax.plot(x, u(x, s), color=colormaps["viridis"](shade))
        seen.apply(ax)
        ax.set_ylabel("conditional expectation")
        style.legend(ax, entries)
        style.title(ax, label, parse_math=False)

    def plane(ax: Axes, s: float = times[0]) -> None:
        views = _views(truth, [truth.frame(s)])
        lines, x = _grid(views)
        style.colour_bar(ax, style.plane(ax, views, lines, u(x, s), cmap="viridis"))
        style.title(ax, f"s = {s:.3g}")

    def planes(figure: SubFigure) -> None:
        axes = style.panels(figure, 1, 3, gaps=(1.4, 0), right=0.8, top=0.55).subplots()
        for ax, s in zip(axes, times[[0, 2, 3]], strict=True):
            plane(ax, s)
        style.caption(figure, label)

    if truth.dim == 2:
        return Picture(3.2, planes, plane)
    return Picture(3.6, lambda figure: curves(style.panels(figure, 1, 1).subplots()), curves)
