import cases
import numpy as np
import pytest
from scipy import stats

import fplab as fp
from fplab.particles import edges
from fplab.particles.moves import Move

SAMPLERS = [
    fp.EulerMaruyama(200, schedule="log"),
    fp.PredictorCorrector(200, eta=1e-4, schedule="log"),
    fp.ProbabilityFlow(60, schedule="log"),
]
X, K = np.linspace(0, 1, 4001), np.pi * np.arange(1, 60)[:, None]


def p_value(x, density):
    """Against a density on X, which need not be normalised."""
    below = np.r_[0, np.cumsum(density[1:] + density[:-1])]
    return stats.kstest(np.ravel(x), lambda z: np.interp(z, X, below / below[-1])).pvalue


def heat(wave, x0, t):
    """The series of a Brownian motion's transition density from x0, without its constant."""
    return 2 * (wave(K * x0) * wave(K * X) * np.exp(-(K**2) * t / 2)).sum(axis=0)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_reflecting_walls(sampler):
    truth = fp.solve(fp.SDE(0, 1, domain=fp.Interval(0, 1)), fp.Point(0.15), t=0.5)
    x = fp.sample(truth, sampler, 10_000, cutoff=0.03, seed=0)
    assert p_value(x, 1 + heat(np.cos, 0.15, 0.03)) > 1e-3
    assert p_value(x, stats.norm(0.15, 0.03**0.5).pdf(X)) < 1e-6


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_a_periodic_axis_with_a_current(sampler):
    truth = fp.solve(fp.SDE(2, 0.5, domain=fp.Interval(0, 1, "periodic")), fp.Point(0.9), t=0.6)
    x = fp.sample(truth, sampler, 10_000, cutoff=0.05, seed=0)
    assert x.min() >= 0 and x.max() < 1
    right, wrong = (stats.norm(m, 0.0125**0.5).pdf(X + np.c_[-1:2]).sum(0) for m in (0, 0.02))
    assert p_value(x, right) > 1e-3
    assert p_value(x, wrong) < 1e-6


def test_a_mode_on_the_seam_limits_eta():
    truth = fp.solve(fp.SDE(0, 0.1, domain=fp.Interval(0, 1, "periodic")), fp.Point(0), t=1)
    fp.sample(truth, fp.PredictorCorrector(10, eta=1.9e-3), 10, cutoff=0.1, seed=0)
    with pytest.raises(fp.Diverged, match=r"variance 0\.001,"):
        fp.sample(truth, fp.PredictorCorrector(10, eta=2.1e-3), 10, cutoff=0.1, seed=0)


def test_with_absorption_the_survivors_are_reversed():
    truth = fp.solve(fp.SDE(0, 1, domain=fp.Interval(0, 1, "absorbing")), fp.Point(0.2), t=0.5)
    x = fp.sample(truth, fp.EulerMaruyama(300), 20_000, cutoff=0.05, seed=0)
    alive = heat(np.sin, 0.2, 0.05)
    survival = (2 * (1 - np.cos(K)) / K * np.sin(K * X) * np.exp(-(K**2) * 0.45 / 2)).sum(axis=0)
    assert x.min() > 0 and x.max() < 1
    assert p_value(x, alive * survival) > 1e-3
    assert p_value(x, alive) < 1e-6
    assert x.attrs["survival_until"] == 0.5
    assert x.attrs["absorbed"] == pytest.approx(1 - np.average(survival, weights=alive), rel=1e-4)
    for sampler in SAMPLERS[1:]:
        with pytest.raises(fp.InputError, match=r"Use fp\.EulerMaruyama"):
            fp.sample(truth, sampler, 10)


def test_a_wall_that_absorbs_nothing_bars_no_sampler(miss):
    truth = fp.solve(fp.SDE(0, 1, domain=fp.Interval(-7, 7, "absorbing")), fp.Point(0), t=1)
    for sampler in SAMPLERS[1:]:
        x = fp.sample(truth, sampler, 5000, cutoff=0.2, seed=0)
        assert miss(x**2, 0.2) < 4 < miss(x**2, 0.25)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize("level", [1.0, 2.5])
def test_square_root_noise_on_either_side_of_the_feller_condition(sampler, level):
    case = cases.square_root(1, level, 2, 0.2, (1.0,))
    x = fp.sample(case.solve(), sampler, 5000, cutoff=0.1, seed=1).values[:, 0]
    assert stats.kstest(x, case.law(0.1).frozen.cdf).pvalue > 1e-3
    assert stats.kstest(x, case.law(0.2).frozen.cdf).pvalue < 1e-6


def test_the_scores_pole_throws_no_particle_away(monkeypatch):
    case = cases.square_root(1, 1, 2, 0.2, (1.0,))

    def p_value():
        x = fp.sample(case.solve(), SAMPLERS[1], 10_000, cutoff=0.1, seed=1).values[:, 0]
        return stats.kstest(x, case.law(0.1).frozen.cdf).pvalue

    assert p_value() > 1e-3
    monkeypatch.setattr(edges, "redraw", lambda *_: [])
    with pytest.raises((AssertionError, fp.Diverged)):
        assert p_value() > 1e-6


def test_predictor_and_corrector_each_reflect_along_their_own_covariance(monkeypatch):
    sde = fp.SDE([0, 0], [[1, 0], [0.8, 0.6]], domain=[fp.Interval(0, 1)] * 2)
    truth = fp.solve(sde, fp.Uniform([0, 0], [1, 1]), t=0.3, tol=1e-2)

    def uniform():
        x = fp.sample(truth, fp.PredictorCorrector(30, eta=5e-3), 20_000, seed=0).values
        return stats.chisquare(np.histogram2d(*x.T, 8, [[0, 1]] * 2)[0].ravel()).pvalue

    assert uniform() > 1e-3
    true = Move.covariance
    monkeypatch.setattr(
        Move, "covariance", lambda move, i, j: true(move, i, i) * (1 if i == j else 0.8)
    )
    assert uniform() < 1e-6
