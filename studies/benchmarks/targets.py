"""Are the smaller speed targets met, and how near are the kernels to the machine's limits?

Name parts as arguments to run only those: fields, starting, growth, crowded, kernels, billion.
"""

import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
from calls import Problem, process, steps, timed

sys.path.insert(0, str(Path(__file__).parents[1]))

import cases

import fplab as fp
from fplab.base import threads
from fplab.base.compiled import load, total
from fplab.particles.streams import Stream, sequence
from fplab.solver import explicit, exponential
from fplab.solver.axis import Axis
from fplab.solver.mesh import Mesh
from fplab.solver.operator import operator, spectrum
from fplab.solver.stencils import stencil

BILLION = """
import fplab as fp
truth = fp.solve(fp.SDE("-x", 1), fp.Gaussian(1, std=0.5), t=0.1)
found = fp.compare_blocks(fp.EulerMaruyama(2), truth, 10**9, seed=0)
print(f"{int(found.n):,} particles, KS {found.ks:.1e} (floor {found.ks_floor:.1e})")
"""


def fields():
    for name in ("vp-mixture-1d", "vp-ring-2d"):
        _fields(name, cases.CASES[name])


def _fields(name, case):
    truth, law, times = case.solve(), case.law(0.1), iter(0.1 + 1e-4 * np.arange(99))
    x = truth.sample(10**6, 0.1, seed=0)
    ours = timed(lambda: truth.score(x[: 10**5], next(times)))
    theirs = timed(lambda: law.score(x[: 10**5]))
    print(f"{name}: score {1e3 * ours:.1f} ms, closed form {1e3 * theirs:.0f} ms")
    fp.compare(x[:9], truth, 0.5)  # imports xarray
    seconds = timed(lambda: fp.compare(x, truth, next(times)))
    print(f"    compare of a million at a new time {seconds:.2f} s")
    # A faint force that follows no schedule leaves the density all but the same.
    forced = fp.SDE([f"{b} + 0.01*sin(5*t)" for b in case.drift], case.noise)
    general = timed(lambda: fp.solve(forced, case.start(), 1)) / timed(case.solve)
    print(f"    a general dependence on time costs {general:.1f}x a schedule")


def starting():
    first = "import fplab as fp; fp.solve(fp.vp(), fp.Gaussian(0, std=0.3), 1)"
    for words in ["-c", "import fplab"], ["-m", "fplab", "--help"], ["-c", first]:
        print(
            f"{min(process([sys.executable, *words])[1] for _ in range(4)):.2f} s: python", *words
        )


def growth():
    for dim in (1, 2):
        _growth(Problem(dim, False))


def _growth(p):
    points = np.random.default_rng(0).normal(size=(10**6, p.dim))
    work = {
        "particles": lambda k: fp.sample(p.truth, steps(30), 200_000 * k),
        "steps": lambda k: fp.sample(p.truth, steps(100 * k), 30_000),
        "data points": lambda k: fp.solve(p.sde, fp.Samples(points[: 10**5 * k], 0.2), 1),
        "components": lambda k: fp.solve(p.sde, p.spread_out(300 * k), 1),
    }
    ratios = {name: timed(lambda f=f: f(10)) / timed(lambda f=f: f(1)) for name, f in work.items()}
    print(f"{p.dim}D, ten times the", ", ".join(f"{k}: {v:.1f}x" for k, v in ratios.items()))


def crowded():
    p = Problem(2, False)
    work = {
        "solve": lambda: fp.solve(p.sde, p.start, 1),
        "sample": lambda: fp.sample(p.truth, steps(100), 10**5),
        "compare": lambda: fp.compare(p.x(10**6), p.truth, 0.2),
    }
    alone = {name: timed(call) for name, call in work.items()}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            ratios = [f"{name} {timed(call) / alone[name]:.1f}x" for name, call in work.items()]
        finally:
            busy.kill()
    print("Beside a busy process, in 2D:", ", ".join(ratios))


def _peak(wide):
    """Operations a second in four chains of eight lanes, or in eight if the registers hold them."""

    @numba.njit
    def run(values, rounds):
        a, b, c, d = load(values, 0), load(values, 1), load(values, 2), load(values, 3)
        e, f, g, h = load(values, 4), load(values, 5), load(values, 6), load(values, 7)
        for _ in range(rounds):
            a, b, c, d = a * 0.999 + 1.0, b * 0.999 + 1.0, c * 0.999 + 1.0, d * 0.999 + 1.0
            if wide:
                e, f, g, h = e * 0.999 + 1.0, f * 0.999 + 1.0, g * 0.999 + 1.0, h * 0.999 + 1.0
        return total(a + b + c + d + e + f + g + h)

    run(values := np.arange(16.0), 1)
    return 64e7 * (1 + wide) / timed(lambda: run(values, 10**7))


def kernels():
    """Operations are counted from the source, and the limit is one core's, measured here."""
    peak = max(_peak(False), _peak(True))
    print(f"One core multiplies and adds at {peak / 1e9:.0f} GFLOP/s")
    mesh = Mesh((Axis(-1.0, 1.0, 128),) * 2)
    op, q = operator(mesh, np.ones((5, 1, 128, 128)), stencil(16)), np.ones(mesh.shape)
    stages = np.ones((1, 1)), 1e-9, np.array([0.0, 1.0]), np.array([20]), q
    # An ellipse that holds the spectrum, and a bound so small that all 240 terms are taken.
    real, imaginary = spectrum(op, np.ones(1), 1.0)[:2]
    faber = np.linspace(0, 1500 / real, 15), (real / 2, real / 2, imaginary), 240, q, 1e-200 * q
    truths = [Problem(dim, False).truth for dim in (1, 2)]
    frames, tables = (
        [f(truth, 0.2) for truth in truths] for f in (fp.Solution.frame, fp.Solution.score_field)
    )
    x = [truth.sample(16384, 0.2, seed=0) for truth in truths]
    stream, noise, rows = Stream(sequence(0)), np.zeros(16384), [each.T.copy() for each in x]
    #: The call, the points that it visits, and its operations for each.
    work = {
        "operator in a Runge–Kutta stage, 2D": (
            lambda: explicit.advance(op, *stages),
            240 * q.size,
            155,
        ),
        "operator in a Faber term, 2D": (
            lambda: exponential.advance(op, *faber),
            240 * q.size,
            175,
        ),
        "density and gradient, 1D": (lambda: frames[0].evaluate(x[0]), 16384, 1000),
        "density and gradient, 2D": (lambda: frames[1].evaluate(x[1]), 16384, 3900),
        "particles' score, 1D": (lambda: tables[0](rows[0]), 16384, 30),
        "particles' score, 2D": (lambda: tables[1](rows[1]), 16384, 520),
        "normal draw": (lambda: stream.shake(noise, 1.0), 16384, 14),
    }
    with threads.single():
        for name, (call, points, operations) in work.items():
            each = min(timed(call) for _ in range(5)) / points
            print(
                f"    {name}: {1e9 * each:.1f} ns, {100 * operations / each / peak:.0f} % of that"
            )


def billion():
    text, seconds, memory = process([sys.executable, "-c", BILLION])
    print(f"{text.decode().strip()}, in {seconds:.0f} s and {memory:.0f} MB")


PARTS = {part.__name__: part for part in (fields, starting, growth, crowded, kernels, billion)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        sys.stdout.flush()
