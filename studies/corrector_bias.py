"""How far off is the corrector at a fixed step η?

On N(0, c) it settles at the variance c / (1 − η/(2c)). Draws figures/corrector_bias.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from reversal import FIGURES

import fplab as fp

VARIANCE, N = 0.25, 1_000_000


def main():
    truth = fp.stationary(fp.SDE("-2*x", 1))
    shares, rows = np.r_[np.geomspace(0.01, 1, 9), 1.4, 1.7, 1.85], []
    for k, share in enumerate(shares):
        steps = int(np.ceil(6 / min(share, 2 - share)))  # the start is then forgotten to e⁻¹²
        squares = fp.langevin(truth, None, steps, N, eta=share * VARIANCE, seed=k).values ** 2
        rows.append([squares.mean() / VARIANCE - 1, squares.std() / VARIANCE / np.sqrt(N)])
    excess, errors = np.transpose(rows)
    misses = (excess - shares / (2 - shares)) / errors
    print(f"The worst miss of the closed form is {np.abs(misses).max():.1f} standard errors.")
    figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    line = np.geomspace(0.008, 1.92, 300)
    ax.loglog(line, line / (2 - line), color="k", lw=1, label="closed form")
    ax.errorbar(shares, excess, 2 * errors, fmt="o", color="#D55E00", label="fp.langevin, ± 2 se")
    ax.axvline(2, color="0.4", ls="--", label="diverges")
    ax.axhline(np.sqrt(2 / N), color="0.5", ls=":", label="noise floor")
    ax.set(xlabel="η / variance", ylabel="relative excess of the variance")
    ax.legend(frameon=False)
    figure.savefig(FIGURES / "corrector_bias.png", dpi=90)


if __name__ == "__main__":
    main()
