"""Which law does guidance really sample?

The score w s_cond + (1 − w) s_uncond is that of the tilted law p_cond^w p_uncond^(1 − w) at each
time, but those laws are not the marginals of any one diffusion. Draws figures/guidance.png.
"""

from pathlib import Path

import cases
import closed_forms
import numpy as np
from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS

WEIGHT, LIMITS = 3, {"flow": "probability flow", "sde": "reverse SDE"}
PROBLEMS = {
    "N(0, 1) against N(0, 2)": (
        cases.normals([1], [0], 1),
        cases.normals([1], [0], 2**0.5),
        (-3, 3),
    ),
    "two of three modes against all three": (
        cases.normals([1, 1], [0, 2], 0.4),
        cases.normals([1, 1, 1], [-2, 0, 2], 0.4),
        (-1.5, 4.5),
    ),
}


def guided(conditional, unconditional, weight):
    ours, theirs = (closed_forms.score(d, closed_forms.edm) for d in (conditional, unconditional))
    return lambda x, t: weight * ours(x, t) + (1 - weight) * theirs(x, t)


if __name__ == "__main__":
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 3.8), layout="constrained")
    for ax, (name, (ours, theirs, ends)) in zip(axes, PROBLEMS.items(), strict=True):
        truth, x = fp.solve(fp.edm(), ours.start(), t=80), np.linspace(-8, 8, 4001)
        logs = WEIGHT * ours.log_density(x[:, None]) + (1 - WEIGHT) * theirs.log_density(x[:, None])
        tilted = np.exp(logs) / np.trapezoid(np.exp(logs), x)
        ax.fill_between(x, tilted, color="0.85", label="tilted law")
        ax.plot(x, truth.density(x, 0), ":", color="0.3", label="conditional law")
        for (limit, label), colour in zip(LIMITS.items(), COLOURS, strict=False):
            law = fp.law(truth, limit, cutoff=0, score=guided(ours, theirs, WEIGHT))
            ax.plot(x, law.density(x), color=colour, label=label)
            mean, tv = law.expect("x"), np.trapezoid(np.abs(law.density(x) - tilted), x) / 2
            variance = law.expect("x^2") - mean**2
            print(f"{name}, {limit}: mean {mean:.4f}, variance {variance:.4f}, tv {tv:.2f}")
        ax.set(title=f"{name}, weight {WEIGHT}", xlabel="x", ylabel="density", xlim=ends, ylim=0)
    axes[1].legend(frameon=False, loc="upper left")
    figure.savefig(Path(__file__).parent.parent / "figures" / "guidance.png", dpi=80)
