"""The runs of a scheduler, weighed into one verdict."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from fplab.checks.refinement import Finding, Ladder, Run
from fplab.checks.subject import Failure
from fplab.checks.verdict import CORRECT, WRONG, Verdict
from fplab.integrations.schedulers import faults
from fplab.integrations.schedulers.bench import Bench, Errors
from fplab.integrations.schedulers.loop import Loop, Outcome

#: From this many steps on, an error that stands still is a bias.
_SETTLED = 100
#: The most steps at which the balance of noise is tested. More would only take longer.
_BALANCED = 600
#: A count is poor if its error is this many times that of fewer steps. Less happens by chance.
_WORSE = 1.5


class Trial(NamedTuple):
    """One count of steps, measured in full."""

    errors: Errors
    outcome: Outcome | None
    #: What follows the words "at so many steps it"; empty if the run came to an end.
    failure: str = ""


class Hearing:
    def __init__(
        self,
        loop: Loop,
        bench: Bench,
        usual: int,
        counts: list[int],
        resolution: float,
        seed: int,
    ) -> None:
        """A fault of the schedule convicts if it shows at the `usual` count of steps."""
        self.loop, self.bench, self.usual = loop, bench, usual
        self.trials: dict[int, Trial] = {}
        # The grid ends the refinement, so it needs no budget. A corrector is biased by design.
        self.ladder = Ladder(
            self._draw,
            bench.truth,
            bench.lowest,
            seed,
            list(counts),
            resolution,
            effort=np.inf,
            bounded=True,
            tolerant=hasattr(loop.scheduler, "step_correct"),
        )

    def verdict(self, asked: list[int], extra: list[int]) -> Verdict:
        """The `extra` counts are measured in full, and the user's are among them."""
        ladder, counts = self.ladder, self.ladder.counts
        self.trials = {steps: self._trial(self.loop, steps) for steps in extra}
        if self.trials[counts[-1]].failure and len(counts) > 3:
            # Hardly a pipeline takes the whole chain, so the verdict rests on the counts below.
            counts.pop()
            self.trials[counts[-1]] = self._trial(self.loop, counts[-1])
        while not ladder.finding() and ladder.climb():
            pass
        found = self._finding(counts[-1])
        poor = self._poor_counts() if found.status != WRONG else {}
        if yours := [steps for steps in asked if steps in poor]:
            found = self._wrong(f"{poor.pop(yours[0])} At other counts {found.text}")
        remarks = [f"{'Also' if k else 'But'} {text}" for k, text in enumerate(poor.values())]
        if faults.couples_particles(self.loop, counts[0]):
            remarks.append(
                "Each particle's step depends on the rest of its batch, so splitting the particles "
                "changes the law: this verdict holds for one large batch."
            )
        remarks += [self._sources(k) for k in asked or counts[-1:] if not self.trials[k].failure]
        if blur := self.bench.truth.t_min:
            remarks.append(f"The data are rough, and are blurred by {blur:.2g} for this.")
        return ladder.verdict(found, self._dataset(), " ".join(remarks))

    def _draw(self, steps: int, n: int, seed: int) -> Run:
        done = self.trials[steps].outcome if steps in self.trials else None
        found = done or self.bench.run(self.loop, steps, n, seed)
        return Run(self.bench.finished(found), len(found.path.mixes), steps >= _SETTLED)

    def _trial(self, loop: Loop, steps: int) -> Trial:
        seed = int(np.random.default_rng([self.ladder.seed, steps]).integers(2**62))
        try:
            outcome = self.bench.run(loop, steps, self.ladder.full, seed)
            return Trial(self.bench.errors(loop, steps, outcome, seed), outcome)
        except Failure as failure:
            return Trial(Errors(), None, str(failure))

    def _wrong(self, text: str) -> Finding:
        return Finding(WRONG, "failure", text, self.ladder.resolution)

    def _at(self, steps: int, text: str) -> str:
        cause = faults.of_count(self.loop, steps)
        return f"at {steps:,} steps it {text}{cause}."

    def _finding(self, finest: int) -> Finding:
        """The refinement's, unless there is a fault that it cannot see or cannot name."""
        found, (errors, _, failure) = self.ladder.conclusion(), self.trials[finest]
        if failure:
            return self._wrong(self._at(finest, failure))
        spoilt = errors.last_step > errors.floor
        if (clips := faults.clipping(self.loop)) and (spoilt or found.status != CORRECT):
            off = {name: False for name in faults.CLIPS if self.loop.scheduler.config.get(name)}
            free = self._trial(self.loop.changed(**off), finest).errors
            if free.own + free.last_step < errors.own + errors.last_step - errors.floor:
                lead = f"{found.text} The cause is that " * (found.status == WRONG)
                cure = " and ".join(f"{name}=False" for name in off)
                return self._wrong(
                    f"{lead}{clips}. With {cure} its own error is KS {free.own:.2g}."
                )
        if found.status == WRONG:
            return found
        if spoilt:
            return self._wrong(
                f"its last step adds KS {errors.last_step:.2g} that no noise level explains."
            )
        if worse := self._worse(finest):
            return self._wrong(f"its error grows with the steps: {self._at(finest, worse)}")
        if fault := faults.of_path(self.loop, self.loop.path(self.usual)):
            return self._wrong(f"it {fault}.")
        fault = "" if self.ladder.tolerant else self._imbalance()
        return self._wrong(fault) if fault else found

    def _imbalance(self) -> str:
        ladder = self.ladder
        failed = {level.steps for level in ladder.levels if level.failure}
        counts = [steps for steps in ladder.counts if steps <= _BALANCED and steps not in failed]
        if len(counts) < 3:
            return ""
        return faults.of_balance(self.loop, counts[-1], counts[-3], ladder.full, ladder.seed)

    def _worse(self, steps: int) -> str:
        """Whether a count does far worse than the refinement did with fewer steps, in words."""
        errors, levels = self.trials[steps].errors, self.ladder.levels
        seen = [(v.steps, v.reading.ks) for v in levels if v.reading and v.steps < steps]
        fewer, usual = seen[-1] if seen else (0, np.inf)
        worse = bool(errors.own > _WORSE * usual + 2 * errors.floor)
        return f"is off by KS {errors.own:.2g}, against {usual:.2g} at {fewer:,}" * worse

    def _poor_counts(self) -> dict[int, str]:
        """Where a scheduler that converges breaks down."""
        poor = {level.steps: level.failure for level in self.ladder.levels}
        for steps, (_, outcome, failure) in self.trials.items():
            fault = faults.of_path(self.loop, outcome.path) if outcome else failure
            poor[steps] = fault or self._worse(steps)
        return {steps: self._at(steps, text) for steps, text in sorted(poor.items()) if text}

    def _sources(self, steps: int) -> str:
        errors = self.trials[steps].errors
        return (
            f"At {steps:,} steps its output is KS {errors.total:.2g} from the data (noise floor "
            f"{errors.floor:.2g}). Its own error is {errors.own:.2g}; its last noise level, "
            f"{errors.last_sigma:.2g}, costs {errors.last_level:.2g}; and its prior is off by "
            f"{errors.prior:.1g}."
        )

    def _dataset(self) -> xr.Dataset:
        counts = sorted(self.trials)
        columns = np.array([self.trials[steps].errors for steps in counts]).T
        found = {name: ("count", v) for name, v in zip(Errors._fields, columns, strict=True)}
        return self.ladder.dataset().assign(found).assign_coords(count=counts)
