"""`verify_scheduler` on diffusers 0.44. Distances are those of plain loops on the exact score."""

import diffusers as d
import numpy as np
import pytest
import torch
import xarray as xr
from cases import NARROW
from scipy import stats

import fplab as fp

#: Three standard errors of a distance, from the particles that a resolution of 0.015 takes.
NOISE = 3 * 0.5 / 21_900**0.5


def judge(scheduler, start=None, resolution=0.015, **options):
    return fp.verify_scheduler(scheduler, start, resolution=resolution, seed=0, **options)


def coarse(scheduler, **options):
    """Enough to tell whether the conventions are understood: a wrong one gives KS above 0.1."""
    return judge(scheduler, resolution=0.04, **options)


def total(verdict, count):
    return verdict.data["total"].sel(count=count).item()


@pytest.mark.parametrize("kind", [d.DDPMScheduler, d.DDIMScheduler])
def test_clipping_is_found_and_named(kind):
    verdict = judge(kind(), steps=[50, 1000])
    assert verdict.status == "wrong" and "clip_sample=False" in verdict.reason
    # Half of the mode at −1, whose weight is 0.3, lies beyond it.
    assert [total(verdict, 50), total(verdict, 1000)] == pytest.approx([0.15, 0.15], abs=NOISE)


@pytest.mark.parametrize(
    ("scheduler", "count", "distance"),
    [
        (d.DDPMScheduler(clip_sample=False), 1000, 0.0098),
        (d.DDIMScheduler(clip_sample=False), 1000, 0.0073),
        (d.EulerDiscreteScheduler(), 50, 0.033),
        (d.EulerAncestralDiscreteScheduler(), 50, 0.050),
        (d.FlowMatchEulerDiscreteScheduler(), 50, 0.021),
    ],
    ids=["DDPM", "DDIM", "Euler", "ancestral", "flow"],
)
def test_those_that_converge(scheduler, count, distance):
    verdict = judge(scheduler, steps=count)
    assert verdict.status == "correct" and "But" not in verdict.reason
    assert total(verdict, count) == pytest.approx(distance, abs=NOISE)
    assert total(verdict, 501) < 0.015 + NOISE


def test_heun_levels_off_for_its_last_noise_level_alone():
    verdict = judge(d.HeunDiscreteScheduler())
    found = verdict.data.sel(count=1000)
    assert verdict.status == "correct" and "last noise level, 0.029" in verdict.reason
    assert found["total"] == pytest.approx(0.027, abs=NOISE) and found["own"] < NOISE
    assert found["last_level"] == pytest.approx(0.027, abs=0.003)


@pytest.mark.parametrize("kind", [d.DPMSolverMultistepScheduler, d.UniPCMultistepScheduler])
def test_multistep_solvers_give_nan_where_a_time_step_repeats(kind):
    verdict = judge(kind(), steps=250)
    assert verdict.status == "correct" and total(verdict, 250) == pytest.approx(0.024, abs=NOISE)
    assert "at 1,000 steps it returned NaN" in verdict.reason and "twice" in verdict.reason


def test_trailing_steps_have_to_divide_the_chain():
    verdict = judge(d.DDIMScheduler(clip_sample=False, timestep_spacing="trailing"))
    assert verdict.status == "correct" and "has to divide 1,000" in verdict.reason
    assert total(verdict, 501) == pytest.approx(0.11, abs=NOISE)


def test_rounding_can_add_a_time_step():
    scheduler = d.DDPMScheduler(clip_sample=False, timestep_spacing="trailing")
    scheduler.set_timesteps(61)
    assert scheduler.timesteps[-1] == -1
    verdict = coarse(scheduler)
    assert verdict.status == "wrong" and "time step -1" in verdict.reason


def test_a_scheduler_that_is_set_to_such_a_count_is_wrong_and_stays_unchanged(tmp_path):
    scheduler = d.PNDMScheduler(timestep_spacing="trailing")
    scheduler.set_timesteps(501)
    before, state = repr(vars(scheduler)), torch.get_rng_state()
    verdict = judge(scheduler)
    assert verdict.status == "wrong" and "has to divide 1,000" in verdict.reason
    assert total(verdict, 501) == pytest.approx(0.11, abs=NOISE)
    assert repr(vars(scheduler)) == before and torch.get_rng_state().equal(state)
    verdict.data.to_netcdf(tmp_path / "verdict.nc")
    assert '"trailing"' in xr.load_dataset(tmp_path / "verdict.nc").attrs["config"]


def test_the_score_sde_corrector_depends_on_the_batch():
    scheduler = d.ScoreSdeVeScheduler()
    assert "splitting the particles changes the law" in coarse(scheduler).reason
    torch.manual_seed(0)
    x = torch.randn(2000, 1)
    whole = scheduler.step_correct(-x, x).prev_sample
    alone = torch.cat([scheduler.step_correct(-y, y).prev_sample for y in x.split(1)])
    assert whole.abs().max() < 5 and alone.abs().max() > 20


