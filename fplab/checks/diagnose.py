"""`diagnose`: one small step of a sampler, taken apart into its terms."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks import windows
from fplab.checks.pace import route_for
from fplab.checks.subject import Failure, Subject
from fplab.checks.windows import Site, Trial
from fplab.model.terms import Terms
from fplab.solver.export import provenance
from fplab.solver.solution import Solution

#: Particles in a block, and the standard error of `churn` and the other factors that is aimed at.
_BLOCK, _PRECISION = 50_000, 0.001
#: The most evaluations of the model at one point that are spent on it.
_WORK = 4e7
#: Two terms cannot be told apart if less than this share of the one is outside the other.
_APART = 0.02


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The terms of one step of length h. A term that vanishes in the SDE is NaN."""

    #: The noise variance over a h: 0 for the probability flow, and 1 for the reverse SDE.
    churn: float
    #: Multiples of −b h, of (1 + churn) a s h / 2, and of (1 + churn) ∇·a h / 2. Each should be 1.
    #: If ∇·a is a multiple of b, its error shows in `drift`, and `divergence` is NaN.
    drift: float
    score: float
    divergence: float
    #: Half the variance of any noise that does not shrink with h: a corrector's fixed step.
    eta: float
    #: The share of the step's drift, and of its noise covariance, that these factors leave out.
    unexplained: float
    misshapen: float
    #: The largest standard error of the factors, and the forward time of the step.
    error: float
    t: float
    #: What is needed to repeat it.
    attrs: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        factors = ("churn", "drift", "score", "divergence")
        shown = [f"{k} {getattr(self, k):.3f}" for k in factors if np.isfinite(getattr(self, k))]
        text = f"At t = {self.t:.3g}: {', '.join(shown)} (± {max(self.error, 0.001):.3f})."
        if self.eta:
            text += f" A fixed step η = {self.eta:.2g} comes on top."
        if (left := max(self.unexplained, self.misshapen)) > 0.02:
            text += f" These factors miss {left:.0%} of the step, which has another form."
        return text


@dataclass(frozen=True, eq=False)
class Step:
    """How a sampler's steps are measured at one time."""

    subject: Subject
    site: Site
    steps: int
    #: How many of them add noise.
    noisy: int
    jumps: bool

    def parts(self, trial: Trial) -> list[Array]:
        """Each particle's jump, noise over √h, and drift."""
        tau = _tau(self.subject, self.site, self.steps)
        span = windows.span_for(self.subject, self.site, self.steps, tau)
        window = trial.window(windows.cancelling(self.subject), span, self.steps, self.jumps)
        return [window.term(0), window.term(1) * (self.steps / self.noisy) ** 0.5, window.term(2)]

    def terms(self, x: Array) -> Terms:
        subject, t = self.subject, self.site.t
        if subject.conventions.time != "index":
            return subject.terms(x, t)
        # A grid step is not small, so the textbook step of DDPM is taken as the unit.
        grid = subject.conventions.grid
        growth = subject.conventions.scales(t - 1 / grid)[0] / subject.conventions.scales(t)[0]
        beta = grid * (1 - growth**-2)
        a, pull = beta * np.eye(x.shape[1])[..., None], beta * growth * subject.score(x, t)
        return Terms(-grid * (growth - 1) * x, np.zeros(x.shape), pull, a)


def _tau(subject: Subject, site: Site, steps: int) -> float:
    return min(site.shortest(subject, 4 * steps**0.5), 0.01)


def step_at(subject: Subject, site: Site, rng: np.random.Generator, steps: int = 1) -> Step:
    """Many samplers add no noise in their last step. Then one more is taken, and not counted."""
    trial = windows.drawn(subject, site, 1000, rng)
    jumps = subject.conventions.time != "index"
    one, two = (Step(subject, site, k, k, jumps).parts(trial) for k in (1, 2))
    quiet = site.size(one[1]) < 0.01 * site.size(two[1]) > 1e-5 * site.local.rate
    # Without a jump, the terms beyond c₂ and the rounding of x still leave this much in c₀.
    tau = _tau(subject, site, 2) * (1 + site.size(two[1]) / site.local.rate)
    jumps = site.size(two[0]) > 1e-10 + tau**3 + 1e3 * subject.rounding**2 * site.local.conditioning
    steps = max(steps, 1 + quiet)
    return Step(subject, site, steps, steps - quiet, jumps)


