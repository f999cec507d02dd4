"""The loop of a diffusers pipeline, on a copy of the scheduler."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.checks.subject import Failure, account
from fplab.integrations.schedulers import kinds
from fplab.integrations.schedulers.kinds import Kind, Mix
from fplab.model import arrays

#: From the network's (n, d) input to the means of data and noise given it.
Denoiser = Callable[[Array, Mix], tuple[Array, Array]]
#: The loop passes these itself.
_OWN = ("model_output", "timestep", "sample", "generator", "return_dict", "device")
_OWN_TIMES = ("num_inference_steps", "timesteps", "sigmas")


class Path(NamedTuple):
    """What a run passes through, whatever its particles."""

    kind: Kind
    timesteps: Array
    #: One for each time step.
    mixes: list[Mix]
    #: What is left in the output, on the scale on which it is returned.
    end: Mix
    #: The standard deviation of the first input, when the run starts from the scheduler's prior.
    prior: float


class Outcome(NamedTuple):
    path: Path
    #: The last input of the network, and the output.
    last: Array
    output: Array


@dataclass(frozen=True)
class Loop:
    scheduler: Any
    #: Further arguments of `set_timesteps` and of `step`.
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        known = [name for method in ("set_timesteps", "step") for name in self._takes(method)]
        for name in self.options:
            if name not in known:
                raise InputError(
                    f"{name} is no option of {type(self.scheduler).__name__}'s step or "
                    "set_timesteps. Its settings go to its constructor. "
                    + arguments.suggestion(name, [*known, "start", "steps", "resolution", "seed"])
                )

    def _takes(self, method: str) -> list[str]:
        found = inspect.signature(getattr(self.scheduler, method, lambda: None)).parameters
        return [name for name in found if name not in (*_OWN, *_OWN_TIMES)]

    def _options(self, method: str) -> dict[str, Any]:
        return {name: self.options[name] for name in self._takes(method) if name in self.options}

    def changed(self, **settings: Any) -> "Loop":
        scheduler = deepcopy(self.scheduler)
        scheduler.register_to_config(**settings)
        return Loop(scheduler, self.options)

    def path(self, steps: int) -> Path:
        """Raises `Failure` if the scheduler does not get to the end."""
        return self.run(steps, lambda *_: np.zeros((1, 1)), lambda x, _: (x, x), 0).path

    def last_level(self, steps: int) -> float:
        """That of `path`, without the run; NaN if there is none."""
        with suppress(Failure), _watched(0):
            scheduler = self._prepared(steps)
            times = scheduler.timesteps
            return kinds.kind_of(scheduler).now(scheduler, len(times) - 1, times[-1]).level
        return np.nan

    def run(
        self, steps: int, begin: Callable[[Mix], Array], denoiser: Denoiser, seed: int
    ) -> Outcome:
        """`begin` gives the network's first input."""
        import torch

        with _watched(seed), torch.no_grad():
            scheduler = self._prepared(steps)
            kind, times = kinds.kind_of(scheduler), scheduler.timesteps
            scale, options = kinds.input_scale(scheduler, times[0]), self._options("step")
            x = _tensor(begin(kind.now(scheduler, 0, times[0])) / scale)
            mixes: list[Mix] = []
            last, shape = np.empty(0), x.shape

            def network(sample: Any) -> Any:
                nonlocal last
                last = _points(kinds.scaled_input(scheduler, sample, t))
                return _tensor(kind.prediction(last, *denoiser(last, mixes[-1]), mixes[-1]))

            for call, t in enumerate(times):
                mixes.append(kind.now(scheduler, call, t))
                if kind.family == kinds.SCORE:
                    for _ in range(scheduler.config["correct_steps"]):
                        x = scheduler.step_correct(network(x), x).prev_sample
                    result = scheduler.step_pred(network(x), t, x)
                    x = result.prev_sample_mean if call == len(times) - 1 else result.prev_sample
                else:
                    result = scheduler.step(network(x), t, x, **options)
                    x = result[0] if isinstance(result, tuple) else result.prev_sample
                if x.shape != shape:
                    raise Failure(f"returned shape {tuple(x.shape)} for a sample of {tuple(shape)}")
            end = kind.end(scheduler)
            # A scheduler that scales the network's input keeps its sample on the scale of the data.
            end = end if scale == 1 else Mix(1, end.level)
            prior = scale * float(getattr(scheduler, "init_noise_sigma", 1))
            path = Path(kind, arrays.to_numpy(times, "timesteps"), mixes, end, prior)
            return Outcome(path, last, _points(x))

    def _prepared(self, steps: int) -> Any:
        scheduler = deepcopy(self.scheduler)
        scheduler.set_timesteps(steps, **self._options("set_timesteps"))
        if hasattr(scheduler, "step_pred"):
            scheduler.set_sigmas(steps)
        if hasattr(scheduler, "set_begin_index"):
            # Or else it looks its place up by the time step, and skips one if that is repeated.
            scheduler.set_begin_index(0)
        return scheduler


def _tensor(points: Array) -> Any:
    """Each point is an image of one pixel, as thresholding takes nothing flatter."""
    import torch

    return torch.from_numpy(points.astype(np.float32))[:, :, None, None]


def _points(tensor: Any) -> Array:
    return arrays.to_numpy(tensor.flatten(1), "The sample")


@contextmanager
def _watched(seed: int) -> Iterator[None]:
    """Seeds the global generators, and turns what the scheduler raises into a `Failure`."""
    log = logging.getLogger("diffusers")
    level = log.level
    # Its warnings would be repeated for each of some twenty runs.
    log.setLevel(logging.ERROR)
    try:
        with arrays.seeded(seed), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (Failure, InputError, Unresolved, MemoryError):
        raise
    except Exception as error:
        raise Failure(account(error)) from error
    finally:
        log.setLevel(level)
