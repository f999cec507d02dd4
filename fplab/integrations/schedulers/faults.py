"""Faults of a scheduler that show in its noise levels, or that have a cause to name."""

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.subject import Failure
from fplab.integrations.schedulers import kinds
from fplab.integrations.schedulers.kinds import Mix
from fplab.integrations.schedulers.loop import Loop, Path

#: `init_noise_sigma` may be off by this share. It is often 1 for a level just below.
_SCALE = 0.02
#: A time step may be this far from that of its noise level, as rounding takes it half as far.
_STEPS_OFF = 1.0
#: The noise levels between which every schedule takes short steps.
_MIDDLE = (0.2, 10.0)
#: Over √n, about five standard errors of the mean excess of variance.
_SURE = 3.5
#: An excess is a bias if it keeps this share over four times the steps. At order ½ it keeps half.
_KEPT = 0.6
#: The settings that bound the estimate of the data.
CLIPS = ("thresholding", "clip_sample")


def of_path(loop: Loop, path: Path) -> str:
    """A fault that runs from the true law cannot show, as words that follow "it"."""
    return _of_end(path) or _of_prior(path) or _of_timesteps(loop, path)


def _of_end(path: Path) -> str:
    """Rounding can add the time step −1, which indexes the noisiest level."""
    last = path.mixes[-1].level
    if last <= 2 * min(mix.level for mix in path.mixes):
        return ""
    return f"ends on the time step {path.timesteps[-1]:g}, where the noise is back up at {last:.3g}"


def _of_prior(path: Path) -> str:
    """A prior of the wrong width is the scheduler's doing. One that ignores the data is not."""
    alpha, sigma = path.mixes[0]
    if (1 - _SCALE) * sigma <= path.prior <= (1 + _SCALE) * np.hypot(alpha, sigma):
        return ""
    return f"starts from an init_noise_sigma {path.prior / sigma:.3g} times the first noise level"


def _of_timesteps(loop: Loop, path: Path) -> str:
    """The true score is given the noise level, but a real network is only told the time step."""
    scheduler = loop.scheduler
    if path.kind.family != kinds.SIGMAS or scheduler.config.get("timestep_type") == "continuous":
        return ""
    kept = np.asarray(scheduler.alphas_cumprod.tolist())
    levels = np.array([mix.level for mix in path.mixes])
    with np.errstate(divide="ignore"):
        meant = np.interp(np.log(levels), np.log(1 / kept - 1) / 2, np.arange(len(kept)))
    worst = int(np.argmax(off := np.abs(meant - path.timesteps.clip(0, len(kept) - 1))))
    if off[worst] <= _STEPS_OFF:
        return ""
    return (
        f"tells a network the time step {path.timesteps[worst]:.0f} at the noise level "
        f"{levels[worst]:.3g}, which is that of step {meant[worst]:.0f}"
    )


def of_balance(loop: Loop, fine: int, coarse: int, n: int, seed: int) -> str:
    """Whether the steps add and remove noise in the wrong amounts, as a sentence.

    In a noisy sampler a fault of 2 % hides behind the error of the steps, as far as its grid goes.
    On data at a single point nearly every method's steps are exact, so there it stands out.
    """
    excess = _excess(loop, fine, n, seed)
    if not abs(excess) > _SURE / n**0.5:
        return ""
    before = _excess(loop, coarse, n, seed + 1)
    if not abs(excess) > _KEPT * abs(before):
        return ""
    return (
        "its steps do not preserve the marginals. On data at a single point its samples have "
        f"{np.exp(excess):.3f} times the variance of their noise level at {fine:,} steps, and "
        f"{np.exp(before):.3f} times at {coarse:,}: the score or the noise is wrongly scaled."
    )


def _excess(loop: Loop, steps: int, n: int, seed: int) -> float:
    """The logarithm of that ratio of variances, averaged over the logarithm of the noise level."""
    z, seen = np.random.default_rng(seed).standard_normal((n, 1)), []

    def denoiser(x: Array, mix: Mix) -> tuple[Array, Array]:
        noise = x / mix.sigma
        if _MIDDLE[0] <= mix.level <= _MIDDLE[1]:
            seen.append((mix.level, float(np.mean(noise**2))))
        return np.zeros(x.shape), noise

    loop.run(steps, lambda mix: mix.sigma * z / np.mean(z**2) ** 0.5, denoiser, seed)
    levels, ratios = np.log(seen).reshape(-1, 2).T
    span = levels[-1] - levels[0] if len(seen) else 0
    return float(np.trapezoid(ratios, levels) / span) if span else np.nan


def of_count(loop: Loop, steps: int) -> str:
    """Why a count of steps fails, as a clause."""
    try:
        path, chain = loop.path(steps), len(getattr(loop.scheduler, "alphas_cumprod", ()))
    except Failure:
        return ""
    if path.mixes[0].alpha == 0 and path.kind.predicts == "epsilon":
        return ", as no signal is left at the first step and the noise does not tell the data there"
    repeats = np.flatnonzero(np.diff([mix.level for mix in path.mixes]) == 0)
    if len(repeats) and len(path.mixes) == steps:
        return f", where the time step {path.timesteps[repeats[0]]:g} appears twice"
    if path.kind.family == kinds.CHAIN and chain % steps:
        return f": the step count has to divide {chain:,}"
    return ""


def clipping(loop: Loop) -> str:
    """The setting that clips, in words; empty if none is on."""
    config = loop.scheduler.config
    if config.get("thresholding"):
        return f"thresholding clips its estimate of the data at {config['sample_max_value']:g}"
    if config.get("clip_sample"):
        bound = config.get("clip_sample_range", 1)
        return f"it clips its estimate of the data to [−{bound:g}, {bound:g}]"
    return ""


def couples_particles(loop: Loop, steps: int) -> bool:
    """Whether half of a batch moves otherwise when the network changes for the other half."""
    x = np.random.default_rng(0).standard_normal((16, 1))

    def output(gain: float) -> Array:
        gains = np.repeat([[0.1], [gain]], 8, axis=0)
        return loop.run(steps, lambda _: x, lambda y, _: (gains * y, gains * y), 0).output[:8]

    return not np.allclose(output(0.1), output(0.3), rtol=1e-4, atol=0, equal_nan=True)
