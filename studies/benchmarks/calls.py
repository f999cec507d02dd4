"""How long does each public call take, and how much memory?

Every call gets a process of its own, on a problem that nothing was tuned on. "Cold" is that process
from its start to the end of a first small call, with the compiled kernels on disk. The sizes are a
tenth of the usual, the usual, and ten times that; a size is skipped if it would take over a minute.
Name calls as arguments to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import numpy as np

import fplab as fp

SIZES, LONGEST = (0.1, 1, 10), 60.0
STUDY = """t = 1
n = {n}
sde = {{ kind = "vp", beta_min = 0.2, beta_max = 12 }}
start = {{ kind = "mixture", weights = [2, 1], means = {means}, stds = [0.3, 0.2] }}
sampler = [{{ kind = "euler-maruyama", steps = 100 }}]
"""
MEANS = ([-0.9, 1.4], [[-0.9, 0.3], [1.4, -0.6]])


def euler(model, x, times, rng):
    for t, h in zip(times, -np.diff(times), strict=False):
        variance = (0.2 + 11.8 * t) * h
        x = x + variance * (x / 2 + model(x, t)) + variance**0.5 * rng.standard_normal(x.shape)
    return x


class Problem:
    def __init__(self, dim, callables):
        self.dim, self.start = dim, fp.Mixture([2, 1], MEANS[dim - 1], stds=[0.3, 0.2])
        self.sde, self.well = fp.vp(0.2, 12), fp.SDE(["x - x^3", "x - 2*y"][:dim], 0.9)
        if callables:
            self.sde = fp.SDE(
                lambda x, t: -(0.1 + 5.9 * t) * x, lambda x, t: (0.2 + 11.8 * t) ** 0.5
            )
            self.well = fp.SDE(
                lambda x, t: np.c_[x[:, 0] - x[:, 0] ** 3, x[:, 0] - 2 * x[:, -1]][:, :dim],
                0.9,
                names=("x", "y")[:dim],
            )
        self.folder, self._points = Path(tempfile.mkdtemp()), {}

    @cached_property
    def truth(self):
        return fp.solve(self.sde, self.start, 1)

    def x(self, n):
        if n not in self._points:
            self._points[n] = self.truth.sample(round(n), 0.2, seed=0)
        return self._points[n]

    def score(self, x, t):
        return 0.97 * self.truth.extended_score(x, t)

    def reloaded(self):
        self.truth.save(self.folder / "truth.nc")
        return fp.load(self.folder / "truth.nc", self.sde)

    def scheduler(self):
        from diffusers import EulerDiscreteScheduler

        return fp.verify_scheduler(EulerDiscreteScheduler(), self.start, seed=0)

    def spread_out(self, count):
        means = np.random.default_rng(0).normal(size=(count, self.dim))
        return fp.Mixture(np.ones(count), means, stds=0.25)


def steps(count):
    return fp.EulerMaruyama(round(count))


#: What the usual size is, if the call has one, and the call at a multiple of that.
CALLS = {
    "solve": ("30 components", lambda p, k: fp.solve(p.sde, p.spread_out(round(30 * k)), 1)),
    "stationary": ("", lambda p, k: fp.stationary(p.well)),
    "spectrum": ("", lambda p, k: fp.spectrum(p.well, 3)),
    "score": ("1e5 points", lambda p, k: p.truth.score(p.x(1e5 * k), 0.2 + time.time() % 0.01)),
    "expect": ("", lambda p, k: p.truth.expect("x > 0.3", 0.2)),
    "save, load": ("", lambda p, k: p.reloaded()),
    "sample": ("1e5 × 100 steps", lambda p, k: fp.sample(p.truth, steps(100), round(1e5 * k))),
    "simulate": (
        "1e5 × 100 steps",
        lambda p, k: fp.simulate(p.sde, p.start, 1, round(100 * k), 10**5),
    ),
    "langevin": (
        "1e5 × 100 steps",
        lambda p, k: fp.langevin(p.truth, 1, 100, round(1e5 * k), eta=0.01),
    ),
    "flow": ("2,000 points", lambda p, k: fp.flow(p.truth, p.x(2000 * k), 0.2, 0.01)),
    "flow_jacobian": (
        "200 points",
        lambda p, k: fp.flow_jacobian(p.truth, p.x(200 * k), 0.2, 0.01),
    ),
    "backward": ("1e4 points", lambda p, k: fp.backward(p.truth, "x^2", 0.6)(p.x(1e4 * k), 0.2)),
    "reverse_kernel": ("", lambda p, k: fp.reverse_kernel(p.truth, [0.5] * p.dim, 0.5, 0.1)),
    "compare": (
        "1e5 points",
        lambda p, k: fp.compare(p.x(1e5 * k), p.truth, 0.2 + time.time() % 1e-3),
    ),
    "compare_blocks": (
        "1e6 × 10 steps",
        lambda p, k: fp.compare_blocks(steps(10), p.truth, round(1e6 * k)),
    ),
    "assert_samples_match": (
        "1e5 points",
        lambda p, k: fp.testing.assert_samples_match(p.x(1e5 * k), p.truth, 0.2),
    ),
    "identities": ("", lambda p, k: fp.identities(p.truth)),
    "law": ("30 steps", lambda p, k: fp.law(p.truth, steps(30 * k))),
    "budget": ("", lambda p, k: fp.budget(p.truth, steps(30))),
    "convergence": ("", lambda p, k: fp.convergence(p.truth, [steps(1)], [8, 16, 32])),
    "diagnose": ("", lambda p, k: fp.diagnose(euler, p.truth)),
    "verify": ("", lambda p, k: fp.verify(euler, p.truth, seed=0)),
    "audit": ("", lambda p, k: fp.audit(p.score, p.truth)),
    "as_model, as_score": (
        "1e5 points",
        lambda p, k: fp.as_score(fp.as_model(p.truth), p.sde)(p.x(1e5 * k), 0.2),
    ),
    "verify_scheduler": ("", lambda p, k: p.scheduler()),
    "plot": ("", lambda p, k: fp.plot(p.truth).savefig(p.folder / "truth.png")),
    "report": ("", lambda p, k: fp.report(p.truth, p.folder / "report.html")),
    "sweep": (
        "100 points",
        lambda p, k: fp.sweep(p.truth.mass, t=np.linspace(0, 1, round(100 * k))),
    ),
}


def timed(call):
    """The quickest of a few runs, or the one run if it is long."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 1:
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def inside(name, dim, began):
    usual, call = CALLS[name]
    problem = Problem(dim, False)
    call(problem, SIZES[0])
    found = {"cold": time.time() - began}
    for size in SIZES if usual else [1]:
        if size <= 1 or found[1] * size < LONGEST:
            found[size] = timed(lambda size=size: call(problem, size))
    other = Problem(dim, True)
    if name != "verify_scheduler":  # it brings its own SDE
        found["callables"] = other.truth and timed(lambda: call(other, 1))
    print(json.dumps(found))


