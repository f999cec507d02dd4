"""Each schedule's signal and noise, integrated from its coefficients, are the published ones."""

import pickle

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fplab as fp

SIGNAL = np.exp(-(0.1 * 0.5 + 19.9 * 0.5**2 / 2) / 2)
KEPT = 0.9 * 0.8


@pytest.mark.parametrize(
    ("sde", "signal", "variance"),
    [
        (fp.vp(), SIGNAL, 1 - SIGNAL**2),
        (fp.sub_vp(), SIGNAL, (1 - SIGNAL**2) ** 2),
        (fp.ve(), 1, 0.01 * 50 - 0.01**2),
        (fp.edm(), 1, 0.25),
        (fp.rectified_flow(), 0.5, 0.25),
        (fp.ddpm([0.1, 0.2, 0.3, 0.05]), KEPT**0.5, 1 - KEPT),
    ],
    ids=repr,
)
def test_halfway(sde, signal, variance):
    def rates(t, state):
        slope = sde.ito_drift(1.0, t)
        return slope * state[0], 2 * slope * state[1] + sde.noise_covariance(1.0, t).item()

    found = solve_ivp(rates, (0, 0.5), [1, 0], rtol=1e-9, atol=1e-12).y[:, -1]
    assert found == pytest.approx([signal, variance], 1e-6)
    assert np.array_equal(sde.ito_drift([[1, 2]], 0.5)[0], sde.ito_drift([1, 2], 0.5))


def test_cld_is_critically_damped_and_keeps_its_prior():
    sde = fp.cld(beta=3, mass=0.5)
    slope, cov = sde.ito_drift(np.eye(2), 0).T, sde.prior(1, 2).covs[0]
    assert np.trace(slope) ** 2 == pytest.approx(4 * np.linalg.det(slope))
    assert np.abs(slope @ cov + cov @ slope.T + sde.noise_covariance([0, 0], 0)).max() < 1e-12


@pytest.mark.parametrize("sde", [fp.vp(1, 5), fp.cld(), fp.ddpm([0.1, 0.2])], ids=repr)
def test_a_schedule_can_be_sent_to_another_process(sde):
    x = np.array([[0.3, -1.0]])
    assert np.array_equal(pickle.loads(pickle.dumps(sde)).ito_drift(x, 0.5), sde.ito_drift(x, 0.5))
