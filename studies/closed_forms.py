"""Closed-form scores of mixtures, and exact runs on Gaussians, all without fplab."""

from itertools import pairwise

import numpy as np
from cases import Normals

#: Data whose narrowest variance, 0.1 in 2D, keeps a corrector with eta = 0.05 stable.
GAUSSIANS = {
    1: Normals(np.ones(1), np.array([[2.0]]), np.array([[[0.25]]])),
    2: Normals(np.ones(1), np.array([[2.0, -1.0]]), np.array([[[0.25, 0.15], [0.15, 0.25]]])),
}


def beta(t):
    return 0.1 + 19.9 * t


def vp(t):
    """The factor on the data, and the variance that is added."""
    exponent = 0.1 * t + 9.95 * t**2
    return np.exp(-exponent / 2), -np.expm1(-exponent)


def edm(t):
    return 1.0, t**2


def noised(data, t, schedule=vp):
    scale, added = schedule(t)
    covs = scale**2 * data.covs + added * np.eye(data.means.shape[1])
    return Normals(data.weights, scale * data.means, covs)


def score(data, schedule=vp):
    def closed_form(x, t):
        law = noised(data, t, schedule)
        if len(law.weights) == 1:
            return (law.means[0] - x) @ np.linalg.inv(law.covs[0])
        return law.score(x)

    return closed_form


def exact_run(data, steps, eta=None, corrections=1, cutoff=1e-3):
    """The law of the predictor–corrector under VP on Gaussian data. `eta` may be a function of the
    true covariance, and None leaves the corrector out."""
    times, one = np.linspace(1, cutoff, steps + 1), np.eye(data.means.shape[1])
    first = noised(data, 1)
    mean, cov = first.means[0], first.covs[0]

    def moved(t, growth, pull, noise):
        """After Y → growth Y + pull s(Y, t) + √noise G."""
        law = noised(data, t)
        stiffness = pull * np.linalg.inv(law.covs[0])
        gain = growth * one - stiffness
        return gain @ mean + stiffness @ law.means[0], gain @ cov @ gain.T + noise * one

    for t, end in pairwise(times):
        size = (t - end) * beta(t)
        mean, cov = moved(t, 1 + size / 2, size, size)
        for _ in range(corrections * (eta is not None)):
            size = eta(noised(data, end).covs[0]) if callable(eta) else eta
            mean, cov = moved(end, 1, size, 2 * size)
    return Normals(np.ones(1), mean[None], cov[None])


def misses(law, exact):
    """How far an fp.law is from a Gaussian: in its mean and covariance, at worst, and in L1."""
    mean, cov, dim = exact.means[0], exact.covs[0], exact.means.shape[1]
    moments = [abs(law.expect(lambda x, t, i=i: x[:, i]) - mean[i]) for i in range(dim)]
    for i, j in [(0, 0), (0, 1), (1, 1)][: 2 * dim - 1]:
        found = law.expect(lambda x, t, i=i, j=j: (x[:, i] - mean[i]) * (x[:, j] - mean[j]))
        moments.append(abs(found - cov[i, j]))
    return max(moments), l1(law, exact)


def l1(law, exact):
    """By draws from the exact law, which give it to a few per cent."""
    x = exact.sample(20_000, np.random.default_rng(0))
    return np.abs(law.density(x) / np.exp(exact.log_density(x)) - 1).mean()
