"""Is the p-value of `compare` uniform for exact draws, and how small a fault does it see?

All draws come from closed forms. Prints the figures and draws figures/compare_calibration.png.
An argument sets the number of repeats.
"""

import sys
from dataclasses import replace

import cases
import numpy as np
from matplotlib import pyplot
from sampler_race import FIGURES
from scipy import stats

import fplab as fp
from fplab.lab.drawing.style import COLOURS, NOISE

T, N, LEVEL = 1e-3, 100_000, 0.01
SIZES = (3, 100, 10_000)
FAULTS = (0.005, 0.01, 0.02)


def reweighted(law, size):
    weights = law.weights + size / 2 * np.eye(len(law.weights))[0]
    return replace(law, weights=weights / weights.sum())


def faults(law, rng):
    """From the size of each fault to draws that have it."""
    width = np.sqrt(law.covs[:, 0, 0].min())
    return {
        "modes wider by this share": lambda size: law.sample(N, rng, 1 + size),
        "shift, in narrowest widths": lambda size: law.sample(N, rng) + size * width,
        "half of this share added to one mode": lambda size: reweighted(law, size).sample(N, rng),
    }


def study(name, left, right, repeats):
    case, rng = cases.CASES[name], np.random.default_rng(0)
    truth, law = case.solve(), case.law(T)

    def p_values(draw, *given, times):
        return np.array([float(fp.compare(draw(*given), truth, T).p_value) for _ in range(times)])

    shares = np.arange(1, repeats + 1) / repeats
    band = stats.kstwo.ppf(0.95, repeats)
    left.axhspan(-band, band, color=NOISE, label="95 % of uniform samples")
    for n, colour in zip(SIZES, COLOURS, strict=False):
        values = np.sort(p_values(law.sample, n, rng, times=repeats))
        left.plot(values, shares - values, color=colour, label=f"{n:,} exact draws")
        alarms, fit = (values < LEVEL).mean(), stats.kstest(values, "uniform").pvalue
        print(f"{name}, n = {n}: {alarms:.1%} false alarms; test of uniformity p = {fit:.2f}")
    left.set(title=name, xlabel="p", ylabel="share of p-values below p, less p")
    left.set_ylim(-2.5 * band, 2.5 * band)

    right.axhspan(0, LEVEL, color=NOISE)
    for (label, draw), colour, marker in zip(
        faults(law, rng).items(), COLOURS, "os^", strict=False
    ):
        power = [(p_values(draw, size, times=repeats // 10) < LEVEL).mean() for size in FAULTS]
        right.plot(FAULTS, power, color=colour, marker=marker, label=label)
        print(f"{name}, {label}: rejected", dict(zip(FAULTS, map(float, power), strict=True)))
    right.set(title=f"{name}, {N:,} points", xlabel="size of the fault", xticks=FAULTS)
    right.set(ylabel="share rejected at the 1 % level", ylim=(0, 1.03))


if __name__ == "__main__":
    figure, axes = pyplot.subplots(2, 2, figsize=(10.5, 6.5), layout="constrained")
    for name, row in zip(("vp-mixture-1d", "vp-ring-2d"), axes, strict=True):
        study(name, *row, repeats=int(sys.argv[1]) if sys.argv[1:] else 500)
    for ax in axes[0]:
        ax.legend(fontsize="small", ncols=2 if ax is axes[0, 0] else 1)
    figure.savefig(FIGURES / "compare_calibration.png", dpi=80)
