"""`verify`: whether someone's sampler is right, from whole runs and from small steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.checks import jumps, mistakes, refinement
from fplab.checks.pace import pace_of, route_for
from fplab.checks.probe import Fault, Probe
from fplab.checks.refinement import Finding, Ladder
from fplab.checks.runs import Runs
from fplab.checks.subject import Subject
from fplab.checks.verdict import CORRECT, INCONCLUSIVE, WRONG, Verdict
from fplab.solver.solution import Solution

#: Whole runs get this share of their budget before the full scan, as gross faults show by then.
_HEAD_START = 0.04
#: If the probe covers less than this share of the times, whole runs have to see more on their own.
_COVERED = 0.5
#: They then go on until this share of excess variance would show. Noise 2 % off gives about 0.04.
_PASSAGE = 0.015
#: The most steps that are offered to a sampler that ignores them.
_TOKEN = 16


def verify(
    run: Callable[..., Any],
    truth: Solution | None = None,
    *,
    cutoff: float | None = None,
    schedule: Any = None,
    seed: Any = None,
    predicts: str = "score",
    time: str = "t",
    array: str = "numpy",
    resolution: float | None = None,
    effort: float = 1.0,
) -> Verdict:
    """Judge `run(model, x, times, rng) -> x`: "correct", "wrong" or "inconclusive", and why.

    `run` takes (n, d) particles at `times[0]` down the falling `times`, and is judged at the last.
    It gets the true score as `model(x, t)`, in the conventions `predicts`, `time` and `array` (see
    `as_model`). With no `truth` the problem is a 2D mixture, under the schedule that those imply.

    `cutoff` is the forward time at which runs end. `schedule` is "uniform", "log", "karras", or
    your own times, which are subdivided; by default the steps follow the density's own pace.
    `resolution` is the Kolmogorov distance that has to be seen: 0.01 in 1D and 0.015 in 2D.
    `effort` multiplies the work that may be spent. The verdict depends on `seed` alone.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=5)
    >>> def euler(model, x, times, rng):
    ...     for t, end in zip(times, times[1:]):
    ...         x = x + (t - end) * t * 1.02 * model(x, t)
    ...     return x
    >>> verdict = verify(euler, truth, seed=0)
    >>> verdict.status, verdict.reason.split(". ")[-1]
    ('wrong', 'The score term is 1.020 times its right size.')
    """
    effort, seed = arguments.positive(effort, "effort"), arguments.seed_of(seed)
    subject = Subject(run, truth, predicts, time, array)
    wanted = refinement.checked_resolution(resolution, subject.truth.dim)
    runs = Runs(subject, route_for(subject, schedule, cutoff), seed)
    runs.prepare(schedule, cutoff)
    return _Inquiry(runs, seed, wanted, effort).verdict()


@dataclass
class _Inquiry:
    runs: Runs
    seed: int
    resolution: float
    effort: float
    remarks: list[str] = field(default_factory=list)
    eta: float = 0.0

    def __post_init__(self) -> None:
        self.subject, self.route = self.runs.subject, self.runs.route
        largest = self.route.largest if self.runs.refinable else _TOKEN
        counts, bounded = refinement.step_counts(largest), bool(largest)
        given = self.subject.truth, self.route.last, self.seed, counts, self.resolution
        self.ladder = Ladder(self.runs.draw, *given, self.effort, bounded)
        streams = np.random.default_rng([self.seed, 0]).spawn(2)
        self.probe, self.rng = Probe(self.subject, self.route, streams[0], self.effort), streams[1]

    def verdict(self) -> Verdict:
        rigid, found = self.runs.rigid, self._search()
        if self.runs.rigid != rigid:  # the earlier levels were refined in another way
            return self._again(self.runs.afresh(self.route), [])
        by_runs = found.status == WRONG and found.kind in ("plateau", "strays", "passage")
        if (
            by_runs
            and not mistakes.pile(self.runs.latest)
            and (even := self.runs.evened(self.ladder))
        ):
            remark = (
                "It needs evenly spaced times, and was judged on those: on others it is biased."
            )
            return self._again(even, [remark])
        if by_runs:
            self.remarks[:0] = self._explained(found)
        elif found.status != WRONG:
            self.remarks += self._caveats()
            self.ladder.follow()
        attrs = self.subject.attrs | {"schedule": self.route.name, "effort": self.effort}
        attrs |= {"finding": found.kind, "asked_resolution": self.resolution}
        data = xr.merge([self.ladder.dataset(), self.probe.dataset()]).assign_attrs(attrs)
        return self.ladder.verdict(
            found, data, " ".join(filter(None, [*self.remarks, self.runs.remark]))
        )

    def _again(self, runs: Runs, remarks: list[str]) -> Verdict:
        return _Inquiry(runs, self.seed, self.resolution, self.effort, remarks).verdict()

    def _search(self) -> Finding:
        ladder, probe = self.ladder, self.probe
        for _ in range(3):
            ladder.climb()
        if (fault := probe.quick()) and fault.kind != "doubt":
            return self._convicted(fault)
        self.runs.activity = probe.activity
        if probe.jumps or probe.obstacle:
            self.runs.churns = jumps.churns(self.subject, self.route, self.rng)
            self.eta, balance = jumps.corrector(self.subject, self.route, self.rng)
            if balance != 1:
                text = (
                    "its corrector does not preserve the density: the score term is "
                    f"{balance:.2f} times what its noise calls for. A step η s needs noise √(2η)."
                )
                return Finding(WRONG, "corrector", text, self.resolution)
            ladder.tolerant = self.eta > 0
        blind = probe.coverage() < _COVERED or not probe.replays or self.runs.churns
        exempt = self.eta or ladder.bounded or self.subject.walled
        self.runs.watched = blind and not exempt
        while not ladder.finding() and ladder.work < _HEAD_START * ladder.budget and ladder.climb():
            pass
        if (found := ladder.finding()) and found.status == WRONG:
            return found
        if (fault := probe.full()) and fault.kind != "doubt":
            return self._convicted(fault)
        self.runs.activity = max(self.runs.activity, probe.activity)
        times, activities = probe.activities()
        if not ladder.finding() and self.runs.hasten(times, activities):
            ladder.levels.clear()
        ladder.vouched = probe.coverage() > _COVERED and probe.replays and not probe.jumps
        found = self._refined()
        if found.kind == "grid" and self.route.largest:
            found = self.runs.against_textbook(ladder, found)
        return self._doubted(fault, found) if fault and found.status == CORRECT else found

    def _refined(self) -> Finding:
        """Whole runs until they tell. Where the probe is blind, they then have to look closer."""
        ladder, passed = self.ladder, None
        while True:
            found, limit = ladder.finding(), self.runs.on_the_way()
            if found and found.status == WRONG:
                return found
            if limit and abs(limit.value) > limit.margin:
                text = (
                    "its steps do not preserve the marginals: on their way the particles have "
                    f"{100 * abs(limit.value):.2g} % too {'much' if limit.value > 0 else 'little'} "
                    "variance, however many the steps. Check the size of its noise against "
                    "that of its score and drift terms."
                )
                return Finding(WRONG, "passage", text, self.resolution)
            if found and (not self.runs.watched or (limit and limit.margin < _PASSAGE)):
                return found
            passed = found or passed
            if not ladder.climb():
                last = ladder.conclusion()
                return passed if passed and last.status != WRONG else last

    def _convicted(self, fault: Fault) -> Finding:
        if fault.kind == "shared":
            text = (
                f"its noise is shared between particles: at t = {fault.site.t:.3g} their mean move "
                f"varies {fault.size:.0f} times as much as that of independent ones. "
                "Draw noise in the shape of x."
            )
        else:
            text = (
                "a step does not preserve the marginals. "
                f"{_described(fault)}, however small the steps."
            )
            self.remarks[:0] = mistakes.near(self.subject, self.route, fault.site, self.rng)
        return Finding(WRONG, fault.kind, text, self.resolution)

    def _doubted(self, fault: Fault, found: Finding) -> Finding:
        text = (
            f"{found.text} But a step may not preserve the marginals. {_described(fault)}. The "
            f"budget ran out before that was confirmed; effort={4 * self.effort:g} would settle it."
        )
        return Finding(INCONCLUSIVE, fault.kind, text, found.resolution)

    def _explained(self, found: Finding) -> list[str]:
        final, end = self.ladder.readings[-1], self.runs.latest
        if final.lost and self.subject.conventions.user_time(np.array(self.route.last)) == 0:
            hint = ["The last time is 0: check for a division by it, or pass a cutoff above 0."]
        else:
            hint = (
                [mistakes.pile(end)] if found.kind == "plateau" and not self.subject.walled else []
            )
        if any(hint):
            return hint
        # A corrector this large is fault enough, and blurs the measurement of the other terms.
        large = self.eta > 0.1 * pace_of(self.subject).narrowest ** 2
        named = [] if large else mistakes.anywhere(self.subject, self.route, self.rng)
        if self.eta and not named:
            safe = self.eta * min(self.resolution / final.ks, 1) / 5
            return [
                f"Its corrector has a fixed step, η = {self.eta:.2g} near the cutoff, whose bias "
                f"of KS {final.ks:.2g} no number of steps removes. Use η (eta) ≤ {safe:.1g}, or "
                "let it shrink with h."
            ]
        return named or hint

    def _caveats(self) -> list[str]:
        text, covered = [], self.probe.coverage()
        if self.eta:
            text.append(
                f"Its corrector has a fixed step, η = {self.eta:.2g} near the cutoff, "
                "which leaves a bias by design."
            )
        if covered < _COVERED:
            usual = "has too coarse a grid" if self.route.largest else "moves far in any step"
            why = self.probe.obstacle or usual
            part = "at most times" if covered else "here"
            text.append(f"Single steps cannot be judged finely {part}, as the sampler {why}.")
        return text


def _described(fault: Fault) -> str:
    when = f"From t = {fault.latest:.3g} to {fault.earliest:.3g}"
    when = f"At t = {fault.latest:.3g}" if fault.latest == fault.earliest else when
    return (
        f"{when} it misses by {100 * fault.size:.3g} % (± {max(100 * fault.error, 0.01):.1g}) of "
        "the size of its terms"
    )