def process(words, folder=None):
    """What a command prints, its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    child = subprocess.Popen(words, stdout=subprocess.PIPE, cwd=folder)
    text, (_, _, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    return text, time.perf_counter() - began, usage.ru_maxrss / 1e3


def row(name, dim, usual, found, memory):
    keys = ("cold", *map(str, SIZES), "callables")
    cells = [f"{found[key]:.2g}" if key in found else "" for key in keys]
    print(
        "|", " | ".join([f"`{name}`", f"{dim}D", usual, *cells, f"{memory:.0f}"]), "|", flush=True
    )


def commands(dim):
    """A command is always cold."""
    problem, fplab = Problem(dim, False), [sys.executable, "-m", "fplab"]
    folder, runs = problem.folder, {"run": {}, "check": {}, "verify": {}}
    for size in SIZES:
        (folder / "study.toml").write_text(STUDY.format(n=1e5 * size, means=MEANS[dim - 1]))
        np.savetxt(folder / "points.csv", problem.x(1e5 * size), delimiter=",")
        words = {"run": ["--out", str(size)], "check": ["points.csv", "--time", "0.2"]}
        words |= {"verify": [f"{__file__}:euler"]} if size == 1 else {}
        for name, more in words.items():
            runs[name][str(size)] = process([*fplab, name, "study.toml", *more], folder)[1:]
    for name, found in runs.items():
        seconds = {size: each[0] for size, each in found.items()}
        usual = "1e5 points" * (len(found) > 1)
        row(f"fplab {name}", dim, usual, seconds, max(each[1] for each in found.values()))


def main(names=()):
    print("| Call | | Usual size | Cold | Small | Usual | Large | Callables | MB |")
    for name in (name for name in CALLS if name in names or not names):
        for dim in (1, 2):
            text, _, memory = process(
                [sys.executable, __file__, "--in", name, str(dim), str(time.time())]
            )
            row(name, dim, CALLS[name][0], json.loads(text), memory)
    for dim in (1, 2) * (not names or "commands" in names):
        commands(dim)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        inside(sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
    else:
        main(sys.argv[1:])
