"""Names for what is wrong with a sampler. Nothing here changes a verdict; it only explains one."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import jumps, windows
from fplab.checks.diagnose import Diagnosis, Step, measure, step_at
from fplab.checks.pace import Route, pace_of
from fplab.checks.subject import Failure, Subject
from fplab.checks.windows import Site, Trial

#: Particles in a block, and the work spent on the factors that a reason quotes.
_BLOCK, _WORK = 20_000, 4e6
#: A factor is named if it is this far from 1, besides its standard errors.
_OFF = 0.004
#: One block is enough to name a factor that is this far from 1.
_GROSS = 0.4
#: The steps of a run in which faults that need several steps can show.
_SEVERAL = 6


def at_site(subject: Subject, site: Site, rng: np.random.Generator) -> list[str]:
    """Sentences on the sampler's steps at one time."""
    found: list[str] = []
    with suppress(Failure):
        trial = windows.drawn(subject, site, 4000, rng)
        if found := _timing(trial) or _piled(trial):
            return found
        if not windows.replays(subject, site, rng):
            return []
        step = step_at(subject, site, rng)
        for look in (_idle, _scaling, _response, _sharing):
            if found := look(step, trial):
                return found
        for steps in (step.steps, _SEVERAL):
            several = replace(step, steps=steps, noisy=steps - step.steps + step.noisy)
            seen = measure(several, rng, 0, _BLOCK)
            if not any(abs(f - 1) > _GROSS for f in (seen.drift, seen.score, seen.divergence)):
                seen = measure(several, rng, _WORK, _BLOCK)
            # A corrector pulls back on the terms before it, by about η over the mode's variance.
            blur = steps * seen.eta / site.local.widths.min() ** 2
            if seen.unexplained > 0.003 and (found := _prediction(several, trial, seen.churn)):
                return found
            if found := _factors(
                replace(seen, error=seen.error * 2 / max(1 + seen.churn, 2) + blur / 2),
                steps > step.steps,
            ):
                return found
    return found


def near(subject: Subject, route: Route, site: Site, rng: np.random.Generator) -> list[str]:
    """The findings for a fault at one time. On a DDPM grid they are clearest halfway along."""
    if subject.conventions.time == "index":
        halfway = windows.site_at(subject, route, (route.first + route.last) / 2)
        if found := at_site(subject, halfway, rng):
            return found
    return at_site(subject, site, rng)


def anywhere(subject: Subject, route: Route, rng: np.random.Generator) -> list[str]:
    """The first findings at a few times, for a fault that only whole runs showed."""
    shares = np.array([0.6, 0.2, 0.93])
    for t in pace_of(subject).spread(route.first, route.last, shares, 0.4):
        if found := at_site(subject, windows.site_at(subject, route, t), rng):
            return found
    return []


def _timing(trial: Trial) -> list[str]:
    subject, site = trial.subject, trial.site
    span = trial.over(windows.span_for(subject, site, 2, site.shortest(subject, 10)), 2)[0]
    asked, truth = np.array(subject.asked), subject.truth
    if not len(asked):
        return []
    gaps = asked - asked.clip(site.t - span, site.t)
    shift = gaps[np.abs(gaps).argmin()]
    if abs(shift) < max(0.01 * span, 1e-5 * site.age) or (shift > 0 and jumps.is_random(trial)):
        return []
    user = subject.conventions.user_time
    given, seen = user(np.array([site.t, site.t + shift]))
    where = f"At {subject.conventions.time} = {given:.4g} it calls the model at {seen:.4g}"
    if abs(asked[0] - (truth.t0 + truth.t1 - site.t)) < 0.01 * (truth.t1 - truth.t0) < abs(shift):
        return [f"{where}: time is not reversed. The model takes forward time, which falls."]
    return [f"{where}: time is shifted by {seen - given:+.2g}."]


