"""Do the samplers recover data with jumps, and data that are only a cloud of points?

Reverses a checkerboard and two moons under `vp`. Draws figures/rough_checkerboard.png and
figures/rough_moons.png.
"""

import numpy as np
from reversal import draw, reversed_and_compared

import fplab as fp

#: The noise then has a width of 0.077, which keeps the grids near 300 × 300.
CUTOFF = 0.02
SAMPLERS = {
    "Euler–Maruyama": fp.EulerMaruyama(300, schedule="log"),
    "probability flow": fp.ProbabilityFlow(60, schedule="log"),
}


def moons(n, rng):
    arc, side = np.exp(1j * rng.uniform(0, np.pi, n)), rng.choice([-1, 1], n)
    points = side * (arc - 0.5 - 0.25j)
    return np.column_stack([points.real, points.imag])


def main():
    starts = {
        "checkerboard": fp.Density("mod(floor(x) + floor(y), 2)", [-2, -2], [2, 2]),
        "moons": fp.Samples(moons(5000, np.random.default_rng(0))),
    }
    for name, start in starts.items():
        truth = fp.solve(fp.vp(), start, t=1, t_min=CUTOFF)
        draw(reversed_and_compared(name, truth, SAMPLERS, 30_000, CUTOFF), f"rough_{name}")


if __name__ == "__main__":
    main()
