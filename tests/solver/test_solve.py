"""The promise of `tol` on exact cases, and what happens when it cannot be kept."""

from functools import cache

import cases
import numpy as np
import pytest
from answers import assert_within_tol, free, l1, line
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp


@cache
def solved(name, callables=False, tol=1e-6):
    return cases.CASES[name].solve(callables, tol=tol)


def assert_accurate(case, truth, times=None):
    found = cases.errors(
        case, truth.log_density, truth.score, times, depth=max(1e-4 * truth.tol, 1e-10)
    )
    assert found["l1"] <= min(truth.tol, 2 * truth.error.l1), found
    assert found["score"] <= 10 * max(truth.tol, 1e-8), found
    assert found["tail"] <= 2e-2, found
    assert truth.error.l1 <= truth.tol


@pytest.mark.parametrize("callables", [False, True])
@pytest.mark.parametrize("name", cases.CASES)
def test_exact_cases(name, callables):
    case, truth = cases.CASES[name], solved(name, callables)
    between = truth.t_min + (truth.t1 - truth.t_min) * np.array([0, 0.0137, 0.61])
    assert_accurate(case, truth, (*case.times, *between))
    solved.cache_clear()


@pytest.mark.parametrize("tol", [1e-3, 1e-9])
@pytest.mark.parametrize(
    "name", ["vp-mixture-1d", "benes-1d", "cir-1d", "forced-1d", "rotating-ou-2d", "rippled-2d"]
)
def test_other_tolerances(name, tol):
    assert_accurate(cases.CASES[name], cases.CASES[name].solve(tol=tol))


def test_the_measure_sees_a_slightly_wrong_drift():
    case = cases.CASES["ou-mixture-1d"]
    wrong = fp.solve(fp.SDE("-1.0001*x", "sqrt(2)"), case.start(), 2)
    assert cases.errors(case, wrong.log_density, wrong.score)["l1"] > 1e-5


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    unit=st.floats(-6, 6), tick=st.floats(-6, 6), rate=st.floats(-1, 4), push=st.floats(-5, 5),
    sigma=st.floats(0.05, 3), width=st.floats(0.01, 2), gap=st.floats(0, 10),
    offset=st.floats(-100, 100),
)  # fmt: skip
def test_affine_problems_in_any_units(unit, tick, rate, push, sigma, width, gap, offset):
    unit, tick = 10**unit, 10**tick
    drift = f"({push * unit} - {rate}*(x - {offset * unit}))/{tick}"
    start = cases.normals(
        [1, 0.1], unit * np.array([offset, offset + gap]), [unit * width, unit * 0.3]
    )
    case = cases.affine([drift], [[f"{sigma * unit / tick**0.5}"]], start, (0.03 * tick, tick))
    assert_accurate(case, case.solve())


def linear_marginal(kept, added, data=cases.NARROW):
    def law(t):
        return cases.Normals(
            data.weights, kept(t) * data.means, kept(t) ** 2 * data.covs + added(t)
        )

    return law


def beta_integral(t):
    return 0.1 * t + 9.95 * t**2


