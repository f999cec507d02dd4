"""Input as people give it comes to the clean result, or to a refusal that names the cause."""

import math

import cases
import numpy as np
import pytest

import fplab as fp

START, STEPS = fp.Gaussian(0, std=1), fp.EulerMaruyama(2)


@pytest.fixture(scope="module")
def truth():
    return fp.solve(fp.vp(), START, t=0.3)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("β*x − λ", 1),
        ("sigma + Gamma_1*x", 3 + 20),
        ("2*π/pi", 2),
        ("√x + √(x + 5)", 5),
        ("√x^2", 4),
        ("½*x ÷ 2", 1),
        ("[x + 1]*{x − 2}", 10),
        ("x.^2 .* 2./x", 8),
        ("sgn(x)∗ifelse(x ≠ 4, 1, 7)", 7),
    ],
)
def test_formulas_from_papers_and_other_languages(text, value):
    params = {"beta": 2, "lambda": 7, "σ": 3, "Γ_1": 5}
    assert fp.SDE(text, 1, params=params).ito_drift(4.0, 0) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("|x|", "Write abs(x)"),
        ("x > 0 ? 1 : 2", "u if c else v"),
        ("b = x", "right-hand side alone"),
        (r"\sqrt{x}", "without LaTeX"),
        ("1,5*x", "Write 1.5"),
        ("x^2 + (x", "Balance the brackets.\n    x^2 + (x\n          ^"),
        ("9^9^9^9", "9^9^9^9\n      ^"),
    ],
)
def test_formulas_that_cannot_be_read_say_what_to_write(text, words):
    with pytest.raises(fp.InputError) as refusal:
        fp.SDE(text, 1)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("drift", "words"),
    [
        (lambda x, t: x[:, 0] * x, r"an \(n,\) array met an \(n, 1\) one"),
        (lambda x, t: (x[:, 0] - x).mean(axis=1), "each point by itself"),
        (lambda x, t: np.random.default_rng().normal(x), "must not be random"),
        (lambda x, t: x * np.nan, "The drift is nan"),
        (lambda x, t: x + 0j, "real numbers only"),
        (lambda x, t: None, "real numbers only"),
        (lambda x, t: x if x > 0 else -x, "all the points at once"),
        (lambda x, t: math.sin(x), "all the points at once"),
        (lambda t, x: -x, "takes the time first"),
        (lambda x: -x, "Write lambda x, t"),
    ],
)
def test_callables_that_would_give_a_wrong_answer_are_refused(drift, words):
    with pytest.raises(fp.InputError, match=words):
        fp.solve(fp.SDE(drift, 1), START, t=1)


def test_a_broadcast_is_found_before_it_fills_the_memory(truth):
    sizes = []

    def squared(x, t=0):
        sizes.append(len(x))
        return x[:, 0] * x

    for call in (
        lambda: fp.sample(truth, STEPS, 100_000, score=squared),
        lambda: truth.expect(squared, 0.1),
        lambda: fp.solve(fp.vp(), fp.Density(squared, 0, 1), t=1),
    ):
        with pytest.raises(fp.InputError, match=r"met an \(n, 1\) one"):
            call()
    assert max(sizes) <= 4096


@pytest.mark.parametrize("name", ["vp-mixture-1d", "forced-1d"])
def test_float32_is_enough_for_the_default_tolerance_and_no_more(name):
    def single(formulas):
        return lambda x, t: cases.numpy_function(formulas)(x.astype("f4"), np.float32(t)).astype(
            "f4"
        )

    case = cases.CASES[name]
    sde = fp.SDE(single(case.drift), single(case.noise))
    found = fp.solve(sde, case.start(), case.times[-1])
    assert cases.errors(case, found.log_density, found.score)["l1"] < found.error.l1 <= 1e-6
    with pytest.raises(fp.Unresolved, match="gives float32"):
        fp.solve(sde, case.start(), case.times[-1], tol=1e-8)


def test_lists_and_single_precision_points_and_times(truth):
    listed = fp.solve(fp.SDE(lambda x, t: (-x).tolist(), "sqrt(2)"), START, t=1)
    assert listed.density([[0]], 1) == pytest.approx((2 * np.pi) ** -0.5)
    assert truth.density(np.float32([1]), np.float32(0.3)) == truth.density([1], 0.3)
    with pytest.raises(fp.InputError, match=r"t = 0\.3000001 is outside"):
        truth.density(0, 0.3000001)


def test_an_sde_that_blows_up_is_said_to():
    with pytest.raises(fp.Unresolved, match="blow up"):
        fp.solve(fp.SDE("x^3", 1), START, t=1)
    with pytest.raises(fp.Diverged, match="explodes"):
        fp.simulate(fp.SDE("x^3", 1), START, 2, 100, 100, seed=0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda truth: fp.sample(truth, STEPS, 10**11), "fp.compare_blocks"),
        (lambda truth: truth.sample(10**11, 0), "limit of 200,000,000"),
        (lambda _: fp.simulate(fp.vp(), START, 1, 10**12, 10), "limit of 10,000,000"),
        (lambda truth: fp.sample(truth, STEPS, 10**5, keep=[0.1] * 10**5), "keep fewer times"),
        (lambda truth: truth.to_xarray([0], points=10**10), "lower points="),
        (lambda _: fp.solve(fp.vp(), START, 1, grid=fp.Grid(0, 1, 10**9)), "Use fewer"),
        (lambda _: fp.solve(fp.vp(), fp.Gaussian([0, 0], cov=1 + 1e-7 * np.eye(2)), 1), "too fine"),
    ],
)
def test_what_is_past_a_limit_says_what_to_change(truth, call, words):
    with pytest.raises((fp.InputError, fp.Unresolved), match=words):
        call(truth)
