"""What does a Gaussian prior cost against the true terminal law, as T grows?

The score is exact and time is continuous, so the prior is the only error. The data are two modes
whose mean is 0.9, which a prior centred on zero gets wrong. Draws figures/prior_cost.png.
"""

from pathlib import Path

import cases
import closed_forms
import numpy as np
from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS, NOISE

DATA = cases.normals([0.3, 0.7], [-0.5, 1.5], [0.2, 0.3])
PROCESSES = {
    "VP": (fp.vp(), closed_forms.vp, np.linspace(0.25, 1, 6), "linear"),
    "VE, with T the noise level": (fp.edm(), closed_forms.edm, np.geomspace(2.5, 80, 6), "log"),
}

if __name__ == "__main__":
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 3.8), layout="constrained", sharey=True)
    for ax, (name, (sde, schedule, ends, scale)) in zip(axes, PROCESSES.items(), strict=True):
        truths = [fp.solve(sde, DATA.start(), t=end) for end in ends]
        options = {"cutoff": 0, "start": "prior", "score": closed_forms.score(DATA, schedule)}
        floors = []
        for limit, colour, marker in zip(("flow", "sde"), COLOURS, "os", strict=False):
            found = [fp.compare(fp.law(truth, limit, **options), truth) for truth in truths]
            values = [float(each.tv) for each in found]
            floors += [float(each.tv_floor) for each in found]
            label = {"flow": "probability flow", "sde": "reverse SDE"}[limit]
            ax.plot(ends, values, color=colour, marker=marker, label=label)
            print(f"{name}, {limit}:", *(f"{value:.2g}" for value in values))
        ax.axhspan(1e-6, max(floors), color=NOISE, label="numerical error")
        ax.set(title=name, xlabel="T", xscale=scale, yscale="log", ylim=(1e-6, 1))
        ax.set_xticks(ends, [f"{end:.3g}" for end in ends])
        ax.set_xticks([], minor=True)
    axes[0].set_ylabel("total variation from the data")
    axes[0].legend(frameon=False, loc="center left")
    figure.savefig(Path(__file__).parent.parent / "figures" / "prior_cost.png", dpi=80)