BETAS = np.linspace(1e-4, 0.02, 1000)
ALPHAS = np.r_[1, np.cumprod(1 - BETAS)]
CATALOGUE = {
    "vp": (
        fp.vp(),
        1,
        lambda t: np.exp(-beta_integral(t) / 2),
        lambda t: 1 - np.exp(-beta_integral(t)),
    ),
    "sub_vp": (
        fp.sub_vp(),
        1,
        lambda t: np.exp(-beta_integral(t) / 2),
        lambda t: (1 - np.exp(-beta_integral(t))) ** 2,
    ),
    "ve": (fp.ve(), 1, lambda t: 1, lambda t: 1e-4 * (5000 ** (2 * t) - 1)),
    "edm": (fp.edm(), 80, lambda t: 1, lambda t: t**2),
    "flow": (fp.rectified_flow(), 0.999, lambda t: 1 - t, lambda t: t**2),
    "ddpm": (
        fp.ddpm(BETAS),
        1,
        lambda t: ALPHAS[round(1000 * t)] ** 0.5,
        lambda t: 1 - ALPHAS[round(1000 * t)],
    ),
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_catalogue_has_its_marginals(name):
    sde, end, kept, added = CATALOGUE[name]
    case = cases.Case([], [], (0.002, 0.05, 0.5, end), linear_marginal(kept, added))
    assert_accurate(case, fp.solve(sde, cases.NARROW.start(), end))


def test_critically_damped_langevin_reaches_its_prior():
    truth = fp.solve(fp.cld(), fp.Gaussian([1, 0], std=[0.3, 0.2]), 3)
    x = np.random.default_rng(0).normal(size=(50, 2)) * [1, 0.5]
    assert truth.density(x, 3) == pytest.approx(fp.cld().prior(3, 2).density(x), rel=1e-5)


@pytest.mark.parametrize("callables", [False, True])
def test_stratonovich_is_converted(callables):
    """dX = √(1 + X²) ∘ dW is X = sinh(W)."""
    given = (
        (lambda x, t: 0 * x, lambda x, t: np.sqrt(1 + x**2)) if callables else (0, "sqrt(1 + x^2)")
    )
    truth = fp.solve(fp.SDE(*given, calculus="stratonovich"), fp.Point(0), 0.5)

    def exact(x, t):
        return free(np.arcsinh(x), t, 0, 0, 1) / np.sqrt(1 + x**2)

    assert_within_tol(truth, (0.01, 0.5), exact, line(-90, 90, panels=4000))
    assert (
        l1(fp.solve(fp.SDE(*given), fp.Point(0), 0.5), 0.5, lambda x: exact(x, 0.5), line(-90, 90))
        > 0.1
    )


@pytest.mark.parametrize(
    ("drift", "moved"),
    [
        ("3 if t > 0.377 else 0", 3 * 0.623),
        ("400*exp(-((t - 0.61)/5e-4)^2)", 0.2 * np.sqrt(np.pi)),
        ("abs(t - 0.3)", 0.29),
        ("sqrt(t)", 2 / 3),
        (lambda x, t: 0 * x + [1, -2, 4, 0][min(int(4 * t), 3)], 0.75),
    ],
)
def test_jumps_and_pulses_in_time(drift, moved):
    truth = fp.solve(fp.SDE(drift, 1), fp.Gaussian(0, std=1), 1)
    assert_within_tol(truth, [1], lambda x, _: free(x, 2, moved, 0, 1), line(-12, 14))


def test_a_later_first_time():
    truth = fp.solve(fp.SDE("t", 1), fp.Point(0), (5, 6))
    assert truth.t_min == pytest.approx(5.001)
    assert_within_tol(truth, [6], lambda x, _: free(x, 1, 5.5, 0, 1), line(-3, 14))


def test_faint_noise_on_a_long_drift():
    truth = fp.solve(fp.SDE("10 + sin(t)", 1e-3), fp.Gaussian(0, std=1e-3), 9)
    mean = 91 - np.cos(9)
    assert_within_tol(
        truth, [9], lambda x, _: free(x, 10, mean, 0, 1e-3), line(mean - 0.03, mean + 0.03)
    )
    assert len(truth.record.history.slabs) < 1000


def test_no_noise_at_all():
    truth = fp.solve(fp.SDE("-x", 0), fp.Gaussian(1, std=0.2), 3)
    assert_within_tol(
        truth, [3], lambda x, t: free(x, 1, np.exp(-t), 0, 0.2 * np.exp(-t)), line(-0.1, 0.2)
    )


def gibbs(x, eps):
    nodes, weights = line(-4, 4)
    return np.exp((x**2 / 2 - x**4 / 4) / eps) / (
        np.exp((nodes**2 / 2 - nodes**4 / 4) / eps) @ weights
    )


@pytest.mark.parametrize(("eps", "end"), [(0.05, 1e4), (0.1, 1e8), (0.03, 3e5)])
def test_long_runs_settle_at_a_cost_that_grows_slowly(eps, end):
    truth = fp.solve(fp.SDE("x - x^3", np.sqrt(2 * eps)), fp.Gaussian(1, std=0.1), end)
    assert_within_tol(truth, [end], lambda x, _: gibbs(x, eps), line(-3, 3))
    assert len(truth.record.history.slabs) < 40
    assert truth.mass(end) == pytest.approx(1, abs=1e-9)


def test_a_metastable_well_empties_at_its_rate():
    truth = fp.solve(fp.SDE("x - x^3", np.sqrt(0.1)), fp.Gaussian(1, std=0.1), 1000)
    early, late = truth.expect("x", [100, 1000])
    assert np.log(early / late) / 900 == pytest.approx(0.00277614064, rel=1e-5)


@pytest.mark.parametrize("rate", [1e3, 1e6])
def test_stiff_with_coefficients_that_change(rate):
    truth = fp.solve(fp.SDE(f"-{rate}*(x - sin(t))", np.sqrt(2 * rate)), fp.Gaussian(0, std=1), 6)

    def exact(x, t):
        return free(
            x, 1, rate * (rate * np.sin(t) - np.cos(t) + np.exp(-rate * t)) / (1 + rate**2), 0, 1
        )

    assert_within_tol(truth, (0.5, 6), exact, line(-9, 9))


def test_stiff_in_the_plane():
    case = cases.affine(
        ["-x + y", "-3000*y"],
        [["1", "0"], ["0", "60"]],
        cases.normals([1], [[1, 0]], 0.5),
        (0.001, 2.0),
    )
    assert_accurate(case, case.solve())


@pytest.mark.parametrize("order", [2, 4, 8])
def test_the_observed_order_on_fixed_grids(order):
    case = cases.isotropic(1, "1", cases.normals([1], [0.5], 0.6), (0.5,))
    errors = []
    for points in (60, 120):
        truth = case.solve(grid=fp.Grid(-7, 7, points), order=order, tol=1e-10)
        errors.append(
            l1(truth, 0.5, lambda x: np.exp(case.law(0.5).log_density(x[:, None])), line(-7, 7))
        )
        assert errors[-1] <= 2 * truth.error.l1
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.35)


