"""`plot`: any result, or several with labels, as a Matplotlib figure."""

import reprlib
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from fplab.base.errors import InputError
from fplab.checks.diagnose import Diagnosis
from fplab.checks.law import Law
from fplab.checks.verdict import Verdict
from fplab.lab.drawing import (
    audit,
    comparison,
    conditional,
    decay,
    errors,
    fields,
    identities,
    law,
    particles,
    verdict,
)
from fplab.lab.drawing.style import TITLE, Picture
from fplab.lab.summary import is_comparison
from fplab.solver.backward import Backward
from fplab.solver.kernel import Kernel
from fplab.solver.solution import Solution

_WIDTH = 10.5
#: Each kind of dataset, by the variable that only it has.
_DATASETS = {
    "resolution": verdict.picture,
    "local_error": audit.picture,
    "w1_sum": errors.budget,
    "order_error": errors.convergence,
    "holds": identities.picture,
    "histogram": comparison.picture,
    "score": fields.picture,
    "mode": decay.spectrum,
    "survival": decay.exits,
}
_OBJECTS: dict[type, Callable[[Any], Picture]] = {
    Solution: lambda truth: fields.picture(fields.sampled(truth)),
    Kernel: conditional.kernel,
    Backward: conditional.expectation,
    Diagnosis: verdict.factors,
    Law: law.picture,
    Verdict: lambda found: verdict.picture(found.data),
}


def plot(result: Any, ax: Axes | None = None) -> Figure:
    """Draw any result of fplab, an array of points, or a dict of them.

    The keys of a dict label its results, which are drawn one below the other. With `ax`, only the
    main panel is drawn, and a dict must hold 1D comparisons, which are overlaid.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), t=1)
    >>> figure = fp.plot(fp.compare(truth.sample(1000, t=0.5, seed=0), truth, t=0.5))
    >>> figure.axes[0].get_ylabel()
    'density'
    """
    if ax is None:
        rows = _rows(result)
        from matplotlib import pyplot

        return _drawn(pyplot.figure(), rows)
    if not isinstance(ax, Axes):
        raise InputError(f"ax = {reprlib.repr(ax)} must be one pair of Matplotlib axes.")
    if not is_labelled(result):
        _picture(result).main(ax)
    elif result and all(_is_1d_comparison(part) for part in result.values()):
        comparison.overlay(ax, {str(label): part for label, part in result.items()})
    else:
        raise InputError("Only 1D comparisons can share one pair of axes. Leave out ax.")
    return ax.figure.figure


def png(result: Any) -> bytes:
    """The picture that `plot` draws, made without a window."""
    file = BytesIO()
    # savefig would draw it twice.
    FigureCanvasAgg(_drawn(Figure(dpi=90), _rows(result))).print_png(file)
    return file.getvalue()


def is_labelled(result: Any) -> bool:
    return isinstance(result, Mapping) and not isinstance(result, xr.Dataset)


def _is_1d_comparison(result: Any) -> bool:
    return is_comparison(result) and result["residual"].ndim == 1


def _picture(result: Any) -> Picture:
    for kind, draw in _OBJECTS.items():
        if isinstance(result, kind):
            return draw(result)
    if isinstance(result, xr.Dataset):
        for variable, picture in _DATASETS.items():
            if variable in result:
                return picture(result)
    elif isinstance(result, list | tuple) or (hasattr(result, "__array__") and np.ndim(result)):
        return particles.picture(result)
    raise InputError(
        f"{reprlib.repr(result)} cannot be drawn. Give what a call of fplab returns, an array of "
        "points, or a dict of these."
    )


def _rows(result: Any, label: str = "") -> list[tuple[str, Picture]]:
    if isinstance(result, Solution) and result.exit_walls:
        return [(label, _picture(result)), ("", _picture(result.exits()))]
    if not is_labelled(result):
        return [(label, _picture(result))]
    if not result:
        raise InputError("The dict of results is empty; there is nothing to draw.")
    prefix = label and f"{label}: "
    return [row for key, part in result.items() for row in _rows(part, f"{prefix}{key}")]


def _drawn(figure: Figure, rows: list[tuple[str, Picture]]) -> Figure:
    heights = [picture.height + TITLE * bool(label) for label, picture in rows]
    figure.set_layout_engine("none")
    figure.set_size_inches(_WIDTH, sum(heights))
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for k, (label, picture) in enumerate(rows):
        part = figure.add_subfigure(grid[k])
        if label:
            part.suptitle(label, fontweight="bold", parse_math=False)
        picture.full(part)
    return figure
