"""The p-value is uniform for exact draws, and small for each usual fault."""

from dataclasses import replace

import cases
import numpy as np
import pytest
from scipy import stats

import fplab as fp
from fplab.checks import significance, splits

T = 1e-3
BOTH = ["vp-mixture-1d", "vp-ring-2d"]


def p_value(x, truth, t=T):
    return float(fp.compare(x, truth, t).p_value)


def uniformity(values):
    return stats.kstest(values, "uniform").pvalue


@pytest.mark.parametrize(("name", "n"), [*((name, n) for name in BOTH for n in (2, 40, 3000))])
def test_uniform_for_exact_draws(solved, name, n):
    (truth, law), rng = solved(name, T), np.random.default_rng(n)
    values = np.array([p_value(law.sample(n, rng), truth) for _ in range(120)])
    assert uniformity(values) > 1e-3
    assert uniformity(np.minimum(2 * values, 1)) < 1e-3, "a conservative p-value would show"


@pytest.mark.parametrize("n", [1, 5, 200, 10**8])
def test_scores_of_the_splits_are_independent_normals(n):
    rng, masses = np.random.default_rng(1), np.array([0.4, 0.3, 0.2, 0.05, 0.03, 0.02, 1e-6, 1e-9])
    masses /= masses.sum()

    def scores(drawn_from):
        return np.array(
            [splits.scores(c, masses, rng) for c in rng.multinomial(n, drawn_from, 1500)]
        )

    z = scores(masses)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(z.T) - np.eye(7)).max() < 4.5 / np.sqrt(len(z))
    assert stats.kstest(scores(masses[::-1]).ravel(), "norm").pvalue < 1e-6


def test_independent_tests_combine_into_a_uniform_p_value():
    rows = np.random.default_rng(2).random((3000, len(significance.SHARES)))
    assert (
        uniformity(
            [significance.combined(dict(zip(significance.SHARES, r, strict=True))) for r in rows]
        )
        > 1e-3
    )
    assert uniformity(rows.min(axis=1)) < 1e-6


@pytest.mark.parametrize("name", BOTH)
def test_modes_two_percent_too_wide_are_rejected(solved, name):
    (truth, law), rng = solved(name, T), np.random.default_rng(3)
    assert max(p_value(law.sample(100_000, rng, 1.02), truth) for _ in range(8)) < 1e-6
    assert p_value(law.sample(100_000, rng), truth) > 1e-3


def test_width_is_seen_among_modes_of_very_unequal_height():
    law, rng = cases.normals([1, 1], [-8, 0], [1, 0.003]), np.random.default_rng(4)
    truth = fp.solve(fp.SDE(0, 0.01), law.start(), 0.01)
    assert p_value(law.sample(100_000, rng, 1.02), truth, 0) < 1e-6
    assert p_value(law.sample(100_000, rng), truth, 0) > 1e-3


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("fault", ["shift", "weight", "one outlier", "three outliers"])
def test_usual_faults_are_rejected(solved, name, fault):
    (truth, law), rng, n = solved(name, T), np.random.default_rng(5), 100_000
    x = law.sample(n, rng)
    assert p_value(x, truth) > 1e-3
    if fault == "shift":
        x += 0.04 * np.sqrt(law.covs.min(where=law.covs > 1e-9, initial=1))
    elif fault == "weight":
        x[: n // 50] = replace(law, weights=np.eye(len(law.weights))[0]).sample(n // 50, rng)
    else:
        x[: 1 if fault == "one outlier" else 3] = 2.9
    assert p_value(x, truth) < 1e-4


def test_a_wrong_correlation_is_rejected(solved):
    (truth, law), rng = solved("vp-ring-2d", T), np.random.default_rng(6)
    tilted = replace(law, covs=law.covs + 0.03 * law.covs[0, 0, 0] * (1 - np.eye(2)))
    assert p_value(tilted.sample(100_000, rng), truth) < 1e-6
    assert p_value(law.sample(100_000, rng), truth) > 1e-3


def test_a_rare_narrow_mode_does_not_hide():
    law, rng = cases.normals([1, 5e-4], [0, 6], [1, 1e-3]), np.random.default_rng(7)
    truth, x = fp.solve(fp.SDE(0, 0.01), law.start(), 0.01), law.sample(200_000, rng)
    assert p_value(x, truth, 0) > 1e-3
    rare = np.abs(x - 6) < 0.01
    assert p_value(x[~rare], truth, 0) < 1e-6
    assert p_value(np.where(rare, 6 + 3 * (x - 6), x), truth, 0) < 1e-6


def test_twenty_points_can_be_enough(solved):
    (truth, law), rng = solved("vp-mixture-1d", 1.0), np.random.default_rng(8)
    x = law.sample(20, rng)
    assert p_value(x + 2, truth, 1.0) < 1e-4 < p_value(x, truth, 1.0)


def test_the_order_of_the_particles_does_not_matter(solved):
    truth, law = solved("vp-ring-2d", T)
    x = law.sample(500, np.random.default_rng(9))
    assert fp.compare(x, truth, T).identical(fp.compare(x[::-1], truth, T))
    assert p_value(x, truth) != p_value(x[1:], truth)
