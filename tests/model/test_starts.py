"""Starts have the density and the draws that they state, and a domain wraps or cuts them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fplab as fp
from fplab.model import confinement
from fplab.model.starts import as_start

N = 20_000


def assert_drawn_from(x, cdf):
    assert stats.kstest(x, cdf).pvalue > 1e-3 > stats.kstest(x, lambda z: cdf(z) ** 1.1).pvalue


def test_a_correlated_mixture():
    means, covs = [[0, 1], [3, 0]], [[[1, 0.6], [0.6, 2]], [[0.5, -0.3], [-0.3, 1]]]
    start = fp.Mixture([1, 3], means, covs=covs)
    x = start.sample(N, seed=0)
    first, second = map(stats.multivariate_normal, means, covs)
    assert_allclose(start.density(x), 0.25 * first.pdf(x) + 0.75 * second.pdf(x), 1e-12)
    first, second = stats.norm(1, 4.2**0.5), stats.norm(3, 0.9**0.5)
    assert_drawn_from(x.sum(axis=1), lambda z: 0.25 * first.cdf(z) + 0.75 * second.cdf(z))


def test_a_list_of_widths_is_by_component_in_a_mixture_and_by_axis_in_a_gaussian():
    covs = fp.Mixture([1e308, 1e308], [[0, 0], [1, 1]], stds=[1, 2]).covs
    assert np.array_equal(covs, [np.eye(2), 4 * np.eye(2)])
    assert np.array_equal(fp.Gaussian([0, 0], std=[1, 2]).covs, [np.diag([1, 4])])


def test_samples_are_blurred_by_the_bandwidth():
    x = fp.Samples([0, 0, 3], bandwidth=0.5).sample(N, seed=0)[:, 0]
    assert_drawn_from(x, lambda z: (2 * stats.norm.cdf(z, 0, 0.5) + stats.norm.cdf(z, 3, 0.5)) / 3)


@pytest.mark.parametrize(
    ("start", "law"),
    [
        (fp.Uniform(-1, 3), stats.uniform(-1, 4)),
        (fp.Density("7*x*(1 - x)^2", 0, 1), stats.beta(2, 3)),
        (fp.Density(lambda x: x**-0.5, 0, 1), stats.beta(0.5, 1)),
        (fp.Density("0.1 < x < 0.3", -5, 5), stats.uniform(0.1, 0.2)),
        (fp.Density("exp(-x^2/2e-6)", -10, 9), stats.norm(0, 1e-3)),
        *((law, law) for law in (stats.cauchy(), stats.gamma(0.5), stats.lognorm(2))),
        (stats.vonmises(2, loc=3), stats.vonmises(2, loc=3)),
    ],
)
def test_densities_in_1d(start, law):
    start, x = as_start(start), law.ppf([0.1, 0.5, 0.9])
    assert_allclose(start.density(x), law.pdf(x), 1e-7)
    assert_drawn_from(start.sample(N, seed=1)[:, 0], law.cdf)


@pytest.mark.parametrize(
    ("f", "along", "law"),
    [
        ("exp(-(x^2 + y^2)/2e-6)", [1, 0], stats.norm(0, 1e-3)),
        ("exp(-(x - y)^2/2e-6 - (x + y)^2/2e-2)", [1, -1], stats.norm(0, 1e-3)),
        ("x^2 + y^2 < 1", [0, 1], stats.semicircular()),
    ],
)
def test_draws_in_2d_find_peaks_ridges_and_edges(f, along, law):
    assert_drawn_from(fp.Density(f, [-1, -1], [1.1, 1]).sample(N, seed=2) @ along, law.cdf)


def test_a_start_wraps_on_a_periodic_axis():
    x = confinement.draw(fp.Uniform(0.5, 2.5), [fp.Interval(0, 1, "periodic")], N, seed=0)
    assert_drawn_from(x[:, 0], stats.uniform().cdf)


@pytest.mark.parametrize(
    "beyond",
    [
        lambda share: fp.Gaussian(stats.norm.isf(share), std=1),
        lambda share: fp.Uniform(-share, 1 - share),
        lambda share: fp.Samples(np.linspace(-share, 1 - share, 100_000)),
        lambda share: fp.Samples([stats.norm.isf(share)], bandwidth=1),
    ],
)
def test_a_thousandth_is_cut_off_at_a_wall_and_more_is_refused(beyond):
    assert confinement.draw(beyond(8e-4), [fp.Interval(0)], N, seed=0).min() >= 0
    with pytest.raises(fp.InputError, match="outside the domain"):
        confinement.check(beyond(1.3e-3), [fp.Interval(0)])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fp.Gaussian(0), "exactly one"),
        (lambda: fp.Gaussian(0, std=0), "fp.Point"),
        (lambda: fp.Gaussian(0, std=1e200), "other units"),
        (lambda: fp.Gaussian([0, 0, 0], std=1), r"\[x, y\]"),
        (lambda: fp.Gaussian([0, 0], cov=[[2, 2], [2, 2]]), "positive definite"),
        (lambda: fp.Gaussian([0, 0], cov=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: fp.Mixture([1, -1], [0, 1], stds=1), "0 or more"),
        (lambda: fp.Mixture([1], [0, 1], stds=1), "one weight for each"),
        (lambda: fp.Samples(np.ones((2, 50))), "shape"),
        (lambda: fp.Samples([0, np.nan]), "finite"),
        (lambda: fp.Uniform(1, 0), "below"),
        (lambda: fp.Density("x", -1, 1).density(0.5), "not negative"),
        (lambda: fp.Density("1/x", 0, 1).density(0.5), "cannot be integrated"),
        (lambda: fp.Density("x > 2", 0, 1).density(0.5), "zero wherever"),
        (lambda: fp.Density(lambda x, t: x, 0, 1).density(0.5), "lambda x:"),
        (lambda: as_start(0.5), "fp.Point"),
        (lambda: as_start(stats.poisson(3)), "with a pdf"),
        (lambda: as_start(stats.gamma), "all of its parameters"),
        (lambda: as_start(stats.norm([0, 1])), "one distribution"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(fp.InputError, match=words):
        make()
