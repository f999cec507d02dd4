from functools import cache

import cases
import closed_forms
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fplab as fp

EULER, CORRECTED, FLOW = fp.EulerMaruyama, fp.PredictorCorrector, fp.ProbabilityFlow


@cache
def gaussian(dim=1):
    data = closed_forms.GAUSSIANS[dim]
    return data, fp.solve(fp.vp(), data.start(), t=1), closed_forms.score(data)


@cache
def mixture():
    return fp.solve(fp.vp(), cases.NARROW.start(), t=1)


def p_values(truth, sampler, n=200_000, **options):
    """Of particles against their own law, and against that of one step more."""
    x = fp.sample(truth, sampler, n, seed=1, **options)
    laws = (fp.law(truth, s, **options) for s in (sampler, sampler.with_steps(sampler.steps + 1)))
    return [float(fp.compare(x, law).p_value) for law in laws]


@pytest.mark.parametrize(
    ("dim", "steps", "eta"),
    [(1, 5, 1e-6), (1, 5, 0.05), (1, 400, 1e-6), (2, 5, 1e-6), (2, 30, 0.05)],
)
def test_gaussian_data_follow_the_exact_recursion(dim, steps, eta):
    data, truth, score = gaussian(dim)
    law = fp.law(truth, CORRECTED(steps, eta=eta), score=score)
    moments, l1 = closed_forms.misses(law, closed_forms.exact_run(data, steps, eta))
    assert moments < 1e-5
    assert l1 < law.error < 1e-5
    assert closed_forms.l1(law, closed_forms.exact_run(data, steps + 1, eta)) > 2 * law.error


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(1, 30), st.floats(-9, -1.4), st.integers(1, 3), st.floats(1e-3, 0.5))
def test_the_error_covers_the_true_error_of_any_run(steps, exponent, corrections, cutoff):
    (data, truth, score), eta = gaussian(), 10**exponent
    sampler = CORRECTED(steps, eta=eta, corrections=corrections)
    law = fp.law(truth, sampler, cutoff=cutoff, score=score)
    exact = closed_forms.exact_run(data, steps, eta, corrections, cutoff)
    assert closed_forms.l1(law, exact) < law.error < 1e-5


def test_snr_sets_eta_by_the_true_density():
    data, truth, score = gaussian(2)
    law = fp.law(truth, CORRECTED(8, snr=0.3), score=score)

    def eta(cov):
        return 2 * 0.3**2 * 2 / np.trace(np.linalg.inv(cov))

    assert closed_forms.l1(law, closed_forms.exact_run(data, 8, eta)) < 1e-5


def test_a_step_that_folds_the_line_has_the_exact_singular_density():
    # One Euler step of the flow, from t = 1 to 0 under edm, is Y + s(Y): here Y² for Y ~ N(0, 2).
    truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=1)
    law = fp.law(truth, FLOW(1, "euler"), cutoff=0, score=lambda x, t: x**2 - x)
    z, exact = np.geomspace(1e-6, 20, 50), stats.chi2(1, scale=2)
    assert law.error < 1e-5
    assert law.density(z) == pytest.approx(exact.pdf(z), rel=1e-3)
    assert law.cdf(z) == pytest.approx(exact.cdf(z), abs=1e-5)
    assert law.density(-1e-3) == 0
    assert law.expect("x^2") == pytest.approx(12, rel=1e-5)


def test_a_jump_of_the_score_is_resolved_under_a_narrow_kernel():
    # Y + η · 300 sign(Y) + √(2η) ξ tears N(0, 1) in two.
    truth, eta = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), t=1), 1e-4
    law = fp.law(truth, CORRECTED(1, eta=eta, predictor=None), score=lambda x, t: 300 * np.sign(x))
    z, width = np.linspace(-6, 6, 60_001), np.sqrt(1 + 2 * eta)
    exact = sum(
        stats.norm.pdf(u, scale=width) * stats.norm.cdf(u / width / np.sqrt(2 * eta))
        for u in (z - 0.03, -z - 0.03)
    )
    assert np.trapezoid(np.abs(law.density(z) - exact), z) < law.error < 1e-5


def test_a_ripple_finer_than_the_lattice_is_not_lost():
    truth, eta = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), t=1), 1e-4
    sampler = CORRECTED(1, eta=eta, predictor=None)
    for k in range(10, 90):  # some of these fit the nodes' spacing, whatever that is
        law = fp.law(truth, sampler, score=lambda x, t, k=k: 5 * np.sin(k * x))
        # E cos(k(Y + c sin kY)) = −J₁(kc) for a Y that is wide beside 1/k.
        right = -k * 5e-4 / 2 * np.exp(-(k**2) * eta)
        assert law.expect(f"cos({k}*x)") == pytest.approx(right, abs=1e-5), k


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        (CORRECTED(6, eta=1e-4), {}),
        (FLOW(6), {}),
        (CORRECTED(8, snr=0.2, predictor="ancestral", corrections=2, denoise=True), {}),
        (EULER(4), {"start": fp.Point(3), "score": lambda x, t: np.tanh(x)}),
        (EULER(3), {"start": stats.t(3), "cutoff": 0.7, "score": lambda x, t: -0.1 * x}),
    ],
    ids=lambda given: ", ".join(given) if isinstance(given, dict) else repr(given),
)
def test_particles_cannot_tell_a_law_from_their_own(sampler, options):
    own, control = p_values(mixture(), sampler, **options)
    assert own > 1e-3
    assert control < 1e-6


