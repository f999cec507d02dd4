"""The fields of a solution, against closed forms."""

import pickle

import cases
import numpy as np
import pytest
from scipy import special, stats

import fplab as fp

WARPED = cases.CASES["rippled-2d"]


@pytest.fixture(scope="module")
def normal():
    """N(2 e^−t, 1) at every time."""
    return fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(2, std=1), 1)


@pytest.fixture(scope="module")
def warped():
    return WARPED.solve()


def test_results_take_the_shape_of_the_points(normal, warped):
    assert np.shape(normal.density(0.5, 1)) == np.shape(normal.score(0.5, 1)) == ()
    assert normal.density([0, 1, 2], 1).shape == normal.velocity([0, 1, 2], 1).shape == (3,)
    assert normal.density(np.zeros((3, 1)), 1).shape == (3,)
    assert normal.reverse_drift(np.zeros((3, 1)), 1).shape == (3, 1)
    assert warped.trusted(np.zeros((3, 2)), 1).shape == (3,)
    assert warped.extended_score([0, 0], 1).shape == (2,)
    assert warped.current(np.empty((0, 2)), 1).shape == (0, 2)


def test_each_point_may_have_its_own_time(normal, warped):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(40, 2)), rng.uniform(0.5, 1, 40)
    assert normal.score(x[:, 0], t) == pytest.approx(2 * np.exp(-t) - x[:, 0], abs=1e-5)
    exact = [WARPED.law(s).log_density(z[None])[0] for z, s in zip(x, t, strict=True)]
    assert warped.log_density(x, t) == pytest.approx(exact, abs=1e-3)


def test_velocity_and_reverse_drift_of_a_normal_law(normal):
    x, mean = np.linspace(-3, 4, 9), 2 * np.exp(-0.4)
    assert normal.velocity(x, 0.4) == pytest.approx(-mean, abs=1e-4)
    assert normal.reverse_drift(x, 0.4) == pytest.approx(2 * mean - x, abs=1e-4)


def test_the_current_carries_the_density_and_needs_the_divergence_term():
    case = cases.CASES["sinh-warped-1d"]
    truth, x, h = case.solve(), np.linspace(-3, 3, 25), 1e-4
    change = np.subtract(*(np.exp(case.law(0.5 + s).log_density(x[:, None])) for s in (h, -h))) / (
        2 * h
    )

    def residual(current):
        return np.abs(change + (current(x + h) - current(x - h)) / (2 * h)).max()

    def careless(z):
        return (
            truth.current(z, 0.5) + truth.density(z, 0.5) * truth.sde.noise_divergence(z, 0.5) / 2
        )

    assert residual(lambda z: truth.current(z, 0.5)) < 1e-5
    assert residual(careless) > 1e-2


def test_the_trusted_region_reaches_deep_and_no_further_than_it_holds(normal):
    z = np.linspace(-12, 12, 4001)
    x, exact = z + 2 / np.e, stats.norm.pdf(z)
    trusted = normal.trusted(x, 1)
    assert trusted[exact > 1e-10 * exact.max()].all()
    assert normal.density(x, 1)[trusted] == pytest.approx(exact[trusted], rel=1e-2, abs=0)
    assert np.isnan(normal.score(x, 1)[~trusted]).all() and (~trusted).any()
    assert (normal.density(x, 1) >= 0).all()


