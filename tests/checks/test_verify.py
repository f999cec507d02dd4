"""Verdicts and diagnoses. The whole gallery is in studies/verdicts.py; here is one of each kind."""

import re
import subprocess
import sys
from functools import cache
from itertools import pairwise

import gallery
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp

#: A tenth of the default's work. It does for faults that are not faint.
QUICK = {"seed": 0, "resolution": 0.03, "effort": 0.1}
DENOISER = {"predicts": "data", "time": "sigma"}
WELL = "double-well-1d"


@cache
def gaussian_vp():
    return fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), 1)


@cache
def gaussian_edm():
    return fp.solve(fp.edm(), fp.Gaussian(0, std=1), 80)


def entry(name, problem=WELL):
    return next(row[1:] for row in gallery.entries(problem) if row[0] == name)


@pytest.mark.parametrize("name", ["flow, Adams–Bashforth", "no noise in the last step"])
def test_unusual_samplers_are_correct(name):
    assert fp.verify(entry(name)[0], gallery.solved(WELL), **QUICK).status == "correct"


@pytest.mark.parametrize(
    "name",
    [
        "score × 0.98 in the flow",
        "score's sign",
        "½ in the SDE",
        "no ½ in the flow",
        "h for √h",
        "no ∇·a",
        "time shifted by 0.02",
        "time not reversed",
        "one noise for all particles",
        "one noise for all steps",
        "clipped at the end",
        "score clipped",
        "corrector's noise √η",
    ],
)
def test_the_usual_mistakes_are_named(name):
    run, _, word = entry(name)
    verdict = fp.verify(run, gallery.solved(WELL), **QUICK)
    assert verdict.status == "wrong"
    assert word in verdict.reason


def test_two_per_cent_too_much_noise_is_wrong():
    verdict = fp.verify(
        gallery.euler(noise=1.02)(fp.edm()), gaussian_edm(), seed=0, resolution=0.03
    )
    factor = re.search(r"noise term is ([\d.]+)", verdict.reason)
    assert float(factor[1]) == pytest.approx(1.02, abs=0.005)


def test_a_fault_over_a_tenth_of_the_time_is_found_there():
    run = gallery.between(0.6, 0.7, score=1.3)(fp.vp())
    verdict = fp.verify(run, gaussian_vp(), **QUICK)
    assert verdict.status == "wrong"
    assert 0.6 < abs(verdict.data["defect"]).idxmax() < 0.7


def test_a_fixed_corrector_is_judged_by_its_bias():
    def judged(eta):
        return fp.verify(gallery.corrected(lambda h: eta)(fp.vp()), gaussian_vp(), **QUICK)

    # The corrector settles at variance c/(1 − η/2c) = 2c, which is KS 0.083 from the truth.
    verdict = judged(0.25)
    assert verdict.status == "wrong"
    ks, floor = (float(verdict.data[name][-1]) for name in ("ks", "ks_floor"))
    assert ks == pytest.approx(0.083, abs=2 * floor)
    assert judged(float(re.search(r"≤ ([\d.e-]+),", verdict.reason)[1])).status == "correct"


def test_a_rotation_that_preserves_the_density_is_correct_in_2d():
    truth = fp.solve(fp.edm(), fp.Gaussian([0, 0], std=[1, 0.5]), 3)

    def turning(signs):
        def step(sde, model, x, t, h, rng):
            s = model(x, t)
            return x + h * t * (s + 0.5 * s[:, ::-1] * signs)

        return gallery.stepping(step)(None)

    assert fp.verify(turning([1, -1]), truth, **QUICK).status == "correct"
    assert fp.verify(turning([0.1, 0.1]), truth, **QUICK).status == "wrong"


def k_euler(ancestral):
    def run(model, x, sigmas, rng):
        for now, then in pairwise(sigmas):
            down = then**2 / now if ancestral else then
            x = x + (down - now) * (x - model(x, now)) / now
            x = x + np.sqrt(then**2 - down**2) * rng.standard_normal(x.shape) if ancestral else x
        return x

    return run


