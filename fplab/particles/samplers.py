"""The reverse-time samplers: which steps each takes, on which schedule."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.particles import schedules
from fplab.particles.steps import METHODS, Corrector, Flow, Predictor, Step


@dataclass(frozen=True, init=False, repr=False)
class _Scheduled:
    steps: int
    schedule: schedules.Schedule

    def __init__(self, steps: int, *, schedule: Any = "uniform") -> None:
        steps = arguments.count(steps, "steps")
        vars(self).update(steps=steps, schedule=schedules.checked(schedule, steps))

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, tuple):
                return f"<{len(value)} from {value[0]:g} to {value[-1]:g}>"
            return getattr(value, "__name__", "<function>") if callable(value) else repr(value)

        given = (f"{k}={shown(v)}" for k, v in vars(self).items() if v != "uniform")
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(frozen=True, init=False, repr=False)
class EulerMaruyama(_Scheduled):
    """Euler–Maruyama steps of the reverse SDE.

    `schedule` is "uniform", "log", "karras", or the steps + 1 forward times, falling.

    >>> EulerMaruyama(100, schedule="log")
    EulerMaruyama(steps=100, schedule='log')
    """

    def parts(self, k: int, t: float, end: float) -> list[Step]:
        """What step k consists of, when it runs from forward time t down to `end`."""
        return [Predictor(t, end)]


@dataclass(frozen=True, init=False, repr=False)
class PredictorCorrector(_Scheduled):
    """An Euler–Maruyama step of the reverse SDE, then one Langevin step at the new time.

    `eta` is the Langevin step: a number, one for each step in the order taken, or a function of
    the new forward time. `schedule` is as for `EulerMaruyama`. Nothing is denoised at the end.

    >>> PredictorCorrector(500, eta=1e-4)
    PredictorCorrector(steps=500, eta=0.0001)
    """

    eta: float | tuple[float, ...] | Callable[[float], float]

    def __init__(self, steps: int, *, eta: Any = None, schedule: Any = "uniform") -> None:
        super().__init__(steps, schedule=schedule)
        if eta is None:
            raise InputError(
                "PredictorCorrector needs eta=, the corrector's step. "
                "A tenth of the variance of the narrowest mode is a fair choice."
            )
        if not callable(eta):
            sizes = arguments.reals(eta, "eta")
            if sizes.shape not in ((), (self.steps,)):
                raise InputError(
                    f"eta has shape {sizes.shape}, but there are {self.steps} steps. "
                    "Give one number, one for each step, or a function of t."
                )
            if sizes.min() <= 0:
                raise InputError(
                    f"eta = {sizes.min():g} must be above zero. "
                    "For no corrector, use fp.EulerMaruyama."
                )
            eta = tuple(sizes.tolist()) if sizes.ndim else float(sizes)
        vars(self).update(eta=eta)

    def parts(self, k: int, t: float, end: float) -> list[Step]:
        """What step k consists of, when it runs from forward time t down to `end`."""
        if callable(self.eta):
            eta = arguments.positive(self.eta(end), f"eta({end:g})")
        else:
            eta = self.eta[k] if isinstance(self.eta, tuple) else self.eta
        return [Predictor(t, end), Corrector(end, eta)]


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

    def parts(self, k: int, t: float, end: float) -> list[Step]:
        """What step k consists of, when it runs from forward time t down to `end`."""
        return [Flow(t, end, self.method)]


Sampler: TypeAlias = EulerMaruyama | PredictorCorrector | ProbabilityFlow


def checked(sampler: Any) -> Sampler:
    if not isinstance(sampler, Sampler):
        raise InputError(
            f"sampler = {reprlib.repr(sampler)} must be fp.PredictorCorrector(steps, eta=...), "
            "fp.EulerMaruyama(steps) or fp.ProbabilityFlow(steps)."
        )
    return sampler
