"""Right and broken samplers, and the problems on which `fp.verify` has to tell them apart.

Each entry takes an SDE and gives a function `run(model, x, times, rng)`. All are written here from
the mathematics. The labels are model-labelled: they follow from which term an entry changes, and
from whether that term vanishes on the problem.
"""

from functools import cache
from itertools import pairwise

import cases
import numpy as np

import fplab as fp

_WELLS = fp.Mixture([0.35, 0.65], [-1.2, 0.9], stds=[0.15, 0.2])
PROBLEMS = {
    "vp-mixture-1d": cases.CASES["vp-mixture-1d"].solve,
    "ve-mixture-1d": cases.CASES["ve-mixture-1d"].solve,
    "double-well-1d": lambda: fp.solve(fp.SDE("x - x^3", "sqrt(0.5 + 0.3*x^2)"), _WELLS, 1.5),
    "warped-2d": cases.CASES["warped-2d"].solve,
}


@cache
def solved(problem):
    return PROBLEMS[problem]()


def normal(rng, shape):
    return rng.standard_normal(shape)


def times_matrix(matrices, vectors):
    return sum(matrices[:, :, k] * vectors[:, k, None] for k in range(vectors.shape[1]))


def field(sde, model, x, t, *, churn=1.0, drift=1.0, score=1.0, divergence=1.0):
    """The reverse drift that goes with noise of variance churn · a, and σ."""
    sigma = sde.noise(x, t)
    pull = times_matrix(sigma, times_matrix(sigma.transpose(0, 2, 1), model(x, t)))
    spread = divergence * sde.noise_divergence(x, t) + score * pull
    return (1 + churn) / 2 * spread - drift * sde.ito_drift(x, t), sigma


def step(sde, model, x, t, h, rng, *, churn=1.0, noise=1.0, draw=normal, **factors):
    pull, sigma = field(sde, model, x, t, churn=churn, **factors)
    if not churn * noise:
        return x + h * pull
    return x + h * pull + noise * np.sqrt(churn * h) * times_matrix(sigma, draw(rng, x.shape))


def stepping(one_step):
    """A sampler from a function of (sde, model, x, t, h, rng)."""

    def sampler(sde):
        def run(model, x, times, rng):
            for t, end in pairwise(times):
                x = one_step(sde, model, x, t, t - end, rng)
            return x

        return run

    return sampler


def euler(**options):
    return stepping(lambda *given: step(*given, **options))


def flow(sde, model, x, t):
    return field(sde, model, x, t, churn=0)[0]


def heun(sde, model, x, t, h, rng):
    first = flow(sde, model, x, t)
    return x + h / 2 * (first + flow(sde, model, x + h * first, t - h))


def adams(older=0.5):
    def sampler(sde):
        def run(model, x, times, rng):
            before = None
            for t, end in pairwise(times):
                h, now = t - end, flow(sde, model, x, t)
                x = (
                    x
                    + h * now
                    + (h * h / before[0] * (now / 2 - older * before[1]) if before else 0)
                )
                before = h, now
            return x

        return run

    return sampler


def corrected(eta, variance=2, **options):
    """Predictor and corrector; `eta` is a function of the step's length."""

    def one_step(sde, model, x, t, h, rng):
        x, size = step(sde, model, x, t, h, rng, **options), eta(h)
        return x + size * model(x, t - h) + np.sqrt(variance * size) * normal(rng, x.shape)

    return stepping(one_step)


def wrapped(inner, *, times=lambda t: t, model=lambda m: m, rng=lambda r: r, end=lambda x: x):
    """`inner`, with something done to what goes in or comes out."""

    def sampler(sde):
        run = inner(sde)
        return lambda m, x, t, r: end(run(model(m), x, times(t), rng(r)))

    return sampler


def quadratic(times, steps=None):
    return (
        times[-1] + (times[0] - times[-1]) * np.linspace(1, 0, (steps or len(times) - 1) + 1) ** 2
    )


def quiet_end(**options):
    def sampler(sde):
        def run(model, x, times, rng):
            for t, end in pairwise(times):
                x = step(sde, model, x, t, t - end, rng, **options | {"noise": end != times[-1]})
            return x

        return run

    return sampler


def in_place(sde, model, x, t, h, rng):
    x += step(sde, model, x, t, h, rng) - x
    return x


def single(sde, model, x, t, h, rng):
    return step(sde, model, x.astype(np.float32), t, h, rng).astype(np.float32)


def one_noise(sde):
    def run(model, x, times, rng):
        noise = normal(rng, x.shape)
        return euler(draw=lambda *_: noise)(sde)(model, x, times, rng)

    return run


