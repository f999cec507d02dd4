"""What does a reverse sampler give if it leaves out ∇·a?

In 1D that is the same as running on the score s − (∇·a)/a. More steps do not help.
Draws figures/dropped_divergence.png.
"""

import matplotlib.pyplot as plt
from reversal import FIGURES

import fplab as fp

SDE = fp.SDE("x - x^3", "0.8 + 0.4*tanh(2*x)")
START, N, STEPS = fp.Mixture([1, 1], [-1, 1], stds=0.2), 50_000, (10, 30, 100, 300, 900)


def main():
    truth = fp.solve(SDE, START, t=1.5)

    def dropped(x, t):
        missing = SDE.noise_divergence(x, t) / SDE.noise_covariance(x, t)[:, 0]
        return truth.extended_score(x, t) - missing

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    finest = {}
    for name, score, colour in ("with ∇·a", None, "#0072B2"), ("without", dropped, "#D55E00"):
        runs = [fp.sample(truth, fp.EulerMaruyama(k), N, seed=k, score=score) for k in STEPS]
        found = [fp.compare(x, truth) for x in runs]
        finest[name] = found[-1]
        right.loglog(STEPS, [float(each.ks) for each in found], "o-", color=colour, label=name)
        share = float((runs[-1] < 0).mean())
        print(f"{name}: KS {found[-1].ks:.4f}, and {share:.3f} in the left mode, which holds 0.5")
    fp.plot(finest, ax=left)
    right.axhline(float(found[-1].ks_floor), color="0.5", ls=":", label="noise floor")
    right.set(xlabel="Euler–Maruyama steps", ylabel="Kolmogorov distance")
    right.legend(frameon=False)
    figure.savefig(FIGURES / "dropped_divergence.png", dpi=90)


if __name__ == "__main__":
    main()
