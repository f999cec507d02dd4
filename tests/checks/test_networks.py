"""Every convention against the closed form for Gaussian data, whose posterior mean is linear."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp
from fplab.model import arrays

MEAN, STD = 1.5, 0.5
BETAS = np.linspace(1e-3, 0.2, 50)


def _vp(t):
    alpha = np.exp(-(0.1 * t + 9.95 * t**2) / 2)
    return alpha, np.sqrt(1 - alpha**2)


#: The SDE, its last time, and α and σ.
SCHEDULES = {
    "vp": (fp.vp(), 1, _vp),
    "vp by hand": (fp.SDE("-(0.1 + 19.9*t)/2*x", "sqrt(0.1 + 19.9*t)"), 1, _vp),
    "sub_vp": (fp.sub_vp(), 1, lambda t: (_vp(t)[0], _vp(t)[1] ** 2)),
    "ve": (fp.ve(), 1, lambda t: (1, 0.01 * np.sqrt(5000 ** (2 * t) - 1))),
    "edm": (fp.edm(), 80, lambda t: (1, t)),
    "rectified": (fp.rectified_flow(), 0.999, lambda t: (1 - t, t)),
}
X = np.array([[-0.3], [0.8], [1.4]])


@cache
def solved(name):
    sde, end = (fp.ddpm(BETAS), 1) if name == "ddpm" else SCHEDULES[name][:2]
    return fp.solve(sde, fp.Gaussian(MEAN, std=STD), end)


def exact(x, alpha, sigma):
    miss = (x - alpha * MEAN) / ((alpha * STD) ** 2 + sigma**2)
    data, noise = MEAN + alpha * STD**2 * miss, sigma * miss
    turned = (alpha * noise - sigma * data) / np.hypot(alpha, sigma)
    return {"score": -miss, "noise": noise, "data": data, "v_prediction": turned}


@pytest.mark.parametrize("name", SCHEDULES)
def test_each_prediction_on_time_and_on_noise_levels(name):
    scales, t = SCHEDULES[name][2], 0.4
    (alpha, sigma), rates = scales(t), np.subtract(scales(t + 1e-6), scales(t - 1e-6)) / 2e-6
    on_t, on_sigma = exact(X, alpha, sigma), exact(X, 1, sigma / alpha)
    on_t["velocity"] = rates[0] * on_t["data"] + rates[1] * on_t["noise"]
    on_sigma["velocity"] = on_sigma["noise"]
    for predicts in on_t:
        model = fp.as_model(solved(name), predicts)
        assert model(X, t) == pytest.approx(on_t[predicts], abs=1e-4)
        model = fp.as_model(solved(name), predicts, "sigma")
        assert model(X, sigma / alpha) == pytest.approx(on_sigma[predicts], abs=1e-4)


def test_index_zero_is_one_step_from_the_data():
    kept, steps = np.cumprod(1 - BETAS)[:, None], np.array([0, 7, 49])
    model = fp.as_model(solved("ddpm"), "noise", "index")
    right, shifted = (exact(X, kept[k] ** 0.5, (1 - kept[k]) ** 0.5) for k in (steps, steps - 1))
    assert model(X, steps) == pytest.approx(right["noise"], abs=1e-5)
    assert model(X, steps) != pytest.approx(shifted["noise"], abs=1e-2)
    score = fp.as_score(model, fp.ddpm(BETAS), "noise", "index")
    assert score(X, (steps + 1) / 50) == pytest.approx(right["score"], abs=1e-4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from([*SCHEDULES]),
    st.sampled_from(["score", "noise", "data", "v_prediction", "velocity"]),
    st.sampled_from(["t", "sigma"]),
    st.lists(st.floats(0.01, 0.95), min_size=3, max_size=3) | st.floats(0.01, 0.95),
)
def test_as_score_undoes_as_model(name, predicts, time, t):
    truth, (alpha, sigma) = solved(name), SCHEDULES[name][2](np.reshape(t, (-1, 1)))
    score = fp.as_score(fp.as_model(truth, predicts, time), truth.sde, predicts, time)
    assert score(X, t) == pytest.approx(exact(X, alpha, sigma)["score"], rel=1e-3, abs=1e-4)


def test_the_model_reaches_zero_noise_zero_signal_and_above_the_top():
    denoiser = fp.as_model(solved("edm"), "data", "sigma")
    assert denoiser(X, 0.0) == pytest.approx(X)
    assert denoiser(100 * X, 110.0) == pytest.approx(exact(100 * X, 1, 110)["data"], abs=1e-4)
    velocity = fp.as_model(solved("rectified"), "velocity")
    assert velocity(X, 1.0) == pytest.approx(X - MEAN, abs=1e-3)


def test_shapes_and_types_are_kept():
    model = fp.as_model(solved("vp"))
    assert model(X.astype(np.float32), np.full((3, 1), 0.5)).dtype == np.float32
    assert model(X[:, 0], 0.5).shape == (3,)
    assert model(X[:0], 0.5).shape == (0, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fp.as_model(solved("vp"), "epsilon"), "predicts = 'epsilon' is unknown"),
        (lambda: fp.as_model(solved("vp"), time="index"), "fp.ddpm"),
        (lambda: fp.as_model(fp.vp()), "fp.solve"),
        (lambda: fp.as_model(solved("vp"))(X, -0.1), "outside the solved span"),
        (lambda: fp.as_model(fp.solve(fp.edm(), fp.Gaussian(0, std=1), 1))(X, 2), "longer span"),
        (lambda: fp.as_score(np.add, fp.SDE("x - x^3", 1), "noise"), "needs X_t"),
        (lambda: fp.as_score(np.add, fp.vp(), "noise")(X, 0), "No noise"),
        (lambda: fp.as_score(lambda x, t: x.T, fp.vp())(X, 0.5), "shape"),
    ],
)
def test_refusals_name_the_fix(call, words):
    with pytest.raises(fp.InputError, match=words):
        call()


def test_global_generators_are_seeded_and_restored():
    def draws():
        return np.random.random(), random.random()  # noqa: NPY002

    with arrays.seeded(1):
        first, second = draws(), draws()
    with arrays.seeded(1):
        assert draws() == first
        with arrays.seeded(2):
            assert draws() != first
        assert draws() == second
