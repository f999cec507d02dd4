"""How fast are fp.law and fp.budget, and what would particles cost for the same accuracy?

A histogram's L1 error is twice `tv_floor`, and falls as the root of the number of particles. That
flatters particles: it ignores all that happens inside a bin. Times are warm, and medians of three
in 1D. The whole takes about a minute and a half.
"""

import sys
import time
from pathlib import Path

import numpy as np

import fplab as fp

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from cases import CASES

SAMPLER, TOL, PARTICLES = fp.PredictorCorrector(500, eta=1e-4), 1e-5, 200_000


def timed(work, rounds):
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return result, np.median(seconds)


def laws(name):
    truth = CASES[name].solve()
    fp.compare(
        fp.sample(truth, warm := SAMPLER.with_steps(100), 100), fp.law(truth, warm, tol=1e-2)
    )
    law, seconds = timed(lambda: fp.law(truth, SAMPLER, tol=TOL), 3 if truth.dim == 1 else 1)
    x, moving = timed(lambda: fp.sample(truth, SAMPLER, PARTICLES, seed=0), 1)
    found = fp.compare(x, law)
    print(f"{name}: law in {seconds:.2f} s, with .error {law.error:.1e}")
    for what, floor in (("L1", 2 * found.tv_floor), ("Kolmogorov distance", found.ks_floor)):
        factor = float(floor / TOL) ** 2
        print(
            f"    {TOL:g} in {what} by particles: {factor * PARTICLES:.0e} of them, "
            f"{factor * moving / 3600:,.0f} hours"
        )


def budgets():
    truth = fp.solve(fp.vp(), CASES["vp-mixture-1d"].start(), t=1)
    fp.law(truth, fp.ProbabilityFlow(5))
    flawed = {"score": lambda x, t: 0.95 * truth.extended_score(x, t), "start": "prior"}
    for sampler in (SAMPLER, fp.ProbabilityFlow(500)):
        for label, options in (("true score and start", {}), ("every source on", flawed)):
            found, seconds = timed(lambda s=sampler, o=options: fp.budget(truth, s, **o), 3)
            own = float(found.tv.sel(source="integration"))
            print(f"budget of {sampler}, {label}: {seconds:.2f} s, integration {own:.0e} in tv")


if __name__ == "__main__":
    laws("vp-mixture-1d")
    budgets()
    laws("vp-ring-2d")
    laws("warped-2d")
