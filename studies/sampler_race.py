"""The three samplers under `vp`, at equal numbers of score evaluations, in either dimension."""

from pathlib import Path

from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS, NOISE

FIGURES = Path(__file__).parent.parent / "figures"
EVALUATIONS = (16, 32, 64, 128, 256, 512, 1024)
#: The comparisons at this many evaluations are drawn in full.
SHOWN = 128


def race(name, start, eta, n):
    truth = fp.solve(fp.vp(), start, t=1)
    samplers = {
        "predictor–corrector": lambda calls: fp.PredictorCorrector(calls // 2, eta=eta),
        "Euler–Maruyama": fp.EulerMaruyama,
        "probability flow (Heun)": lambda calls: fp.ProbabilityFlow(calls // 2),
    }
    found = {
        label: {c: fp.compare(fp.sample(truth, make(c), n, seed=c), truth) for c in EVALUATIONS}
        for label, make in samplers.items()
    }
    shown = {f"{label}, {SHOWN} evaluations": runs[SHOWN] for label, runs in found.items()}
    fp.plot(shown).savefig(FIGURES / f"{name}.png", dpi=75)

    figure, axes = pyplot.subplots(1, 3, figsize=(10.5, 3.3), layout="constrained")
    for ax, distance in zip(axes, ("tv", "ks", "w1"), strict=True):
        for (label, runs), colour, marker in zip(found.items(), COLOURS, "os^", strict=False):
            values = [float(run[distance]) for run in runs.values()]
            ax.loglog(EVALUATIONS, values, color=colour, marker=marker, label=label)
            print(f"{distance} {label:24}", *(f"{value:.4f}" for value in values))
        floor = float(runs[SHOWN][f"{distance}_floor"])
        ax.axhspan(floor / 3, floor, color=NOISE, label=f"noise floor, {n:,} particles")
        ax.set(xlabel="score evaluations", ylabel=distance, ylim=(floor / 3, None))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(FIGURES / f"{name}_convergence.png", dpi=80)