BOX, HALF = fp.Interval(0, 1), fp.Interval(0, np.inf)
RING = fp.Interval(0, 2 * np.pi, walls="periodic")


@pytest.mark.parametrize(
    ("drift", "noise", "domain", "t", "sampler"),
    [
        ("1 - x", "1", BOX, 0.5, EULER(3)),
        ("-3 - x", "1 + x/3", HALF, 0.1, CORRECTED(4, eta=2e-3)),
        ("1", "1", fp.Interval(0, 1, walls="absorbing"), 0.05, EULER(7)),
        ("2*(0.5 - x)", "0.7*sqrt(x)", HALF, 0.15, EULER(5)),
        ("0.5 - sin(x)", "1", RING, 1, FLOW(4)),
        ("0.5 - sin(x)", "1 + 0.3*cos(x)", RING, 1, EULER(4)),
    ],
    ids=["two walls", "one wall", "absorbing", "fading noise", "periodic flow", "periodic"],
)
def test_laws_meet_walls_as_particles_do(drift, noise, domain, t, sampler):
    truth = fp.solve(fp.SDE(drift, noise, domain=domain), fp.Gaussian(0.4, std=0.08), t, tol=1e-5)
    own, control = p_values(truth, sampler)
    assert own > 1e-3
    assert control < 1e-6


@pytest.mark.parametrize("name", ["warped-2d", "underdamped-2d"])
def test_state_dependent_and_degenerate_noise_in_the_plane(name):
    case = cases.CASES[name]
    truth, sampler = fp.solve(case.sde(), case.start(), t=0.3), EULER(4)
    own, control = p_values(truth, sampler, n=400_000)
    assert own > 1e-3
    assert control < 1e-6


@pytest.mark.parametrize("limit", ["sde", "flow"])
def test_limits_under_the_true_score_are_the_true_density(limit):
    case = cases.CASES["sinh-warped-1d"]
    law = fp.law(fp.solve(case.sde(), case.start(), t=0.3), limit, cutoff=0.05)
    assert closed_forms.l1(law, case.law(0.05)) < law.error < 2e-5


@pytest.mark.parametrize("limit", ["sde", "flow"])
def test_limits_in_the_plane(limit):
    data, truth, score = gaussian(2)
    law = fp.law(truth, limit, cutoff=0.2, score=score, tol=1e-3)
    assert closed_forms.l1(law, closed_forms.noised(data, 0.2)) < law.error < 1e-3


def test_compare_takes_a_law_on_either_side():
    data, truth, score = gaussian()
    law, exact = fp.law(truth, EULER(10), score=score), closed_forms.exact_run(data, 10)
    x = np.linspace(-6, 10, 400_001)
    one, other = (
        stats.norm(g.means.item(), g.covs.item() ** 0.5)
        for g in (exact, closed_forms.noised(data, 1e-3))
    )
    gap = np.abs(one.cdf(x) - other.cdf(x))
    tv = np.trapezoid(np.abs(one.pdf(x) - other.pdf(x)), x) / 2
    for found in (fp.compare(law, truth), fp.compare(truth, law)):
        for name, value in (("ks", gap.max()), ("w1", np.trapezoid(gap, x)), ("tv", tv)):
            assert abs(found[name] - value) < found[f"{name}_floor"] < 1e-4
        assert np.isnan(found.p_value)
    points = one.rvs(10_000, random_state=0)
    assert fp.compare(points, law).p_value == fp.compare(law, points).p_value > 1e-3
    assert fp.compare(law, law).tv == 0


def test_what_cannot_be_known_is_refused():
    _, truth, _ = gaussian()
    with pytest.raises(fp.Unresolved, match="far tail"):
        fp.law(truth, EULER(20)).expect("exp(12*x)")
    with pytest.raises(fp.Unresolved, match="too fine"):  # every point lands on zero
        fp.law(truth, FLOW(1, "euler"), cutoff=0.5, score=lambda x, t: -1.2 * x)
    with pytest.raises(fp.InputError, match="no density"):
        fp.law(truth, FLOW(5), start=fp.Point(0))
    with pytest.raises(fp.Diverged, match="eta = 1 "):
        fp.law(truth, CORRECTED(5, eta=1))
    with pytest.raises(fp.InputError, match="Did you mean 'sde'"):
        fp.law(truth, "sdee")
    with pytest.raises(fp.InputError, match="must be 1D"):
        fp.law(truth, EULER(5), start=fp.Gaussian([0, 0], std=1))
    with pytest.raises(fp.Unresolved, match="inherits"):
        fp.law(truth, EULER(5), tol=1e-9)


@pytest.mark.parametrize("limit", ["sde", "flow"])
def test_a_score_that_jumps_in_time_does_not_fool_a_limit(limit):
    # The score is doubled down to t = 0.777. Then the variance v of the flow goes as (1 + t²)^k,
    # and that of the SDE solves v' = 4kt v / (1 + t²) − 2t.
    truth, u = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=3), 1 + 0.777**2
    law = fp.law(truth, limit, cutoff=0, score=lambda x, t: -(1 + (t > 0.777)) * x / (1 + t**2))
    at_jump = u / 3 + (10 - 10 / 3) * (u / 10) ** 4
    variance = u / 10 if limit == "flow" else 1 + (at_jump - u) / u**2
    assert closed_forms.l1(law, cases.normals([1], [0], variance**0.5)) < law.error < 1e-4
