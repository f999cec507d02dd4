"""How far a few small steps are from preserving the marginals, in the weak sense.

Particles drawn from p_t are moved by the sampler, and by the exact flow. Every test function must
then have the same mean on both, whatever mix of noise, score and rotation the sampler uses. The
difference per unit time, as a share of the size of the step's terms, is the defect.
"""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import waves
from fplab.checks.subject import Failure, Subject
from fplab.checks.windows import PLAIN, SPANS, Site, Trial, Window, span_for
from fplab.model.terms import Terms

#: A defect below this share is never held against a sampler: tables and epsilons leave as much.
_TOLERANCE = 0.002
#: The sizes of the terms are measured on so many particles.
_FEW = 1000
#: Noise that cancels, but is so many times the SDE's own, is no step of any diffusion.
_WILD = 2000.0
#: Nor is a jump of this variance, in widths squared, small enough to be set apart from the step.
_LEAP = 0.2


@dataclass(frozen=True)
class Design:
    mode: str
    steps: int
    #: The least τ of the window.
    tau: float = 0.0
    #: Whether the first and last steps are taken out, as the difference from a run twice as long.
    interior: bool = False
    #: Whether the last step is made negligible instead, which is cheaper and less noisy.
    taper: bool = False


@dataclass(frozen=True, eq=False)
class Defect:
    """`mean` and its standard `error` have one entry for each test function."""

    mean: Array
    error: Array
    #: What a right sampler may show.
    allowed: float
    n: int
    #: The noise variance per unit of τ, and that of a jump in one step, in widths squared.
    activity: float
    jump: float
    #: Whether the particles stayed where they were, although the flow moves them.
    still: bool


def _change(subject: Subject, site: Site, start: Array, end: Array) -> Array:
    """φ(end) − φ(start), as (function, n). The first is log p, integrated from the score."""
    step = end - start
    slope = sum(subject.score(start + u * step, site.t) for u in (0.5 - 12**-0.5, 0.5 + 12**-0.5))
    out = waves.changes(subject.truth.domain, site.centre, site.spread, start, end, spare=1)
    out[0] = np.einsum("ni,ni->n", slope, step) / 2
    return out


def _flow(trial: Trial, terms: Terms, spans: Array) -> list[Array]:
    """The exact flow back over each span: one Runge–Kutta step, and its dense output."""
    subject, x, t, h = trial.subject, trial.x, trial.site.t, spans[0]
    k = [terms.velocity]
    if h * trial.site.local.rate < 1e-3:
        k.append(subject.terms(x - h * k[0], t - h).velocity)
        return [x - span * (k[0] + span / (2 * h) * (k[1] - k[0])) for span in spans]
    for share in (0.5, 0.5, 1):
        k.append(subject.terms(x - share * h * k[-1], t - share * h).velocity)
    return [
        x - h * u * (k[0] + u * (k[1] + k[2] - 1.5 * k[0] - k[3] / 2))
        - h * 2 / 3 * u**3 * (k[0] - k[1] - k[2] + k[3])
        for u in spans / h
    ]  # fmt: skip


def _gaps(trial: Trial, terms: Terms, window: Window) -> tuple[Array, float]:
    """The defect of each particle, as (function, n), and what a jump does to the law."""
    subject, site, x = trial.subject, trial.site, trial.x
    flowed = _flow(trial, terms, window.spans)
    gaps = [_change(subject, site, z, x + m) for z, m in zip(flowed, window.moves, strict=True)]
    if window.echo is not None:
        gaps[0] -= _change(subject, site, flowed[0] - window.echo, flowed[0] + window.echo) / 2
    jumped = 0.0
    if len(gaps) == 3:
        each = np.tensordot(window.weights[0], np.array(gaps), 1)
        sure = np.abs(each.mean(axis=1)) - 4 * each.std(axis=1) / np.sqrt(len(x))
        jumped = max(sure.max(), 0)
    for weight, gap in zip(window.weights[2], gaps, strict=True):
        gap *= weight
    return reduce(operator.iadd, gaps), jumped


