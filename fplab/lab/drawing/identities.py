"""Each identity's residual and its control's, against what is allowed."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from fplab.lab.drawing import style
from fplab.lab.drawing.style import Picture

#: The range of ratios that is shown; those beyond it are drawn at its ends.
_LEAST, _MOST = 1e-4, 1e7


def picture(data: xr.Dataset) -> Picture:
    data = data if data["holds"].ndim else data.expand_dims("identity")

    def ratios(ax: Axes) -> None:
        rows, holds = np.arange(data.sizes["identity"]), data["holds"].values
        right, wrong = (
            (data[name] / data["tolerance"]).values.clip(_LEAST, _MOST)
            for name in ("residual", "control")
        )
        entries = {"within tolerance": ax.axvspan(_LEAST / 3, 1, color=style.NOISE, lw=0)}
        ax.hlines(rows, right, wrong, color="0.6", lw=0.8)
        marks = {
            "holds": (holds, right, "o", 0),
            "does not hold": (~holds, right, "s", 6),
            "control": (True, wrong, "X", 1),
        }
        for label, (chosen, x, marker, shade) in marks.items():
            if (chosen := chosen & ~np.isnan(x)).any():
                look: dict[str, Any] = {"marker": marker, "ls": "", "color": style.colour(shade)}
                (entries[label],) = ax.plot(x[chosen], rows[chosen], **look)  # type: ignore[assignment]
        for row, x, mistake, lost in zip(
            rows, wrong, data["mistake"].values, np.isnan(right), strict=True
        ):
            text = "not computed" if lost else mistake or "no mistake changes anything"
            ax.text(2 * max(np.nan_to_num(x), 1), int(row), text, va="center", size="small")
        style.rescale(ax, "x", "log")
        ax.set(xlim=(_LEAST / 3, 300 * _MOST), ylim=(len(rows) - 0.4, -0.6))
        ax.set_yticks(rows, [name.replace("_", " ") for name in data["identity"].values])
        ax.set_xlabel("residual / tolerance")
        style.legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)

    return Picture(
        1.1 + 0.24 * data.sizes["identity"],
        lambda figure: ratios(style.panels(figure, 1, 1, left=1.9, top=0.45).subplots()),
        ratios,
    )