def between(first, last, **options):
    return stepping(
        lambda sde, model, x, t, *rest: step(
            sde, model, x, t, *rest, **options if first < t < last else {}
        )
    )


def _own(_, shape, generator=np.random.default_rng(0)):  # noqa: B008
    """Noise that no seed of the caller's reaches."""
    return generator.standard_normal(shape)


RIGHT = {
    "Euler–Maruyama": euler(),
    "flow, Euler": euler(churn=0),
    "flow, Heun": stepping(heun),
    "flow, Adams–Bashforth": adams(),
    "churn 0.3": euler(churn=0.3),
    "churn 3": euler(churn=3),
    "coin-flip noise": euler(draw=lambda rng, shape: 2.0 * rng.integers(2, size=shape) - 1),
    "skewed noise": euler(draw=lambda rng, shape: rng.standard_exponential(shape) - 1),
    "corrector, η = h/10": corrected(lambda h: h / 10),
    "corrector, η = 1e-5": corrected(lambda h: 1e-5),
    "own schedule": wrapped(euler(), times=quadratic),
    "always 40 steps": wrapped(euler(churn=0), times=lambda t: quadratic(t, 40)),
    "no noise in the last step": quiet_end(),
    "in place": stepping(in_place),
    "float32": stepping(single),
    "global generator": euler(draw=lambda _, shape: np.random.standard_normal(shape)),  # noqa: NPY002
    "own generator": euler(draw=_own),
}
#: Each with a word that the reason has to hold. Two depend on the problem, and are made below.
BROKEN = {
    "score × 1.02": (euler(score=1.02), "score"),
    "score × 0.98 in the flow": (euler(churn=0, score=0.98), "score"),
    "noise × 1.02": (euler(noise=1.02), "noise"),
    "drift × 1.02": (euler(drift=1.02), "drift"),
    "score's sign": (euler(score=-1), "sign"),
    "½ in the SDE": (euler(score=0.5), "½"),
    "no ½ in the flow": (euler(noise=0), "½"),
    "h for √h": (stepping(lambda *given: step(*given, noise=np.sqrt(given[4]))), "√h"),
    "no ∇·a": (euler(divergence=0), "∇·a"),
    "time shifted by 0.02": (wrapped(euler(), model=lambda m: lambda x, t: m(x, t + 0.02)), "time"),
    "time not reversed": (None, "time"),
    "one noise for all particles": (
        euler(draw=lambda rng, shape: normal(rng, (1, shape[1]))),
        "shared",
    ),
    "one noise for all steps": (one_noise, "shared"),
    "noise not centred": (euler(draw=lambda rng, shape: rng.random(shape)), "centred"),
    "clipped at the end": (wrapped(euler(), end=lambda x: x.clip(-1, 1)), "clip"),
    "score clipped": (wrapped(euler(), model=lambda m: lambda x, t: m(x, t).clip(-3, 3)), "clip"),
    "score × 1.05 for t in (0.4, 0.5)": (between(0.4, 0.5, score=1.05), "score"),
    "score × 1.02, quiet last step": (quiet_end(score=1.02), "score"),
    "score × 1.02 behind a corrector": (corrected(lambda h: 1e-5, score=1.02), "score"),
    "noise × 1.05, own generator": (euler(noise=1.05, draw=_own), ""),
    "Adams–Bashforth, weights off": (adams(0.47), "steps"),
    "corrector's noise √η": (corrected(lambda h: 1e-4, variance=1), "corrector"),
    "corrector, η too large": (None, "η"),
}
#: About the variance of each problem's narrowest mode.
_LARGE_ETA = {
    "vp-mixture-1d": 6e-4,
    "ve-mixture-1d": 5e-4,
    "double-well-1d": 0.02,
    "warped-2d": 0.03,
}


def entries(problem):
    """(name, run, the right status, a word of the reason) for every sampler on one problem."""
    sde, rows = solved(problem).sde, []
    harmless = {"drift × 1.02": problem.startswith("ve"), "no ∇·a": problem.startswith("v")}
    for name, sampler in RIGHT.items():
        rows.append((name, sampler(sde), "correct", ""))
    end = solved(problem).t1
    made = {
        "time not reversed": wrapped(euler(), model=lambda m: lambda x, t: m(x, end - t)),
        "corrector, η too large": corrected(lambda h: _LARGE_ETA[problem]),
    }
    for name, (sampler, word) in BROKEN.items():
        run = (sampler or made[name])(sde)
        rows.append((name, run, *(("correct", "") if harmless.get(name) else ("wrong", word))))
    return rows
