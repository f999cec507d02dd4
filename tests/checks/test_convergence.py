import cases
import closed_forms
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fplab as fp
from fplab.checks import orders


@pytest.fixture(scope="module")
def truth():
    return fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(1, std=1), t=2)


def test_orders_are_measured_and_a_corrector_stalls(truth, tmp_path):
    samplers = {
        "euler": fp.EulerMaruyama,
        "heun": fp.ProbabilityFlow(1),
        "corrected": lambda steps: fp.PredictorCorrector(steps, eta=0.3),
    }
    found = fp.convergence(truth, samplers, [12, 24, 48], cutoff=0)
    for name, order in (("euler", 1), ("heun", 2)):
        row = found.sel(sampler=name)
        assert abs(row.order - order) < row.order_error < 0.3
    assert list(found.status) == ["converging", "converging", "plateau"]
    x = np.linspace(0, 3, 3001)
    settled = np.abs(stats.norm.cdf(x) - stats.norm.cdf(x, scale=(1 - 0.3 / 2) ** -0.5)).max()
    assert found.plateau_level.sel(sampler="corrected") == pytest.approx(settled, rel=0.05)
    assert list(found.score_evaluations.sel(steps=12)) == [12, 24, 24]
    found.to_netcdf(tmp_path / "convergence.nc")
    assert xr.load_dataset(tmp_path / "convergence.nc").identical(found)
    assert [ax.get_xlabel() for ax in fp.plot(found).axes] == ["steps", "score evaluations"]


def test_an_error_that_only_stands_still_is_no_plateau():
    truth = fp.solve(fp.vp(), cases.NARROW.start(), t=1)
    score = closed_forms.score(cases.NARROW)
    found = fp.convergence(truth, fp.EulerMaruyama, [5, 10, 20], score=score)
    assert found.error[0, 2] > 0.8 * found.error[0, 1]
    assert not found.plateau.item()
    assert fp.compare(fp.law(truth, fp.EulerMaruyama(40)), truth).ks == pytest.approx(
        0.073, abs=5e-4
    )


def test_the_order_has_a_sign():
    counts, tiny = np.array([10, 20, 50]), np.full(3, 1e-9)
    errors = 1e-3 * counts**1.5
    found = orders.trend(counts, errors, tiny, np.diff(errors))
    assert (found.order, found.status) == (pytest.approx(-1.5), "diverging")
    assert orders.trend(counts, tiny, tiny, tiny[1:]).status == "below the floor"


def test_grids_converge_at_the_order_of_their_differences(truth):
    found = fp.convergence(truth, points=[64, 96, 144], order=[2, 4])
    assert found.order.values == pytest.approx([2, 4], abs=0.2)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"samplers": fp.EulerMaruyama, "steps": [10]}, "two different counts"),
        ({"samplers": [], "steps": [4, 8]}, "empty"),
        ({"samplers": "sde", "steps": [4, 8]}, "must be fp.PredictorCorrector"),
        ({"samplers": fp.EulerMaruyama(1, schedule=[1, 0]), "steps": [4, 8]}, "cannot change"),
        ({"steps": [4, 8], "points": [32, 64]}, "leave out steps"),
    ],
)
def test_bad_requests_are_refused_in_words(truth, given, words):
    with pytest.raises(fp.InputError, match=words):
        fp.convergence(truth, **given)
