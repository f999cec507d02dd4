"""Makes the stored solutions: python tests/solver/stored/make.py

Each is solved at a far tighter tolerance than the default, and written only if a forward
simulation in plain NumPy agrees with it and the same simulation with 5 % more noise does not.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import fplab as fp
from fplab.solver.storage import FORMAT

HERE = Path(__file__).parent
TIGHT = 1e-10


class Problem(NamedTuple):
    drift: list
    noise: list
    #: b and σ again, as nested lists from one array for each axis, for the simulation.
    by_hand: object
    mean: list
    std: float
    times: tuple
    #: Of the stored points along each axis.
    lines: tuple

    def solve(self, gain=1, **options):
        sde = fp.SDE(self.drift, [[f"{gain}*({entry})" for entry in row] for row in self.noise])
        return fp.solve(sde, fp.Gaussian(self.mean, std=self.std), self.times[-1], **options)

    @property
    def points(self):
        return np.stack(np.meshgrid(*self.lines, indexing="ij"), axis=-1)

    @property
    def cell(self):
        return np.prod([line[1] - line[0] for line in self.lines])


PROBLEMS = {
    "double-well": Problem(
        ["x - x^3"],
        [["0.7"]],
        lambda x: ([x - x**3], [[0.7]]),
        [0.4],
        0.25,
        (0.1, 0.5, 2.0),
        (np.linspace(-3, 3, 241),),
    ),
    "swirl": Problem(
        ["x - x^3/2 - y", "sin(x) - y"],
        [["0.8", "0"], ["0.3", "0.6 + 0.15*cos(x)"]],
        lambda x, y: ([x - x**3 / 2 - y, np.sin(x) - y], [[0.8, 0], [0.3, 0.6 + 0.15 * np.cos(x)]]),
        [0.8, -0.4],
        0.4,
        (0.25, 1.0),
        (np.linspace(-4, 4, 41),) * 2,
    ),
}


def _features(x):
    """Bounded, smooth functions of (d, n) points."""
    lines = [*x, x[0] + x[-1] / 2, x[0] - x[-1] / 2]
    return np.array([wave(k * line) for line in lines for k in (1, 2) for wave in (np.sin, np.cos)])


def _step(problem, x, h, kicks, gain):
    drift, noise = problem.by_hand(*x)
    pushes = [sum(entry * kick for entry, kick in zip(row, kicks, strict=True)) for row in noise]
    return x + h * np.array(drift) + gain * np.array(pushes)


def simulation_gap(problem, densities, n, gain=1):
    """The largest gap in the features' means, in standard errors, over the stored times.

    Euler steps of h and 2h on the same paths are extrapolated, to cancel their leading bias.
    """
    rng, h, dim = np.random.default_rng(0), 0.005, len(problem.mean)
    fine = coarse = rng.normal(problem.mean, problem.std, (n, dim)).T
    on_grid, gaps = _features(problem.points.reshape(-1, dim).T), []
    for span, density in zip(np.diff(problem.times, prepend=0), densities, strict=True):
        for _ in range(round(span / (2 * h))):
            first, second = rng.normal(0, h**0.5, (2, dim, n))
            fine = _step(problem, _step(problem, fine, h, first, gain), h, second, gain)
            coarse = _step(problem, coarse, 2 * h, first + second, gain)
        seen = 2 * _features(fine) - _features(coarse)
        miss = seen.mean(axis=1) - on_grid @ density.ravel() * problem.cell
        gaps.append(np.abs(miss) / seen.std(axis=1) * n**0.5)
    return np.max(gaps)


def main():
    for name, problem in PROBLEMS.items():
        truth = problem.solve(tol=TIGHT)
        fields = {
            field: [getattr(truth, field)(problem.points, t) for t in problem.times]
            for field in ("density", "score")
        }
        right, wrong = (simulation_gap(problem, fields["density"], 400_000, g) for g in (1, 1.05))
        print(f"{name}: L1 {truth.error.l1:.1e}; {right:.1f} standard errors, control {wrong:.0f}")
        assert right < 4 < wrong
        np.savez_compressed(HERE / f"{name}.npz", **fields)
    if not (path := HERE / f"format-{FORMAT}.nc").exists():
        sde = fp.SDE("mu", 1, params={"mu": 1}, domain=fp.Interval(0, walls="absorbing"))
        fp.solve(sde, fp.Point(1), 0.5, t_min=0.2, tol=1e-4).save(path)


if __name__ == "__main__":
    main()
