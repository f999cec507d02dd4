"""Does the error on a fixed grid fall at the order that was asked for?

Solves two affine SDEs, whose laws are exact, on equal cells at orders 2 to 16. The 2D one has
correlated noise, and so a mixed derivative. Draws figures/solver_order.png.
"""

from pathlib import Path

import cases
import numpy as np
from matplotlib import colormaps, pyplot

import fplab as fp

FIGURES = Path(__file__).parent.parent / "figures"
ORDERS = range(2, 17, 2)
#: The tolerance of the time steps, and the error below which rounding takes over.
TOL, FLOOR = 1e-11, 1e-13
#: The order is fitted to this many of the finest grids above the floor.
FITTED = 3
#: Each case, the half-width of its box, and the points along each axis.
PROBLEMS = {
    "1D, two modes": (
        cases.isotropic(1, "1", cases.normals([1, 2], [-1, 1], 0.5), (0.3,)),
        7,
        (40, 48, 56, 64, 76, 90, 106, 128, 152, 180),
    ),
    "2D, with a mixed term": (
        cases.affine(
            ["-x - y", "x - y"],
            [["1", "0"], ["0.6", "0.8"]],
            cases.normals([1], [[0.5, 0]], 0.6),
            (0.15,),
        ),
        5.6,
        (32, 38, 44, 52, 60, 70, 82, 96, 112),
    ),
}


def error(case, reach, points, order):
    """The L1 error at the last time, at the centres of the cells."""
    truth = case.solve(grid=fp.Grid(-reach, reach, points), order=order, tol=TOL)
    t, cell = case.times[-1], 2 * reach / points
    line = (np.arange(points) + 0.5) * cell - reach
    x = np.stack(np.meshgrid(*[line] * case.dim), axis=-1).reshape(-1, case.dim)
    return np.abs(truth.density(x, t) - np.exp(case.law(t).log_density(x))).sum() * cell**case.dim


def observed(points, errors):
    above = errors > FLOOR
    return -np.polyfit(*np.log([points, errors])[:, above][:, -FITTED:], 1)[0]


def main():
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 4), layout="constrained", sharey=True)
    for ax, (name, (case, reach, points)) in zip(axes, PROBLEMS.items(), strict=True):
        for order in ORDERS:
            errors = np.array([error(case, reach, n, order) for n in points])
            seen = observed(points, errors)
            print(f"{name}: order {order:2}, observed {seen:4.1f}, least error {errors.min():.0e}")
            colour = colormaps["viridis"]((order - 2) / 15)
            ax.loglog(points, errors, "o-", color=colour, ms=3, label=f"{order}: {seen:.1f}")
        ax.axhspan(1e-15, FLOOR, color="0.9")
        ax.set(title=name, xlabel="points along each axis", ylim=(1e-15, 0.1))
        ax.set_xticks(points[::2], map(str, points[::2]))
        ax.minorticks_off()
        ax.legend(title="order: observed", loc="center left", bbox_to_anchor=(1, 0.5))
    axes[0].set_ylabel("L1 error (grey: not fitted)")
    figure.savefig(FIGURES / "solver_order.png", dpi=80)


if __name__ == "__main__":
    main()
