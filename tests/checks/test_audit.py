"""`audit`, on scores whose errors and laws are known in closed form or from SciPy."""

import numpy as np
import pytest
import xarray as xr
from cases import normals
from matplotlib.figure import Figure
from scipy import stats

import fplab as fp
from fplab.checks import yields
from fplab.checks.basins import basins_of
from fplab.checks.cells import cells_at
from fplab.checks.misfit import Misfit
from fplab.lab.drawing.audit import picture

#: Under `edm` from N(0, 1) until t = 2, the variance is c = 1 + t², and ends at 5. With the score
#: times g, the flow ends at the variance 5^(1 − g), and the SDE solves dV/dc = 2 g V/c − 1.
GAIN = 0.8
VARIANCES = np.array(
    [5 ** (1 - GAIN), 5 ** (1 - 2 * GAIN) + (1 - 5 ** (1 - 2 * GAIN)) / (2 * GAIN - 1)]
)
_X = np.linspace(0, 4, 4001)[:, None]
KS = (stats.norm.cdf(_X) - stats.norm.cdf(_X / VARIANCES**0.5)).max(axis=0)


def weak(x, t):
    return -GAIN * x / (1 + t**2)


@pytest.fixture(scope="module")
def normal():
    return fp.solve(fp.edm(), fp.Gaussian(0, std=1), 2)


@pytest.fixture(scope="module")
def plane():
    return fp.solve(fp.SDE([0, 0], 1, names=("gain", "v")), fp.Gaussian([0, 0], std=1), 0.2)


def swirled(x, t):
    return -x / (1 + t) + 0.3 * x[:, ::-1] * [-1, 1]


def test_a_weak_score(normal, tmp_path):
    found = fp.audit(weak, normal, cutoff=0)
    c = 1 + found["time"] ** 2
    assert np.allclose(found["error"], 0.2 / c**0.5, 1e-5) and np.allclose(found["gain"], GAIN)
    assert abs(found["local_error"] - 0.2 * abs(found["x"]) / c).max() < 1e-2
    assert found["ks"].values == pytest.approx(KS, abs=3e-4) and (found["ks_floor"] < 3e-4).all()
    exact = stats.norm.pdf(found["x"].values, scale=VARIANCES[:, None] ** 0.5)
    assert np.abs(found["law"] - exact).max() < 1e-3 and "curl" not in found
    found.to_netcdf(tmp_path / "audit.nc")
    assert xr.load_dataset(tmp_path / "audit.nc").identical(found)
    picture(found).full(Figure().subfigures())


def test_particles_stand_in_for_a_law_that_costs_too_much(normal, monkeypatch):
    monkeypatch.setattr(yields, "_EVALUATIONS", 0)
    found = fp.audit(weak, normal, cutoff=0, times=[1])
    assert "particles" in found["method"].values[0]
    assert (abs(found["ks"] - KS) < 2 * found["ks_floor"]).all() and (
        found["ks_floor"] < KS / 3
    ).all()


def test_the_score_of_other_weights_gives_those_weights():
    truth = fp.solve(fp.edm(), fp.Mixture([0.7, 0.3], [2, -2], stds=0.3), 3)

    def other(t):
        return normals([0.4, 0.6], [2, -2], np.hypot(0.3, t))

    found = fp.audit(lambda x, t: other(t).score(x), truth, times=1, start=other(3).start())
    assert found["peak"].values[:, 0] == pytest.approx([-2, 2], abs=1e-3)
    assert found["true_weight"].values == pytest.approx([0.3, 0.7], abs=1e-5)
    assert np.abs(found["weight"] - [0.6, 0.4]).max() < 3e-4


def test_a_swirl_has_curl_but_leaves_a_round_law_alone(plane):
    found = fp.audit(swirled, plane, times=[0.1])
    assert found["curl"].item() == pytest.approx(0.6, 1e-4)
    assert found["error"].item() == pytest.approx(0.3 * 2.2**0.5, 1e-3)
    assert np.nanmax(np.abs(found["local_curl"] - 0.6)) < 0.02 and (found["ks"] < 2e-3).all()
    assert found["law"].dims == ("sampler", "gain_", "v")
    picture(found).full(Figure().subfigures())


def test_a_gradient_has_no_curl(plane):
    found = Misfit(lambda x, t: -x + np.cos(x[:, :1] * x[:, 1:]) * x[:, ::-1], plane, 0.1).means()
    assert found["curl"] < 1e-3 and found["error"] > 0.5


def test_a_network_in_its_own_conventions(normal):
    def denoiser(x, sigma):
        return x / (1 + sigma**2)

    found = fp.audit(denoiser, normal, predicts="data", time="sigma", times=[0.5, 2])
    assert found["relative_error"].max() < 1e-5 and found["ks"].max() < 3e-4


def test_a_chain_is_audited_at_its_own_steps(monkeypatch):
    monkeypatch.setattr(yields.Reversal, "by", lambda self, _: self._unknown("not asked for"))
    kept = np.cumprod(1 - (betas := np.linspace(0.01, 0.3, 20)))
    truth = fp.solve(fp.ddpm(betas), fp.Gaussian(0, std=2), 1)
    found = fp.audit(lambda x, k: -x / (1 + 3 * kept[k]), truth, time="index")
    assert found["time"][0] == 0.05 and found["relative_error"].max() < 1e-4


def test_a_run_that_diverges_leaves_the_errors_and_no_law(normal):
    found = fp.audit(lambda x, t: x**3, normal, times=0)
    assert found["error"].item() == pytest.approx((15 + 2 * 3 + 1) ** 0.5, 1e-4)
    assert found["ks"].isnull().all() and found["method"].str.startswith("not found").all()
    picture(found).full(Figure().subfigures())


@pytest.mark.parametrize(
    ("start", "domain", "weights"),
    [
        (fp.Mixture([0.5, 0.5], [-1, 1], stds=1.1), None, [1]),
        (fp.Mixture([0.5, 0.5], [-1, 1], stds=0.7), None, [0.5, 0.5]),
        (fp.Mixture([0.999, 0.001], [0, 9], stds=0.5), None, [0.999, 0.001]),
        (fp.Uniform(0, 1), fp.Interval(0, 1), [1]),
        (fp.Gaussian(0, std=0.1), fp.Interval(0, 1, "periodic"), [1]),
        (fp.Gaussian([0, 0], cov=[[1, 0.9], [0.9, 1]]), None, [1]),
    ],
    ids=["overlapping", "apart", "rare", "flat", "across the seam", "ridge"],
)
def test_modes(start, domain, weights):
    cells = cells_at(fp.solve(fp.SDE([0] * start.dim, 1, domain=domain), start, 0.01), 0.01)
    assert basins_of(cells).weights(cells) == pytest.approx(weights, abs=1e-4)


def test_refusals(normal):
    for score, truth, words in [
        (normal, weak, "order"),
        (lambda x, t: x * x[:, 0], normal, "shape"),
        (lambda x, t: np.log(x), normal, "must be finite"),
        (weak, fp.stationary(fp.SDE("-x", 1)), "stationary"),
    ]:
        with pytest.raises(fp.InputError, match=words):
            fp.audit(score, truth)