def _fit(
    step: Step, trial: Trial, terms: Terms, drift: Array, churn: float
) -> tuple[Array, float, float]:
    """The factors of drift, score and divergence, their standard error, and what they leave out.

    Under VP the drift and the score point the same way. A second run, on a model whose score is
    halved, tells them apart.
    """
    site, half = step.site, (1 + churn) / 2
    weaker = step.parts(replace(trial, gain=0.5))[2]
    gains = [1.0, 0.5] if step.subject.asked else [1.0]
    target = (np.stack([drift, weaker][: len(gains)]) / site.local.widths).ravel()
    rows = [[-terms.drift, gain * half * terms.pull, half * terms.divergence] for gain in gains]
    columns = (np.array(rows) / site.local.widths).transpose(1, 0, 2, 3).reshape(3, -1)
    sizes = np.linalg.norm(columns, axis=1)
    least = max(1e-9, 10 * (step.subject.rounding * site.local.conditioning) ** 0.5)
    free = [k for k in (1, 0, 2) if sizes[k] > least * sizes.sum()]
    while (
        len(free) > 1
        and np.linalg.svd(columns[free].T / sizes[free], compute_uv=False)[-1] < _APART
    ):
        free.pop()
    target = target - sum(columns[k] for k in range(3) if k not in free)
    basis, factors = columns[free] / sizes[free, None], np.full(3, np.nan)
    inverse = np.linalg.inv(basis @ basis.T)
    found = inverse @ (basis @ target)
    factors[free], rest = found / sizes[free], target - found @ basis
    error = np.sqrt(len(gains) * np.square(inverse @ basis * rest).sum(axis=1)) / sizes[free]
    # Noise that depends on x leaves a scatter about the drift. Neighbours in x do not share it.
    order = np.lexsort((trial.x[:, -1], np.floor(8 * trial.x[:, 0] / site.spread[0])))
    lined = rest.reshape(len(gains), *drift.shape)[0, order]
    shared = (lined[1:] * lined[:-1]).sum() - 4 * np.linalg.norm(lined[1:] * lined[:-1])
    left = np.sqrt(max(shared, 0) * len(gains)) / max(sizes.sum(), 1e-300)
    return factors, float(error.max(initial=0)), float(left)


def _noise(terms: Terms, noise: Array) -> tuple[Array, float]:
    """Each particle's estimate of the churn, and how far the covariance is from a multiple of a."""
    a = np.broadcast_to(terms.covariance, (*terms.covariance.shape[:2], len(noise)))
    usual = np.einsum("iin->i", a) / len(noise)
    units = np.where(usual > 0, usual, usual.max() or 1) ** -0.5
    g, a = (noise * units).T, a * np.outer(units, units)[..., None]
    trace = np.einsum("iin->n", a)
    weights = 1 / (trace + 0.1 * trace.mean() + 1e-300)
    each = np.square(g).sum(axis=0) * weights
    churn = each.mean() / ((trace * weights).mean() or np.nan)
    rest = ((g[:, None] * g - churn * a) * weights).reshape(-1, len(noise))
    off = max(
        (np.abs(part.mean(axis=1)) - 4 * part.std(axis=1) / np.sqrt(part.shape[1])).max()
        for part in np.array_split(rest[:, np.argsort(trace)], 2, axis=1)
    )
    misshapen = max(off, 0) / (each.mean() + 0.01)
    return churn + (each - churn * trace * weights) / (
        (trace * weights).mean() or np.nan
    ), misshapen


