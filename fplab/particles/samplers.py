"""The reverse-time samplers: their options, checked, and their schedule."""

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.particles import schedules
from fplab.particles.steps import METHODS

#: Options that go without saying.
_DEFAULTS = {"schedule": "uniform", "predictor": "euler", "corrections": 1, "denoise": False}


@dataclass(frozen=True, init=False, repr=False)
class _Scheduled:
    steps: int
    schedule: schedules.Schedule

    def __init__(self, steps: int, *, schedule: Any = "uniform") -> None:
        steps = arguments.count(steps, "steps")
        vars(self).update(steps=steps, schedule=schedules.checked(schedule, steps))

    def with_steps(self, steps: int) -> Self:
        """The same sampler with another number of steps."""
        if any(isinstance(value, tuple) for value in vars(self).values()):
            raise InputError(
                f"{self!r} lists a value for each of its steps, so their number cannot change. "
                "Give a function from the number of steps to a sampler."
            )
        return self.changed(steps=steps)

    def changed(self, **options: Any) -> Self:
        return type(self)(**vars(self) | options)

    @property
    def name(self) -> str:
        """As it prints, but without its steps."""
        return re.sub(r"steps=\d+(, )?", "", repr(self), count=1).removesuffix("()")

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, tuple):
                return f"<{len(value)} from {value[0]:g} to {value[-1]:g}>"
            return getattr(value, "__name__", "<function>") if callable(value) else repr(value)

        given = (f"{k}={shown(v)}" for k, v in vars(self).items() if v != _DEFAULTS.get(k))
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, init=False, repr=False)
class EulerMaruyama(_Scheduled):
    """Euler–Maruyama steps of the reverse SDE.

    `schedule` is "uniform", "log", "karras", or the steps + 1 forward times, falling.

    >>> EulerMaruyama(100, schedule="log")
    EulerMaruyama(steps=100, schedule='log')
    """

    @property
    def scores(self) -> int:
        """The score evaluations of one step."""
        return 1


@dataclass(frozen=True, init=False, repr=False)
class PredictorCorrector(_Scheduled):
    """A step of the reverse SDE, then `corrections` Langevin steps at the new time.

    `eta` is the Langevin step: a number, one for each step in the order taken, or a function of
    the new forward time. `snr=r` sets it to 2 r² d / E‖s‖² under the true density instead.
    `predictor` is "euler", "ancestral" or None. `denoise` ends the run with Tweedie's estimate of
    X at t0. `schedule` is as for `EulerMaruyama`.

    >>> PredictorCorrector(500, eta=1e-4)
    PredictorCorrector(steps=500, eta=0.0001)
    >>> PredictorCorrector(500, snr=0.16, predictor=None, corrections=2).scores
    2
    """

    eta: float | tuple[float, ...] | Callable[[float], float] | None
    snr: float | None
    predictor: str | None
    corrections: int
    denoise: bool

    def __init__(
        self,
        steps: int,
        *,
        eta: Any = None,
        snr: float | None = None,
        predictor: str | None = "euler",
        corrections: int = 1,
        denoise: bool = False,
        schedule: Any = "uniform",
    ) -> None:
        super().__init__(steps, schedule=schedule)
        corrections = arguments.count(corrections, "corrections", least=0)
        if predictor is not None:  # a study file has no None
            word = arguments.choice(predictor, "predictor", ("euler", "ancestral", "none"))
            predictor = None if word == "none" else word
        if not (predictor or corrections):
            raise InputError("With predictor=None and corrections=0 nothing moves. Keep one.")
        if eta is not None and snr is not None:
            raise InputError("eta= and snr= both set the corrector's step. Give one of the two.")
        if eta is None and snr is None and corrections:
            raise InputError(
                "PredictorCorrector needs eta=, the corrector's step, or snr=. A tenth of the "
                "variance of the narrowest mode is a fair eta, and 0.16 a usual snr."
            )
        if not isinstance(denoise, bool | np.bool_):
            raise InputError(f"denoise = {reprlib.repr(denoise)} must be True or False.")
        vars(self).update(
            eta=eta if eta is None or callable(eta) else self._sizes(eta),
            snr=None if snr is None else arguments.positive(snr, "snr"),
            predictor=predictor,
            corrections=corrections,
            denoise=bool(denoise),
        )

    def _sizes(self, eta: Any) -> float | tuple[float, ...]:
        sizes = arguments.reals(eta, "eta")
        if sizes.shape not in ((), (self.steps,)):
            raise InputError(
                f"eta has shape {sizes.shape}, but there are {self.steps} steps. "
                "Give one number, one for each step, or a function of t."
            )
        if sizes.min() <= 0:
            raise InputError(
                f"eta = {sizes.min():g} must be above zero. For no corrector, use fp.EulerMaruyama."
            )
        return tuple(sizes.tolist()) if sizes.ndim else float(sizes)

    @property
    def scores(self) -> int:
        """The score evaluations of one step."""
        return bool(self.predictor) + self.corrections


@dataclass(frozen=True, init=False, repr=False)
class ProbabilityFlow(_Scheduled):
    """The probability flow ODE, by "euler", "heun" or "rk4", of orders 1, 2 and 4.

    `schedule` is as for `EulerMaruyama`.

    >>> ProbabilityFlow(40, "rk4", schedule="karras")
    ProbabilityFlow(steps=40, schedule='karras', method='rk4')
    """

    method: str

    def __init__(self, steps: int, method: str = "heun", *, schedule: Any = "uniform") -> None:
        super().__init__(steps, schedule=schedule)
        vars(self).update(method=arguments.choice(method, "method", METHODS))

    @property
    def scores(self) -> int:
        """The score evaluations of one step."""
        return len(METHODS[self.method])


Sampler: TypeAlias = EulerMaruyama | PredictorCorrector | ProbabilityFlow


def checked(sampler: Any) -> Sampler:
    if not isinstance(sampler, Sampler):
        raise InputError(
            f"sampler = {reprlib.repr(sampler)} must be fp.PredictorCorrector(steps, eta=...), "
            "fp.EulerMaruyama(steps) or fp.ProbabilityFlow(steps)."
        )
    return sampler
