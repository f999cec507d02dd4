"""How much faster is fp.solve than a hand-tuned SciPy solver of the same accuracy?

Both run warm, one after the other. fplab's time includes reading the formulas, choosing its grids,
checking its error and keeping every time.
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import by_hand
import cases

FIGURE = Path(__file__).parents[2] / "figures" / "benchmark_solver.png"


def timed(*calls):
    """The median seconds of each call after a first, and its last result."""
    medians, results = [], []
    for call in calls:
        time.sleep(0.3)  # BLAS threads spin on after a call, and would slow the next
        seconds = []
        while len(seconds) < 3 or (sum(seconds[1:]) < 0.7 and len(seconds) < 30):
            began, result = time.perf_counter(), call()
            seconds.append(time.perf_counter() - began)
        medians.append(np.median(seconds[1:]))
        results.append(result)
    return medians, results


def measure(name):
    case, tuning = cases.CASES[name], by_hand.TUNINGS[name]
    seconds, (rival, truth, *_) = timed(
        lambda: by_hand.solve(case, tuning),
        case.solve,
        lambda: case.solve(callables=True),
        lambda: case.solve(tol=1e-3),
        lambda: by_hand.solve(case, by_hand.BULK[name]),
    )
    errors = cases.errors(case, *rival), cases.errors(case, truth.log_density, truth.score)
    print(
        f"{name:15}", *(f"{1e3 * s:9.1f}" for s in seconds), f"{seconds[0] / seconds[1]:6.1f}x ",
        *(f" {e['l1']:.0e} {e['tail']:.0e}" for e in errors), flush=True,
    )  # fmt: skip
    return seconds


def main():
    heads = "by hand     fplab callables  tol=1e-3      bulk   ratio   L1 and tail: by hand, fplab"
    print(f"{'ms':17}", heads)
    seconds = np.array([measure(name) for name in by_hand.TUNINGS])
    ratios = seconds[:, 0] / seconds[:, 1]
    mean = np.exp(np.log(ratios).mean())
    print(f"geometric mean {mean:.1f}x, least {ratios.min():.1f}x")
    bulk = np.exp(np.log(seconds[:, 4] / seconds[:, 1]).mean())
    print(f"against the settings that get the bulk alone right: {bulk:.1f}x")
    figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
    rows = np.arange(len(ratios))
    ax.barh(rows - 0.2, seconds[:, 0], 0.4, color="#E69F00", label="SciPy, tuned by hand")
    bars = ax.barh(
        rows + 0.2, seconds[:, 1], 0.4, color="#0072B2", label="fplab, default arguments"
    )
    ax.bar_label(bars, [f" {ratio:.1f}x" for ratio in ratios])
    ax.set(xscale="log", xlabel="seconds", title=f"Equal accuracy: {mean:.1f}x in geometric mean")
    ax.set_yticks(rows, list(by_hand.TUNINGS))
    ax.invert_yaxis()
    ax.legend()
    figure.savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    main()
