"""How fast is predictor–corrector sampling, beside JAX with the closed-form score?

Both run 200,000 particles for 200 steps, warm and in float64. fplab's time includes its tables of
the grid's score, the first draw and every check. diffrax and torchsde have no corrector, so
they take as many Euler–Maruyama steps, beside fplab's.
"""

import sys
import time
from functools import reduce
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import fplab as fp

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "studies"))
from cases import CASES  # noqa: E402

jax.config.update("jax_enable_x64", True)
NAMES = ("vp-mixture-1d", "vp-ring-2d")
PARTICLES, STEPS, ETA, CUTOFF, ROUNDS = 200_000, 200, 1e-4, 1e-3, 3


def exact_score(data):
    """The score under VP of a mixture of round Gaussians, for points (d, n)."""
    dim = data.means.shape[1]

    def score(y, t):
        shrink = jnp.exp(-(0.1 * t + 19.9 * t**2 / 2) / 2)
        precisions = 1 / (1 + shrink**2 * (data.covs[:, 0, 0] - 1))
        heights, centres = np.log(data.weights) + dim / 2 * jnp.log(precisions), shrink * data.means
        if dim == 2:  # XLA runs many modes faster as a matrix product, and a few unrolled
            gaps = (y[0, :, None] - centres[:, 0]) ** 2 + (y[1, :, None] - centres[:, 1]) ** 2
            posterior = jax.nn.softmax(heights - precisions / 2 * gaps, axis=1)
            return (posterior @ (precisions[:, None] * centres)).T - (posterior @ precisions) * y
        modes = range(len(data.weights))
        pulls = [precisions[k] * (centres[k, 0] - y) for k in modes]
        logs = [heights[k] - precisions[k] / 2 * (centres[k, 0] - y) ** 2 for k in modes]
        peak = reduce(jnp.maximum, logs)
        odds = [jnp.exp(value - peak) for value in logs]
        return sum(odds[k] * pulls[k] for k in modes) / sum(odds)

    return score


def peer(case):
    """A compiled run. At t = 1 the law is a standard normal to within 1 %, so it starts there."""
    score, h, shape = exact_score(case.law(0)), (1 - CUTOFF) / STEPS, (case.dim, PARTICLES)

    def advance(y, given):
        t, keys = given
        variance = h * (0.1 + 19.9 * t)
        y += variance * (score(y, t) + y / 2) + variance**0.5 * jax.random.normal(keys[0], shape)
        y += ETA * score(y, t - h) + np.sqrt(2 * ETA) * jax.random.normal(keys[1], shape)
        return y, None

    @jax.jit
    def run(key):
        first, rest = jax.random.split(key)
        levels = 1 - h * np.arange(STEPS), jax.random.split(rest, (STEPS, 2))
        return jax.lax.scan(advance, jax.random.normal(first, shape), levels)[0]

    return lambda: np.asarray(run(jax.random.key(0, impl="rbg"))).T


def with_diffrax(case):
    import diffrax
    import lineax

    score, shape = exact_score(case.law(0)), (case.dim, PARTICLES)

    def drift(u, y, _):
        return (20 - 19.9 * u) * (score(y, 1 - u) + y / 2)

    def noise(u, y, _):
        return lineax.DiagonalLinearOperator(jnp.full(shape, (20 - 19.9 * u) ** 0.5))

    @jax.jit
    def run(key):
        first, rest = jax.random.split(key)
        path = diffrax.UnsafeBrownianPath(shape, rest)
        terms = diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(noise, path))
        span, y = (0, 1 - CUTOFF, (1 - CUTOFF) / STEPS), jax.random.normal(first, shape)
        return diffrax.diffeqsolve(terms, diffrax.Euler(), *span, y, adjoint=diffrax.ForwardMode())

    return lambda: np.asarray(run(jax.random.key(0, impl="rbg")).ys[0]).T


