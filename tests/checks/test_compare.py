"""Histograms, distances and floors against SciPy and exact laws; and what `compare` refuses."""

import cases
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fplab as fp
from fplab.checks import binomial
from fplab.checks.cells import cells_at, tally

T = 1e-3
BOTH = ["vp-mixture-1d", "vp-ring-2d"]


def cdf(law, x, axis=0):
    spreads = np.sqrt(law.covs[:, axis, axis])
    return stats.norm.cdf(np.asarray(x)[..., None], law.means[:, axis], spreads)


def test_histogram_and_density_in_1d(solved):
    (truth, law), n = solved("vp-mixture-1d", T), 50_000
    x = law.sample(n, np.random.default_rng(0))
    found = fp.compare(x, truth, T)
    edges = np.append(found.x_lower, found.x_upper[-1])
    assert np.allclose(found.histogram * np.diff(edges) * n, np.histogram(x, edges)[0])
    exact = np.diff(cdf(law, edges) @ law.weights)
    assert np.abs(found.density * np.diff(edges) - exact).sum() < 1e-6
    at_centres = np.exp(law.log_density(found.x.values[:, None]))
    assert np.abs(at_centres * np.diff(edges) - exact).sum() > 1e-4
    pearson = (np.histogram(x, edges)[0] - n * exact) / np.sqrt(n * exact * (1 - exact))
    assert np.abs(found.residual - pearson)[n * exact > 200].max() < 0.2
    assert abs(found.residual.std() - 1) < 4 / np.sqrt(2 * len(exact))


def test_histogram_and_density_in_2d(solved):
    (truth, law), n = solved("vp-ring-2d", T), 50_000
    x = law.sample(n, np.random.default_rng(1)) * [1, 0.9]
    found = fp.compare(x, truth, T)
    edges = [np.append(found[f"{a}_lower"], found[f"{a}_upper"][-1]) for a in "xy"]
    areas = np.outer(*map(np.diff, edges))
    assert np.allclose(found.histogram * areas * n, np.histogramdd(x, edges)[0])
    assert not np.allclose(found.histogram * areas * n, np.histogramdd(x[:, ::-1], edges)[0])
    across, down = (np.diff(cdf(law, edges[k], k), axis=0) for k in range(2))
    assert np.abs(found.density * areas - across * law.weights @ down.T).sum() < 1e-6


@pytest.mark.parametrize("shift", [0, 0.02, 30])
def test_ks_and_w1_agree_with_scipy(solved, shift):
    truth, law = solved("vp-mixture-1d", T)
    x = law.sample(2000, np.random.default_rng(2))[:, 0] + shift
    found, line = fp.compare(x, truth, T), np.linspace(-2, 2, 100_001)
    weights = np.exp(law.log_density(line[:, None]))
    assert float(found.ks) == pytest.approx(
        stats.kstest(x, lambda x: cdf(law, x) @ law.weights).statistic, abs=2e-4
    )
    assert float(found.w1) == pytest.approx(
        stats.wasserstein_distance(x, line, None, weights), 1e-3
    )


def test_a_shift_in_the_plane_has_its_known_w1(solved):
    truth, law = solved("vp-ring-2d", 1.0)
    found = fp.compare(
        law.sample(200_000, np.random.default_rng(3)) + np.array([0.3, 0.4]), truth, 1.0
    )
    assert abs(found.w1 - 0.5 * 2 / np.pi) < 4 * found.w1_floor < 0.02
    assert abs(found.ks - (2 * stats.norm.cdf(0.25) - 1)) < 3 * found.ks_floor < 0.01


@pytest.mark.parametrize(("name", "n"), [*((name, n) for name in BOTH for n in (3, 2000))])
def test_floors_are_the_means_of_exact_draws(solved, name, n):
    (truth, law), rng = solved(name, T), np.random.default_rng(4)
    found = [fp.compare(law.sample(n, rng), truth, T) for _ in range(80)]
    fourfold = fp.compare(law.sample(16 * n, rng), truth, T)
    for distance in ("tv", "ks", "w1"):
        values = np.array([float(one[distance]) for one in found])
        assert abs(values.mean() - found[0][f"{distance}_floor"]) < 4 * stats.sem(values) + 1e-9
        assert abs(values.mean() - fourfold[f"{distance}_floor"]) > 4 * stats.sem(values)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 300), st.floats(0, 1))
def test_mean_deviation_is_the_binomial_sum(n, share):
    k, share = np.arange(n + 1), round(share, 9)
    exact = np.abs(k / n - share) @ stats.binom.pmf(k, n, share)
    assert binomial.mean_deviation(n, np.array(share)) == pytest.approx(exact, abs=1e-12)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=2, max_size=12), st.integers(1, 11))
