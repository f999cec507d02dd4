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