def with_torchsde(case):
    import torch
    import torchsde

    weights, means, variances = map(torch.tensor, vars(case.law(0)).values())

    class Reverse:
        noise_type, sde_type = "diagonal", "ito"

        def f(self, u, y):
            shrink = torch.exp(-(0.1 * (1 - u) + 19.9 * (1 - u) ** 2 / 2) / 2)
            precisions, centres = 1 / (1 + shrink**2 * (variances[:, 0, 0] - 1)), shrink * means
            logs = weights.log() + case.dim / 2 * precisions.log()
            posterior = torch.softmax(logs - precisions / 2 * torch.cdist(y, centres) ** 2, 1)
            score = (
                posterior @ (precisions[:, None] * centres) - (posterior @ precisions)[:, None] * y
            )
            return (20 - 19.9 * u) * (score + y / 2)

        def g(self, u, y):
            return (20 - 19.9 * u).sqrt().expand_as(y)

    @torch.no_grad()
    def run():
        y, ends = torch.randn(PARTICLES, case.dim).double(), torch.tensor([0, 1 - CUTOFF]).double()
        return torchsde.sdeint(Reverse(), y, ends, method="euler", dt=(1 - CUTOFF) / STEPS)[
            1
        ].numpy()

    return run


def ours(case, sampler=None):
    truth, sampler = case.solve(), sampler or fp.PredictorCorrector(STEPS, eta=ETA)
    return lambda: fp.sample(truth, sampler, PARTICLES, cutoff=CUTOFF, seed=0).values


def race(runs, rounds=ROUNDS):
    """The least nanoseconds per particle and step of each run, and how far their laws differ."""
    points, seconds = [run() for run in runs], np.empty((rounds, len(runs)))
    for turn, k in np.ndindex(seconds.shape):
        began = time.perf_counter()
        runs[k]()
        seconds[turn, k] = time.perf_counter() - began
    gap = stats.ks_2samp(points[0][:, 0], points[1][:, 0]).statistic
    return seconds.min(axis=0) * 1e9 / (PARTICLES * STEPS), gap


def draw(costs):
    figure = Figure(figsize=(7, 3), layout="constrained")
    ax, rows = figure.subplots(), np.arange(len(NAMES))
    theirs = ax.barh(rows - 0.19, costs[:, 0], 0.36, color="#E69F00", label="JAX, exact score")
    mine = ax.barh(rows + 0.19, costs[:, 1], 0.36, color="#0072B2", label="fplab, grid score")
    ax.bar_label(theirs, fmt="%.0f", padding=3)
    ax.bar_label(mine, [f"{b:.1f}  ({a / b:.1f}× as fast)" for a, b in costs], padding=3)
    ax.set_yticks(rows, NAMES)
    ax.set(xlabel="nanoseconds per particle and step", xlim=(0, 1.1 * costs.max()))
    ax.set_title(f"Predictor–corrector, {PARTICLES:,} particles × {STEPS} steps")
    ax.invert_yaxis()
    ax.legend(loc="upper right", frameon=False)
    (ROOT / "figures").mkdir(exist_ok=True)
    figure.savefig(ROOT / "figures" / "benchmark_sampler.png", dpi=130)


def main():
    print(f"{'case':15}{'JAX ns':>8}{'fplab ns':>10}{'speed-up':>10}{'KS between':>12}")
    costs = []
    for name in NAMES:
        (theirs, mine), gap = race([peer(CASES[name]), ours(CASES[name])])
        print(f"{name:15}{theirs:8.1f}{mine:10.1f}{theirs / mine:9.1f}x{gap:12.4f}", flush=True)
        costs.append((theirs, mine))
    print(
        f"Two samples of one law differ by a KS of {0.87 * (2 / PARTICLES) ** 0.5:.4f} on average."
    )
    draw(np.array(costs))
    for case in (CASES[name] for name in NAMES):
        runs = with_diffrax(case), ours(case, fp.EulerMaruyama(STEPS)), with_torchsde(case)
        costs, gap = race(runs, 1)
        found = "diffrax {:.1f} ns, fplab {:.1f}, torchsde {:.0f}".format(*costs)
        print(f"Euler–Maruyama in {case.dim}D: {found}; KS between the first two {gap:.4f}")


if __name__ == "__main__":
    main()
