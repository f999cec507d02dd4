"""When does the corrector help, at equal numbers of score evaluations?

N predictor–corrector steps are set against 2N Euler–Maruyama steps under VP. η has to suit
the narrowest mode, so it matters whether the others are like it. Draws figures/corrector_map.png.
"""

from pathlib import Path

import cases
import numpy as np
from matplotlib import pyplot
from matplotlib.colors import LogNorm

import fplab as fp
from fplab.lab.drawing.style import SIGNED_MAP

STEPS = (10, 20, 40, 80, 160, 320, 640)
#: η, as a multiple of the narrowest variance at the cutoff. The corrector diverges from 2.
SHARES = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
PROBLEMS = {
    "three modes of width 0.02": cases.normals([0.3, 0.5, 0.2], [-1, 0.2, 1], 0.02),
    "widths 0.05, 0.1 and 0.02": cases.NARROW,
}
NARROWEST = 5.1e-4


def distance(truth, sampler):
    return float(fp.compare(fp.law(truth, sampler, tol=1e-4), truth).tv)


def ratios_for(data):
    truth = fp.solve(fp.vp(), data.start(), t=1)
    plain = np.array([distance(truth, fp.EulerMaruyama(2 * n)) for n in STEPS])
    samplers = [[fp.PredictorCorrector(n, eta=k * NARROWEST) for n in STEPS] for k in SHARES]
    return np.array([[distance(truth, sampler) for sampler in row] for row in samplers]) / plain


if __name__ == "__main__":
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 4), layout="constrained", sharey=True)
    for ax, (name, data) in zip(axes, PROBLEMS.items(), strict=True):
        ratios = ratios_for(data)
        image = ax.imshow(ratios, SIGNED_MAP, LogNorm(1 / 4, 4), aspect="auto", origin="lower")
        for (i, j), ratio in np.ndenumerate(ratios):
            ink = "w" if abs(np.log(ratio)) > 0.9 else "k"
            ax.text(j, i, f"{ratio:.2f}", ha="center", va="center", color=ink, fontsize="small")
        ax.set_xticks(range(len(STEPS)), STEPS)
        ax.set_yticks(range(len(SHARES)), SHARES)
        ax.set(xlabel="steps N, for 2N score evaluations", title=name)
        i, j = np.unravel_index(ratios.argmin(), ratios.shape)
        print(f"{name}: best ratio {ratios.min():.2f}, at N = {STEPS[j]} and share {SHARES[i]}")
    axes[0].set_ylabel("η over the narrowest variance")
    label = "total variation with the corrector / without"
    bar = figure.colorbar(image, ax=axes, label=label, extend="both", format="{x:g}")
    bar.set_ticks([0.25, 0.5, 1, 2, 4])
    bar.minorticks_off()
    figure.savefig(Path(__file__).parent.parent / "figures" / "corrector_map.png", dpi=80)
