"""Does fp.solve keep its promise on problems with exact answers, and is its estimate honest?"""

from pathlib import Path

import cases
import matplotlib.pyplot as plt
import numpy as np

RUNS = {
    "formulas": (False, 1e-6, "#0072B2", "o"),
    "callables": (True, 1e-6, "#56B4E9", "+"),
    "tol = 1e-9": (False, 1e-9, "#009E73", "s"),
    "tol = 1e-3": (False, 1e-3, "#E69F00", "^"),
}


def measure(case, callables, tol):
    truth = case.solve(callables, tol=tol)
    found = cases.errors(case, truth.log_density, truth.score, depth=max(1e-4 * tol, 1e-10))
    return truth.error.l1, found["l1"], found["score"], found["tail"]


def main():
    figure, ax = plt.subplots(figsize=(5.5, 4.5), layout="constrained")
    print(f"{'worst of':24}  estimate        l1     score      tail  l1/estimate")
    for label, (callables, tol, colour, marker) in RUNS.items():
        for group, chosen in (("tuned", cases.TUNED), ("fresh", cases.FRESH)):
            rows = np.array([measure(case, callables, tol) for case in chosen.values()])
            worst = *rows.max(axis=0), (rows[:, 1] / rows[:, 0]).max()
            print(f"{label + ', ' + group:24}", *(f"{value:9.1e}" for value in worst), flush=True)
            ax.loglog(*rows.T[:2], marker, color=colour, label=label if group == "tuned" else None)
    ax.axline((1e-9, 1e-9), (1e-6, 1e-6), color="grey", label="error = estimate")
    ax.set(xlabel="truth.error.l1", ylabel="L1 error against the exact law")
    ax.legend()
    figure.savefig(Path(__file__).parents[1] / "figures" / "solver_accuracy.png", dpi=100)


if __name__ == "__main__":
    main()
