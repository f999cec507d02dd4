"""What a diffusers scheduler expects of its network: the noise in the input, and the prediction."""

import reprlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError

#: The families, by what holds their noise levels.
CHAIN, SIGMAS, EDM, FLOW, SCORE = "alphas_cumprod", "sigmas", "EDM", "flow matching", "score SDE"
_PREDICTIONS = {
    CHAIN: ("epsilon", "sample", "v_prediction"),
    SIGMAS: ("epsilon", "sample", "original_sample", "v_prediction"),
    EDM: ("epsilon", "v_prediction"),
    FLOW: ("flow_prediction", "epsilon", "sample"),
    SCORE: ("score",),
}
#: The library's own classes that sample with a plain denoiser. Others have their own conventions.
_KNOWN = """CogVideoXDDIM CosineDPMSolverMultistep DDIM DDIMParallel DDPM DDPMParallel DEISMultistep
DPMSolverMultistep DPMSolverSDE DPMSolverSinglestep EDMDPMSolverMultistep EDMEuler
EulerAncestralDiscrete EulerDiscrete FlowMatchEulerDiscrete FlowMatchHeunDiscrete HeunDiscrete
KDPM2AncestralDiscrete KDPM2Discrete LMSDiscrete PNDM SASolver ScoreSdeVe UniPCMultistep"""


class Mix(NamedTuple):
    """The network's input is alpha · data + sigma · noise."""

    alpha: float
    sigma: float

    @property
    def level(self) -> float:
        """The noise on the scale of the data."""
        return self.sigma / self.alpha if self.alpha else np.inf


@dataclass(frozen=True)
class Kind:
    family: str
    predicts: str
    sigma_data: float
    #: Whether a flow's `sigmas` rise from 0 to 1, and so give the signal.
    inverted: bool

    def mix(self, sigma: float) -> Mix:
        """From an entry of `sigmas`."""
        if self.family == FLOW:
            return Mix(sigma, 1 - sigma) if self.inverted else Mix(1 - sigma, sigma)
        size = 1.0 if self.family == SCORE else float(np.hypot(sigma, self.sigma_data))
        return Mix(1 / size, sigma / size)

    def now(self, scheduler: Any, call: int, timestep: Any) -> Mix:
        """At a call of the network. `sigmas` come first, as time steps may be rounded."""
        if self.family == CHAIN:
            if timestep != int(timestep):
                raise InputError(
                    f"The time step {float(timestep):g} is no index into alphas_cumprod. Give the "
                    "scheduler `sigmas`, with one entry for each time step and one for the end."
                )
            return _kept(scheduler.alphas_cumprod[int(timestep)])
        if self.family == SIGMAS and not getattr(scheduler, "state_in_first_order", True):
            # Each two-stage class keeps its midpoint elsewhere, but all scale the input by it.
            return _kept(input_scale(scheduler, timestep) ** 2)
        index = getattr(scheduler, "step_index", None)
        return self.mix(float(scheduler.sigmas[call if index is None else index]))

    def end(self, scheduler: Any) -> Mix:
        """What the scheduler means to leave in its output, once it has run."""
        if self.family == CHAIN:
            return _kept(getattr(scheduler, "final_alpha_cumprod", 1))
        left = scheduler.sigmas[len(scheduler.timesteps) :]
        return self.mix(float(left[0])) if len(left) else Mix(1, 0)

    def prediction(self, x: Array, data: Array, noise: Array, mix: Mix) -> Array:
        """From the input, and the means of data and noise given it."""
        if self.family == EDM:
            # The scheduler itself adds the skip connection, and "epsilon" only names a sign.
            raw = (data - self.sigma_data**2 * mix.alpha * x) / (mix.sigma * self.sigma_data)
            return raw if self.predicts == "epsilon" else -raw
        match self.predicts:
            case "epsilon":
                return noise
            case "score":
                return -noise / mix.sigma
            case "v_prediction":
                return mix.alpha * noise - mix.sigma * data
            case "flow_prediction":
                return data - noise if self.inverted else noise - data
        return data


