"""The refinement of whole runs, on made-up samplers whose law is known at every step count."""

from functools import cache

import numpy as np
import pytest

import fplab as fp
from fplab.checks.descent import of_paths
from fplab.checks.refinement import refine
from fplab.checks.subject import Failure


@cache
def standard():
    return fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), 1)


def judged(variance, spoil=lambda x, steps: x, **options):
    def draw(steps, n, seed):
        return spoil(np.random.default_rng(seed).normal(0, variance(steps) ** 0.5, (n, 1)), steps)

    return refine(draw, standard(), 0.5, **{"seed": 0} | options)


@pytest.mark.parametrize("order", [1, 2])
def test_an_error_that_falls_is_correct_with_its_order(order):
    verdict = judged(lambda steps: 1 + (16 / steps) ** order)
    assert verdict.status == "correct"
    assert verdict.order == pytest.approx(order, abs=0.3)


def test_an_error_may_stand_still_while_the_steps_are_few():
    assert judged(lambda steps: 1 + min(1, 100 / steps) ** 2).status == "correct"
    assert judged(lambda steps: 2).status == "wrong"


def test_a_bias_is_not_hidden_by_cancelling_the_error_of_the_steps():
    verdict = judged(lambda steps: 1.1 - 0.1 * min(64 / steps, 8))
    assert verdict.data["ks"].sel(steps=64) < 2 * verdict.data["ks_floor"].sel(steps=64)
    assert verdict.status == "wrong"


@pytest.mark.parametrize("seed", range(3))
def test_a_bias_of_the_stated_resolution_is_seen(seed):
    resolution = judged(lambda steps: 1, seed=seed).resolution
    # A shift by δ has the Kolmogorov distance δ/√(2π).
    shift = resolution * np.sqrt(2 * np.pi)
    assert resolution == 0.01
    assert judged(lambda steps: 1, lambda x, steps: x + shift, seed=seed).status != "correct"


def test_one_particle_in_a_thousand_astray_is_wrong_unless_finer_steps_mend_it():
    def astray(share):
        return lambda x, steps: np.where(np.arange(len(x))[:, None] < share(steps) * len(x), 30, x)

    verdict = judged(lambda steps: 1, astray(lambda steps: 1e-3))
    assert (verdict.status, "no mass" in verdict.reason) == ("wrong", True)
    assert judged(lambda steps: 1, astray(lambda steps: 0.05 * (steps < 64))).status == "correct"


def test_too_slow_a_sampler_is_inconclusive_with_advice():
    verdict = judged(lambda steps: 1 + 3000 / steps, effort=0.01)
    assert verdict.status == "inconclusive"
    assert "effort=" in verdict.reason


def test_a_failure_at_few_steps_is_forgiven():
    def fussy(x, steps):
        if steps < 32:
            raise Failure("overflowed")
        return x

    assert judged(lambda steps: 1, fussy).status == "correct"


def test_the_order_of_paths_needs_no_doubling():
    steps, x = np.array([25, 50, 125, 250, 500]), np.linspace(-1, 1, 9)[:, None]
    assert of_paths(steps, x * (1 + 1 / steps[:, None, None])) == pytest.approx(1, abs=0.02)
