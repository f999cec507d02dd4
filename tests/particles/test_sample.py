import threading
import tracemalloc
from itertools import pairwise

import cases
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fplab as fp
from fplab.base import threads
from fplab.model.coefficients import Coefficients


def beta(t):
    return 0.1 + 19.9 * t


def law(t):
    """The mean and the variance at time t of N(2, 0.25) under VP."""
    kept = np.exp(-0.05 * t - 4.975 * t**2)
    return 2 * kept, 1 - 0.75 * kept**2


def score(x, t):
    return (law(t)[0] - x) / law(t)[1]


def recursion(times, etas, *, late_predictor=False, early_corrector=False):
    """The exact mean and variance after predictor–corrector steps, each of which is affine."""
    mean, variance = law(times[0])
    for (t, end), eta in zip(pairwise(times), etas, strict=True):
        when = end if late_predictor else t
        (m, c), bh = law(when), beta(when) * (t - end)
        gain = 1 + bh / 2 - bh / c
        mean, variance = gain * mean + bh * m / c, gain**2 * variance + bh
        m, c = law(t if early_corrector else end)
        mean, variance = mean + eta * (m - mean) / c, (1 - eta / c) ** 2 * variance + 2 * eta
    return mean, variance


@pytest.fixture
def moments_miss(miss):
    return lambda x, mean, variance: max(miss(x, mean), miss((x - mean) ** 2, variance))


UNIFORM = np.linspace(1, 1e-3, 11)


@pytest.mark.parametrize("given", [None, score])
def test_predictor_corrector_follows_its_exact_recursion(gaussian, moments_miss, given):
    x = fp.sample(gaussian, fp.PredictorCorrector(10, eta=0.05), 400_000, seed=0, score=given)
    etas = [0.05] * 10
    assert moments_miss(x, *recursion(UNIFORM, etas)) < 4
    assert moments_miss(x, *recursion(UNIFORM, etas, late_predictor=True)) > 10
    assert moments_miss(x, *recursion(UNIFORM, etas, early_corrector=True)) > 10


@pytest.mark.parametrize("as_function", [True, False])
def test_eta_belongs_to_the_new_time(gaussian, moments_miss, as_function):
    eta = lambda t: 0.02 + t  # noqa: E731
    sampler = fp.PredictorCorrector(10, eta=eta if as_function else eta(UNIFORM[1:]))
    x = fp.sample(gaussian, sampler, 200_000, seed=1)
    assert moments_miss(x, *recursion(UNIFORM, eta(UNIFORM[1:]))) < 4
    assert moments_miss(x, *recursion(UNIFORM, eta(UNIFORM[:-1]))) > 10


@pytest.mark.parametrize(
    ("schedule", "times"),
    [
        ("log", 10 ** np.linspace(0, -3, 11)),
        ("karras", (1 + np.arange(11) / 10 * (1e-3 ** (1 / 7) - 1)) ** 7),
        ([0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0], None),
    ],
)
def test_euler_maruyama_on_each_schedule(gaussian, moments_miss, schedule, times):
    x = fp.sample(gaussian, fp.EulerMaruyama(10, schedule=schedule), 200_000, seed=2)
    times = schedule if times is None else times
    assert float(x.time) == pytest.approx(times[-1])
    assert moments_miss(x, *recursion(times, [0] * 10)) < 4
    assert moments_miss(x, *recursion(UNIFORM, [0] * 10)) > 10


def test_the_corrector_settles_at_its_biased_variance(miss):
    truth = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, cov=1), t=1e-3)
    x = fp.sample(truth, fp.PredictorCorrector(40, eta=0.5), 50_000, seed=0)
    assert miss(x**2, 1 / (1 - 0.5 / 2)) < 4
    assert miss(x**2, 1) > 10


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("heun", 2), ("rk4", 4)])
def test_flow_has_its_order(gaussian, method, order):
    z = np.array([-2.0, -0.3, 1.5])
    start, exact = (mean + np.sqrt(variance) * z for mean, variance in (law(1), law(1e-3)))

    def error(steps, **options):
        x = fp.sample(gaussian, fp.ProbabilityFlow(steps, method), 3, start=start, **options)
        return np.abs(x.values[:, 0] - exact).max()

    slopes = -np.diff(np.log2([error(steps, score=score) for steps in (80, 160, 320)]))
    np.testing.assert_allclose(slopes, order, atol=0.15)
    assert error(80) == pytest.approx(error(80, score=score), abs=1e-4)
    assert error(320, score=lambda x, t: 0.9 * score(x, t)) > 0.1


