"""The probe: look for a defect at many times, and believe one only if it survives refinement.

A scan only raises suspects. A suspect is measured again on fresh particles, with more steps (the
first and last may be special, and skewed noise fades slowly) and over a longer span (rounding and
lookup tables show only in short ones). It counts if all three agree.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from fplab.base.arguments import Array
from fplab.checks import windows
from fplab.checks.defects import Defect, Design, defect
from fplab.checks.diagnose import measure, step_at
from fplab.checks.pace import Route, pace_of
from fplab.checks.subject import Failure, Subject
from fplab.checks.windows import PLAIN, SPANS, Site, Trial

#: Times in a full scan, and every how many of them a quick one takes.
_SITES, _STRIDE = 64, 8
#: The steps of a scan and of a confirmation. A jump spoils long windows, and gets the second pair.
_STEPS, _STEPS_WITH_JUMPS = (3, 16), (2, 8)
#: The τ of the longer span, and of all windows if the noise cannot be cancelled.
_WIDE, _NOISY = 0.02, 0.1
#: The standard error wanted at each time. A score that is 2 % off has a defect of about 1.3 %.
_PRECISION = 0.004
#: The work allowed for a scan, and for all confirmations, in 1D and 2D.
_SCAN, _CONFIRM = (2e7, 1e7), (8e7, 3e7)
_FEWEST, _MOST = 1500, 60_000
#: Where a right sampler may show a larger defect than this, the probe does not apply.
_BLIND = 0.02
#: Below this a defect is faint. A drift that is 2 % off gives about 0.5 %.
_FAINT = 0.012


class Fault(NamedTuple):
    #: "defect", "shared", or "doubt" for a defect that the budget could not confirm or dismiss.
    kind: str
    site: Site
    size: float
    error: float
    #: The times between which the scan saw it.
    earliest: float
    latest: float


class _Suspect(NamedTuple):
    places: list[int]
    function: int
    size: float
    #: The standard deviation of one particle's defect.
    spread: float


@dataclass
class _Tally:
    """Repeated measurements of one suspect."""

    design: Design
    n: int = 0
    total: float = 0.0
    variance: float = 0.0
    allowances: float = 0.0

    def add(self, found: Defect, suspect: _Suspect) -> None:
        self.n += found.n
        self.total += found.n * found.mean[suspect.function] * np.sign(suspect.size)
        self.variance += (found.n * found.error[suspect.function]) ** 2
        self.allowances += found.n * found.allowed

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def error(self) -> float:
        return self.variance**0.5 / self.n

    @property
    def excess(self) -> float:
        """Over what is allowed, in standard errors."""
        return (self.mean - self.allowances / self.n) / self.error


def _undecided(tally: _Tally, suspect: _Suspect) -> bool:
    """Whether the suspect is neither clear, nor clearly below two thirds of what the scan saw."""
    likely = tally.excess > 1.5 or tally.mean + 2 * tally.error > 0.67 * abs(suspect.size)
    return likely and tally.excess < 5


@dataclass
class Probe:
    subject: Subject
    route: Route
    rng: np.random.Generator
    effort: float = 1.0
    #: The latest scan, by the number of each time.
    seen: dict[int, Defect] = field(default_factory=dict)
    #: Why some or all times could not be probed.
    obstacle: str = ""
    replays: bool = True
    _sites: dict[int, Site] = field(default_factory=dict)
    _seeds_matter: bool = False
    _scanned: int = 1
    _cost: float = 1.0
    _spent: float = 0.0

    def __post_init__(self) -> None:
        shares = (np.arange(_SITES) + self.rng.uniform(0.2, 0.8)) / _SITES
        self.times = pace_of(self.subject).spread(
            self.route.first, self.route.last, shares, 0.4, 0.1
        )
        self.design = Design(windows.cancelling(self.subject), _STEPS[0])

    def site(self, k: int) -> Site:
        if k not in self._sites:
            self._sites[k] = windows.site_at(self.subject, self.route, self.times[k])
        return self._sites[k]

    @property
    def activity(self) -> float:
        """The most noise that the sampler was seen to add, per unit of τ."""
        return max((found.activity for found in self.seen.values()), default=1.0)

    def activities(self) -> tuple[Array, Array]:
        """The times of the latest scan, and the noise at each."""
        return self.times[[*self.seen]], np.array([d.activity for d in self.seen.values()])

    @property
    def jumps(self) -> bool:
        return any(found.jump > 1e-9 for found in self.seen.values())

    def coverage(self) -> float:
        """The share of the times in the latest scan at which a small defect can be seen."""
        return sum(found.allowed < _BLIND for found in self.seen.values()) / self._scanned

    def quick(self) -> Fault | None:
        places = list(range(_STRIDE // 2, _SITES, _STRIDE))
        for k in places:
            with suppress(Failure):
                self.replays &= windows.replays(self.subject, self.site(k), self.rng)
            if fault := self._shared(k):
                return fault
        if not self.replays:
            self.obstacle = "does not replay from its seed"
            self._go_plain(places)
        self._scan(places, 2 * _FEWEST)
        if self.design.mode == SPANS and not self.seen and "scale" in self.obstacle:
            self._go_plain(places)
            self._scan(places, 2 * _FEWEST)
        if self.jumps:
            self.design = replace(self.design, steps=_STEPS_WITH_JUMPS[0])
        return self._examine(places, 2 * _FEWEST, least=5.0)

    def full(self) -> Fault | None:
        spreads = [np.median(d.error) * np.sqrt(d.n) for d in self.seen.values()]
        wanted = (max(spreads, default=0) / _PRECISION) ** 2
        affordable = self.effort * _SCAN[self.subject.truth.dim - 1] / (_SITES * self._cost)
        n = int(max(min(max(wanted, _FEWEST), _MOST * self.effort, affordable), 200))
        # A fault that lasts for all of the run shows in a quarter of the times.
        self._scan(some := list(range(1, _SITES, 4)), n)
        design, fault = self.design, self._examine(some, n, least=4.5)
        if fault and fault.kind != "doubt":
            return fault
        n //= 1 + (self.design.interior and not design.interior)
        self._scan([k for k in range(_SITES) if k not in some], n, more=True)
        return self._examine(list(range(_SITES)), n, least=2.8)

    def _go_plain(self, places: list[int]) -> None:
        """Without cancelling, a jump would pass for a defect; so there must be none."""
        self.design = Design(PLAIN, 4, _NOISY)
        if self.subject.conventions.time == "index":
            return
        for site in map(self.site, places):
            with suppress(Failure):
                trial = windows.drawn(self.subject, site, 500, self.rng)
                span, moved = trial.over(site.span(site.shortest(self.subject, 10)), 2)
                longer, further = trial.over(site.span(_NOISY), 2)
                if site.size(moved) / span > 1.5 * site.size(further) / longer:
                    self.design = Design(SPANS, _STEPS[0])

    def _shared(self, k: int) -> Fault | None:
        """Whether the particles' mean move varies from seed to seed as if they were far fewer."""
        subject, site, n = self.subject, self.site(k), 1000
        x, seeds = windows.drawn(subject, site, n, self.rng).x, self.rng.integers(2**62, size=6)
        try:
            span = windows.span_for(subject, site, 2, site.shortest(subject, 10))
            moves = np.array([Trial(subject, site, x, int(s)).over(span, 2)[1] for s in seeds])
        except Failure:
            return None
        each, whole = moves.var(axis=0).mean(axis=0), moves.mean(axis=1).var(axis=0)
        self._seeds_matter |= bool((moves != moves[0]).any())
        noisy = each > 1e-3 * span * site.local.rate * site.local.widths**2
        # For independent noise, five times this ratio is χ² with five degrees of freedom.
        ratio = float((n * whole[noisy] / each[noisy]).max(initial=0))
        return Fault("shared", site, ratio, 0, site.t, site.t) if ratio > 12 else None

    def _measure(self, k: int, n: int, design: Design) -> Defect:
        trial = windows.drawn(self.subject, self.site(k), n, self.rng)
        found = defect(replace(trial, taper=design.taper), design)
        if self._seeds_matter or found.activity < 0.01:
            return found
        # Its noise is the same in every run, so the errors of many runs do not average out.
        return replace(found, allowed=found.allowed + 3 * float(np.median(found.error)))

    def _scan(self, places: list[int], n: int, more: bool = False) -> None:
        self.seen, before = self.seen if more else {}, self.subject.work
        self._scanned = len(places) + more * self._scanned
        for k in places:
            try:
                # A suspect is of no use where there is no room to confirm it.
                windows.span_for(self.subject, self.site(k), 2 * _STEPS[1], 0)
            except Failure:
                continue
            try:
                self.seen[k] = self._measure(k, n, self.design)
            except Failure as failure:
                self.obstacle = self.obstacle or str(failure)
        # One that rounds its times to a table stands still in nearly all short runs.
        moving = {k: found for k, found in self.seen.items() if not found.still}
        if len(moving) < min(len(self.seen), self._scanned / 2):
            self.seen, self.obstacle = moving, "does not move over a short span"
        self.seen = dict(sorted(self.seen.items()))
        self._cost = max((self.subject.work - before) / (n * len(places)), 1)

    def _suspects(self, least: float) -> list[_Suspect]:
        """The three most telling runs of neighbouring times that do not overlap, and all times."""
        places = [k for k, found in self.seen.items() if found.allowed < 0.3]
        found = [self.seen[k] for k in places]
        means, errors = np.array([d.mean for d in found]), np.array([d.error for d in found])
        allowed, ranked = np.array([d.allowed for d in found]), []
        for width in {min(2**power, len(places)) for power in range(7)} - {0}:
            for first in range(len(places) - width + 1):
                part = slice(first, first + width)
                mean, error = means[part].mean(axis=0), np.linalg.norm(errors[part], axis=0) / width
                # Without noise, all are significant; the largest defect is then the best suspect.
                z = (np.abs(mean) - allowed[part].mean()) / np.hypot(error, 2e-4 / width**0.5)
                if z[best := int(z.argmax())] > least - 1.3 * (width == len(places)):
                    spread = error[best] * np.sqrt(width * found[first].n)
                    ranked.append((z[best], _Suspect(places[part], best, mean[best], spread)))
        chosen: list[_Suspect] = []
        for z, suspect in sorted(ranked, key=lambda pair: -pair[0]):
            apart = not any(set(suspect.places) & set(c.places) for c in chosen)
            # A faint fault at all times is the usual one, and must not be crowded out by chance.
            if len(suspect.places) == len(places) or (z > least and apart and len(chosen) < 3):
                chosen.append(suspect)
        return chosen

    def _examine(self, places: list[int], n: int, least: float) -> Fault | None:
        doubt = None
        for suspect in self._suspects(least):
            worst = max(suspect.places, key=lambda k: self._strength(k, suspect))
            if abs(suspect.size) > 0.05 and (fault := self._shared(worst)):
                return fault
            try:
                outcome, tally = self._confirm(suspect)
            except Failure as failure:
                outcome, self.obstacle = "artefact", str(failure)
            if outcome in ("defect", "doubt"):
                ends = self.times[suspect.places[-1]], self.times[suspect.places[0]]
                fault = Fault(outcome, self.site(worst), tally.mean, tally.error, *ends)
                if outcome == "defect":
                    return fault
                doubt = fault
            elif outcome == "fades" and abs(suspect.size) > 0.03 and not self.design.interior:
                fine = self.design.mode == SPANS and self.subject.rounding < 1e-10
                taper = fine and not self.design.taper
                self.design = replace(self.design, taper=taper, interior=not taper)
                self._scan(places, n if taper else max(n // 2, 200))
                return self._examine(places, n, least)
            elif outcome == "artefact":
                self.obstacle = self.obstacle or "behaves otherwise over short spans than long ones"
                self.seen = {k: found for k, found in self.seen.items() if k not in suspect.places}
        return doubt

    def _strength(self, k: int, suspect: _Suspect) -> float:
        found = self.seen[k]
        size = found.mean[suspect.function] * np.sign(suspect.size)
        return float(size - found.allowed - found.error[suspect.function])

    def _add(self, tally: _Tally, suspect: _Suspect, n: float) -> bool:
        """About n more particles, spread over the suspect's times, if the budget allows."""
        left = self.effort * _CONFIRM[self.subject.truth.dim - 1] - self._spent
        n = min(n, left / (2 * self._cost * tally.design.steps / self.design.steps))
        if tally.n and n < tally.n / 4:
            return False
        count, before = min(len(suspect.places), 4), self.subject.work
        chosen = [
            suspect.places[len(suspect.places) * (2 * i + 1) // (2 * count)] for i in range(count)
        ]
        batches = int(np.ceil(n / count / _MOST)) or 1
        each, had, trouble = max(int(n / count / batches), 500), tally.n, None
        for k in chosen * batches:
            try:
                tally.add(self._measure(k, each, tally.design), suspect)
            except Failure as failure:
                trouble = failure
        if trouble and tally.n == had:
            raise trouble
        self._spent += self.subject.work - before
        return True

    def _drift_is_off(self, suspect: _Suspect) -> bool:
        """A second witness for a faint defect, which is costly to confirm through the noise.

        The drift's factor hardly feels that noise. It must be off alike at two times, in one step
        and in several.
        """
        if self.design.mode == PLAIN or self.jumps or self.subject.walled:
            return False
        sites = (self.site(suspect.places[len(suspect.places) * k // 3]) for k in (1, 2))
        found = []
        for site, steps in zip(sites, (1, 8), strict=True):
            with suppress(Failure):
                step = step_at(self.subject, site, self.rng, steps)
                found.append(measure(step, self.rng, 1e6 * steps, 20_000))
            if not found or not abs(found[-1].drift - 1) > max(0.008, 3 * found[-1].error):
                return False
        return len(found) == 2 and 0.5 < (found[0].drift - 1) / (found[1].drift - 1) < 2

    def _confirm(self, suspect: _Suspect) -> tuple[str, _Tally]:
        """One of "defect", "doubt", "chance", "fades" (with more steps) and "artefact"."""
        many = (_STEPS_WITH_JUMPS if self.jumps else _STEPS)[1]
        few, fine = _Tally(self.design), _Tally(replace(self.design, steps=many))
        self._add(few, suspect, (4 * suspect.spread / suspect.size) ** 2)
        while _undecided(few, suspect) and few.n < 3e6 and self._add(few, suspect, few.n):
            pass
        if few.excess < 3.5:
            return "chance", few
        if few.mean < _FAINT and self._drift_is_off(suspect):
            return "defect", few
        self._add(fine, suspect, (6 * suspect.spread / few.mean) ** 2)
        while True:
            noise = np.hypot(fine.error, 0.6 * few.error)
            # An error of order ½ in the step would keep half, and one of the ends much less.
            if fine.excess > 3 and fine.mean - 0.55 * few.mean > 2.5 * noise:
                break
            if fine.mean - 0.8 * few.mean < -2.5 * noise or fine.excess < -1:
                return "fades", fine
            lagging = fine if fine.error > 0.4 * few.error else few
            if lagging.n > 4e6 or not self._add(lagging, suspect, lagging.n):
                return "doubt" if fine.excess > 1.5 else "chance", fine
        if self.design.mode != SPANS:
            return "defect", fine
        wide = _Tally(replace(fine.design, tau=_WIDE * 2 / (1 + max(self.activity, 1))))
        self._add(wide, suspect, (4 * suspect.spread / fine.mean) ** 2)
        while abs(wide.mean - 0.3 * fine.mean) < 2 * wide.error and self._add(
            wide, suspect, wide.n
        ):
            pass
        if fine.mean < 0.1 * wide.mean:
            return "fades", fine
        return "defect" if wide.mean > 0.3 * fine.mean else "artefact", fine

    def dataset(self) -> xr.Dataset:
        """The latest scan, for the test function log p unless another is far more telling."""
        found = list(self.seen.values())
        z = np.array([d.mean / np.hypot(d.error, d.allowed) for d in found] or [np.zeros(1)])
        telling = np.square(z).sum(axis=0)
        best = int(telling.argmax()) if telling.max() > 3 * max(telling[0], len(z)) else 0
        columns = {
            "defect": [d.mean[best] for d in found],
            "defect_error": [d.error[best] for d in found],
            "defect_allowed": [d.allowed for d in found],
        }
        times = np.array([self.site(k).t for k in self.seen], float)
        return xr.Dataset(
            {k: ("time", np.array(v, float)) for k, v in columns.items()}, {"time": times}
        )
