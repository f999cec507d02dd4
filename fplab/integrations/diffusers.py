"""`verify_scheduler`: the verdict on a Hugging Face diffusers scheduler."""

import json
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.checks.refinement import checked_resolution, step_counts
from fplab.checks.subject import Failure
from fplab.checks.verdict import WRONG, Verdict
from fplab.integrations.schedulers import kinds
from fplab.integrations.schedulers.bench import bench_for
from fplab.integrations.schedulers.hearing import Hearing
from fplab.integrations.schedulers.loop import Loop
from fplab.model.starts import Mixture, as_start

#: Narrow modes show the last noise level, and the mass beyond [−1, 1] shows clipping.
_DATA = [0.3, 0.5, 0.2], [-1, 0.2, 1], [0.05, 0.1, 0.02]
#: The counts of steps in the refinement. More would begin where every scheduler is far off.
_RUNGS = 6
#: The finest count for a scheduler whose chain is longer, or that has none.
_MOST = 1000
#: About as many steps as pipelines take.
_USUAL = 50


def verify_scheduler(
    scheduler: Any,
    start: Any = None,
    *,
    steps: Any = None,
    resolution: float | None = None,
    seed: Any = None,
    **options: Any,
) -> Verdict:
    """Whether a diffusers scheduler samples `start` when its network is perfect.

    It runs on copies, under the scheduler's own noise schedule and with ever more steps. The status
    is about its `own` error: from the true law at its first noise level down to its last one.
    `.data` also holds what that `last_level` and its `prior` cost, and the `total` distance of its
    output from the data, over `count`. All are Kolmogorov distances.

    `steps` lists the counts that you use; by default, the one that the scheduler is set to. The
    verdict is "wrong" if it breaks down at one of them. `start` is a law in 1D or 2D, by default
    three narrow modes from −1 to 1. `options` go to `step` or `set_timesteps`, as `eta` or `mu`.

    >>> from diffusers import DDIMScheduler
    >>> verdict = verify_scheduler(DDIMScheduler(), resolution=0.05, seed=0)
    >>> verdict.status, "clip_sample=False" in verdict.reason
    ('wrong', True)
    """
    kinds.check_scheduler(scheduler)
    law = Mixture(*_DATA[:2], stds=_DATA[2]) if start is None else as_start(start)
    loop, seed = Loop(scheduler, options), arguments.seed_of(seed)
    resolution, asked = checked_resolution(resolution, law.dim), _asked(scheduler, steps)
    counts = _counts(scheduler)
    # Just over half the chain is the count that divides it least.
    extra = sorted({counts[-1], counts[-1] // 2 + 1, *asked})
    usual, attrs = min(counts, key=lambda count: abs(count - _USUAL)), _record(loop)
    if failure := _rehearsal(loop, usual, asked):
        return Verdict(WRONG, failure, np.nan, np.nan, xr.Dataset(attrs=attrs))
    levels = map(loop.last_level, {*counts, *extra})
    bench = bench_for(law, min(level for level in levels if level > 0))
    verdict = Hearing(loop, bench, usual, counts, resolution, seed).verdict(asked, extra)
    return replace(verdict, data=verdict.data.assign_attrs(attrs))


def _asked(scheduler: Any, steps: Any) -> list[int]:
    if steps is None:
        steps = getattr(scheduler, "num_inference_steps", None)
        # Some constructors set the whole chain, which the user has not asked for.
        if not steps or steps == scheduler.config.get("num_train_timesteps"):
            return []
    listed = steps if isinstance(steps, list | tuple | range) or np.ndim(steps) else [steps]
    return [arguments.count(count, "steps") for count in listed]


def _counts(scheduler: Any) -> list[int]:
    """They about double. Where time steps index a chain they divide it, which such classes need."""
    chain = len(getattr(scheduler, "alphas_cumprod", range(_MOST)))
    finest = chain if chain < 2 * _MOST else _MOST
    counts = np.array(step_counts(finest)[-_RUNGS:])
    if not hasattr(scheduler, "step_index"):
        divisors = np.flatnonzero(chain % np.arange(1, chain + 1) == 0) + 1
        near = divisors[np.abs(np.log(divisors / counts[:, None] / 0.9)).argmin(axis=1)]
        counts = np.where(np.abs(np.log(near / counts)) < 0.5, near, counts)
    return np.unique(counts).tolist()


def _rehearsal(loop: Loop, usual: int, asked: list[int]) -> str:
    """Runs without a network. Refuses what cannot be judged, and tells of a crash."""
    for count in (usual, *asked):
        try:
            levels = [mix.level for mix in loop.path(count).mixes]
        except Failure as failure:
            if isinstance(failure.__cause__, ValueError | NotImplementedError | ImportError):
                raise InputError(
                    f"{type(loop.scheduler).__name__} refuses to run {count:,} steps as it is set "
                    f"up: {failure.__cause__}\nChange that, or pass what it asks for as an option, "
                    "as in mu=1.15."
                ) from None
            return f"at {count:,} steps it {failure}."
        if count == usual and not 0 < min(levels) < levels[0]:
            raise InputError(
                f"The scheduler's noise levels go from {levels[0]:g} to {levels[-1]:g}. They must "
                "fall, and stay above zero while the network is called. Check its schedule."
            )
    return ""


def _record(loop: Loop) -> dict[str, str]:
    config = {name: value for name, value in loop.scheduler.config.items() if name[0] != "_"}

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    return {
        "scheduler": type(loop.scheduler).__name__,
        "config": json.dumps(config, default=plain),
        "options": json.dumps(loop.options, default=plain),
        "diffusers_version": version("diffusers"),
    }
