"""How do the probability flow and the SDE share their marginals and not their paths?

Both start from the same points of a double well whose noise depends on state and time.
Draws figures/flow_and_paths.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from reversal import FIGURES

import fplab as fp

SDE, START, T = fp.SDE("x - x^3", "0.6 + 0.2*sin(2*x + 3*t)"), fp.Gaussian(0.1, std=0.15), 3.0
LINES, STEPS, N = 15, 600, 50_000


def main():
    truth, times = fp.solve(SDE, START, T), np.linspace(0, T, STEPS + 1)
    x = np.quantile(truth.sample(N, 0, seed=0), (np.arange(LINES) + 0.5) / LINES)
    lines = fp.flow(truth, np.tile(x, len(times)), 0, times.repeat(LINES)).reshape(-1, LINES)
    paths = fp.simulate(SDE, x, T, STEPS, LINES, seed=1, keep=times).values[..., 0]
    many = truth.sample(N, 0, seed=2)
    ends = fp.flow(truth, many, 0, T), fp.simulate(SDE, many, T, 4 * STEPS, N, seed=3).values
    grid = np.linspace(-2, 2, 300)
    density = np.array([truth.density(grid, t) for t in times]).T
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.9), sharey=True, layout="constrained")
    for ax, name, shown, end in zip(axes, ("Flow", "SDE"), (lines, paths), ends, strict=True):
        shades = ax.pcolormesh(times, grid, density, cmap="Blues", vmax=1.2, rasterized=True)
        ax.plot(times, shown, color="#D55E00", lw=0.8)
        found = (
            f"p-value at t = {T:g}: {fp.compare(end, truth, T).p_value:.2f}\ncorrelation with the "
            f"start {np.corrcoef(many[:, 0], end[:, 0])[0, 1]:.2f}, quadratic variation "
            f"{(np.diff(shown, axis=0) ** 2).sum(axis=0).mean():.2g}"
        )
        print(name, found, sep=": ")
        ax.set(xlabel="t")
        ax.set_title(f"{name}. {found}", fontsize="medium")
    axes[0].set_ylabel("x")
    figure.colorbar(shades, label="density", extend="max")
    figure.savefig(FIGURES / "flow_and_paths.png", dpi=90)


if __name__ == "__main__":
    main()