@pytest.mark.parametrize("sampler", [fp.EulerMaruyama(400), fp.ProbabilityFlow(60)], ids=repr)
@pytest.mark.parametrize("callables", [False, True])
def test_state_dependent_noise_needs_the_divergence_term(sampler, callables, monkeypatch):
    # X = sinh(Z), where dZ = dW/2.
    drift, noise = "x/8", "sqrt(1 + x^2)/2"
    if callables:
        drift, noise = lambda x, t: x / 8, lambda x, t: np.sqrt(1 + x**2) / 2
    truth = fp.solve(fp.SDE(drift, noise), fp.Point(np.sinh(0.5)), t=0.5, t_min=0.1)

    def p_value():
        x = fp.sample(truth, sampler, 4000, cutoff=0.2, seed=0).values[:, 0]
        return stats.kstest(np.arcsinh(x), stats.norm(0.5, np.sqrt(0.05)).cdf).pvalue

    assert p_value() > 1e-3
    terms = Coefficients.terms
    monkeypatch.setattr(Coefficients, "terms", lambda *given: (*terms(*given)[:2], [0.0]))
    assert p_value() < 1e-6


@pytest.mark.parametrize("name", ["rotating-ou-2d", "kramers-2d", "shear-2d", "warped-2d"])
def test_any_noise_matrix_leads_back_to_the_law(solved, name):
    exact = cases.CASES[name].law(0.05).sample(200_000, np.random.default_rng(0))

    def p_value(**options):
        sampler = fp.PredictorCorrector(400, eta=1e-4, schedule="karras")
        x = fp.sample(solved(name), sampler, 8000, cutoff=0.05, seed=0, **options).values
        return min(stats.ks_2samp(x @ u, exact @ u).pvalue for u in ([1, 0], [0, 1], [1, 1]))

    assert p_value() > 1e-3
    assert p_value(score=lambda x, t: -x) < 1e-6


def test_grid_and_exact_score_give_the_same_paths(solved):
    case, sampler = cases.CASES["vp-ring-2d"], fp.PredictorCorrector(30, eta=1e-3)
    ours, theirs, other = (
        fp.sample(solved("vp-ring-2d"), sampler, 500, seed=seed, score=given).values
        for seed, given in ((0, None), (0, lambda x, t: case.law(t).score(x)), (1, None))
    )
    assert np.median(np.abs(ours - theirs)) < 1e-5
    assert np.median(np.abs(ours - other)) > 0.1


def test_ddpm_runs_on_its_own_clock(miss):
    truth = fp.solve(fp.ddpm(np.linspace(1e-4, 0.02, 1000)), fp.Gaussian(2, std=0.5), t=1)
    x = fp.sample(truth, fp.ProbabilityFlow(100), 20_000, cutoff=0, seed=0)
    assert max(miss(x, 2), miss((x - 2) ** 2, 0.25)) < 4 < miss((x - 2) ** 2, 0.27)


def test_one_seed_gives_one_result_on_any_number_of_threads(gaussian, monkeypatch):
    def run(cores, seed):
        monkeypatch.setattr(threads, "cores", lambda: cores)
        return fp.sample(gaussian, fp.PredictorCorrector(40, eta=1e-3), 70_001, seed=seed)

    assert run(1, 5).identical(run(3, 5))
    assert not (run(1, 5) == run(1, 6)).any()
    fresh = run(2, None)
    assert fresh.identical(run(2, fresh.attrs["seed"]))


def test_a_users_score_is_called_from_the_calling_thread_and_may_spoil_its_input(gaussian):
    seen = set()

    def careless(x, t):
        seen.add(threading.get_ident())
        found, x[:] = score(x, t), np.nan
        return found[:, 0]

    sampler = fp.ProbabilityFlow(5)
    ours, theirs = (
        fp.sample(gaussian, sampler, 70_000, seed=0, score=s) for s in (careless, score)
    )
    assert seen == {threading.get_ident()}
    assert ours.equals(theirs)


