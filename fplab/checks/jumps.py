"""Moves that do not shrink with the step: a corrector with a fixed η, and churn as in EDM."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fplab.checks import windows
from fplab.checks.diagnose import Step, step_at
from fplab.checks.pace import Route, pace_of
from fplab.checks.subject import Failure, Subject
from fplab.checks.windows import Trial

#: The particles on which a corrector is measured. Its η is then good to about 1 %.
_PARTICLES = 50_000
#: Its pull may differ from what its noise calls for by this share, besides its own second order.
_SLACK = 0.1


class Corrector(NamedTuple):
    #: Half the variance of its noise in one step; 0 if there is no such corrector.
    eta: float = 0.0
    #: Its score term over the one that the noise calls for, if that is surely not 1; or else 1.
    balance: float = 1.0


def is_random(trial: Trial) -> bool:
    """Whether a very short run adds much noise."""
    site = trial.site
    span = windows.span_for(trial.subject, site, 2, site.shortest(trial.subject, 10))
    one, other = (replace(trial, seed=trial.seed + k).over(span, 2)[1] for k in (0, 1))
    return site.size(one - other) > 100 * span * site.local.rate


def _asked_later(subject: Subject, t: float, age: float) -> bool:
    return max(subject.asked, default=t) > t + 1e-3 * age


def churns(subject: Subject, route: Route, rng: np.random.Generator) -> bool:
    """Whether it ever jumps to a later time with noise, and asks the model there."""
    for t in pace_of(subject).spread(route.first, route.last, np.linspace(0.05, 0.95, 10), 0):
        with suppress(Failure):
            site = windows.site_at(subject, route, t)
            trial = windows.drawn(subject, site, 100, rng)
            if is_random(trial) and _asked_later(subject, site.t, site.age):
                return True
    return False


def corrector(subject: Subject, route: Route, rng: np.random.Generator) -> Corrector:
    """The Langevin corrector near the cutoff, where modes are narrowest and its bias is largest."""
    t = pace_of(subject).spread(route.first, route.last, np.array([0.99]), 0)[0]
    with suppress(Failure):
        site = windows.site_at(subject, route, t)
        step = step_at(subject, site, rng)
        if step.jumps and not _asked_later(subject, site.t, site.age):
            return _measured(step, windows.drawn(subject, site, _PARTICLES, rng), rng)
    return Corrector()


def _measured(step: Step, trial: Trial, rng: np.random.Generator) -> Corrector:
    site, s = step.site, step.subject.score(trial.x, step.site.t)
    if not windows.replays(step.subject, site, rng):
        return _without_replay(trial)
    noises, pulls, pushes = [], [], []
    # The difference between three steps and two is a step that is neither first nor last.
    for steps in (2, 3):
        several = replace(step, steps=steps, noisy=steps)
        one, other = (several.parts(replace(trial, seed=trial.seed + k))[0] for k in (0, 1))
        noises.append(one - other)
        pulls.append(((one + other) * s).sum(axis=1) / 2)
        pushes.append(((one - other) * s).sum(axis=1) ** 2 / 4)
    steered = (
        site.size(several.parts(replace(trial, gain=0.5))[0] - one) > 1e-3 * site.size(one) ** 2
    )
    if site.size(noises[1]) < 0.1 * site.size(one) or not steered:
        return Corrector()
    # log p keeps its mean if the pull up its slope equals the push of the noise down its curvature.
    pull, push = pulls[1] - pulls[0], pushes[1] - pushes[0]
    doubt = 5 * (pull - push).std() / np.sqrt(len(s))
    slack = (_SLACK + 3 * site.size(noises[1])) * abs(push.mean()) + doubt
    off = push.mean() > 0 and abs((pull - push).mean()) > slack
    # A second step pulls back on the noise of the first, so one alone is best if it has any.
    single = replace(step, steps=1, noisy=1)
    one, other = (single.parts(replace(trial, seed=trial.seed + k))[0] for k in (0, 1))
    eta = float(max(np.square(one - other).mean() / 4, np.square(noises[0]).mean() / 8))
    return Corrector(eta, float(pull.mean() / push.mean()) if off else 1.0)


def _without_replay(trial: Trial) -> Corrector:
    """Over a short enough span, a jump is all that is left of a run."""
    site = trial.site
    span, moved = trial.over(site.span(site.shortest(trial.subject, 4)), 2)
    fixed = site.size(moved) > 30 * span * site.local.rate
    return Corrector(float(np.square(moved).mean() / 4) if fixed else 0.0)
