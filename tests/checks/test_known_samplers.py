"""Samplers whose output is known in closed form, from the literature and from bug reports."""

from functools import cache

import cases
import closed_forms
import numpy as np
import pytest
from guidance import guided

import fplab as fp


@cache
def exploding(mean, t):
    """N(mean, 1) with noise of variance t² added, and its score."""
    data = cases.normals([1], [mean], 1)
    return fp.solve(fp.edm(), data.start(), t), closed_forms.score(data, closed_forms.edm)


def moments(law):
    mean = law.expect("x")
    return mean, law.expect("x^2") - mean**2


def test_a_halved_score_sends_the_flow_far_outside_the_grid():
    data = closed_forms.GAUSSIANS[1]
    truth, score = fp.solve(fp.vp(), data.start(), t=1), closed_forms.score(data)
    law = fp.law(truth, "flow", cutoff=0, score=lambda x, t: score(x, t) / 2)
    assert moments(law) == pytest.approx((2, 76.0839), abs=2e-4)


@pytest.mark.parametrize(
    ("steps", "euler", "ancestral"),
    [
        (10, 0.5638, 0.3851),
        (20, 0.7627, 0.5994),
        (40, 0.8763, 0.7666),
        (80, 0.9369, 0.8734),
        (160, 0.9681, 0.9340),
    ],
)
def test_karras_levels_are_correct_though_slow(steps, euler, ancestral):
    truth, score = exploding(0, 80)
    levels = np.append(np.linspace(80 ** (1 / 7), 0.002 ** (1 / 7), steps) ** 7, 0)
    samplers = (
        fp.ProbabilityFlow(steps, "euler", schedule=levels),
        fp.PredictorCorrector(steps, predictor="ancestral", corrections=0, schedule=levels),
    )
    found = [fp.law(truth, sampler, score=score).expect("x^2") for sampler in samplers]
    assert found == pytest.approx([euler, ancestral], abs=6e-5)


@pytest.mark.parametrize(
    ("limit", "expected"), [("flow", (2.411652, 0.961538)), ("sde", (2.884615, 0.998521))]
)
def test_a_prior_that_misses_the_mean(limit, expected):
    truth, score = exploding(3, 5)
    for used in (score, None):
        law = fp.law(truth, limit, cutoff=0, score=used, start="prior")
        assert moments(law) == pytest.approx(expected, abs=1e-5)


def test_a_step_set_by_the_batch_is_biased_otherwise_than_snr():
    truth, r = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), t=1), 0.5
    rng = np.random.default_rng(0)
    x = rng.normal(size=100_000)
    for steps in (10, 10):  # it has settled after the first ten, and more do not help
        for _ in range(steps):
            s, noise = truth.extended_score(x, 0.5), rng.normal(size=len(x))
            eta = 2 * r**2 * np.mean(noise**2) / np.mean(s**2)
            x = x + eta * s + np.sqrt(2 * eta) * noise
        error = (1 + r**2) * np.sqrt(2 / len(x))
        assert abs(x.var() - (1 + r**2)) < 4 * error
        assert fp.compare(x, truth, t=0.5).p_value < 1e-6
    law = fp.law(truth, fp.PredictorCorrector(20, snr=r, predictor=None))
    assert law.expect("x^2") == pytest.approx(1 / (1 - r**2), abs=1e-5)
    assert abs(x.var() - law.expect("x^2")) > 10 * error


@pytest.mark.parametrize(("limit", "variance"), [("flow", 0.25), ("sde", 0.3875)])
def test_guidance_does_not_sample_the_tilted_law(limit, variance):
    score = guided(cases.normals([1], [0], 1), cases.normals([1], [0], 2**0.5), 3)
    law = fp.law(exploding(0, 400)[0], limit, cutoff=0, score=score)
    assert law.expect("x^2") == pytest.approx(variance, abs=1e-5)