def test_the_prior_is_measured_apart():
    verdict = coarse(d.DDIMScheduler(clip_sample=False), start=fp.Gaussian(50, std=2))
    found = verdict.data.sel(count=1000)
    # The first law is all but N(50 α, 1), and the flow keeps a Kolmogorov distance in 1D.
    alpha = np.sqrt(np.prod(1 - np.linspace(1e-4, 0.02, 1000)))
    exact = 2 * stats.norm.cdf(25 * alpha) - 1
    assert verdict.status == "correct" and found["own"] < 0.03
    assert found["prior"] == pytest.approx(exact, abs=1e-3)
    assert found["total"] == pytest.approx(exact, abs=0.03)


SD = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012, "steps_offset": 1}
BEYOND = {
    "Stable Diffusion": (d.PNDMScheduler(skip_prk_steps=True, **SD), {}),
    "cosine, v, eta": (
        d.DDIMScheduler(
            clip_sample=False, beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction"
        ),
        {"eta": 1.0},
    ),
    "Karras, sample": (
        d.EulerDiscreteScheduler(use_karras_sigmas=True, prediction_type="sample"),
        {},
    ),
    "midpoint": (d.KDPM2DiscreteScheduler(), {}),
    "EDM": (d.EDMEulerScheduler(), {}),
    "EDM, v": (d.EDMDPMSolverMultistepScheduler(prediction_type="v_prediction"), {}),
    "flow sigmas": (
        d.DPMSolverMultistepScheduler(use_flow_sigmas=True, prediction_type="flow_prediction"),
        {},
    ),
    "inverted, shifted": (
        d.FlowMatchEulerDiscreteScheduler(invert_sigmas=True, use_dynamic_shifting=True),
        {"mu": 1.15},
    ),
    "2D": (d.FlowMatchEulerDiscreteScheduler(), {"start": fp.Gaussian([1, -2], std=[0.3, 1])}),
}


@pytest.mark.parametrize("name", BEYOND)
def test_other_conventions(name):
    scheduler, options = BEYOND[name]
    verdict = coarse(scheduler, **options)
    assert verdict.status == "correct" and verdict.data["total"].min() < 0.05


class Eager(d.EulerDiscreteScheduler):
    def step(self, output, *others):
        return super().step(1.02 * output, *others)


class Masked(d.DDPMScheduler):
    """At every count that the chain allows, this fault is smaller than the error of the steps."""

    def step(self, output, *others):
        return super().step(0.98 * output, *others)


class Timid(d.EulerDiscreteScheduler):
    init_noise_sigma = 1.0


class Rounded(d.EulerDiscreteScheduler):
    def step(self, *given):
        x = super().step(*given).prev_sample
        return (x.round(decimals=1) if self.step_index == len(self.timesteps) else x,)


class Crashing(d.DDIMScheduler):
    def step(self, *given):
        return {}["eta"]


@pytest.mark.parametrize(
    ("scheduler", "resolution", "words"),
    [
        (Eager(), 0.015, "stops falling"),
        (Masked(clip_sample=False), 0.015, "do not preserve the marginals"),
        (Timid(), 0.04, "init_noise_sigma"),
        (Rounded(), 0.04, "last step"),
        (Crashing(), 0.04, "raised KeyError"),
        (d.EulerDiscreteScheduler(interpolation_type="log_linear"), 0.04, "tells a network"),
        (d.DPMSolverMultistepScheduler(thresholding=True), 0.04, "thresholding=False"),
        (
            d.DDIMScheduler(
                rescale_betas_zero_snr=True, timestep_spacing="trailing", clip_sample=False
            ),
            0.04,
            "no signal is left",
        ),
    ],
    ids=range(8),
)
def test_faults_are_named(scheduler, resolution, words):
    verdict = judge(scheduler, NARROW.start(), resolution)
    assert verdict.status == "wrong" and words in verdict.reason


@pytest.mark.parametrize(
    ("scheduler", "options", "words"),
    [
        (d.DDIMScheduler, {}, "instance"),
        (print, {}, "fp.verify"),
        (d.LCMScheduler(), {}, "distilled"),
        (d.DDIMInverseScheduler(), {}, "plain denoiser"),
        (d.DDPMScheduler(variance_type="learned_range"), {}, "fixed_small"),
        (d.UniPCMultistepScheduler(prediction_type="flow_prediction"), {}, "use_flow_sigmas"),
        (d.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True), {}, "mu="),
        (d.DDIMScheduler(), {"etta": 1}, "Did you mean 'eta'"),
        (d.DDIMScheduler(), {"steps": 2000}, "2,000 steps"),
    ],
    ids=range(9),
)
def test_refusals(scheduler, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.verify_scheduler(scheduler, **options)
