"""Whole runs of a sampler, whichever way it treats the times that it is given."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.pace import Pace, Route, pace_of, route_for
from fplab.checks.passing import Limit, Passage, extrapolated
from fplab.checks.refinement import HEAD, Finding, Ladder, Run
from fplab.checks.subject import Failure, Subject
from fplab.checks.verdict import CORRECT, WRONG

#: An error that stands still is a bias once no step is longer than this τ. It may yet fall before.
_SMALL = 0.25
#: Churn that is capped in each step looks like a bias until there are this many steps.
_UNCAPPED = 512
#: The steps in each piece, for a sampler that can only be refined by cutting its span up.
_PIECE = 4
#: Noise that is this many times larger at some times than at others is worth a schedule of its own.
_UNEVEN = 5
#: So many particles are always watched on their way, to find the order.
_GLANCE = 10_000


@dataclass
class Runs:
    subject: Subject
    route: Route
    seed: int
    #: The sampler's noise variance per unit of τ. More noise needs smaller steps.
    activity: float = 1.0
    #: Whether it adds noise up to a later time, and steps back from there.
    churns: bool = False
    #: Whether the particles are looked at on their way, as single steps tell too little.
    watched: bool = False
    #: Whether it takes its own steps, however many it is given; and if so, whether it at least
    #: goes from the first time to the last, so that it can be run on one piece after another.
    rigid: bool = False
    pieces: bool = False
    #: Whether more steps have stopped giving more times at which it calls the model.
    tabled: bool = False
    #: The clock of the steps, if it is not the problem's own.
    pace: Pace | None = None
    latest: Array = field(default_factory=lambda: np.empty((0, 1)))
    #: By step count: the longest gap between calls of the model; how many calls and distinct times
    #: there were; how far ahead of the given times those are; and what `Passage` found.
    _gaps: dict[int, float] = field(default_factory=dict)
    _calls: dict[int, tuple[int, int]] = field(default_factory=dict)
    _leads: dict[int, float] = field(default_factory=dict)
    _excess: dict[int, tuple[float, float]] = field(default_factory=dict)

    def prepare(self, schedule: Any, cutoff: Any) -> None:
        """Find out how the sampler can be refined."""
        subject = self.subject
        x = subject.truth.sample(16, self.route.first, seed=self.seed)
        with suppress(Failure):
            subject(x, self.route.times(4), self.seed)
            self.route = route_for(subject, schedule, cutoff)  # its types are known now
            if subject.conventions.time == "index":
                return
            results = [(subject(x, self.route.times(k), 0), len(subject.asked)) for k in (8, 32)]
            (y, few), (z, many) = results
            if many < 1.5 * few if few else np.array_equal(y, z) and not np.array_equal(x, y):
                self._cut_up()

    def _cut_up(self) -> None:
        subject, times, clock = (
            self.subject,
            self.route.times(32)[16:19],
            pace_of(self.subject).clock,
        )
        subject(subject.truth.sample(64, times[0], seed=self.seed), times, self.seed)
        self.rigid, subject.own_steps = True, len(subject.asked) * (len(subject.asked) > 8)
        self.pieces = np.ptp(clock(subject.asked or times)) < 4 * np.ptp(clock(times))

    @property
    def remark(self) -> str:
        """On what was unusual about the runs."""
        if self.subject.overruns:
            return "It also steps from its last time, and was judged after that."
        if self.pieces:
            return "It takes its own number of steps, so its span was cut into pieces."
        if self.rigid:
            return (
                "It ignores the times that it is given, "
                "so it cannot be refined. Make it follow them."
            )
        if self.tabled:
            return "It rounds its times to a table, and cannot be refined beyond that."
        return ""

    @property
    def refinable(self) -> bool:
        return self.pieces or not self.rigid

    def hasten(self, times: Array, activities: Array) -> bool:
        """Take shorter steps where the sampler adds much noise, if that differs over time."""
        route, pace = self.route, pace_of(self.subject)
        uneven = len(times) > 8 and activities.max() > _UNEVEN * max(
            np.quantile(activities, 0.25), 1
        )
        if not uneven or route.name != "adapted" or route.largest or self.rigid:
            return False
        self.pace = pace = pace.hastened(times[::-1], activities[::-1])
        adapted = partial(pace.adapted, route.first, route.last, self.subject.truth.t0)
        self.route, self.activity = replace(route, times=adapted), 1.0
        self._gaps, self._calls, self._leads, self._excess = {}, {}, {}, {}
        return True

    def afresh(self, route: Route) -> "Runs":
        return replace(self, route=route, _gaps={}, _calls={}, _leads={}, _excess={})

    def evened(self, ladder: Ladder) -> "Runs | None":
        """The same runs on evenly spaced times, if those do away with most of the error."""
        level, route = ladder.levels[-1], self.route
        if route.name != "adapted" or not self.refinable or route.largest or not level.reading:
            return None
        even = replace(
            route, times=lambda k: np.linspace(route.first, route.last, k + 1), name="uniform"
        )
        runs = self.afresh(even)
        with suppress(Failure):
            seen = ladder.gauges.read(runs.draw(level.steps, level.reading.n, self.seed).particles)
            before, after = (np.abs(r.errors).max() for r in (level.reading, seen))
            if seen.ks < 0.4 * level.reading.ks or (after < 0.3 * before and not seen.lost):
                return runs
        return None

    def draw(self, steps: int, n: int, seed: int) -> Run:
        subject, route, rng = self.subject, self.route, np.random.default_rng(seed)
        x = subject.truth.sample(n, route.first, seed=rng)
        # These start alike at every level, which shows a deterministic sampler's order exactly.
        x[:HEAD] = subject.truth.sample(HEAD, route.first, seed=self.seed)
        times, before, asked = route.times(steps), subject.work, []
        cuts = [*range(0, steps, _PIECE if self.pieces else steps), steps]
        if self.pieces:
            times[cuts] = [subject.snapped(t) for t in times[cuts]]
        subject.listener = passage = Passage(n, n if self.watched else _GLANCE)
        try:
            for first, last in pairwise(cuts):
                x = subject(x, times[first : last + 1], int(rng.integers(2**62)))
                asked += subject.asked
        finally:
            subject.listener = None
        self._calls[steps] = calls, distinct = len(asked), len(set(asked))
        if steps >= 64 and not self.rigid and not route.largest:
            fewer, coarser = self._calls.get(steps // 2, (0, 0))
            if calls < 1.1 * fewer:  # it has reached a cap of its own
                self._cut_up()
                return self.draw(steps, n, seed)
            self.tabled = 8 < distinct < min(1.3 * coarser, 0.75 * steps)
        excess = (np.nan, np.nan) if subject.walled else passage.excess()
        if asked:
            clock = pace_of(subject).clock
            self._leads[steps] = float(clock(asked).mean() - clock(times).mean())
        if self.watched:
            self._excess[steps] = excess
        self.latest = x / subject.conventions.unit(route.last)
        settled = self._settled(steps, asked or list(times))
        return Run(x, (subject.work - before) / n, settled, excess)

    def _uncapped(self, steps: int) -> bool:
        """Whether the churn of a step has begun to shrink, or is not going to."""
        now, before = (self._leads.get(k, np.nan) for k in (steps, steps // 2))
        return not self.churns or steps >= _UNCAPPED or now < 0.8 * before

    def on_the_way(self) -> Limit | None:
        """The excess variance of the particles that pass through the model, at zero step."""
        last = sorted(self._excess)[-3:]
        if (
            len(last) < 3
            or last[0] < 64
            or self.tabled
            or not self.refinable
            or not self._uncapped(last[0])
        ):
            return None
        return extrapolated([self._excess[steps] for steps in last])

    def _settled(self, steps: int, asked: list[float]) -> bool:
        route = self.route
        if route.largest:  # a loop that takes no strides is right on its whole grid only
            return 4 * steps + 4 > route.largest and steps < route.largest / 3
        if not self.refinable or self.tabled:
            return False
        stops = np.unique(np.clip([route.first, *asked, route.last], route.last, route.first))
        lengths = np.diff((self.pace or pace_of(self.subject)).clock(stops))
        self._gaps[steps] = float(np.diff(stops)[lengths.argmax()])
        # A gap that more steps do not close is not worth waiting for.
        stuck = self._gaps[steps] > 0.8 * self._gaps.get(steps // 4, np.inf)
        small = lengths.max() * (1 + max(self.activity, 1)) / 2 < _SMALL
        return bool((small or (stuck and steps >= 128)) and steps >= 32 and self._uncapped(steps))

    def against_textbook(self, ladder: Ladder, found: Finding) -> Finding:
        """On a grid that is too coarse for the data, DDPM and DDIM themselves are the measure."""
        final = ladder.readings[-1]
        textbook = [ladder.gauges.read(self._textbook(final.n, churn)) for churn in (0, 1)]
        theirs, sharp = max(r.ks for r in textbook), max(np.abs(r.errors).max() for r in textbook)
        alike = np.abs(final.errors).max() < 2 * sharp + 3 / np.sqrt(final.n)
        text = (
            f"the error is KS {final.ks:.2g} (noise floor {final.floor:.2g}) on all "
            f"{self.route.largest:,} steps of its grid, "
            f"where textbook DDPM and DDIM leave up to {theirs:.2g}."
        )
        if final.ks < 1.5 * theirs + final.floor and alike and final.strays < 2 and final.ks < 0.1:
            return Finding(
                CORRECT, "grid", text, max(found.resolution, 1.5 * theirs + 2 * final.floor)
            )
        if final.ks > 4 * theirs + 2 * final.floor:
            return Finding(WRONG, "plateau", text, found.resolution)
        return found

    def _textbook(self, n: int, churn: int) -> Array:
        subject, route, rng = self.subject, self.route, np.random.default_rng([self.seed, churn])
        x = subject.truth.sample(n, route.first, seed=rng)
        for t, end in pairwise(route.times(route.largest or 1)):
            (alpha, sigma), (ahead, below) = map(subject.conventions.scales, (t, end))
            noise = -sigma * subject.score(x, t)
            fresh = churn * below * np.sqrt(1 - (below * alpha / (sigma * ahead)) ** 2)
            x = ahead * (x - sigma * noise) / alpha + np.sqrt(below**2 - fresh**2) * noise
            x += fresh * rng.standard_normal(x.shape) if churn else 0
        return x