def pile(x: Array) -> str:
    """A sentence if many particles have one and the same extreme value."""
    for ends in (x.max(axis=0), x.min(axis=0)):
        counts = (x == ends).sum(axis=0)
        if 3 < counts.max() < len(x):
            share, value = counts.max() / len(x), ends[counts.argmax()]
            return f"It clips the particles: {100 * share:.2g} % end at exactly {value:.4g}."
    return ""


def _piled(trial: Trial) -> list[str]:
    subject, site = trial.subject, trial.site
    if subject.walled:
        return []
    span = windows.span_for(subject, site, 1, site.shortest(subject, 10))
    end = subject.snapped(site.t - span)
    y = subject(trial.x, np.array([site.t, end]), trial.seed)
    narrowed = (np.ptp(y, axis=0) < np.ptp(trial.x, axis=0)).any()
    text = pile(y / subject.conventions.unit(end))
    return [text] if text and narrowed else []


def _idle(step: Step, trial: Trial) -> list[str]:
    """No move at all, or one that has nothing to do with the step."""
    site, (jump, noise, drift) = step.site, step.parts(trial)
    if not jump.any() and not noise.any() and not drift.any():
        return [f"It does not move the particles at all at t = {site.t:.3g}."]
    other = step.parts(replace(trial, seed=trial.seed + 1))[0]
    if step.jumps and site.size(jump - other) < 1e-3 * site.size(jump):
        return [
            f"However short the span, it moves the particles by {site.size(jump) ** 0.5:.2g} "
            "widths of a mode: look for scaling, clipping or denoising outside its steps."
        ]
    return []


def _scaling(step: Step, trial: Trial) -> list[str]:
    """Noise that goes as h, drift that goes as √h, and noise that is not centred."""
    site, rate = step.site, step.site.local.rate
    parts, others = (step.parts(replace(trial, seed=trial.seed + k)) for k in (0, 1))
    noise, random = site.size(parts[1]), site.size(parts[1] - others[1])
    if noise < 1e-3 * rate and site.size(parts[2] - others[2]) > 1e-4 * rate**2:
        return ["Its noise is multiplied by h where it needs √h (sqrt(h)), so that it vanishes."]
    if noise > 10 * site.shortest(step.subject, 10) * rate and random < 1e-6 * noise:
        if np.abs(np.corrcoef(np.c_[trial.x, parts[1]].T)[0, trial.x.shape[1]]) < 0.1:
            return []  # noise from a seed of its own, which `_sharing` looks at
        return ["Its drift is multiplied by √h (sqrt(h)) where it needs h."]
    if noise < 0.01 * rate:
        return []
    many = windows.drawn(step.subject, site, 5 * _BLOCK, np.random.default_rng(trial.seed))
    g = step.parts(many)[1]
    lean = np.abs(g.mean(axis=0)) / (g.std(axis=0) + 1e-300)
    if lean.max() > 4.5 / np.sqrt(len(g)):
        return [
            f"Its noise is not centred: the mean is {lean.max():.2g} of the standard deviation."
        ]
    return []


def _response(step: Step, trial: Trial) -> list[str]:
    """A step is affine in the model, unless something is clipped."""
    full, half, none = (step.parts(replace(trial, gain=gain))[2] for gain in (1.0, 0.5, 0.0))
    if not step.subject.asked or step.steps > 1 or step.jumps:
        return []
    bend, pull = np.abs(full - 2 * half + none), np.abs(step.terms(trial.x).pull)
    share = (bend > 0.05 * (pull + pull.mean(axis=0))).any(axis=1).mean()
    if step.site.size(full - none) < 1e-6 * step.site.size(pull):
        return ["Its steps do not depend on the model: the score term is missing, or clipped away."]
    if share < 0.002:
        return []
    return [
        f"It clips or rescales the model's output: at t = {step.site.t:.3g}, {100 * share:.2g} % "
        "of the particles do not move in proportion to it."
    ]


