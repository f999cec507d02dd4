"""PyTorch samplers are judged as they are written, and so are their broken twins."""

from functools import partial

import numpy as np
import pytest
import torch
import torch_samplers as samplers
import torchsde

import fplab as fp

DATA = fp.Mixture([0.4, 0.6], [-1.5, 1.0], stds=[0.3, 0.4])
#: A fifth of the default's particles keeps these tests short.
QUICK = {"seed": 0, "resolution": 0.025}
STYLES = {
    "ancestral": (samplers.DENOISER, fp.edm(), 80, "noise term is 1.05"),
    "multistep": (samplers.DENOISER, fp.edm(), 80, "prediction 1.05"),
    "churned_heun": (samplers.DENOISER, fp.edm(), 80, "too much variance"),
    "ddpm": (samplers.DDPM, fp.ddpm(samplers.BETAS.numpy()), 1, "score term is 1.05"),
    "ddim": (samplers.DDPM, fp.ddpm(samplers.BETAS.numpy()), 1, "score term is 1.05"),
    "rectified": (samplers.RECTIFIED, fp.rectified_flow(), 0.999, "both 1.05"),
}


@pytest.mark.parametrize("name", STYLES)
def test_a_sampler_is_correct_and_its_twin_is_wrong(name):
    words, sde, end, fault = STYLES[name]
    run, truth = getattr(samplers, name), fp.solve(sde, DATA, end)
    assert fp.verify(run, truth, effort=0.3, **QUICK, **words).status == "correct"
    twin = fp.verify(partial(run, fault=1.05), truth, effort=0.3, **QUICK, **words)
    assert twin.status == "wrong"
    assert fault[:-1] in twin.reason


def test_clipping_shows_on_the_standard_problem():
    verdict = fp.verify(partial(samplers.ddim, clip=1.0), seed=0, **samplers.DDPM)
    assert verdict.status == "wrong"
    assert "clips" in verdict.reason


def test_the_sampler_gets_its_own_types_and_the_global_generator_is_restored():
    seen = []

    def run(model, x, sigmas, rng):
        seen.append(
            (x.dtype, sigmas.dtype, model(x, sigmas[0]).dtype, type(rng), sigmas[-1].item())
        )
        return samplers.ancestral(model, x, sigmas, rng, fault=1.5)

    before = torch.get_rng_state()
    fp.verify(run, seed=0, **samplers.DENOISER)
    assert seen[0] == (torch.float32, torch.float32, torch.float32, torch.Generator, 0)
    assert torch.equal(before, torch.get_rng_state())


def test_diagnose_recovers_a_planted_factor_in_float32():
    truth = fp.solve(fp.ddpm(samplers.BETAS.numpy()), DATA, 1)
    found = fp.diagnose(partial(samplers.ddpm, fault=0.97), truth, 0, **samplers.DDPM)
    assert [found.churn, found.drift, found.score] == pytest.approx([1, 1, 0.97], abs=0.005)


def test_a_network_becomes_a_score_in_its_own_precision():
    class Denoiser(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.variance = torch.nn.Parameter(torch.tensor(4.0, dtype=torch.float64))

        def forward(self, x, sigma):
            return x * self.variance / (self.variance + sigma**2)

    score, x = fp.as_score(Denoiser(), fp.edm(), **samplers.DENOISER), np.array([[1.0], [-3.0]])
    assert score(x, 0.01) == pytest.approx(-x / 4.0001, rel=1e-9)


class Reverse(torch.nn.Module):
    """The reverse SDE of `fp.vp()` on the rising time −t."""

    noise_type, sde_type = "diagonal", "ito"

    def __init__(self, model, noise):
        super().__init__()
        self.model, self.noise = model, noise

    def f(self, u, x):
        return (0.1 - 19.9 * u) * (x / 2 + self.model(x, -u))

    def g(self, u, x):
        return self.noise * (0.1 - 19.9 * u).sqrt().expand_as(x)


@pytest.mark.parametrize(("noise", "status"), [(1.0, "correct"), (1.1, "wrong")])
def test_torchsde(noise, status):
    def run(model, x, times, rng):
        step = float(times[0] - times[-1]) / (len(times) - 1)
        return torchsde.sdeint(Reverse(model, noise), x, -times[[0, -1]], method="euler", dt=step)[
            -1
        ]

    verdict = fp.verify(run, fp.solve(fp.vp(), DATA, 1), array="torch", effort=0.2, **QUICK)
    assert verdict.status == status
