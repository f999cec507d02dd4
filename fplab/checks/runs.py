"""Whole runs of a sampler, whichever way it treats the times that it is given."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.pace import Route, pace_of, route_for
from fplab.checks.refinement import HEAD, Finding, Ladder, Run
from fplab.checks.subject import Failure, Subject
from fplab.checks.verdict import CORRECT, WRONG

#: An error that stands still is a bias once no step is longer than this τ. It may yet fall before.
_SMALL = 0.25
#: Churn that is capped in each step looks like a bias until there are this many steps.
_UNCAPPED = 512
#: The steps in each piece, for a sampler that can only be refined by cutting its span up.
_PIECE = 4


@dataclass
class Runs:
    subject: Subject
    route: Route
    seed: int
    #: The sampler's noise variance per unit of τ. More noise needs smaller steps.
    activity: float = 1.0
    #: Whether it adds noise up to a later time, and steps back from there.
    churns: bool = False
    #: Whether it takes its own steps, however many it is given; and if so, whether it at least
    #: goes from the first time to the last, so that it can be run on one piece after another.
    rigid: bool = False
    pieces: bool = False
    latest: Array = field(default_factory=lambda: np.empty((0, 1)))
    _gaps: dict[int, float] = field(default_factory=dict)

    def prepare(self, schedule: Any, cutoff: Any) -> str:
        """Find out how the sampler can be refined. Gives a remark if that is unusual."""
        subject = self.subject
        x = subject.truth.sample(16, self.route.first, seed=self.seed)
        try:
            subject(x, self.route.times(4), self.seed)
            self.route = route_for(subject, schedule, cutoff)  # its types are known now
            if subject.conventions.time == "index":
                return ""
            results = [(subject(x, self.route.times(k), 0), len(subject.asked)) for k in (8, 32)]
            (y, few), (z, many) = results
            self.rigid = (
                many < 1.5 * few if few else np.array_equal(y, z) and not np.array_equal(x, y)
            )
            if self.rigid:
                return self._cut_up()
            return self._evened(cutoff) if schedule is None else ""
        except Failure:
            return ""

    def _middle(self, *shares: float) -> tuple[Array, Array]:
        """Times within a short stretch in the middle of the run, and particles at the first."""
        first, last = self.route.times(16)[8:10]
        times = first + (last - first) * np.array(shares)
        return self.subject.truth.sample(64, first, seed=self.seed), times

    def _cut_up(self) -> str:
        x, times = self._middle(0, 0.5, 1)
        self.subject(x, times, self.seed)
        reach = np.ptp(pace_of(self.subject).clock(self.subject.asked or times))
        self.pieces = reach < 4 * np.ptp(pace_of(self.subject).clock(times))
        if self.pieces:
            return (
                "It takes its own number of steps, "
                "so it was refined by cutting its span into pieces."
            )
        return (
            "It ignores the times that it is given, so it cannot be refined: make it follow them."
        )

    def _evened(self, cutoff: Any) -> str:
        """A sampler that takes h from its first step is given evenly spaced times."""

        def travelled(*shares: float) -> Array:
            x, times = self._middle(*shares)
            return self.subject(x, times, self.seed) - x

        # Over so short a span, any other sampler goes about equally far in both runs.
        even, uneven = travelled(*np.linspace(0, 0.1, 5)), travelled(0, 0.001, 0.04, 0.07, 0.1)
        if not np.square(uneven).mean() < 0.1 * np.square(even).mean():
            return ""
        self.route = route_for(self.subject, "uniform", cutoff)
        return (
            "It takes all steps to be as long as the first, "
            "so it was given evenly spaced times only."
        )

    def draw(self, steps: int, n: int, seed: int) -> Run:
        subject, route, rng = self.subject, self.route, np.random.default_rng(seed)
        x = subject.truth.sample(n, route.first, seed=rng)
        # These start alike at every level, which shows a deterministic sampler's order exactly.
        x[:HEAD] = subject.truth.sample(HEAD, route.first, seed=self.seed)
        times, before, asked = route.times(steps), subject.work, []
        cuts = [*range(0, steps, _PIECE if self.pieces else steps), steps]
        for first, last in pairwise(cuts):
            part = times[first : last + 1].copy()
            part[[0, -1]] = (
                [subject.snapped(t) for t in part[[0, -1]]] if self.pieces else part[[0, -1]]
            )
            x = subject(x, part, int(rng.integers(2**62)))
            asked += subject.asked
        self.latest = x / subject.conventions.unit(route.last)
        return Run(x, (subject.work - before) / n, self._settled(steps, asked or list(times)))

    def _settled(self, steps: int, asked: list[float]) -> bool:
        route = self.route
        if route.largest:  # a loop that takes no strides is right on its whole grid only
            return 4 * steps + 4 > route.largest and steps < route.largest / 3
        if self.rigid and not self.pieces:
            return False
        stops = np.unique(np.clip([route.first, *asked, route.last], route.last, route.first))
        lengths = np.diff(pace_of(self.subject).clock(stops))
        self._gaps[steps] = float(np.diff(stops)[lengths.argmax()])
        # A gap that more steps do not close is not worth waiting for.
        stuck = self._gaps[steps] > 0.8 * self._gaps.get(steps // 4, np.inf)
        small = lengths.max() * (1 + max(self.activity, 1)) / 2 < _SMALL
        return bool(
            (small or (stuck and steps >= 128)) and steps >= (_UNCAPPED if self.churns else 32)
        )

    def against_textbook(self, ladder: Ladder, found: Finding) -> Finding:
        """On a grid that is too coarse for the data, DDPM and DDIM themselves are the measure."""
        final = ladder.readings[-1]
        theirs = max(ladder.gauges.read(self._textbook(final.n, churn)).ks for churn in (0, 1))
        text = (
            f"the error is KS {final.ks:.2g} (noise floor {final.floor:.2g}) on all "
            f"{self.route.largest:,} steps of its grid, "
            f"where textbook DDPM and DDIM leave up to {theirs:.2g}."
        )
        if final.ks < 1.5 * theirs + final.floor and final.strays < 2 and final.ks < 0.1:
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