def measure(
    step: Step, rng: np.random.Generator, work: float = _WORK, block: int = _BLOCK
) -> Diagnosis:
    subject, site, limit = step.subject, step.site, step.subject.work + work
    trial = windows.drawn(subject, site, block, rng)
    terms, churns = step.terms(trial.x), []
    fits: list[tuple[Array, float, float]] = []
    while True:
        jump, noise, drift = step.parts(trial)
        each, misshapen = _noise(terms, noise)
        churns.append(each.mean())
        if not fits or fits[0][1] > _PRECISION * len(fits) ** 0.5:
            fits.append(_fit(step, trial, terms, drift, 1.0))
        errors = each.std() / np.sqrt(block * len(churns)), fits[0][1] / len(fits) ** 0.5
        if not max(errors) > _PRECISION or subject.work > limit:
            break
        trial = replace(trial, seed=int(rng.integers(2**62)))
    churn, factors = float(np.mean(churns)), np.mean([fit[0] for fit in fits], axis=0)
    factors[1:] *= 2 / (1 + churn)
    if np.isnan(factors[2]) and terms.divergence.any() and np.isfinite(churn):
        factors[0] = _fit(step, trial, terms, drift, churn)[0][0]
    eta = 0.0
    if step.jumps:
        other = step.parts(replace(trial, seed=trial.seed + 1))[0]
        if site.size(jump - other) > 0.1 * site.size(jump):
            eta = float(np.square(jump - other).mean() / (4 * step.steps))
    (b, s, div), error = factors.tolist(), float(np.nanmax([*errors, 0]))
    return Diagnosis(churn, b, s, div, eta, fits[0][2], float(misshapen), error, site.t)


def diagnose(
    run: Callable[..., Any],
    truth: Solution | None = None,
    seed: Any = None,
    *,
    t: float | None = None,
    predicts: str = "score",
    time: str = "t",
    array: str = "numpy",
) -> Diagnosis:
    """Measure the terms of one small step of `run`, at forward time `t`: by default halfway.

    The arguments are those of `verify`. The result has `churn`, the noise variance over a h, and
    `drift`, `score` and `divergence`, each a multiple of its right size for that churn. A sampler
    that does not replay from its seed, or takes no small steps, is refused.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=5)
    >>> def euler(model, x, times, rng):
    ...     for t, end in zip(times, times[1:]):
    ...         x = x + (t - end) * t * 1.02 * model(x, t)
    ...     return x
    >>> diagnose(euler, truth, seed=0)
    At t = 2.5: churn 0.000, score 1.020 (± 0.001).
    """
    subject, seed = Subject(run, truth, predicts, time, array), arguments.seed_of(seed)
    truth, rng = subject.truth, np.random.default_rng(seed)
    route = route_for(subject, None, None)
    t = (truth.t_min + truth.t1) / 2 if t is None else arguments.number(t, "t")
    if not route.last < t <= truth.t1:
        raise InputError(f"t = {t:g} must lie above {route.last:g}, and not above {truth.t1:g}.")
    try:
        repeats = windows.replays(subject, windows.site_at(subject, route, t), rng)
        site = windows.site_at(subject, route, t)  # again, now that the sampler's types are known
        if not repeats:
            raise Failure("does not replay from its seed: draw all noise from rng")
        step = step_at(subject, site, rng)
        trial = windows.drawn(subject, site, 1000, rng)
        jump, noise, drift = (site.size(part) for part in step.parts(trial))
        if jump > 0.3 * step.steps:
            raise Failure("moves far however short the step is: turn off its churn or denoising")
        if drift > (1e3 * (site.local.rate + noise)) ** 2:
            raise Failure("has noise or drift that does not scale with the step as √h and h do")
        found = measure(step, rng)
    except Failure as failure:
        raise InputError(
            f"One small step cannot be measured, as the sampler {failure}. "
            "fp.verify can still judge its whole runs."
        ) from failure.__cause__
    return replace(found, attrs=provenance(truth) | subject.attrs | {"seed": seed})
