"""How close does fplab come to published values, and how soon?

Prints the rows of known.py with warm times, two long runs, and PyDDM beside fplab on row 2.
Draws figures/known_values.png. `--quick` leaves out the long Duffing run.
"""

import argparse
from functools import partial
from pathlib import Path
from time import perf_counter

import known
import numpy as np
from matplotlib import pyplot
from scipy import integrate

import fplab as fp
from fplab.lab.drawing.style import COLOURS

FIGURES = Path(__file__).parent.parent / "figures"
#: PyDDM's dx and dt: its default, and two refinements. It advises 0.01 or less.
RESOLUTIONS = (0.005, 0.001, 0.0002)


def timed(compute):
    """The values, and the shorter time of two runs, so that compilation does not count."""
    times = []
    for _ in range(2):
        begin = perf_counter()
        values = compute()
        times.append(perf_counter() - begin)
    return values, min(times)


def long_runs(quick):
    """Both have settled by their last time, so their moments are the stationary ones."""

    def moment(power):
        return integrate.quad(lambda x: x**power * np.exp(-5 * (x**2 - 1) ** 2), -4, 4, epsabs=0)[0]

    def well():
        truth = fp.solve(known.double_well(0.05), fp.Gaussian(1, std=0.1), 1e4)
        return truth.expect("x^2", 1e4), truth.expect("x > 0", 1e4)

    def duffing():
        truth = fp.solve(known.duffing(), fp.Gaussian([3, 0], std=0.5), 1e3)
        return truth.expect("x^2", 1e3), truth.expect("v^2", 1e3)

    settled = {"mean_x2": (moment(2) / moment(0), 1e-5), "right_well": (0.5, 1e-5)}
    rows = {"7, long": known.Row("double well to t = 10,000", 1, well, settled)}
    if not quick:
        rows["1, long"] = known.Row("Duffing to t = 1,000", 2, duffing, known.ROWS[1].right)
    return rows


def by_pyddm():
    """Row 2, whose walls are ±0.5 to PyDDM. For constant coefficients `solve` sums a series, and
    `solve_numerical_implicit` is the grid solver that it uses for all other models."""
    try:
        import pyddm
    except ImportError:
        print("PyDDM is not installed, so its rows are skipped. Install it with pip install pyddm.")
        return {}

    def compute(method, step):
        model = pyddm.Model(
            drift=pyddm.DriftConstant(drift=1),
            noise=pyddm.NoiseConstant(noise=1),
            bound=pyddm.BoundConstant(B=0.5),
            IC=pyddm.ICPoint(x0=-0.2),
            overlay=pyddm.OverlayNone(),
            dx=step,
            dt=step,
            T_dur=3,
        )
        found = getattr(model, method)()
        return *(found.evaluate(t, "correct") for t in (0.02, 0.1, 0.5)), found.prob("correct")

    methods = {"series": "solve", "grid": "solve_numerical_implicit"}
    return {
        f"2, PyDDM {name} {step:g}": known.ROWS[2]._replace(compute=partial(compute, method, step))
        for name, method in methods.items()
        for step in RESOLUTIONS
    }


def measured(label, row):
    """Prints a row. Gives its worst relative error, and its time."""
    values, seconds = timed(row.compute)
    print(f"{label}: {row.about}, {seconds:.3g} s", flush=True)
    errors = []
    for value, (name, (right, allowed)) in zip(values, row.right.items(), strict=True):
        errors.append(abs(value / right - 1))
        note = "" if errors[-1] <= allowed else f"  above {allowed:.0e}"
        print(f"    {name:12} {right:18.11g} {value:18.11g} {errors[-1]:9.1e}{note}")
    return np.max(errors), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    ours, theirs = known.ROWS | long_runs(parser.parse_args().quick), by_pyddm()
    print(f"    {'':12} {'known':>18} {'found':>18} {'rel. error':>9}")
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 5), layout="constrained", sharey=True)
    for label, row in (ours | theirs).items():
        name = f"{label}: {row.about}" if label in ours else label
        for ax, value in zip(axes, measured(label, row), strict=True):
            ax.plot(max(value, 1e-16), name, "o", color=COLOURS[label in theirs])
    for ax, what in zip(axes, ("worst relative error", "warm time (s)"), strict=True):
        ax.set(xscale="log", xlabel=what)
        ax.grid(color="0.9")
    axes[0].invert_yaxis()
    figure.savefig(FIGURES / "known_values.png", dpi=80)


if __name__ == "__main__":
    main()
