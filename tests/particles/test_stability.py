import numpy as np
import pytest

import fplab as fp


@pytest.mark.parametrize(
    ("start", "variance"),
    [
        (fp.Gaussian(2, cov=0.25), 0.25),
        (fp.Mixture([0.999, 0.001], [0, 9], stds=[1, 0.02]), 4e-4),
        (fp.Gaussian([0, 1], cov=[[1, 0.9], [0.9, 1]]), 0.1),
    ],
    ids=repr,
)
def test_the_corrector_is_refused_from_twice_the_narrowest_variance(start, variance):
    truth = fp.solve(fp.edm(), start, t=0.1)
    fp.sample(truth, fp.PredictorCorrector(3, eta=1.98 * variance), 10, cutoff=0, seed=0)
    with pytest.raises(fp.Diverged, match=f"has variance {variance:.2g},.*Use eta <="):
        fp.sample(truth, fp.PredictorCorrector(3, eta=2 * variance), 10, cutoff=0, seed=0)


def test_eta_is_judged_at_every_time_and_on_the_score_in_use(gaussian):
    with pytest.raises(fp.Diverged, match=r"eta = 3 .* t = 0\.5"):
        fp.sample(gaussian, fp.PredictorCorrector(2, eta=[3, 0.1]), 10)
    sampler = fp.PredictorCorrector(20, eta=0.6)
    fp.sample(gaussian, sampler, 10, seed=0, score=lambda x, t: -x)
    with pytest.raises(fp.Diverged, match=r"eta = 0\.6"):
        fp.sample(gaussian, sampler, 10, score=gaussian.extended_score)


@pytest.mark.parametrize("steps", [1, 2, 5, 10])
def test_coarse_runs_are_not_refused(solved, steps):
    kinds = fp.EulerMaruyama(steps), fp.PredictorCorrector(steps, eta=1e-4), fp.ProbabilityFlow(5)
    for sampler in kinds:
        assert np.isfinite(fp.sample(solved("vp-mixture-1d"), sampler, 20_000, seed=0)).all()


@pytest.mark.parametrize("steps", [5, 8])
def test_a_finite_blow_up_is_reported(solved, steps):
    # Each step multiplies by 1 − 2 log(5000) / steps, which is below −1 up to 8 steps.
    with pytest.raises(fp.Diverged, match="more steps"):
        fp.sample(solved("ve-mixture-1d"), fp.EulerMaruyama(steps), 1000, seed=0)
    fp.sample(solved("ve-mixture-1d"), fp.EulerMaruyama(10), 1000, seed=0)


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (lambda x, t: x, "sign of score"),
        (lambda x, t: x**3, "score gave -?inf"),
        (lambda x, t: np.sqrt(x), "score gave nan"),
    ],
)
def test_a_score_that_blows_up_is_reported(gaussian, score, words):
    with pytest.raises(fp.Diverged, match=words):
        fp.sample(gaussian, fp.EulerMaruyama(100), 100, seed=0, score=score)


@pytest.mark.parametrize(
    ("drift", "x0", "steps"), [("-100*x", 1, 10), ("-x^3", 10, 3), ("x^2", 2, 100)]
)
def test_a_forward_blow_up_is_reported(drift, x0, steps):
    with pytest.raises(fp.Diverged, match=f"more than {steps} steps"):
        fp.simulate(fp.SDE(drift, 0.1), fp.Point(x0), 1, steps, 100, seed=0)


def test_growth_and_chance_are_no_blow_up():
    x = fp.simulate(fp.SDE("50*x", 0), fp.Point(1), 1, 100, 1)
    assert float(x[0, 0]) == pytest.approx(1.5**100)
    fp.simulate(fp.SDE("-x", 1), fp.Point(0), 7500, 5000, 1, seed=0)


def test_a_coefficient_that_is_not_finite_is_named():
    with pytest.raises(fp.InputError, match=r"noise is nan.*domain="):
        fp.simulate(fp.SDE("0.4 - x", "2*sqrt(x)"), fp.Point(0.1), 1, 100, 100, seed=0)
