"""A sampler on a solution: its steps and the scores that they need, for particles and laws."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fplab.base import arguments, threads
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.coefficients import stacked
from fplab.particles import stability, survival
from fplab.particles.dynamics import ReverseField
from fplab.particles.samplers import EulerMaruyama, PredictorCorrector, ProbabilityFlow, Sampler
from fplab.particles.scores import GivenScore, GridScore
from fplab.particles.steps import Corrector, Denoiser, Flow, Predictor, Step
from fplab.particles.transitions import Transitions, is_affine
from fplab.solver.export import provenance
from fplab.solver.score_field import ScoreField
from fplab.solver.solution import Solution, solved

#: E‖s‖² counts as infinite if the innermost cells at a wall or a jump hold this share of it.
_UNBOUNDED = 0.01


def check(truth: Any, score: Any) -> None:
    solved(truth)
    if score is not None and not callable(score):
        raise InputError(f"score = {reprlib.repr(score)} must be a function f(x, t), or None.")


@dataclass(frozen=True, eq=False)
class Plan:
    truth: Solution
    sampler: Sampler
    #: The falling forward times.
    times: Array
    score: Callable[..., Any] | None

    def steps(self, k: int, stop: float | None = None) -> list[Step]:
        """What step k consists of; with `stop`, the same step shortened to end at that time."""
        sampler, t = self.sampler, float(self.times[k])
        end = float(self.times[k + 1]) if stop is None else stop
        if isinstance(sampler, ProbabilityFlow):
            return [Flow(t, end, sampler.method)]
        if isinstance(sampler, EulerMaruyama):
            return [Predictor(t, end)]
        steps: list[Step] = []
        if sampler.predictor == "euler":
            steps.append(Predictor(t, end))
        elif sampler.predictor == "ancestral":
            steps.append(self._ancestry().step(t, end))
        if sampler.corrections:
            steps += [Corrector(end, self._eta(sampler, k, end))] * sampler.corrections
        if self._denoises and end == self.times[-1]:
            exact, t0 = self._transitions, self.truth.t0
            steps.append(exact.step(end, t0) if exact else Denoiser(end, t0))
        return steps

    @property
    def _denoises(self) -> bool:
        asked = isinstance(self.sampler, PredictorCorrector) and self.sampler.denoise
        return bool(asked and self.times[-1] > self.truth.t0)

    @cached_property
    def _transitions(self) -> Transitions | None:
        return Transitions(self.truth, self.times) if is_affine(self.truth) else None

    def _ancestry(self) -> Transitions:
        if not self._transitions:
            raise InputError(
                f'predictor="ancestral" does not suit {self.truth.sde!r}: it needs Gaussian '
                "transitions, so a drift that is affine in x, a noise that does not depend on x, "
                'and no walls. Use predictor="euler".'
            )
        return self._transitions

    def _eta(self, sampler: PredictorCorrector, k: int, t: float) -> float:
        if sampler.snr is not None:
            return 2 * sampler.snr**2 * self.truth.dim / _information(self.truth, t)
        if callable(sampler.eta):
            return arguments.positive(sampler.eta(t), f"eta({t:g})")
        assert sampler.eta is not None
        return sampler.eta[k] if isinstance(sampler.eta, tuple) else sampler.eta

    def tables(
        self,
        steps: Sequence[Step],
        confine: Callable[[Array], Array],
        known: Mapping[float, ScoreField] | None = None,
    ) -> dict[float, ScoreField]:
        """The grid's score at the times that the steps need, once their correctors have passed."""
        fields = {}
        if self.score is None:
            needed = {t for step in steps for t in step.times}
            fields = {t: table for t, table in (known or {}).items() if t in needed}
            times = list(needed - set(fields))
            wide = self.truth.dim == 2 and len(times) > 2  # 1D tables are mostly Python
            spread = threads.spread if wide else map
            fields |= dict(zip(times, spread(self.truth.score_field, times), strict=True))
        for step in dict.fromkeys(step for step in steps if isinstance(step, Corrector)):
            frame = fields[step.t].frame if fields else self.truth.frame(step.t)
            stability.check_corrector(step, frame, self.field(GridScore(fields), confine))
        return fields

    def field(
        self, grid: Callable[[Array, float], Array], confine: Callable[[Array], Array]
    ) -> ReverseField:
        """What the steps see: the user's score if there is one, and otherwise `grid`."""
        score = grid if self.score is None else GivenScore(self.score)
        return ReverseField(self.truth.sde.coefficients(self.truth.dim), score, confine)

    def attributes(self) -> dict[str, Any]:
        """What a result records. Refuses a sampler that cannot reverse absorption."""
        absorbed = survival.condition(self.truth, self.times)
        first, last, share = self.times[0], self.times[-1], absorbed.get("absorbed", 0)
        if share > survival.NEGLIGIBLE and not isinstance(self.sampler, EulerMaruyama):
            raise InputError(
                f"{self.sampler!r} cannot reverse this SDE: walls absorb {100 * share:.3g} % of "
                f"the mass between t = {last:g} and {first:g}. Only the paths that survive until "
                f"t = {first:g} can be followed back, and a corrector or the flow would steer by "
                "the law of all paths alive at each time. Use fp.EulerMaruyama, which reverses the "
                "survivors."
            )
        score = self.score
        return (
            provenance(self.truth)
            | absorbed
            | {
                "sampler": repr(self.sampler),
                "steps": self.sampler.steps,
                "score_evaluations": self.sampler.steps * self.sampler.scores + self._denoises,
                "cutoff": float(last),
                "score": "grid"
                if score is None
                else getattr(score, "__name__", type(score).__name__),
            }
        )

    def blown_up(self, y: Array, t: float) -> Exception:
        advice = f'Take more steps than {self.sampler!r} does, or try schedule="log".'
        if isinstance(self.sampler, PredictorCorrector):
            advice += " Lower eta, too, if the density has steep edges."
        if self.score is not None:
            advice += " Check the sign of score."
        return stability.blown_up(y, t, advice)


def _information(truth: Solution, t: float) -> float:
    """E‖s‖² under p_t."""
    frame = truth.frame(t)
    mesh, known = frame.mesh, frame.values > 0.01 * truth.floor(t)
    found = frame.evaluate(stacked(mesh.coordinates)[known])
    terms = (found[:, 1:] ** 2).sum(axis=1) / frame.values[known] * mesh.measure[known] / frame.mass
    total, extent = terms.sum(), max(axis.upper - axis.lower for axis in mesh.axes)
    if not terms[mesh.in_core[known]].sum() <= _UNBOUNDED * total:
        raise InputError(
            f"snr= sets the corrector's step by E‖s‖², which is not finite at t = {t:g}: the "
            "density is singular at a wall or a jump. Give eta= instead."
        )
    if total * extent**2 < 1e-6:
        raise InputError(
            f"snr= sets the corrector's step by E‖s‖², which vanishes at t = {t:g}: the density "
            "is flat. Give eta= instead."
        )
    return float(total)
