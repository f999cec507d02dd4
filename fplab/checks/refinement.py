"""Whole runs with ever more steps, until their error is seen to vanish or to stay."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks import descent
from fplab.checks.gauges import Reading, gauges_at
from fplab.checks.subject import Failure
from fplab.checks.verdict import CORRECT, INCONCLUSIVE, WRONG, Verdict
from fplab.solver.export import provenance
from fplab.solver.solution import Solution

#: The Kolmogorov distance that is resolved by default, in 1D and 2D. The cost goes as its square.
RESOLUTION = (0.01, 0.015)
#: The work allowed at that resolution, in evaluations of the model at one point.
_BUDGET = (2.4e8, 8e7)
#: One step costs as much as this many more particles would.
_OVERHEAD = (6000, 1000)
#: Over √n: the noise floor of `ks`; how far above it exact draws get once in 50; and how far above
#: that a bias has to be, to be seen nine times in ten.
_FLOOR, _LUCK, _SURE = (0.87, 1.3), 0.65, 0.7
#: The fewest particles, which do while the error is gross.
_FEWEST = 2000
#: Standard errors. Some hundred errors are looked at, so this many come by chance once in 100.
_CHANCE = 3.9
#: An error stands still if it keeps this share over four times the steps. At order ½ it keeps half.
_KEPT = 0.75
#: Without other knowledge, an error that stands still below this many steps may yet fall.
_SETTLED = 128
#: So many particles are followed from level to level.
HEAD = 256


class Run(NamedTuple):
    """What `draw` may give in place of bare particles."""

    particles: Array
    #: Evaluations of the model for each particle.
    cost: float
    #: Whether the steps were small enough for an error that stands still to be a bias.
    settled: bool
    #: Another signed error and its standard error, if one was seen on the way.
    excess: tuple[float, float] = (np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Level:
    steps: int
    #: None if the sampler failed.
    reading: Reading | None
    failure: str = ""
    cost: float = 0.0
    settled: bool = True
    head: Array | None = None
    excess: tuple[float, float] = (np.nan, np.nan)


class Finding(NamedTuple):
    status: str
    #: "floor", "falling", "grid", "plateau", "strays", "failure" or "budget".
    kind: str
    text: str
    resolution: float


@dataclass
class Ladder:
    """Runs at rising step counts. `draw(steps, n, seed)` gives (n, d) particles at time `t`.

    It may raise `Failure`. `counts` lists the step counts, which should about double.
    """

    draw: Callable[[int, int, int], Any]
    truth: Solution
    t: float
    seed: int
    counts: list[int]
    resolution: float
    #: Multiplies the work that is allowed.
    effort: float = 1.0
    #: Whether `counts` ends because the sampler has no finer grid.
    bounded: bool = False
    #: Whether a bias is allowed while its Kolmogorov distance is below the resolution.
    tolerant: bool = False
    #: Whether its small steps were found right, so that a slower descent is believed.
    vouched: bool = False
    levels: list[Level] = field(default_factory=list)
    work: float = 0.0
    _followed: dict[int, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        k = self.truth.dim - 1
        self.gauges = gauges_at(self.truth, self.t)
        self.full = max(int(np.ceil(((_FLOOR[k] + _LUCK + _SURE) / self.resolution) ** 2)), _FEWEST)
        self.budget = self.effort * _BUDGET[k] * max((RESOLUTION[k] / self.resolution) ** 2, 1)

    @property
    def readings(self) -> list[Reading]:
        return [level.reading for level in self.levels if level.reading]

    def _size(self) -> int:
        """Enough particles to see the last error halve."""
        last = self.levels[-1].reading if self.levels else None
        if not last or last.lost:
            return _FEWEST
        wanted = (8 * last.floor / _FLOOR[0] / last.ks) ** 2 * last.n
        return int(min(max(wanted, _FEWEST), self.full))

    def climb(self) -> bool:
        """Take the next level, if the grid and the budget allow one."""
        done = self.levels[-1] if self.levels else Level(0, None)
        later, n = [steps for steps in self.counts if steps > done.steps], self._size()
        again = not later and done.reading is not None and n > 1.5 * done.reading.n
        if not later and not again:
            return False
        steps = later[0] if later else done.steps
        each = max(done.cost / max(done.steps, 1), 1)
        left = self.budget - self.work
        if len(self.levels) > 2 and steps * each * (n + _OVERHEAD[self.truth.dim - 1]) > left:
            return False
        self.levels[len(self.levels) - again :] = [self._level(steps, n)]
        self.work += self.levels[-1].cost * (n + _OVERHEAD[self.truth.dim - 1])
        return True

    def _level(self, steps: int, n: int) -> Level:
        seed = int(np.random.default_rng([self.seed, steps, n]).integers(2**62))
        try:
            run = self.draw(steps, n, seed)
        except Failure as failure:
            return Level(steps, None, str(failure), steps)
        x, cost, settled, excess = (
            run if isinstance(run, Run) else Run(run, steps, steps >= _SETTLED)
        )
        return Level(steps, self.gauges.read(x), "", cost, settled, x[:HEAD].copy(), excess)

    def finding(self) -> Finding | None:
        """What is known by now."""
        last = self.levels[-3:]
        if (
            len(last) == 3
            and last[-1].steps >= _SETTLED
            and not any(level.reading for level in last)
        ):
            return self._failed()
        if len(last) < 3 or not all(level.reading for level in last):
            return None
        first, middle, final = self.readings[-3:]
        if last[0].settled and (wrong := self._stays(first, middle, final)):
            return wrong
        vanishes = self._vanishes(first, final, 4) or self._vanishes(middle, final, 1)
        if final.n == self.full and _at_floor(final) and final.strays < 2 and vanishes:
            return self._at_floor(final)
        return None

    def conclusion(self) -> Finding:
        """What can be said when no further level is to be had."""
        if found := self.finding():
            return found
        level = self.levels[-1]
        if not (final := level.reading):
            return self._failed()
        at_grid = self.bounded and level.steps == self.counts[-1]
        if final.lost and (level.settled or at_grid):
            return self._strays(final)
        if at_grid and final.n == self.full and self._clean(final):
            return self._at_floor(final)
        last = self.levels[-3:]
        if len(last) == 3 and all(level.reading for level in last):
            first, middle, _ = three = self.readings[-3:]
            stubborn = final.strays / final.n > 0.6 * first.strays / first.n
            if last[0].settled and stubborn and min(r.strays for r in three) >= 2:
                return self._strays(final)
            shows = min(r.ks for r in three) > self.resolution - _SURE / np.sqrt(self.full)
            if self.tolerant and last[0].settled and shows and final.ks > _KEPT * first.ks:
                return self._plateau(final, "")
            small = final.ks < 3 * self.resolution and final.n == self.full
            if small and (final.strays < 2 or not stubborn) and self._falls(first, middle, final):
                seen = max(self.resolution, final.ks + _SURE / np.sqrt(final.n))
                text = (
                    f"the error is down to {_shown(final)} at {level.steps:,} steps"
                    f"{', which is all of its grid' * at_grid}, and extrapolates to zero."
                )
                return Finding(CORRECT, "falling", text, seen)
        return self._open(level.steps, final, at_grid)

    def _clean(self, reading: Reading) -> bool:
        sharp = self.tolerant or np.abs(reading.errors).max() * np.sqrt(reading.n) < _CHANCE
        return _at_floor(reading) and reading.strays < 2 and bool(sharp)

    def _vanishes(self, coarse: Reading, fine: Reading, ratio: float, slack: float = 0) -> bool:
        """Whether the limit is zero, if the errors shrink by `ratio` from the one to the other.

        One clean run is not enough: a bias may cancel the error of the steps on its way to zero.
        """
        if ratio == 1:
            return self._clean(coarse) and self._clean(fine) and 2 * coarse.n >= fine.n
        limit = (ratio * fine.errors - coarse.errors) / (ratio - 1)
        noise = np.sqrt(ratio**2 / fine.n + 1 / coarse.n) / (ratio - 1)
        return bool((np.abs(limit) - slack * np.abs(limit - fine.errors)).max() < _CHANCE * noise)

    def _falls(self, first: Reading, middle: Reading, final: Reading) -> bool:
        """Whether some order from ½ up explains both steps of the descent, and leaves nothing."""
        # Terms of higher order bend the descent. At the floor, little can hide behind them.
        slack = 0.5 * _at_floor(final)
        # Extrapolation magnifies noise, so whatever error is left must also be seen to have fallen.
        five = self.levels[-5:][0].reading
        early = five if self.vouched and five else first
        left = np.abs(final.errors) * np.sqrt(final.n) > _CHANCE
        drop = (early.errors - final.errors) * np.sign(final.errors)
        noise = np.hypot(early.n**-0.5, final.n**-0.5)
        if left.any() and not self.tolerant and np.median(drop[left]) < 2 * noise:
            return False
        if not slack and final.ks > _KEPT * early.ks:
            return False
        rough = bool(slack) and not self.levels[-3].settled
        return any(
            (rough or self._vanishes(first, final, ratio**2, slack))
            and self._vanishes(middle, final, ratio, slack)
            for ratio in 2 ** np.linspace(0.5, 2, 13)
        ) or (self.tolerant and _at_floor(final))

    def _stays(self, first: Reading, middle: Reading, final: Reading) -> Finding | None:
        def stays(errors: list[Any], noises: list[Any]) -> Any:
            y0, y1, y2 = (np.sign(errors[2]) * e for e in errors)
            # If the error fell at order ½ or faster, 2 y2 − y0 would be zero or less.
            bias = 2 * y2 - np.maximum(y0, y2) > 3.5 * np.hypot(2 * noises[2], noises[0])
            return bias & (y2 > _KEPT * y0) & (y0 > 0) & (y1 > 0.3 * y2) & (y2 > 0.8 * y1)

        three = first, middle, final
        noises = [r.n**-0.5 for r in three]
        shares = [r.strays / r.n for r in three]
        counted = [np.sqrt(max(shares) / r.n) * 0.6 for r in three]
        if min(r.strays for r in three) >= 3 and stays(shares, counted):
            return self._strays(final)
        far = stays([r.ks - r.floor / 2 for r in three], [0.4 * noise for noise in noises])
        if self.tolerant:
            return self._plateau(final, "") if far and final.ks > self.resolution else None
        biased = stays([r.errors for r in three], noises) | self._lasts()
        if not far and not biased.any():
            return None
        k = int(np.argmax(np.abs(final.errors) * biased))
        size = abs(final.errors[k]) * np.sqrt(final.n)
        detail = f" There, {self.gauges.name(k)} is off by {size:.0f} standard errors."
        return self._plateau(final, "" if far else detail)

    def _lasts(self) -> Any:
        """Which errors are level over 16 times the steps, where fainter ones show than over 4."""
        five = self.levels[-5:]
        if len(five) < 5 or not five[0].settled or not all(level.reading for level in five):
            return False
        readings = self.readings[-5:]
        y = np.array([r.errors for r in readings]) * np.sign(readings[-1].errors)
        noise = np.hypot(4 * readings[-1].n ** -0.5, readings[0].n ** -0.5)
        level = (y[-1] > 0.6 * y.max(axis=0)) & (y.min(axis=0) > 0.4 * y[-1])
        return level & (4 * y[-1] - np.maximum(y[0], y[-1]) > 3.5 * noise)

    def _at_floor(self, final: Reading) -> Finding:
        text = f"the error falls to the noise floor: {_shown(final)} at {self._last:,} steps."
        return Finding(CORRECT, "floor", text, self.resolution)

    @property
    def _last(self) -> int:
        return self.levels[-1].steps

    @property
    def _span(self) -> str:
        return f"from {self.levels[-3:][0].steps:,} to {self._last:,} steps"

    def _plateau(self, final: Reading, detail: str) -> Finding:
        text = f"the distance to the true density stops falling at {_shown(final)}, {self._span}."
        return Finding(WRONG, "plateau", text + detail, min(_resolved(final), final.ks))

    def _strays(self, final: Reading) -> Finding:
        count = final.lost or final.strays
        what = "are NaN or infinite" if final.lost else "end up where there is no mass"
        text = (
            f"{count:,} of {final.n:,} particles ({100 * count / final.n:.3g} %) {what} at "
            f"{self._last:,} steps, and finer steps do not help. The distance is {_shown(final)}."
        )
        return Finding(WRONG, "strays", text, _resolved(final))

    def _failed(self) -> Finding:
        text = f"at {self._last:,} steps the sampler {self.levels[-1].failure}."
        return Finding(WRONG, "failure", text, np.nan)

    def _open(self, steps: int, final: Reading, at_grid: bool) -> Finding:
        state = f"the error is {_shown(final)} at {steps:,} steps"
        if at_grid:
            text = f"{state}, and the sampler's grid has no more. A finer grid would settle it."
            return Finding(INCONCLUSIVE, "grid", text, _resolved(final))
        order, factor = self.order(), 4.0
        if order > 0.2:
            factor = float(np.clip((final.ks / (self.resolution / 3)) ** (1 / order), 4, 1e3))
        text = (
            f"{state}, where the budget ran out before it was seen to vanish or to stay. About "
            f"{steps * factor:,.0f} steps would settle it: pass effort={self.effort * factor:.0f}, "
            "or use a schedule or a problem that needs fewer."
        )
        return Finding(INCONCLUSIVE, "budget", text, _resolved(final))

    def follow(self) -> None:
        """If single paths converge, follow a few to finer steps, where the order is plainer."""
        steps = self._last
        while np.isfinite(self._order_of_paths()) and (steps := 2 * steps) <= _SETTLED:
            if steps not in self.counts:
                return
            try:
                run = self.draw(steps, HEAD, self.seed)
            except Failure:
                return
            self._followed[steps] = run.particles if isinstance(run, Run) else run

    def _order_of_paths(self) -> float:
        ends = {v.steps: v.head for v in self.levels if v.reading and not v.reading.lost}
        ends |= self._followed
        return (
            descent.of_paths(np.array([*ends]), np.array([*ends.values()]))
            if len(ends) > 2
            else np.nan
        )

    def order(self) -> float:
        """From single paths if they converge, or else from the law where the steps are small."""
        levels = [level for level in self.levels if level.reading and not level.reading.lost]
        if len(levels) < 2:
            return np.nan
        steps, small = (np.array([getattr(v, k) for v in levels]) for k in ("steps", "settled"))
        readings = [level.reading for level in levels if level.reading]
        errors, noise = (
            np.array([r.errors for r in readings]),
            np.array([r.n**-0.5 for r in readings]),
        )
        excess, doubt = np.array([level.excess for level in levels]).T
        found = [
            self._order_of_paths(),
            descent.of_errors(steps[small], errors[small], noise[small]),
            descent.of_errors(steps, excess[:, None], doubt),
            descent.of_errors(steps, errors, noise),
        ]
        return next((order for order in found if np.isfinite(order)), np.nan)

    def dataset(self) -> xr.Dataset:
        def column(name: str, missing: Any) -> tuple[str, Array]:
            return "steps", np.array([getattr(v.reading, name, missing) for v in self.levels])

        columns = {"ks": column("ks", np.nan), "ks_floor": column("floor", np.nan)}
        columns |= {"particles": column("n", 0), "strays": column("strays", 0)}
        attrs = provenance(self.truth) | {
            "cutoff": self.t,
            "seed": arguments.recorded(self.seed),
        }
        return xr.Dataset(columns, {"steps": [level.steps for level in self.levels]}, attrs)

    def verdict(self, found: Finding, data: xr.Dataset | None = None, remark: str = "") -> Verdict:
        order, text = self.order() if found.status != WRONG else np.nan, found.text
        if found.status == CORRECT:
            text += f" The observed order is {order:.1f}." if np.isfinite(order) else ""
            text += f" A bias of KS {found.resolution:.2g} would have been seen."
        reason = f"{text} {remark}".strip()
        data = self.dataset() if data is None else data
        return Verdict(found.status, reason, order, float(found.resolution), data)


def _at_floor(reading: Reading) -> bool:
    return bool(reading.ks <= reading.floor + _LUCK / np.sqrt(reading.n))


def _resolved(reading: Reading) -> float:
    return float(reading.floor + (_LUCK + _SURE) / np.sqrt(reading.n))


def _shown(reading: Reading) -> str:
    return f"KS {reading.ks:.2g} (noise floor {reading.floor:.2g})"


def step_counts(largest: int | None) -> list[int]:
    """Counts that double, from about 4 to `largest`."""
    halvings = [round((largest or 2**20) / 2**k) for k in range(21)]
    return sorted({steps for steps in halvings if steps >= min(4, halvings[0])})


def checked_resolution(resolution: Any, dim: int) -> float:
    found = (
        RESOLUTION[dim - 1] if resolution is None else arguments.number(resolution, "resolution")
    )
    if not 5e-4 <= found < 1:
        raise InputError(
            f"resolution = {found:g} is a Kolmogorov distance, and must lie from 0.0005 to "
            "below 1. The particles needed go as its inverse square: 0.01 takes 50,000."
        )
    return found


def refine(
    draw: Callable[[int, int, int], Any],
    truth: Solution,
    t: float,
    *,
    seed: Any = None,
    largest: int | None = None,
    counts: list[int] | None = None,
    resolution: float | None = None,
    effort: float = 1.0,
) -> Verdict:
    """The verdict on whole runs alone. `draw(steps, n, seed)` gives (n, d) particles at time t.

    The step counts double up to `largest`, the sampler's own grid, unless `counts` lists them.
    `draw` may raise `Failure`, and may give a `Run`.
    """
    ladder = Ladder(
        draw,
        truth,
        t,
        arguments.seed_of(seed),
        counts or step_counts(largest),
        checked_resolution(resolution, truth.dim),
        effort,
        bounded=bool(largest or counts),
    )
    while not ladder.finding() and ladder.climb():
        pass
    return ladder.verdict(ladder.conclusion())
