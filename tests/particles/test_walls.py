import cases
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fplab as fp
from fplab.particles import bridges, edges, reflection
from fplab.particles.moves import Move

HALF_LINE = fp.Interval(0, np.inf)


def p_value(x, cdf):
    return stats.kstest(np.ravel(x), cdf).pvalue


def test_crossings_between_steps_are_seen(miss, monkeypatch):
    def exit_times():
        sde = fp.SDE(1, 1, domain=fp.Interval(-1, 1, "absorbing"))
        return fp.simulate(sde, fp.Point(0), 12, 2400, 40_000, seed=0).exit_time

    assert miss(exit_times(), np.tanh(1)) < 4
    monkeypatch.setattr(bridges, "touching", lambda _, after, *__: [np.flatnonzero(after < 0)])
    assert miss(exit_times(), np.tanh(1)) > 10


def test_exit_times_are_exact_within_a_step():
    sde = fp.SDE(-2, 1, domain=fp.Interval(0, np.inf, "absorbing"))
    times = fp.simulate(sde, fp.Point(1), 12, 3, 20_000, seed=0).exit_time
    assert p_value(times, stats.invgauss(0.5).cdf) > 1e-3
    assert p_value(times, stats.invgauss(0.53).cdf) < 1e-6


def test_absorbed_particles_are_nan_from_their_exit_on(miss, tmp_path):
    sde = fp.SDE(1, 1, domain=fp.Interval(0, 1, "absorbing"))
    path = fp.simulate(sde, fp.Point(0.3), 4, 400, 40_000, seed=0, keep=[0.055, 0.2, 4])
    assert (path.isnull() == (path.exit_time <= path.time)).all()
    assert miss(path.exit_wall == "x_upper", 0.5218073) < 4 < miss(path.exit_wall == "x_upper", 0.5)
    path.to_netcdf(tmp_path / "x.nc", engine="h5netcdf")
    assert xr.load_dataarray(tmp_path / "x.nc", engine="h5netcdf").identical(path)


def test_survival_in_a_square(miss):
    sde = fp.SDE([0, 0], "sqrt(2)", domain=[fp.Interval(-1, 1, "absorbing")] * 2)
    x = fp.simulate(sde, fp.Point([0, 0]), 0.424011387033688, 20, 50_000, seed=0)
    alive = x.exit_wall == ""
    assert (alive == x.notnull()).all()
    assert miss(alive, 0.2) < 4 < miss(alive, 0.22)
    assert miss(x.exit_wall == "y_lower", 0.2) < 4


def test_reflection_is_exact_under_a_constant_drift(miss, monkeypatch):
    def run():
        sde = fp.SDE(1, 1, domain=fp.Interval(0, 1))
        return fp.simulate(sde, fp.Uniform(0, 1), 1.5, 50, 100_000, seed=0)

    assert miss(run(), 0.6565176427) < 4
    monkeypatch.setattr(reflection, "push_back", lambda *_: None)
    assert miss(run(), 0.6565176427) > 6


@pytest.mark.parametrize("steps", [2, 300])
def test_correlated_noise_keeps_a_square_uniform_corners_included(steps, monkeypatch):
    def uniform():
        sde = fp.SDE([0, 0], [[1, 0], [0.8, 0.6]], domain=[fp.Interval(0, 1)] * 2)
        x = fp.simulate(sde, fp.Uniform([0, 0], [1, 1]), 0.5, steps, 20_000, seed=0).values
        return stats.chisquare(np.histogram2d(*x.T, 10, [[0, 1]] * 2)[0].ravel()).pvalue

    assert uniform() > 1e-3
    true = Move.covariance
    monkeypatch.setattr(Move, "covariance", lambda move, i, j: true(move, i, j) * (i == j))
    assert uniform() < 1e-6


def test_a_periodic_axis_wraps_starts_and_steps(miss):
    sde = fp.SDE(1, 1, domain=fp.Interval(0, 2 * np.pi, "periodic"))
    path = fp.simulate(sde, fp.Point(7), 2, 10, 30_000, seed=0, keep=[0, 2])
    np.testing.assert_allclose(path[0], 7 - 2 * np.pi)
    assert path.min() >= 0 and path.max() < 2 * np.pi
    assert miss(np.sin(path[1]), np.sin(9) / np.e) < 4 < miss(np.sin(path[1]), np.sin(7) / np.e)