def test_the_extended_score_is_finite_and_leads_back(normal, warped):
    far = np.array([-1e9, -30, -8, 9, 50])
    assert normal.extended_score(far, 1) == pytest.approx(2 / np.e - far, rel=1e-2)
    x = np.random.default_rng(0).normal(size=(500, 2))
    x *= np.geomspace(30, 1e6, 500)[:, None] / np.linalg.norm(x, axis=1, keepdims=True)
    for t in (0.0, 0.3, 1.5):
        assert ((warped.extended_score(x, t) * x).sum(axis=1) < 0).all()
    near = WARPED.law(1).sample(50, np.random.default_rng(1))
    assert np.array_equal(warped.extended_score(near, 1), warped.score(near, 1))


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        ("x^2 + t", 5.0),
        ("exp(3*x)", np.exp(10.5)),
        ("x > 3.3", stats.norm.sf(1.3)),
        ("x > 7", stats.norm.sf(5)),
        ("2 < x < 2.01", stats.norm.cdf(0.01) - 0.5),
        ("abs(x - 2)^-0.25", 2**-0.125 * special.gamma(0.375) / np.sqrt(np.pi)),
        (lambda x, t: np.cos(40 * x[:, 0]) ** 2, 0.5),
    ],
)
def test_expectations(normal, f, exact):
    assert normal.expect(f, 0) == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("f", ["exp((x - 2)^2/2)", "exp(9*x)", "x > 30"])
def test_an_expectation_in_the_unresolved_tail_is_refused(normal, f):
    with pytest.raises(fp.Unresolved, match="tail"):
        normal.expect(f, 0)


def test_probabilities_of_regions_in_the_plane():
    truth = fp.solve(fp.SDE([0, 0], 1), fp.Gaussian([0, 0], std=0.6), 0.64)
    assert truth.expect("x^2 + y^2 < 2", 0.64) == pytest.approx(1 - np.exp(-1), rel=1e-5)
    assert truth.expect("x > 0 and y > x", 0.64) == pytest.approx(1 / 8, rel=1e-5)
    assert truth.expect("x*y > 0", 0.64) == pytest.approx(1 / 2, rel=1e-5)


def test_cdf(normal):
    x = np.array([-np.inf, -1, 0.7, 4, 99])
    assert normal.cdf(x, 1) == pytest.approx(stats.norm.cdf(x - 2 / np.e), abs=1e-7)


def test_draws_follow_the_density_within_cells(normal, warped):
    x = normal.sample(400_000, 1, seed=0)
    assert x.shape == (400_000, 1) and np.array_equal(x, normal.sample(400_000, 1, seed=0))
    assert stats.kstest(x[:, 0], "norm", (2 / np.e,)).pvalue > 0.01
    assert stats.kstest(x[:2000, 0], "norm", (2 / np.e,)).pvalue > 0.01
    assert stats.kstest(x[:, 0].round(1), "norm", (2 / np.e,)).pvalue < 1e-6
    law = WARPED.law(0.03)
    ours, exact = (
        law.log_density(z)
        for z in (
            warped.sample(200_000, 0.03, seed=0),
            law.sample(200_000, np.random.default_rng(1)),
        )
    )
    assert abs(ours.mean() - exact.mean()) < 4 * exact.std() * np.sqrt(2 / 200_000)


def test_the_score_error_estimate_covers_the_real_one(warped):
    assert (
        cases.errors(WARPED, warped.log_density, warped.score)["score"]
        < 2 * warped.error.score
        < 1e-4
    )


def test_the_dataset_holds_the_fields(warped):
    data = warped.to_xarray([0.5, 1.5])
    assert data.score.dims == data.velocity.dims == ("time", "x", "y", "axis")
    assert data.density.integrate(["x", "y"]).values == pytest.approx(1, abs=1e-3)


def test_a_solution_can_be_sent_to_another_process(normal):
    assert pickle.loads(pickle.dumps(normal)).density(1.0, 0.5) == normal.density(1.0, 0.5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda truth: truth.density(0, 1.5), "t = 1.5 is outside"),
        (lambda truth: truth.density(0), "Give a time"),
        (lambda truth: truth.density([0, 1, 2], [0, 1]), "2 times for 3 points"),
        (lambda truth: truth.score(np.zeros((3, 2)), 1), "problem is 1D"),
        (lambda truth: truth.expect("log(x)", 1), "f is nan"),
        (lambda truth: truth.mean_exit_time(), "No wall absorbs"),
    ],
)
def test_bad_questions_are_named(normal, call, words):
    with pytest.raises(fp.InputError, match=words):
        call(normal)