def test_tallies_add_and_lose_no_particle(solved, rows, cut):
    cells, x = cells_at(solved("vp-ring-2d", T)[0], T), np.array(rows)
    cut = min(cut, len(x) - 1)
    whole, added = tally(cells, x), tally(cells, x[:cut]) + tally(cells, x[cut:])
    assert np.array_equal(whole.counts, added.counts)
    assert added.counts.sum() + added.nan + added.infinite == len(x)


@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.integers(-9, 9), st.integers(-9, 9))
def test_units_do_not_matter(x_power, y_power):
    def measured(units):
        start = fp.Gaussian(5 * units, std=units)
        truth = fp.solve(fp.SDE([0, 0], units), start, 1)
        x = np.random.default_rng(5).normal([5.02, 5], np.sqrt(2), (100_000, 2))
        return fp.compare(x * units, truth, 1)

    plain, scaled = measured(np.ones(2)), measured(10.0 ** np.array([x_power, y_power]))
    assert abs(scaled.ks - plain.ks) < plain.ks_floor / 4 < abs(plain.ks - plain.ks_floor)
    assert abs(scaled.tv - plain.tv) < plain.tv_floor / 4
    assert abs(np.log10(scaled.p_value / plain.p_value)) < 1


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("value", [1e3, -1e300, np.inf, np.nan])
def test_lost_particles_count_against_the_sampler(solved, name, value):
    truth, law = solved(name, T)
    x = law.sample(10_000, np.random.default_rng(6))
    assert fp.compare(x, truth, T).ks < 0.03
    x[:1000, 0] = value
    found = fp.compare(x, truth, T)
    assert found.p_value < 1e-30
    assert found.n == 10_000 and found.outside + found.not_finite == 1000
    assert found.tv >= 0.1 and found.ks > 0.09 and found.w1 > 50


def test_nothing_but_nan(solved):
    found = fp.compare([np.nan] * 3, solved("vp-mixture-1d", T)[0], T)
    assert (found.p_value, found.w1) == (0, np.inf)
    assert [found.tv, found.ks] == pytest.approx([1, 1], abs=0.01)


def test_labelled_particles_know_their_time(solved):
    truth, law = solved("vp-ring-2d", 0.1)
    x = law.sample(1000, np.random.default_rng(7))
    kept = xr.DataArray([0 * x, x], {"time": [0.3, 0.1]}, ("time", "particle", "axis"))
    expected = fp.compare(x, truth, 0.1)
    for found in (
        fp.compare(kept[1], truth),
        fp.compare(kept[1].T, truth),
        fp.compare(kept, truth, 0.1),
    ):
        assert found.identical(expected)
    assert fp.compare(kept, truth, 0.3).p_value < 1e-10
    for t in (None, 0.2):
        with pytest.raises(fp.InputError, match="were kept at"):
            fp.compare(kept, truth, t)


@pytest.mark.parametrize(
    ("x", "t", "words"),
    [
        (np.zeros((5, 2)), None, "do not know their time"),
        (np.zeros((5, 2)), 2, "outside the solved times"),
        (np.zeros((5, 2)), [0.1, 0.2], "one number"),
        (np.zeros((2, 5)), 1, r"give \(n, 2\)"),
        (np.zeros((3, 5, 2)), 1, r"give \(n, 2\)"),
        (np.zeros((0, 2)), 1, r"give \(n, 2\)"),
        (np.zeros((5, 2), complex), 1, "real numbers"),
    ],
)
def test_refusals(solved, x, t, words):
    with pytest.raises(fp.InputError, match=words):
        fp.compare(x, solved("vp-ring-2d", T)[0], t)


def test_a_solution_too_coarse_for_the_particles_says_so():
    case = cases.CASES["ou-mixture-1d"]
    truth = case.solve(grid=fp.Grid(-8, 8, 100), order=2)
    with pytest.warns(UserWarning, match="own error"):
        fp.compare(case.law(0.5).sample(100_000, np.random.default_rng(8)), truth, 0.5)


def test_axes_are_matched_by_name_and_may_be_called_n():
    truth = fp.solve(fp.SDE([0, 0], 1, names=("n", "v")), fp.Gaussian([0, 5], std=1), 3)
    x = np.random.default_rng(9).normal([5, 0], 2, (1000, 2))
    found = fp.compare(xr.DataArray(x, {"axis": ["v", "n"]}, ("particle", "axis")), truth, 3)
    assert found.histogram.dims == ("n_", "v") and found.n == 1000
    assert fp.compare(x, truth, 3).p_value < 1e-10 < 1e-3 < found.p_value
