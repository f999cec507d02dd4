"""Does every identity hold on every case, how plainly do the controls fail, and how fast?

Also measures the flow against exact quantile levels, and the Bayes kernel against its closed form.
Name cases as arguments to run only those.
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import cases

import fplab as fp

WELL = fp.SDE("x - x^3", "0.7 + 0.25*sin(2*x + 3*t)")
WELL_2D = fp.SDE(
    ["x - x^3", "x/2 - y"], [["0.7 + 0.2*sin(x + 2*t)", 0], ["0.2*cos(y)", "0.6 + t/10"]]
)
PROBLEMS = {name: case.solve for name, case in cases.TUNED.items()} | {
    "double-well-1d": lambda: fp.solve(WELL, fp.Gaussian(0.5, std=0.3), t=2),
    "double-well-2d": lambda: fp.solve(WELL_2D, fp.Gaussian([0.5, 0], std=0.3), t=1.5),
}


def quantile_error(case, truth):
    worst = 0.0
    for s, t in (truth.t_min, truth.t1), (truth.t1, truth.t_min):
        x = case.law(s).sample(1000, np.random.default_rng(0), 1.3)
        miss = case.law(t).cdf(fp.flow(truth, x, s, t)) - case.law(s).cdf(x)
        worst = np.maximum(worst, np.abs(miss).max())
    return worst


def kernel_error(case, truth):
    worst = 0.0
    for s, t in (truth.t0, truth.t1), (0.1 * truth.t1, 0.3 * truth.t1):
        kernel = fp.reverse_kernel(truth, case.law(t).sample(1, np.random.default_rng(1))[0], t, s)
        worst = np.maximum(worst, cases.kernel_error(case, kernel))
    return worst


def main(names):
    fp.identities(fp.solve(WELL, fp.Gaussian(0, std=1), t=0.1))  # loads the kernels
    heads = "seconds  hold  caught  residual  control/residual  se  control se  quantile  kernel"
    print(" " * 15, heads)
    for name in names or PROBLEMS:
        truth, case = PROBLEMS[name](), cases.CASES.get(name)
        began, found = time.perf_counter(), fp.identities(truth)
        seconds = time.perf_counter() - began
        grid, particles = (found.isel(identity=(found.unit == "of the terms") == k) for k in (1, 0))
        print(
            f"{name:16}{seconds:7.1f}{int(found.holds.sum()):6}",
            f"{int((found.control > found.tolerance).sum()):4}/{int(found.control.count()):2}",
            f"{grid.residual.max():9.0e}{(grid.control / grid.residual).min():17.0e}",
            f"{particles.residual.max():4.1f}{particles.control.min():11.0f}",
            f"{quantile_error(case, truth):9.0e}" if case and case.dim == 1 else " " * 9,
            f"{kernel_error(case, truth):7.0e}" if case and case.transition else "",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
