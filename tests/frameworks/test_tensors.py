"""Particles that come as another library's arrays."""

import jax
import pytest
import torch
from scipy import stats

import fplab as fp


@pytest.mark.parametrize(
    "draw",
    [
        lambda n: torch.randn(n, 1, generator=torch.Generator().manual_seed(0)),
        lambda n: jax.random.normal(jax.random.key(0), (n, 1)),
    ],
    ids=["torch", "jax"],
)
def test_compare_takes_tensors(draw):
    truth, x = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), t=1), draw(20_000)
    found = fp.compare(x, truth, t=1)
    exact = stats.kstest([row[0] for row in x.tolist()], "norm").statistic
    assert found["ks"] == pytest.approx(exact, abs=2e-4)
    assert found["p_value"] > 1e-3 > fp.compare(1.05 * x, truth, t=1)["p_value"]


def test_a_callable_may_give_a_tensor_that_needs_gradients():
    rate = torch.ones(1, requires_grad=True)
    sde = fp.SDE(lambda x, t: -rate * torch.as_tensor(x, dtype=torch.float32), "sqrt(2)")
    truth = fp.solve(sde, fp.Gaussian(torch.zeros(1), std=1), t=1)
    x = torch.tensor([[0.5]], dtype=torch.bfloat16)
    assert truth.density(x, torch.tensor(1.0)) == pytest.approx(stats.norm.pdf(0.5), abs=1e-6)
