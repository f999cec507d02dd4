"""Samplers as they are written for PyTorch networks, each from its mathematics.

`fault` multiplies one term, so that each has a broken twin.
"""

from itertools import pairwise

import torch

DENOISER = {"predicts": "data", "time": "sigma", "array": "torch"}
DDPM = {"predicts": "noise", "time": "index", "array": "torch"}
RECTIFIED = {"predicts": "velocity", "array": "torch"}
BETAS = torch.linspace(1e-4, 0.02, 1000)
KEPT = torch.cumprod(1 - BETAS, 0)


def ancestral(model, x, sigmas, rng, fault=1.0):
    """An Euler step to below the next level, and fresh noise back up to it."""
    for now, then in pairwise(sigmas):
        fresh = then * (1 - (then / now) ** 2).sqrt()
        slope = (x - model(x, now * x.new_ones(len(x)))) / now
        x = x + (then**2 / now - now) * slope + fault * fresh * torch.randn_like(x)
    return x


def churned_heun(model, x, sigmas, rng, fault=1.0, churn=40.0):
    """Algorithm 2 of Karras et al. (2022), whose churn is shared out over the steps."""
    gamma = min(churn / (len(sigmas) - 1), 2**0.5 - 1)
    for now, then in pairwise(sigmas):
        raised = now * (1 + gamma)
        x = x + fault * (raised**2 - now**2).sqrt() * torch.randn_like(x)
        slope = (x - model(x, raised)) / raised
        if then > 0:
            ahead = x + (then - raised) * slope
            slope = (slope + (ahead - model(ahead, then)) / then) / 2
        x = x + (then - raised) * slope
    return x


def multistep(model, x, sigmas, rng, fault=1.0):
    """An exponential integrator in log σ, on the data estimate extrapolated from the last two."""
    before = None
    for now, then in pairwise(sigmas):
        data, length = model(x, now), (now / then).log()
        aim = (
            data
            if before is None or then == 0
            else data + (data - before[0]) * length / (2 * before[1])
        )
        x, before = then / now * x + (1 - then / now) * fault * aim, (data, length)
    return x


def ddpm(model, x, steps, rng, fault=1.0):
    """Algorithm 2 of Ho et al. (2020). It takes no strides, and so needs its whole grid."""
    for t in steps[:-1]:
        noise = model(x, torch.full((len(x),), t))
        x = (x - fault * BETAS[t] / (1 - KEPT[t]).sqrt() * noise) / (1 - BETAS[t]).sqrt()
        variance = BETAS[t] * (1 - KEPT[t - 1]) / (1 - KEPT[t])
        x = x + variance.sqrt() * torch.randn(x.shape, generator=rng)
    return x


def ddim(model, x, steps, rng, fault=1.0, clip=torch.inf):
    for t, s in pairwise(steps):
        noise = fault * model(x, t)
        data = ((x - (1 - KEPT[t]).sqrt() * noise) / KEPT[t].sqrt()).clamp(-clip, clip)
        x = KEPT[s].sqrt() * data + (1 - KEPT[s]).sqrt() * noise
    return x


def rectified(model, x, times, rng, fault=1.0):
    for t, s in pairwise(times):
        x = x + fault * (s - t) * model(x, t.expand(len(x)))
    return x
