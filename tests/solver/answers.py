"""Densities from series, images and quadrature, and the distance of a solution from them."""

import numpy as np
from scipy import integrate, special, stats


def free(x, t, x0, mu, sigma):
    return stats.norm.pdf(x, x0 + mu * t, sigma * np.sqrt(t))


def absorbed(x, t, x0, mu, sigma, length):
    """Brownian motion with drift, killed at 0 and `length`, by images."""
    shifts = 2 * length * np.arange(-30, 31)[:, None]
    heat = (free(x, t, x0 + shifts, 0, sigma) - free(x, t, -x0 + shifts, 0, sigma)).sum(axis=0)
    return heat * np.exp(mu * (x - x0) / sigma**2 - mu**2 * t / (2 * sigma**2))


def reflected(x, t, x0, mu, sigma, length):
    """The same, reflected, by its eigenfunctions."""
    k, c = np.pi / length * np.arange(1, 1500)[:, None], mu / sigma**2

    def mode(z):
        return k * np.cos(k * z) + c * np.sin(k * z)

    terms = np.exp(-(sigma**2) * (k**2 + c**2) * t / 2) * mode(x) * mode(x0) / (k**2 + c**2)
    settled = np.exp(2 * c * x) / (length * special.exprel(2 * c * length))
    return settled + 2 / length * np.exp(c * (x - x0)) * terms.sum(axis=0)


def half_reflected(x, t, x0, mu, sigma):
    s, tilt = sigma * np.sqrt(t), 2 * mu * x / sigma**2
    image = stats.norm.logpdf(x, -x0 - mu * t, s)
    tail = special.log_ndtr(-(x + x0 + mu * t) / s)
    return (
        free(x, t, x0, mu, sigma) + np.exp(tilt + image) - 2 * mu / sigma**2 * np.exp(tilt + tail)
    )


def half_absorbed(x, t, x0, mu, sigma):
    return free(x, t, x0, mu, sigma) * -np.expm1(-2 * x * x0 / (sigma**2 * t))


def circle(x, t, x0, mu, sigma, length):
    return free(x + length * np.arange(-60, 61)[:, None], t, x0, mu, sigma).sum(axis=0)


def dry_friction(x, t, x0, k):
    """dX = −k sign(X) dt + dW."""
    far = np.abs(x) + abs(x0)
    direct = free(x, t, x0, 0, 1) * np.exp(k * (abs(x0) - np.abs(x)) - k**2 * t / 2)
    return direct + k * np.exp(-2 * k * np.abs(x)) * special.ndtr((k * t - far) / np.sqrt(t))


def two_media(x, t, left, right):
    """dX = σ(X) dW from 0, where σ is `left` below 0 and `right` above."""
    sigma = np.where(x < 0, left, right)
    return 2 * np.where(x < 0, right, left) / (left + right) * free(x, t, 0, 0, sigma)


def bessel(x, t, x0, dimension):
    order = dimension / 2 - 1
    return (
        x
        / t
        * (x / x0) ** order
        * np.exp(-((x - x0) ** 2) / (2 * t))
        * special.ive(order, x * x0 / t)
    )


def normalised(f, lower, upper, points=None):
    total = integrate.quad(f, lower, upper, points=points, epsabs=0, epsrel=1e-12, limit=500)[0]
    return lambda x: f(x) / total


def blurred_box(x, lower, upper, width):
    """The indicator of an interval, convolved with a normal law."""
    near = np.abs(x - (lower + upper) / 2)
    half = (upper - lower) / 2
    return special.ndtr((half - near) / width) - special.ndtr((-half - near) / width)


def rule(*edges):
    """Gauss points and weights on the panels between `edges`, which may come in any order."""
    edges = np.unique(np.concatenate([np.ravel(part) for part in edges]))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def line(lower, upper, near=(), panels=400):
    """A rule on an interval that crowds in on the places `near`."""
    steps = (upper - lower) * np.geomspace(1e-60, 0.1, 240)
    close = [np.clip(x + np.r_[0, steps, -steps], lower, upper) for x in near]
    x, weights = rule(np.linspace(lower, upper, panels + 1), *close)
    inside = ~np.isin(x, [lower, upper, *near])
    return x[inside], weights[inside]


def l1(truth, t, exact, *rules):
    """∫|p − exact|, where `exact` takes one array for each axis and gives their product grid."""
    lines, weights = zip(*rules, strict=True)
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    miss = np.abs(truth.density(points, t) - exact(*lines))
    for w in weights:
        miss = np.tensordot(w, miss, 1)
    return float(miss)


def assert_within_tol(truth, times, exact, *rules):
    """The promise of `tol`, and of the error estimate; `exact` takes the time last."""
    for t in times:
        error = l1(truth, t, lambda *lines, t=t: exact(*lines, t), *rules)
        assert error <= min(truth.tol, 2 * truth.error.l1 + 1e-11), (t, error, truth.error.l1)
    assert truth.error.l1 <= truth.tol
