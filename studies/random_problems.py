"""Is any random problem solved worse than its tolerance, and how many are refused?

Each is an affine SDE with a mixture for its start, or a warp of one, in units of space and time
from 1e-6 to 1e6. The property tests draw from the same family. The argument is how many to solve.
"""

import re
import sys
from dataclasses import replace

import cases
import numpy as np

import fplab as fp


def _start(rng, dim):
    count = rng.integers(1, 4)
    roots = np.tril(rng.uniform(-0.3, 0.3, (count, dim, dim)), -1)
    roots += np.eye(dim) * rng.uniform((0.05, 0.25)[dim - 1], 0.8, (count, dim, 1))
    weights, means = rng.dirichlet(np.ones(count)), rng.uniform(-1.5, 1.5, (count, dim))
    return cases.Normals(weights, means, roots @ roots.swapaxes(1, 2))


def _plain(rng, dim):
    """In units of one."""

    def number(low, high):
        return f"({rng.uniform(low, high):.3f})"

    def varying(low, high):
        wave = f"*(1 + {number(0, 0.7)}*sin({number(1, 6)}*t))"
        return number(low, high) + wave * (rng.random() < 0.3)

    start, times = _start(rng, dim), tuple(rng.uniform(0.3, 2) * np.array([0.01, 0.2, 0.6, 1]))
    warped = rng.random() < 0.35
    if dim == 1 and warped:
        rate, vol, bend = rng.uniform([0.3, 0.3, 1.5], [2, 1.3, 3]).round(3).tolist()
        reach = bend * np.sinh(8.5 / bend)
        return cases.stretched(
            cases.isotropic(rate, str(vol), start, times), rate, vol, bend, reach
        )
    if dim == 1:
        drift = f"{varying(-2, 2)} - {varying(-0.7, 3)}*x"
        return cases.affine(
            [drift], [[varying(0.1, 2)]], start if rng.random() < 0.8 else [0.4], times
        )
    drift = [f"{number(-2, 2)}*{other} - {varying(0, 1.5)}*{own}" for own, other in ("xy", "yx")]
    noise = [[varying(0.4, 1.3), "0"], [number(-0.6, 0.6), number(0.4, 1.3)]]
    case = cases.affine(drift, noise, start, times)
    return cases.rippled(case, round(rng.uniform(0.2, 0.9), 3), 10) if warped else case


def in_units(case, lengths, duration):
    """The same problem for the state times `lengths`, on a clock times `duration`."""
    units = dict(zip("xyt", [*np.resize(lengths, 2).tolist(), duration], strict=True))

    def converted(formula, factor):
        inner = re.sub(r"\b[xyt]\b", lambda name: f"({name[0]}/{units[name[0]]!r})", formula)
        return f"{float(factor)!r}*({inner})"

    def law(t):
        plain = case.law(t / duration)
        if isinstance(plain, cases.Normals):
            covs = plain.covs * np.outer(lengths, lengths)
            return replace(plain, means=plain.means * lengths, covs=covs)

        def pull(x):
            z, jacobian, extra = plain.pull(x / lengths)
            return z, jacobian / lengths, extra / lengths

        box = tuple(end * lengths for end in plain.box)
        return cases.Image(plain.inner, lambda z: plain.push(z) * lengths, pull, box)

    drift = [converted(b, size / duration) for b, size in zip(case.drift, lengths, strict=True)]
    noise = [
        [converted(entry, size / duration**0.5) for entry in row]
        for row, size in zip(case.noise, lengths, strict=True)
    ]
    point = None if case.point is None else case.point * lengths
    return cases.Case(drift, noise, tuple(t * duration for t in case.times), law, point)


def problem(seed, dim):
    """A case, and the tolerance to solve it to."""
    rng = np.random.default_rng([seed, dim])
    *lengths, duration = (10 ** rng.uniform(-6, 6, dim + 1)).tolist()
    tol = 10.0 ** rng.choice([-6, -6, -4, -8] if dim == 1 else [-6, -4])
    return in_units(_plain(rng, dim), np.array(lengths), duration), float(tol)


def error(case, tol):
    """The true L1 error and the solver's estimate of it."""
    truth = case.solve(tol=tol)
    return cases.errors(case, truth.log_density, truth.score, n=1500)["l1"], truth.error.l1


def main(count=500):
    rows, refused = [], 0
    for seed in range(count):
        case, tol = problem(seed, dim := 1 + (seed % 4 == 0))
        try:
            rows.append([*error(case, tol), tol])
        except fp.Unresolved as refusal:
            refused += 1
            print(f"seed {seed}, {dim}D, tol {tol:g}: {refusal}", flush=True)
    true, estimated, tols = np.transpose(rows)
    print(f"Of {count} problems, {refused} are refused and {(true > tols).sum()} miss their tol.")
    worst = max(true / tols), max(true / estimated)
    print("The worst error is {:.2g} tol, and {:.2g} times error.l1.".format(*worst))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
