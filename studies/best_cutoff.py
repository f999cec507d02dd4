"""What is the best cutoff, for a score with a given error?

The model's estimate of the data is off by δ sin(9x + 1) at every time, so its score is off by that
over the variance added so far. The reverse SDE is solved in continuous time, so that only the score
and the cutoff count. Draws figures/best_cutoff.png.
"""

from pathlib import Path

import cases
import closed_forms
import numpy as np
from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS

ERRORS, CUTOFFS = (0, 1e-3, 3e-3, 1e-2, 3e-2), np.geomspace(1e-5, 3e-2, 8)


def flawed(size):
    exact = closed_forms.score(cases.NARROW)

    def score(x, t):
        scale, added = closed_forms.vp(t)
        return exact(x, t) + size * scale * np.sin(9 * x + 1) / added

    return score


if __name__ == "__main__":
    truth = fp.solve(fp.vp(), cases.NARROW.start(), t=1)
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 3.8), layout="constrained")
    for size, colour in zip(ERRORS, ("0.4", *COLOURS), strict=False):
        laws = [fp.law(truth, "sde", cutoff=c, score=flawed(size), tol=3e-4) for c in CUTOFFS]
        found = [fp.compare(law, truth, t=0) for law in laws]
        for ax, name in zip(axes, ("tv", "w1"), strict=True):
            values = np.array([each[name] for each in found])
            ax.loglog(CUTOFFS, values, ".-", color=colour, label=f"δ = {size:g}")
            best = CUTOFFS[values.argmin()]
            ax.plot(best, values.min(), "o", color=colour, mfc="none", ms=11)
            print(f"δ = {size:g}: {name} is {values.min():.2g} at best, at {best:.1g}")
    axes[0].set(xlabel="cutoff (the best is circled)", ylabel="total variation from the data")
    axes[1].set(
        xlabel="cutoff (the best is circled)", ylabel="Wasserstein-1 distance from the data"
    )
    axes[1].legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parent.parent / "figures" / "best_cutoff.png", dpi=80)
