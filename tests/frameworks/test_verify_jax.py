"""JAX samplers: the model works inside `scan`, `vmap` and diffrax's loops."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fplab as fp


@pytest.fixture(scope="module")
def truth():
    return fp.solve(fp.vp(), fp.Mixture([0.4, 0.6], [-1.5, 1.0], stds=[0.3, 0.4]), 1)


@pytest.mark.parametrize(("factor", "status"), [(1.0, "correct"), (1.02, "wrong")])
def test_diffrax(truth, factor, status):
    def run(model, x, times, key):
        def velocity(t, y, _):
            return -(0.1 + 19.9 * t) / 2 * (y + factor * model(y, t))

        term, steps = diffrax.ODETerm(velocity), diffrax.StepTo(times)
        options = {"stepsize_controller": steps, "max_steps": len(times)}
        return diffrax.diffeqsolve(
            term, diffrax.Heun(), times[0], times[-1], None, x, **options
        ).ys[0]

    verdict = fp.verify(run, truth, array="jax", seed=0, resolution=0.025)
    assert verdict.status == status, verdict
    if verdict:
        assert verdict.order == pytest.approx(2, abs=0.3), verdict.data
    else:
        assert "score term is 1.02" in verdict.reason


def test_a_scan_with_split_keys_is_diagnosed(truth):
    def run(model, x, times, key):
        def step(x, given):
            t, h, key = given
            size = (0.1 + 19.9 * t) * h
            noise = jnp.sqrt(0.5 * size) * jax.random.normal(key, x.shape)
            return x + size * (0.97 * x / 2 + 0.75 * model(x, t)) + noise, None

        keys = jax.random.split(key, len(times) - 1)
        return jax.lax.scan(step, x, (times[:-1], -jnp.diff(times), keys))[0]

    found = fp.diagnose(run, truth, 0, array="jax")
    assert [found.churn, found.drift, found.score] == pytest.approx([0.5, 0.97, 1], abs=0.005)


def test_the_model_maps_over_single_points():
    model = fp.as_model(fp.solve(fp.edm(), fp.Gaussian([0, 0], std=1), 3), array="jax")
    x, t = jnp.array([[1.0, 2.0], [0.5, -1.0], [0.0, 3.0]]), jnp.array([1.0, 2.0, 3.0])
    exact = -x / (1 + t[:, None] ** 2)
    assert np.allclose(jax.jit(jax.vmap(model))(x, t), exact, atol=1e-5)
    assert np.allclose(model(x, t), exact, atol=1e-5)
