import cases
import closed_forms
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fplab as fp


def distances(one, other):
    """W1 and total variation between normal laws, each given as (mean, variance)."""
    x = np.linspace(-12, 16, 400_001)
    a, b = (stats.norm(mean, variance**0.5) for mean, variance in (one, other))
    return np.trapezoid(np.abs([a.cdf(x) - b.cdf(x), (a.pdf(x) - b.pdf(x)) / 2]), x)


def test_every_source_matches_its_closed_form(tmp_path):
    # Under edm the variance is 1 + t². With the score times k, the flow changes its kth power.
    truth, k, cutoff, steps = fp.solve(fp.edm(), fp.Gaussian(3, std=1), t=5), 0.9, 0.3, 20
    options = {"cutoff": cutoff, "score": lambda x, t: k * (3 - x) / (1 + t**2), "start": "prior"}
    found = fp.budget(truth, fp.ProbabilityFlow(steps, "euler"), **options)
    times, target = np.linspace(5, cutoff, steps + 1), (3, 1 + cutoff**2)
    pulls, shrink = np.diff(times) * times[:-1] / (1 + times[:-1] ** 2), target[1] / 26
    true, flawed = np.prod(1 + pulls), np.prod(1 + k * pulls)
    expected = {
        "score": distances((3, 26 * shrink**k), target),
        "cutoff": distances((3, 1), target),
        "terminal": distances((3 - 3 * shrink**0.5, 25 * shrink), target),
        "discretisation": distances((3, 26 * true**2), target),
        "total": distances((3 - 3 * flawed, 25 * flawed**2), (3, 1)),
    }
    own = found.sel(source="integration")
    for source, (w1, tv) in expected.items():
        assert abs(found.w1.sel(source=source) - w1) < own.w1 < 1e-3
        assert abs(found.tv.sel(source=source) - tv) < own.tv < 1e-3
    parts = sum(value[0] for source, value in expected.items() if source != "total")
    assert found.w1_excess == pytest.approx(parts - expected["total"][0], abs=1e-3)
    assert (found.largest, found.argument) == ("terminal", "start")
    found.to_netcdf(tmp_path / "budget.nc")
    assert xr.load_dataset(tmp_path / "budget.nc").identical(found)
    assert fp.plot(found).axes[0].get_xlabel().startswith("Wasserstein")


def test_a_corrector_that_does_harm_is_named():
    data = closed_forms.GAUSSIANS[1]
    found = fp.budget(fp.solve(fp.vp(), data.start(), t=1), fp.PredictorCorrector(60, eta=0.15))
    laws = [closed_forms.exact_run(data, 60, 0.15), closed_forms.exact_run(data, 60)]
    on, off, target = (
        (g.means.item(), g.covs.item()) for g in (*laws, closed_forms.noised(data, 1e-3))
    )
    assert found.w1.sel(source="discretisation") == pytest.approx(
        distances(on, target)[0], abs=1e-5
    )
    assert found.w1_without_corrector == pytest.approx(distances(off, target)[0], abs=1e-5)
    assert (found.largest, found.argument) == ("discretisation", "eta")
    assert not found.w1.sel(source=["score", "terminal"]).any()


def test_data_without_a_density_are_far_in_total_variation_only():
    truth = fp.solve(fp.edm(), fp.Point(1), t=1, t_min=0.1)
    found = fp.budget(truth, fp.EulerMaruyama(10), cutoff=0.2).sel(source="cutoff")
    assert found.tv == 1
    assert abs(found.w1 - 0.2 * np.sqrt(2 / np.pi)) < found.w1_floor < 1e-3


def test_integration_covers_a_run_that_strays_from_the_grid():
    truth, sampler = (
        fp.solve(fp.vp(), cases.NARROW.start(), t=1),
        fp.PredictorCorrector(5, eta=1e-4),
    )
    found = fp.budget(truth, sampler)
    exact = fp.compare(fp.law(truth, sampler, score=closed_forms.score(cases.NARROW)), truth)
    miss = abs(found.w1.sel(source="discretisation") - exact.w1)
    assert 1e-3 < miss < found.w1.sel(source="integration")