def test_known_row_12_half_the_score_in_the_flow():
    run, truth = gallery.euler(churn=0, score=0.5)(fp.vp()), gaussian_vp()
    ends = run(
        fp.as_model(truth),
        truth.sample(1, 1.0, seed=0) + np.c_[[0, 1]],
        np.linspace(1, 0, 2001),
        None,
    )
    # The map is affine, so its slope times the spread at t = 1 is the spread at the end.
    variance = np.diff(ends[:, 0])[0] ** 2 * (1 - 0.75 * np.exp(-10.05))
    assert variance == pytest.approx(76.0839, rel=0.01)
    verdict = fp.verify(run, truth, seed=0)
    assert verdict.status == "wrong"
    assert "0.500" in verdict.reason


@pytest.mark.parametrize(
    ("ancestral", "variances"), [(False, [0.5638, 0.8763]), (True, [0.3851, 0.7666])]
)
def test_known_rows_13_and_14_are_slow_but_correct(ancestral, variances):
    run, truth, n = k_euler(ancestral), gaussian_edm(), 40_000
    model, rng = fp.as_model(truth, **DENOISER), np.random.default_rng(0)
    for steps, variance in zip((10, 40), variances, strict=True):
        sigmas = np.r_[np.linspace(80 ** (1 / 7), 0.002 ** (1 / 7), steps) ** 7, 0]
        x = run(model, rng.normal(0, 6401**0.5, (n, 1)), sigmas, rng)
        assert x.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / n))
    verdict = fp.verify(run, truth, schedule=sigmas, **QUICK, **DENOISER)
    assert verdict.status == "correct"
    assert verdict.order == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize(("factor", "status"), [(1, "correct"), (1.03, "wrong")])
def test_a_ddpm_loop_over_all_of_its_steps(factor, status):
    betas = np.linspace(1e-4, 0.02, 1000)
    spreads = np.sqrt(1 - np.cumprod(1 - betas))

    def run(model, x, steps, rng):
        for t in steps:
            x = (x - factor * betas[t] / spreads[t] * model(x, t)) / np.sqrt(1 - betas[t])
            x = x + np.sqrt(betas[t]) * rng.standard_normal(x.shape) if t else x
        return x

    truth = fp.solve(fp.ddpm(betas), fp.Gaussian(2, std=0.5), 1)
    verdict = fp.verify(run, truth, predicts="noise", time="index", **QUICK | {"effort": 0.3})
    assert verdict.status == status
    assert verdict.data["steps"].max() <= 1000


def test_a_sampler_with_steps_of_its_own_is_refined_in_pieces():
    def run(model, x, sigmas, rng):
        return k_euler(False)(model, x, np.linspace(sigmas[0], sigmas[-1], 5), rng)

    verdict = fp.verify(run, gaussian_edm(), **QUICK, **DENOISER)
    assert (verdict.status, "pieces" in verdict.reason) == ("correct", True)


def test_a_final_denoising_is_not_taken_for_a_defect():
    def run(model, x, sigmas, rng):
        return model(k_euler(False)(model, x, sigmas, rng), sigmas[-1])

    assert fp.verify(run, gaussian_edm(), cutoff=0.002, **QUICK, **DENOISER).status == "correct"


def test_a_sampler_that_needs_even_steps_gets_them():
    def run(model, x, times, rng):
        for t in times[:-1]:
            x = x + (times[0] - times[1]) * (0.05 + 9.95 * t) * (x + model(x, t))
        return x

    verdict = fp.verify(run, gaussian_vp(), **QUICK)
    assert (verdict.status, verdict.attrs["schedule"]) == ("correct", "uniform")


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda model, x, times, rng: 1 / 0, r"raised ZeroDivisionError.*test_verify.py, line"),
        (lambda model, x, times, rng: x * np.nan, "NaN"),
        (lambda model, x, times, rng: x.T, r"shape \(1, 2000\)"),
        (lambda model, x, times, rng: None, "returned None"),
    ],
)
def test_a_sampler_that_fails_gets_a_plain_account(run, words):
    verdict = fp.verify(run, gaussian_vp(), seed=0)
    assert verdict.status == "wrong"
    assert re.search(words, verdict.reason)
    assert fp.plot(verdict).axes