def _kept(variance: Any) -> Mix:
    """From the share of the variance that is still the data's."""
    return Mix(float(variance) ** 0.5, max(1 - float(variance), 0) ** 0.5)


def scaled_input(scheduler: Any, x: Any, timestep: Any) -> Any:
    scale = getattr(scheduler, "scale_model_input", None)
    return scale(x, timestep) if scale else x


def input_scale(scheduler: Any, timestep: Any) -> float:
    """The network's input for a sample of one."""
    import torch

    return float(scaled_input(scheduler, torch.ones(1, 1, 1, 1, dtype=torch.float64), timestep))


def check_scheduler(scheduler: Any) -> None:
    if isinstance(scheduler, type):
        raise InputError(f"scheduler is a class. Give an instance, as in {scheduler.__name__}().")
    if not all(hasattr(scheduler, part) for part in ("set_timesteps", "config")):
        raise InputError(
            f"scheduler = {reprlib.repr(scheduler)} is no diffusers scheduler. Give one such as "
            "pipe.scheduler, or judge a sampling function with fp.verify."
        )
    known = _KNOWN.split()
    for base in type(scheduler).__mro__:
        name = base.__name__.removesuffix("Scheduler")
        if base.__module__.startswith("diffusers.") and name not in (base.__name__, *known):
            raise InputError(
                f"{base.__name__} does not sample with a plain denoiser: it needs a distilled "
                "model or conventions of its own, or it does another job. The true score cannot "
                f"drive it. These are judged, with their subclasses: {', '.join(known)}."
            )


def kind_of(scheduler: Any) -> Kind:
    """Of a scheduler whose time steps are set."""
    config, family = scheduler.config, _family(scheduler)
    usual = _PREDICTIONS[family]
    predicts = config.get("prediction_type", usual[0])
    if predicts not in usual:
        raise InputError(
            f"prediction_type = {predicts!r} has no meaning on a schedule of {family}. Use one of: "
            f'{", ".join(usual)}. "flow_prediction" goes with use_flow_sigmas=True.'
        )
    if family == CHAIN and str(config.get("variance_type")).startswith("learned"):
        raise InputError(
            f"variance_type = {config['variance_type']!r} takes the noise of each step from a "
            'trained network. Judge "fixed_small" and "fixed_large", between which it lies.'
        )
    if family == FLOW and float(scheduler.sigmas.max()) > 1 + 1e-6:
        raise InputError(
            f"The flow's sigmas reach {float(scheduler.sigmas.max()):g}, and must lie between 0 "
            "and 1. This class cannot combine use_flow_sigmas with another kind of sigmas."
        )
    sigma_data = float(config["sigma_data"]) if family == EDM else 1.0
    return Kind(family, predicts, sigma_data, bool(config.get("invert_sigmas")))


def _family(scheduler: Any) -> str:
    if hasattr(scheduler, "step_pred"):
        return SCORE
    if hasattr(scheduler, "precondition_outputs"):
        return EDM
    flows = any("FlowMatch" in base.__name__ for base in type(scheduler).__mro__)
    flows |= bool(scheduler.config.get("use_flow_sigmas"))
    listed = hasattr(scheduler, "sigmas") and (
        hasattr(scheduler, "step_index") or len(scheduler.sigmas) == len(scheduler.timesteps) + 1
    )
    if flows and listed:
        return FLOW
    if hasattr(scheduler, "alphas_cumprod"):
        return SIGMAS if listed else CHAIN
    raise InputError(
        f"The noise levels of {type(scheduler).__name__} cannot be told: it has no alphas_cumprod, "
        "and is of neither the EDM nor the FlowMatch kind. Write its loop as a function "
        "run(model, x, times, rng), and judge that with fp.verify."
    )
