"""Conditional expectations and Bayes kernels, against closed forms."""

import cases
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import fplab as fp

DECAY = fp.SDE("-x", "sqrt(2)")


@pytest.fixture(scope="module")
def decaying():
    return fp.solve(DECAY, fp.Gaussian(1, std=0.5), t=2)


def transition(x, lag):
    return x * np.exp(-lag), np.sqrt(-np.expm1(-2 * lag))


@pytest.mark.parametrize("s", [0, 1.3, 1.99, 2 - 1e-7])
@pytest.mark.parametrize(
    ("f", "exact"),
    [
        ("x^2", lambda mean, std: mean**2 + std**2),
        ("x > 0.5", lambda mean, std: special.ndtr((mean - 0.5) / std)),
        (lambda x, t: t * np.exp(x[:, 0]), lambda mean, std: 2 * np.exp(mean + std**2 / 2)),
    ],
)
def test_expectations_are_those_of_the_transition_law(decaying, f, exact, s):
    x = np.r_[np.linspace(-1, 3, 41), 0.5 + np.linspace(-1e-3, 1e-3, 9)]
    found = fp.backward(decaying, f, 2)(x, s)
    assert found == pytest.approx(exact(*transition(x, 2 - s)), rel=1e-5, abs=1e-5)


def test_each_point_may_have_its_own_time(decaying):
    s = np.array([0, 0.9, 1.49, 1.5])
    u = fp.backward(decaying, "x", 1.5)
    assert u(np.ones(4), s) == pytest.approx(np.exp(s - 1.5), abs=1e-6)
    assert np.isnan(u(40.0, 1.0))


def test_absorbed_paths_count_as_zero_from_the_singular_start_on():
    sde = fp.SDE(0, 1, domain=fp.Interval(0, 1, walls="absorbing"))
    u, k = fp.backward(fp.solve(sde, fp.Point(0.3), t=0.4), 1, 0.4), np.arange(1, 200, 2) * np.pi
    for x, s in (0.3, 0), (0.02, 0.1), (0.9, 0.39):
        assert u(x, s) == pytest.approx(
            4 / k * np.sin(k * x) @ np.exp(-k * k * (0.4 - s) / 2), 1e-5
        )


@pytest.mark.parametrize(
    ("sde", "start", "f", "exact"),
    [
        (
            fp.SDE("0.4 - x", "2*sqrt(x)", domain=fp.Interval(0, np.inf)),
            fp.Point(0.1),
            "x",
            lambda x, lag: 0.4 + (x - 0.4) * np.exp(-lag),
        ),
        (
            fp.SDE(2, 1, domain=fp.Interval(0, 2 * np.pi, walls="periodic")),
            fp.Gaussian(0.2, std=0.1),
            "cos(x)",
            lambda x, lag: np.cos(x + 2 * lag) * np.exp(-lag / 2),
        ),
        (
            fp.SDE(0, "1 + t", domain=fp.Interval(0, 4)),
            fp.Uniform(0, 4),
            "cos(pi*x/4)",
            lambda x, lag: np.cos(np.pi * x / 4) * np.exp(-(np.pi**2) / 96 * (8 - (2 - lag) ** 3)),
        ),
        (
            fp.SDE(60, 0.1),
            fp.Gaussian(0, std=0.1),
            "sin(x)",
            lambda x, lag: np.sin(x + 60 * lag) * np.exp(-0.005 * lag),
        ),
        (fp.ddpm([0.3, 0.2]), fp.Gaussian(1, std=0.5), "x", lambda x, lag: x * 0.8**0.5),
    ],
    ids=["singular wall", "ring", "reflecting", "travelling", "chain"],
)
def test_every_kind_of_domain_and_clock(sde, start, f, exact):
    truth = fp.solve(sde, start, t=1)
    x = truth.sample(50, 0.5, seed=0)[:, 0]
    assert fp.backward(truth, f, 1)(x, 0.5) == pytest.approx(exact(x, 0.5), abs=1e-5)


def test_a_stationary_solution_serves_any_lag():
    u = fp.backward(fp.stationary(DECAY), "x", 0)
    assert u([1.0, 1.0], [-0.01, -5]) == pytest.approx(np.exp([-0.01, -5]), abs=1e-6)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.floats(-1, 4), st.floats(-4, 4), st.floats(-5, 0), st.floats(-4, 4), st.integers(-6, 6))
def test_the_kernel_of_a_linear_sde_is_bayes_rule(rate, push, log_lag, z, power):
    unit, lag = 10.0**power, np.exp(log_lag)
    start = cases.normals([1, 2], [-unit, unit], [0.1 * unit, 0.3 * unit])
    case = cases.affine([f"{push * unit} - {rate}*x"], [[f"{unit}"]], start, (1.0,))
    after = case.law(1.0)
    y = after.means[1, 0] + z * after.covs[1, 0, 0] ** 0.5
    kernel = fp.reverse_kernel(case.solve(), y, 1.0, 1 - lag)
    assert cases.kernel_error(case, kernel) < 1e-5
    assert cases.kernel_error(case, kernel, prior=after) > 1e-4
    assert kernel.mass == pytest.approx(1, abs=1e-5)


def test_the_kernel_needs_noise_along_one_axis_only():
    start = cases.normals([1], [[0.5, 0]], 0.6)
    case = cases.affine(["y", "0"], [["0"], ["1"]], start, (0.6,))
    kernel = fp.reverse_kernel(case.solve(), [0.7, 0.4], 0.6, 0.1)
    assert cases.kernel_error(case, kernel) < 1e-5


def test_what_has_no_answer_is_refused(decaying):
    with pytest.raises(fp.InputError, match=r"s = 1 must come before t = 0\.5"):
        fp.reverse_kernel(decaying, 0, 0.5, 1)
    with pytest.raises(fp.InputError, match="y = 30 is not where"):
        fp.reverse_kernel(decaying, 30, 1, 0.5)
    with pytest.raises(fp.InputError, match="2 points"):
        fp.reverse_kernel(decaying, [0, 1], 1, 0.5)
    with pytest.raises(fp.InputError, match=r"s = 1\.5 must not come after t = 1"):
        fp.backward(decaying, "x", 1)(0, 1.5)
    with pytest.raises(fp.InputError, match="f is nan"):
        fp.backward(decaying, "log(x)", 1)
    with pytest.raises(fp.Unresolved, match="far tail"):
        fp.backward(decaying, "exp(8*x)", 2)
    with pytest.raises(fp.Unresolved, match="no noise"):
        fp.reverse_kernel(fp.solve(fp.SDE("-x", 0), fp.Gaussian(0, std=1), t=1), 0, 1, 0)