@pytest.mark.parametrize(
    ("rate", "level", "vol", "x0"), [(1, 0.4, 2, 0.1), (2, 1, 1, 0), (0.5, 0.04, 1, 0.04)]
)
def test_square_root_noise_on_either_side_of_the_feller_condition(rate, level, vol, x0):
    case = cases.square_root(rate, level, vol, x0, (1,))
    x = fp.simulate(case.sde(), case.start(), 1, 100, 20_000, seed=0)
    assert p_value(x, case.law(1).frozen.cdf) > 1e-3
    assert p_value(x, cases.SquareRoot(rate, 1.3 * level, vol, x0, 1).frozen.cdf) < 1e-6


def test_mirroring_would_miss_the_mass_at_a_singular_edge(miss, monkeypatch):
    def near_zero():
        sde = fp.SDE("0.4 - x", "2*sqrt(x)", domain=HALF_LINE)
        return fp.simulate(sde, fp.Point(0.1), 1, 100, 20_000, seed=1) < 0.01

    assert miss(near_zero(), 0.4014074408) < 4
    monkeypatch.setattr(edges, "redraw", lambda *_: [])
    assert miss(near_zero(), 0.4014074408) > 10


@pytest.mark.parametrize("dimension", [1.5, 3])
def test_a_bessel_drift_from_an_upper_wall(dimension):
    sde = fp.SDE(f"{(dimension - 1) / 2}/(x - 2)", 1, domain=fp.Interval(-np.inf, 2))
    squares = (fp.simulate(sde, fp.Point(2), 1, 30, 20_000, seed=0) - 2) ** 2
    assert p_value(squares, stats.chi2(dimension).cdf) > 1e-3
    assert p_value(squares, stats.chi2(1.1 * dimension).cdf) < 1e-6


@pytest.mark.parametrize("dimension", [0, 1, 2.5])
def test_a_singular_wall_absorbs_only_what_can_reach_it(miss, dimension):
    sde = fp.SDE(dimension, "2*sqrt(x)", domain=fp.Interval(0, np.inf, "absorbing"))
    gone = fp.simulate(sde, fp.Point(1), 1, 50, 20_000, seed=0).isnull()
    if dimension >= 2:
        assert not gone.any()
    else:  # a squared Bessel process from 1 hits zero at 1 over twice a gamma variable
        exact = stats.gamma(1 - dimension / 2).sf(0.5)
        assert miss(gone, exact) < 4 < miss(gone, exact + 0.04)


def test_heston_keeps_its_correlation_at_the_edge(miss):
    noise = [["sqrt(y)", 0], ["-1.4*sqrt(y)", "2*sqrt(0.51*y)"]]
    sde = fp.SDE([0, "0.4 - y"], noise, domain=[None, HALF_LINE])
    x, y = fp.simulate(sde, fp.Point([0, 0.4]), 1, 50, 50_000, seed=0).values.T
    assert max(miss(y, 0.4), miss(x**2, 0.4), miss(x * y, -0.56 * (1 - 1 / np.e))) < 4
    assert miss(x * y, 0) > 10


WALLS = st.sampled_from(["reflecting", "absorbing", "periodic", ("absorbing", "reflecting")])


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    WALLS, WALLS, st.floats(-1, 1), st.floats(-5, 5), st.sampled_from([0, 0.5]), st.integers(1, 9)
)
def test_neither_particles_nor_coefficients_leave_the_domain(first, second, rho, b, power, steps):
    def noise(x, t):
        assert ((x >= [0, -3]) & (x <= [1, -1])).all()
        return x[:, :1, None] ** power * np.array([[1, 0], [rho, np.sqrt(1 - rho**2)]])

    sde = fp.SDE([b, -b], noise, domain=[fp.Interval(0, 1, first), fp.Interval(-3, -1, second)])
    x = fp.simulate(sde, fp.Uniform([0, -3], [1, -1]), 0.3, steps, 200, seed=0)
    alive = np.isnan(x.exit_time.values) if "exit_time" in x.coords else slice(None)
    noise(x.values[alive], 0)
