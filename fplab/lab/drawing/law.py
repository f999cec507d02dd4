"""The density of a sampler's law."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from fplab.checks.compare import wall_attributes
from fplab.checks.law import Law
from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture
from fplab.model.coefficients import stacked

#: The points along each axis, in 1D and 2D.
_POINTS = (2000, 240)


def picture(law: Law) -> Picture:
    views = [
        style.view(name, law.cells.quantile(k, style.SHARES), wall_attributes(axis))
        for k, (name, axis) in enumerate(zip(law.names, law.domain, strict=True))
    ]
    lines = [seen.spaced(_POINTS[law.dim - 1]) for seen in views]
    density = law.density(stacked(np.ix_(*lines)))

    def main(ax: Axes) -> None:
        if law.dim == 1:
            ax.plot(lines[0], density, color=style.colour(0))
            views[0].apply(ax)
            style.density_axis(ax, views[0], density)
        else:
            look = {"cmap": style.DENSITY_MAP, "norm": style.density_norm(views, density)}
            mesh = style.plane(ax, views, [*map(style.edges_around, lines)], density, **look)
            style.colour_bar(ax, mesh, "density")

    def full(figure: SubFigure) -> None:
        main(
            figure.add_subplot(style.panels(figure, 1, 1, top=0.4, right=(0.2, 6)[law.dim - 1])[0])
        )
        style.caption(figure, repr(law)[1:-1])

    return Picture((3.0, 4.0)[law.dim - 1], full, main)