def test_a_verdict_repeats_saves_and_draws(tmp_path):
    run = gallery.euler(score=0.7, draw=lambda _, shape: np.random.standard_normal(shape))(fp.vp())  # noqa: NPY002
    verdict = fp.verify(run, gaussian_vp())
    again = fp.verify(run, gaussian_vp(), seed=verdict.attrs["seed"])
    xr.testing.assert_identical(verdict.data, again.data)
    verdict.data.to_netcdf(tmp_path / "verdict.nc")
    with xr.open_dataset(tmp_path / "verdict.nc") as saved:
        assert saved.attrs["reason"] == verdict.reason
        assert [ax.get_title() for ax in fp.plot(saved).axes] == ["whole runs", "small steps"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"run": lambda x, t: x}, r"run\(model, x, times, rng\)"),
        ({"truth": fp.vp()}, "fp.solve"),
        ({"cutoff": 2}, "cutoff = 2"),
        ({"schedule": "cosine"}, "schedule = 'cosine'"),
        ({"schedule": [0.1, 0.5]}, "must fall"),
        ({"resolution": 0}, "resolution = 0"),
        ({"time": "index"}, "fp.ddpm"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.verify(**{"run": k_euler(False), "truth": gaussian_vp()} | options)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.sampled_from([0, 0.5, 1]), *[st.floats(0.5, 1.5)] * 3)
def test_diagnose_recovers_planted_factors(churn, drift, score, divergence):
    truth = gallery.solved(WELL)
    run = gallery.euler(churn=churn, drift=drift, score=score, divergence=divergence)(truth.sde)
    found = fp.diagnose(run, truth, seed=0)
    measured = found.churn, found.drift, found.score, found.divergence
    assert measured == pytest.approx((churn, drift, score, divergence), abs=0.005)


def test_diagnose_tells_drift_from_score_where_they_point_the_same_way():
    truth = fp.solve(fp.vp(), fp.Gaussian(0, std=1), 1)
    found = fp.diagnose(gallery.quiet_end(drift=1.02, score=0.97)(truth.sde), truth, seed=0)
    assert (found.churn, found.drift, found.score) == pytest.approx((1, 1.02, 0.97), abs=0.005)
    assert np.isnan(found.divergence)


def test_diagnose_sets_a_corrector_apart_and_refuses_what_does_not_replay():
    found = fp.diagnose(gallery.corrected(lambda h: 1e-4)(fp.vp()), gaussian_vp(), seed=0)
    assert (found.eta / 1e-4, found.score) == pytest.approx((1, 1), abs=0.03)
    with pytest.raises(fp.InputError, match="does not replay"):
        fp.diagnose(gallery.RIGHT["own generator"](fp.vp()), gaussian_vp(), seed=0)


def test_the_assertions_pass_and_print_the_finding():
    truth, check = gaussian_edm(), fp.testing.assert_sampler_correct
    assert check(k_euler(False), truth, resolution=0.03, **DENOISER).resolution <= 0.03
    with pytest.raises(AssertionError, match=r"wrong: .*score.*seed=0"):
        check(gallery.euler(churn=0, score=1.02)(truth.sde), truth)
    x = np.random.default_rng(0).normal(0, 2**0.5, 20_000)
    fp.testing.assert_samples_match(x, truth, 1.0)
    fp.testing.assert_samples_match(1.05 * x, truth, 1.0, tolerance=0.03)
    with pytest.raises(AssertionError, match="noise floor"):
        fp.testing.assert_samples_match(1.05 * x, truth, 1.0)


def test_no_framework_is_imported_until_it_is_used():
    code = "import sys, fplab.testing; assert not {'torch', 'jax', 'pytest'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
