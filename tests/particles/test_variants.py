import numpy as np
import pytest

import fplab as fp

ANCESTRAL = {"predictor": "ancestral", "corrections": 0}


def test_ancestral_steps_are_ddpm_s_posterior(miss):
    betas, x0 = np.array([0.1, 0.3, 0.5]), 1.5
    kept = np.cumprod(1 - betas)
    truth = fp.solve(fp.ddpm(betas), fp.Gaussian(0, std=1), t=1)

    def score(x, t):  # of data that are one point
        return (np.sqrt(kept[2]) * x0 - x) / (1 - kept[2])

    sampler = fp.PredictorCorrector(1, **ANCESTRAL)
    x = fp.sample(truth, sampler, 100_000, cutoff=2 / 3, seed=0, score=score, start=fp.Point(-1))
    mean = (np.sqrt(kept[1]) * betas[2] * x0 - np.sqrt(1 - betas[2]) * (1 - kept[1])) / (
        1 - kept[2]
    )
    assert miss(x, mean) < 4
    assert miss((x - mean) ** 2, betas[2] * (1 - kept[1]) / (1 - kept[2])) < 4
    assert miss((x - mean) ** 2, betas[2]) > 10


def test_ancestral_steps_are_exact_for_a_point_under_degenerate_noise(miss):
    # dx = v dt, dv = dW from the origin has covariance [[t³/3, t²/2], [t²/2, t]].
    def cov(t):
        return np.array([[t**3 / 3, t**2 / 2], [t**2 / 2, t]])

    truth = fp.solve(fp.SDE(["y", "0"], [0, 1]), fp.Gaussian([0, 0], std=1), t=1, tol=1e-3)
    options = {"score": lambda x, t: -x @ np.linalg.inv(cov(t)), "cutoff": 0.25, "seed": 0}
    options["start"] = fp.Gaussian([0, 0], cov=cov(1))
    for sampler, right in (
        (fp.PredictorCorrector(2, **ANCESTRAL), True),
        (fp.EulerMaruyama(2), False),
    ):
        x = fp.sample(truth, sampler, 50_000, **options).values
        worst = max(miss(x[:, i] * x[:, j], cov(0.25)[i, j]) for i, j in ((0, 0), (0, 1), (1, 1)))
        assert (worst < 4) == right


def test_denoising_is_tweedie_s_formula(gaussian):
    plain, denoised = (
        fp.sample(gaussian, fp.PredictorCorrector(5, eta=0.01, denoise=on), 100, cutoff=0.1, seed=0)
        for on in (False, True)
    )
    kept = np.exp(-0.1095)
    expected = 2 + 0.25 * kept**0.5 * (plain - 2 * kept**0.5) / (1 - 0.75 * kept)
    assert denoised.values == pytest.approx(expected.values, abs=1e-3)
    assert (plain.score_evaluations, denoised.score_evaluations) == (10, 11)


def test_results_count_the_scores_that_were_called(gaussian):
    for sampler in (
        fp.PredictorCorrector(4, snr=0.1, predictor=None, corrections=3, denoise=True),
        fp.PredictorCorrector(4, **ANCESTRAL),
        fp.ProbabilityFlow(4, "rk4"),
    ):
        calls = []
        x = fp.sample(gaussian, sampler, 77, score=lambda x, t, c=calls: c.append(len(x)) or -x)
        assert x.score_evaluations == calls.count(77)


def test_the_prior_is_the_catalogue_s(gaussian, solved):
    runs = (
        fp.sample(gaussian, fp.EulerMaruyama(2), 10, seed=0, start=start)
        for start in ("prior", fp.Gaussian(0, std=1))
    )
    assert np.array_equal(*runs)
    with pytest.raises(fp.InputError, match="no usual prior"):
        fp.sample(solved("benes-1d"), fp.EulerMaruyama(2), 10, start="prior")
    with pytest.raises(fp.InputError, match="affine"):
        fp.sample(solved("benes-1d"), fp.PredictorCorrector(2, **ANCESTRAL), 10)


def test_snr_is_refused_where_the_score_has_no_finite_size(solved):
    flat = fp.solve(
        fp.SDE(0, 1, domain=fp.Interval(0, 1, walls="periodic")), fp.Gaussian(0, std=1), 1
    )
    with pytest.raises(fp.InputError, match="flat"):
        fp.sample(flat, fp.PredictorCorrector(2, snr=0.1), 10)
    edge = fp.solve(fp.SDE("0.4 - x", "sqrt(x)", domain=fp.Interval(0, np.inf)), fp.Point(0.2), 1)
    with pytest.raises(fp.InputError, match="not finite"):
        fp.sample(edge, fp.PredictorCorrector(2, snr=0.1), 10, cutoff=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"eta": 0.1, "snr": 0.1}, "one of the two"),
        ({"snr": -1}, "above zero"),
        ({"predictor": None, "corrections": 0}, "nothing moves"),
        ({"eta": 0.1, "predictor": "ancestor"}, "Did you mean 'ancestral'"),
        ({"eta": 0.1, "denoise": "yes"}, "True or False"),
    ],
)
def test_bad_variants_are_refused_in_words(options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.PredictorCorrector(2, **options)