def _sharing(step: Step, trial: Trial) -> list[str]:
    site, longer = step.site, step.steps + _SEVERAL
    several = replace(step, steps=longer, noisy=longer - step.steps + step.noisy)
    one, many = (site.size(s.parts(trial)[1]) for s in (step, several))
    if one < 0.01 * site.local.rate or many < 1.3 * one:
        return []
    return [
        f"Its noise is shared between steps: {several.noisy} "
        f"steps add {several.noisy * many / one:.1f} "
        "times the variance of one. Draw it anew in each step."
    ]


def _prediction(step: Step, trial: Trial, churn: float) -> list[str]:
    """A factor on a predicted data point is no factor on the score."""
    subject, x, t = step.subject, trial.x, step.site.t
    conventions, terms = subject.conventions, step.terms(x)
    if conventions.predicts not in ("data", "v_prediction"):
        return []
    s = subject.score(x, t)
    more = conventions.score(2 * conventions.prediction(s, x, t), x, t) - s
    column = (1 + churn) / 2 * terms.covariance[0, 0, :, None] * more
    rest = step.parts(trial)[2] + terms.drift - (1 + churn) / 2 * terms.pull
    excess = (rest * column).sum() / np.square(column).sum()
    if step.site.size(rest - excess * column) > 0.02 * step.site.size(rest):
        return []
    return [f"It takes the model's prediction {1 + excess:.3f} times, so the score is off."]


def _factors(found: Diagnosis, later: bool) -> list[str]:
    slack = float(_OFF + 3 * found.error)
    if slack > 0.15:
        return []
    churn, half = found.churn, (1 + found.churn) / 2

    def off(factor: float) -> bool:
        return bool(abs(factor - 1) > slack)

    def near(value: float, wanted: float) -> bool:
        return bool(abs(value - wanted) < slack * max(abs(wanted), 1) + 0.002)

    if found.misshapen > 0.03 + slack:
        return [
            "The covariance of its noise is not a multiple of a = σσᵀ. Check that σ is not "
            "transposed, squared or cut to its diagonal, and that each axis has noise of its own."
        ]
    if found.unexplained > 0.05 + slack:
        return [
            f"At t = {found.t:.3g}, {found.unexplained:.0%} of its drift is no multiple of b, "
            "∇·a or a s."
        ]
    text, pull, spread = [], found.score * half, found.divergence * half
    alike = off(found.drift) and near(pull / found.drift, 1 if churn > 0.1 else 0.5)
    if alike and (near(churn, 0) or near(churn, found.drift)):
        text.append(
            f"The drift and the score term are both {found.drift:.3f} times their right size: "
            "the step length or the velocity is scaled, or the coefficients' time is shifted."
        )
    else:
        if near(churn, 1) and near(pull, 0.5):
            text.append(
                "The score term has the ½ of the probability flow, but the noise of the SDE."
            )
        elif near(churn, 0) and near(pull, 1):
            text.append(
                "The score term lacks the ½ of the probability flow: it is the SDE's, twice too "
                "large for a step without noise."
            )
        elif found.score < -slack:
            text.append(
                f"The score has the wrong sign: its term is {found.score:.3f} times the right one."
            )
        elif off(found.score) and (near(churn, 0) or near(churn, 1)):
            text.append(f"The score term is {found.score:.3f} times its right size.")
        elif off(found.score) and pull > 0.5:
            ratio = np.sqrt(churn / (2 * pull - 1))
            text.append(f"The noise term is {ratio:.3f} times what the score term calls for.")
        elif off(found.score):
            text.append(f"The score term is {found.score:.3f} times what the noise calls for.")
        if off(found.drift):
            sign = "has the wrong sign: it " * (found.drift < -slack)
            text.append(f"The drift term {sign}is {found.drift:.3f} times its right size.")
        if near(found.divergence, 0):
            text.append("The divergence term ∇·a is missing.")
        elif off(found.divergence) and not near(spread, pull):
            text.append(f"The divergence term ∇·a is {found.divergence:.3f} times its right size.")
    return (
        [*text, "That shows only over several steps, so look at how they are combined."]
        if text and later
        else text
    )
