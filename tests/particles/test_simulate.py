import cases
import numpy as np
import pytest
from scipy import stats

import fplab as fp
from fplab.base import threads


def test_steps_follow_their_exact_recursion(miss):
    x = fp.simulate(fp.SDE("-t*x", "t"), fp.Gaussian(3, std=0.5), (1, 2), 5, 100_000, seed=0)

    def worst(times):
        mean, variance = 3, 0.25
        for t in times:
            mean, variance = (1 - t / 5) * mean, (1 - t / 5) ** 2 * variance + t**2 / 5
        return max(miss(x, mean), miss((x - mean) ** 2, variance))

    assert (x.dims, float(x.time)) == (("particle", "axis"), 2)
    assert worst([1, 1.2, 1.4, 1.6, 1.8]) < 4
    assert worst([1.2, 1.4, 1.6, 1.8, 2]) > 10


@pytest.mark.parametrize(
    ("calculus", "right", "wrong"),
    [("ito", 1.1051709181, 1.2523227162), ("stratonovich", 1.2523227162, 1.1051709181)],
)
def test_the_calculus_is_respected(miss, calculus, right, wrong):
    sde = fp.SDE("0.1*x", "0.5*x", calculus=calculus, domain=fp.Interval(0, np.inf))
    x = fp.simulate(sde, fp.Point(1), 1, 100, 30_000, seed=0)
    assert miss(x, right) < 4 < miss(x, wrong)


@pytest.mark.parametrize("name", ["shear-2d", "underdamped-2d", "rippled-2d"])
def test_any_noise_matrix_gives_the_exact_law(name):
    case, rng = cases.CASES[name], np.random.default_rng(0)
    start = case.law(0).sample(20_000, rng)
    x = fp.simulate(case.sde(), start, 0.5, 200, len(start), seed=0).values

    def p_value(t):
        exact = case.law(t).sample(100_000, rng)
        return min(stats.ks_2samp(x @ u, exact @ u).pvalue for u in ([1, 0], [0, 1], [1, -1]))

    assert p_value(0.5) > 1e-3
    assert p_value(0.35) < 1e-6


def test_callables_move_particles_as_formulas_do():
    case = cases.CASES["rippled-2d"]
    x, y = (fp.simulate(case.sde(c), fp.Point([1, 0]), 1, 20, 100, seed=0) for c in (False, True))
    np.testing.assert_allclose(x, y, atol=1e-12)


def test_kept_times_lie_on_one_path(miss):
    path = fp.simulate(fp.SDE(0, 1), fp.Point(0), 1, 2, 50_000, seed=0, keep=[0, 0.3, 0.4, 1])
    assert not path[0].any()
    for step, length in zip(np.diff(path, axis=0), (0.3, 0.1, 0.6), strict=True):
        assert miss(step**2, length) < 4 < miss(step**2, 0.5)


def test_one_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    domain = [fp.Interval(0, 1, ("reflecting", "absorbing")), fp.Interval(0, np.inf)]
    sde = fp.SDE([0, "1 - y"], [1, "sqrt(y)"], domain=domain)

    def run(cores, seed):
        monkeypatch.setattr(threads, "cores", lambda: cores)
        return fp.simulate(sde, fp.Uniform([0, 0], [1, 1]), 0.1, 10, 40_000, seed=seed)

    assert run(1, 0).identical(run(3, 0))
    assert not (run(1, 0).values == run(1, 1).values).any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sde": "x"}, "must be an fp.SDE"),
        ({"start": 0.5}, "fp.Point"),
        ({"start": fp.Point([0, 0])}, "1D"),
        ({"start": fp.Gaussian(0.5, std=0.2)}, "outside the domain"),
        ({"start": [0.5, 1.5]}, "x = 1.5"),
        ({"t": 0}, "must end after"),
        ({"t": (1e15, 1e15 + 1), "steps": 100}, "too short"),
        ({"t": 1e9}, "crosses the domain"),
        ({"steps": 0}, "steps = 0"),
        ({"keep": [2]}, "keep holds 2"),
        ({"seed": -1}, "seed = -1"),
    ],
)
def test_bad_input_is_refused_in_words(options, words):
    given = {"sde": fp.SDE(0, 1, domain=fp.Interval(0, 1)), "start": fp.Point(0.5), "t": 1}
    with pytest.raises(fp.InputError, match=words):
        fp.simulate(**given | {"steps": 5, "n": 2, "seed": 0} | options)