def test_kept_times_hold_what_they_say_and_leave_the_run_alone(gaussian, moments_miss):
    sampler, keep = fp.PredictorCorrector(10, eta=0.01), [1e-3, 0.15, 1.0, UNIFORM[8]]
    path = fp.sample(gaussian, sampler, 100_000, seed=0, keep=keep)
    assert path.dims == ("time", "particle", "axis")
    assert path.time.values.tolist() == keep
    assert path.sel(time=1e-3).equals(fp.sample(gaussian, sampler, 100_000, seed=0))
    assert moments_miss(path.sel(time=1.0), *law(1)) < 4
    assert moments_miss(path[3], *recursion(UNIFORM[:9], [0.01] * 8)) < 4
    assert moments_miss(path[1], *recursion([*UNIFORM[:9], 0.15], [0.01] * 9)) < 4
    assert moments_miss(path[1], *recursion(UNIFORM[:10], [0.01] * 9)) > 10


def test_a_start_replaces_the_true_law_and_strays_are_counted(gaussian):
    sampler = fp.ProbabilityFlow(200)
    x = fp.sample(gaussian, sampler, 10, start=fp.Point(30))
    exact = law(1e-3)[0] + (30 - law(1)[0]) * np.sqrt(law(1e-3)[1] / law(1)[1])
    np.testing.assert_allclose(x, exact, rtol=1e-2)
    assert x.attrs["strayed"] == 1
    assert fp.sample(gaussian, sampler, 2, start=[30, 0]).attrs["strayed"] == 0.5


def test_results_survive_netcdf(tmp_path):
    truth, shares = fp.solve(fp.cld(), fp.Gaussian([1, 0], std=0.5), t=0.1), []
    sampler = fp.PredictorCorrector(50, eta=lambda t: 1e-3)
    x = fp.sample(truth, sampler, 5, seed=2**70, progress=lambda _, share: shares.append(share))
    x.to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    assert xr.load_dataarray(tmp_path / "x.nc", engine="h5netcdf").identical(x)
    assert x.axis.values.tolist() == ["x", "v"]
    assert x.attrs["sampler"] == repr(sampler)
    assert shares == sorted(shares) and shares[-1] == 1


def test_memory_does_not_grow_with_the_steps(gaussian):
    def peak(steps, **options):
        tracemalloc.start()
        fp.sample(gaussian, fp.EulerMaruyama(steps), 10_000, seed=0, **options)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(1000) < 1.5 * peak(100) < peak(100, keep=np.linspace(0.01, 1, 100))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"truth": fp.vp()}, "fp.solve"),
        ({"sampler": fp.EulerMaruyama}, "must be fp.PredictorCorrector"),
        ({"n": 0}, "n = 0"),
        ({"cutoff": 1}, "cutoff = 1"),
        ({"cutoff": -0.1}, "cutoff = -0.1"),
        ({"cutoff": 0, "sampler": fp.EulerMaruyama(5, schedule="log")}, "never reaches"),
        ({"cutoff": 0.1, "sampler": fp.EulerMaruyama(1, schedule=[1, 0.2])}, "end at the cutoff"),
        ({"sampler": fp.EulerMaruyama(1, schedule=[2, 0.2])}, "must begin by t1"),
        ({"sampler": fp.PredictorCorrector(5, eta=lambda t: t - 0.5)}, r"eta\(0.001\)"),
        ({"keep": [0.5, 0]}, "keep holds 0"),
        ({"keep": []}, "one or more"),
        ({"score": 1}, "score = 1"),
        ({"score": lambda x, t: x[:3]}, "shape"),
        ({"start": np.zeros(9)}, "n = 10"),
        ({"start": fp.Point([0, 0])}, "2D"),
        ({"start": [np.nan] * 10}, "finite"),
        ({"progress": True}, "progress = True"),
    ],
)
def test_bad_input_is_refused_in_words(gaussian, options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.sample(**{"truth": gaussian, "sampler": fp.EulerMaruyama(5), "n": 10} | options)