def _scales(trial: Trial, terms: Terms, activity: float) -> Array:
    """How fast the step's terms, each on its own, change each test function."""
    x, site = trial.x[:_FEW], trial.site
    pull = (terms.pull + terms.divergence)[:_FEW]
    churn = activity * site.local.rate / max(_diffusion(site, terms), 1e-300)
    h = 1e-4 / site.local.rate
    parts = (terms.drift[:_FEW], pull * (1 + min(churn, _WILD)) / 2)
    found = sum(np.abs(_change(trial.subject, site, x, x + h * u)).mean(axis=1) for u in parts) / h
    return np.maximum(found, 1e-3 * np.max(found) + 1e-6 * site.local.rate)


def _diffusion(site: Site, terms: Terms) -> float:
    """The SDE's own noise variance per unit time, in widths squared."""
    return float(np.mean(np.einsum("iin->ni", terms.covariance) / site.local.widths**2))


def _own_error(subject: Subject, site: Site, mode: str, step: float, activity: float) -> float:
    """A bound on the defect of right first-order samplers, about twice the largest seen."""
    tau = step * site.local.rate
    if subject.conventions.time == "index":
        late, early = (subject.conventions.scales(t)[1] for t in (site.t, site.t - step))
        return float((0.05 + 0.15 * activity) * tau + 1.5 * np.log(late / early))
    # Combining the runs over several spans magnifies it.
    return (1.5 if mode == SPANS else 0.5) * max(tau * (1 + activity) / 2, step / site.age)


def _along(site: Site, u: Array, v: Array) -> float:
    return float(np.mean(u * v / site.local.widths**2))


def _growth(subject: Subject, site: Site, terms: Terms) -> float:
    """How fast, per unit of τ, a jump may change with time. A final denoising goes as σ²."""
    rate = 2 / site.age
    if subject.conventions.scaling:
        rate = max(rate, terms.covariance.max() / subject.conventions.scales(site.t)[1] ** 2)
    return float(rate / site.local.rate)


def defect(trial: Trial, design: Design) -> Defect:
    """Raises `Failure` where the sampler's short runs are not small steps of a diffusion."""
    subject, site, steps = trial.subject, trial.site, design.steps
    rate, doubled = site.local.rate, 1 + design.interior
    tau = max(design.tau, min(site.shortest(subject, 10), 0.01))
    span = span_for(subject, site, steps * doubled, tau * doubled)
    windows = [trial.window(design.mode, span, steps * doubled)]
    jumps = len(windows[0].spans) == 3
    if design.interior:
        windows.append(trial.window(design.mode, span / 2, steps, jumps))
    window, terms = windows[0], subject.terms(trial.x, site.t)
    span, moved = window.spans[0], site.size(window.moves[0])
    noise = moved / span if design.mode == PLAIN else site.size(window.term(1))
    activity, jump = noise / rate, site.size(window.term(0)) / (steps * doubled)
    flow = site.size(terms.velocity)
    idle = activity < 0.01 and _along(site, window.term(2), -terms.velocity) < 0.6 * flow
    if jumps and (idle or jump > _LEAP):
        raise Failure("moves by jumps that do not shrink with the step")
    if activity > _WILD or (design.mode == SPANS and trial.leftover(window) > 30 * (1 + activity)):
        raise Failure("has noise that does not scale with the step")
    gaps, jumped = _gaps(trial, terms, window)
    if design.interior:
        share = windows[1].spans[0] / span
        gaps = (gaps - share * _gaps(trial, terms, windows[1])[0]) / (1 - share)
    scales, n = _scales(trial, terms, activity), len(trial.x)
    own = _own_error(subject, site, design.mode, span / (steps * doubled), activity)
    rounding = 8 * subject.rounding * site.local.conditioning * np.sqrt(steps) / (span * rate)
    allowed = _TOLERANCE + own + rounding * (1 + 2 * jumps)
    if subject.own_steps and activity > 0.01:
        allowed += 1.5 / subject.own_steps  # its last step may add no noise, and cannot be diluted
    allowed += jumped * 2 * (1 + _growth(subject, site, terms)) + jump**2 * steps * doubled / 2
    error = gaps.std(axis=1) / np.sqrt(n) / scales + 1e-9
    still = moved < 1e-4 * span**2 * flow
    return Defect(gaps.mean(axis=1) / scales, error, float(allowed), n, activity, jump, still)
