"""How do py-pde, FiPy and PyDDM compare, each at the best accuracy that it reaches in a minute?

Each refines its grid until the next run would take longer. Compilation is left out, and times are
processor seconds, summed over the cores. Draws figures/benchmark_packages.png.
"""

import sys
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import cases

import fplab as fp

FIGURE = Path(__file__).parents[2] / "figures" / "benchmark_packages.png"
MINUTE = 60.0
LINE, PLANE = cases.CASES["ou-mixture-1d"], cases.CASES["rotating-ou-2d"]
#: The time at which the density is judged, and the half-width of the box.
END, REACH = 0.5, 6.5


def exact(case, x, t=END):
    return np.exp(case.law(t).log_density(np.reshape(x, (-1, case.dim))))


def py_pde(case, n):
    import pde

    grid = pde.CartesianGrid([[-REACH, REACH]] * case.dim, n)
    rates = (
        "d_dx(x*p) + laplace(p)",
        "d_dx((x + 2*y)*p) + d_dy((y - 2*x)*p) + laplace(p)/2 + 0.6*d_dx(d_dy(p))",
    )
    equation = pde.PDE({"p": rates[case.dim - 1]}, bc={"value": 0})
    state = pde.ScalarField(grid, exact(case, grid.cell_coords, 0).reshape(grid.shape))
    # Euler steps inside the stability limit, whose error is of the order of the grid's own.
    dt = END / np.ceil(END / (0.4 * (2 * REACH / n) ** 2))
    stepper = pde.solvers.EulerSolver(equation).make_stepper(state, dt)
    stepper(state.copy(), 0.0, dt)

    def run():
        stepper(state, 0.0, END)
        return grid.cell_coords, state.data.ravel()

    return run


def fipy(case, n):
    import fipy

    h = 2 * REACH / n
    mesh = fipy.Grid1D(dx=h, nx=n) if case.dim == 1 else fipy.Grid2D(dx=h, dy=h, nx=n, ny=n)
    mesh += [[-REACH]] * case.dim
    x, faces = mesh.cellCenters.value.T, mesh.faceCenters.value.T
    p = fipy.CellVariable(mesh=mesh, value=exact(case, x, 0))
    drift = fipy.FaceVariable(mesh=mesh, rank=1, value=cases.numpy_function(case.drift)(faces, 0).T)
    spread = 1.0 if case.dim == 1 else [[[0.5, 0.3], [0.3, 0.5]]]
    carried = fipy.CentralDifferenceConvectionTerm(drift)
    equation = fipy.TransientTerm() + carried == fipy.DiffusionTerm(spread)

    def run():
        for _ in range(steps := 2 * n):
            equation.solve(var=p, dt=END / steps)
        return x, p.value

    return run


def pyddm(case, n):
    import pyddm

    def start(x):
        return (masses := exact(case, x, 0)) / masses.sum()

    h = 2 * REACH / n
    model = pyddm.gddm(
        drift=lambda x: -x,
        noise=2**0.5,
        bound=REACH,
        starting_position=start,
        mixture_coef=0,
        dx=h,
        dt=END / (4 * n),
        T_dur=END,
    )

    def run():
        found = model.solve()
        return model.x_domain({}), found.undec / h

    return run


def ours(case, tol):
    fp.solve(case.sde(), case.start(), END, tol=tol)
    x = np.stack(np.meshgrid(*[np.linspace(-REACH, REACH, 200)] * case.dim), -1)
    return lambda: (x, partial(fp.solve(case.sde(), case.start(), END, tol=tol).density, x, END))


def measured(case, run):
    """Seconds, and the L1 error on the package's own points."""
    began, (x, p) = time.process_time(), run()
    seconds, right = time.process_time() - began, exact(case, x)
    return seconds, np.abs(np.ravel(p() if callable(p) else p) - right).sum() / right.sum()


def ladder(case, package, n):
    rows = []
    while len(rows) < 2 or rows[-1][0] ** 2 / rows[-2][0] < MINUTE:
        rows.append(measured(case, package(case, n)))
        print(
            f"    {package.__name__} on {n} points: {rows[-1][0]:.2f} s, {rows[-1][1]:.1e}",
            flush=True,
        )
        n *= 2
    return np.array(rows)


def main():
    rivals = {"py-pde": (py_pde, 1040, 65), "FiPy": (fipy, 130, 20), "PyDDM": (pyddm, 1300, 0)}
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained", sharey=True)
    for ax, case, title in zip(
        axes, (LINE, PLANE), ("ou-mixture-1d", "rotating-ou-2d"), strict=True
    ):
        mine = np.array([measured(case, ours(case, tol)) for tol in (1e-2, 1e-4, 1e-6, 1e-9)])
        ax.loglog(*mine.T, "o-", color="#0072B2", label="fplab")
        for (name, (package, *first)), colour in zip(
            rivals.items(), ("#D55E00", "#009E73", "#CC79A7"), strict=True
        ):
            if first[case.dim - 1]:
                rows = ladder(case, package, first[case.dim - 1])
                ax.loglog(*rows.T, "s-", color=colour, label=name)
                seconds, error = min(rows[rows[:, 0] < MINUTE], key=lambda row: row[1])
                needed = mine[mine[:, 1] <= error, 0].min()
                print(
                    f"{title}, {name}: L1 {error:.1e} in {seconds:.1f} s; fplab takes "
                    f"{1e3 * needed:.1f} ms, {seconds / needed:,.0f}x",
                    flush=True,
                )
        ax.set(xlabel="processor seconds", title=title)
        ax.legend(frameon=False)
    axes[0].set_ylabel("L1 error")
    figure.savefig(FIGURE, dpi=90)


if __name__ == "__main__":
    main()
