"""Where does a small trained network's score err, and which error limits its samples?

Needs the `torch` extra. Draws figures/network_audit_1d.png, with the error budget, and
figures/network_audit_2d.png.
"""

from pathlib import Path
from time import process_time

import torch
from cases import normals

import fplab as fp

FIGURES = Path(__file__).parent.parent / "figures"
DATA = {
    "1d": normals([0.3, 0.5, 0.2], [-1, 0.2, 1], [0.1, 0.15, 0.08]),
    "2d": normals([0.5, 0.3, 0.2], [[-1.5, -0.5], [1.2, 1.4], [0.6, -1.3]], [0.3, 0.2, 0.25]),
}
WIDTH, UPDATES, BATCH = 48, 4000, 512


def scales(t):
    """α and σ of `vp`."""
    log = -(0.1 * t + 19.9 * t**2 / 2) / 2
    return log.exp(), (-torch.expm1(2 * log)).sqrt()


class Network(torch.nn.Module):
    """Predicts the noise."""

    def __init__(self, dim):
        super().__init__()
        linear, silu = torch.nn.Linear, torch.nn.SiLU()
        layers = linear(dim + 2, WIDTH), silu, linear(WIDTH, WIDTH), silu, linear(WIDTH, dim)
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, x, t):
        alpha, sigma = scales(t.reshape(-1, 1).expand(len(x), 1))
        # The first term is right for data from N(0, 1), and keeps far particles from escaping.
        return sigma * x + alpha * self.layers(torch.cat([3 * x, alpha, sigma.log()], dim=1))


def trained(truth):
    """By denoising score matching."""
    torch.manual_seed(0)
    network = Network(truth.dim)
    data = torch.tensor(truth.sample(100_000, t=0, seed=0), dtype=torch.float32)
    optimiser = torch.optim.Adam(network.parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=UPDATES)
    for _ in range(UPDATES):
        x, t = data[torch.randint(len(data), (BATCH,))], 1e-3 + 0.999 * torch.rand(BATCH, 1) ** 2
        (alpha, sigma), noise = scales(t), torch.randn_like(x)
        optimiser.zero_grad()
        (network(alpha * x + sigma * noise, t) - noise).square().mean().backward()
        optimiser.step()
        rates.step()
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, data in DATA.items():
        truth = fp.solve(fp.vp(), data.start(), t=1)
        score = fp.as_score(trained(truth), truth.sde, predicts="noise", array="torch")
        began = process_time()
        results = {"audit": (found := fp.audit(score, truth))}
        print(f"{name}: audited in {process_time() - began:.0f} s of CPU time")
        print(found[[key for key in found if key.startswith("relative")]].to_pandas()[::6])
        print(found[["ks", "ks_floor", "w1", "method"]].to_pandas())
        print(
            "weights", found["weight"].values.round(3), "of", found["true_weight"].values.round(3)
        )
        if truth.dim == 1:
            budget = fp.budget(truth, fp.EulerMaruyama(100), score=score, start="prior")
            print(budget[["w1", "tv"]].to_pandas(), budget.attrs["summary"], sep="\n", flush=True)
            results["error budget of Euler–Maruyama with 100 steps"] = budget
        fp.plot(results).savefig(FIGURES / f"network_audit_{name}.png", dpi=80)