def test_a_fixed_grid_owns_up_to_a_box_that_is_too_small():
    assert (
        fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=0.5), 1, grid=fp.Grid(-2, 2, 100)).error.l1 > 0.05
    )


@pytest.mark.parametrize(
    ("sde", "start", "words"),
    [
        (fp.SDE("x^3", 1), fp.Gaussian(0, std=1), "blow|limit|error"),
        (fp.SDE("-1/(0.4777 - t)*x", "1/(0.4777 - t)"), fp.Gaussian(0, std=1), "t = 0.[45]"),
        (fp.SDE("-sign(x)", 0), fp.Gaussian(0, std=1), "point|limit|blow"),
        (fp.SDE([0, 0], 1e-5), fp.Gaussian([0, 0], cov=[[1, 0.999999], [0.999999, 1]]), "limit"),
    ],
)
def test_what_cannot_be_solved_is_refused(sde, start, words):
    with pytest.raises(fp.Unresolved, match=words):
        fp.solve(sde, start, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"t": -1}, "end after"),
        ({"t": (0, 1, 2)}, "pair"),
        ({"tol": 0}, "tol = 0"),
        ({"order": 3}, "even"),
        ({"t_min": 2}, "t_min = 2"),
        ({"start": [0, 1]}, "not a law"),
        ({"start": fp.Point([0, 0])}, "1D, but"),
        ({"sde": fp.SDE("sqrt(x)", 1)}, "drift is nan at x = -"),
        ({"sde": fp.SDE(lambda x, t: x - x[:, 0], 1)}, r"\(n,\) array met"),
        ({"grid": (0, 1, 10)}, "fp.Grid"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(fp.InputError, match=words):
        fp.solve(**{"sde": fp.SDE("-x", 1), "start": fp.Gaussian(0, std=1), "t": 1} | options)


def test_ripples_that_a_narrow_mode_sheds_do_not_pass_for_the_score():
    start = cases.normals([1, 1.86e-5], [2.06, 10.9], [1.71, 0.257])
    case = cases.affine(["-2.439*exp(-0.159*t)*x - 0.518"], [["0.044"]], start, (0.05, 0.1428))
    truth = case.solve()
    assert cases.errors(case, truth.log_density, truth.score, n=40_000)["tail"] < 2e-2
