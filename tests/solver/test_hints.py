"""Features of a drift that are far narrower than the lattice on which it is surveyed."""

import numpy as np
import pytest
from scipy.special import erf

import fplab as fp
from fplab.solver import hints

#: Bumps in z = (x − c)/w, and their integrals.
BUMPS = {
    "exp(-z^2)": lambda z: np.sqrt(np.pi) / 2 * erf(z),
    "1/cosh(z)^2": np.tanh,
    "tanh(z + 1) - tanh(z - 1)": lambda z: np.logaddexp(z + 1, -z - 1) - np.logaddexp(z - 1, 1 - z),
    "exp(-z^2 - 2*z)": lambda z: np.e * np.sqrt(np.pi) / 2 * erf(z + 1),
}


def gibbs_mean(integral, c, w):
    x = np.sort(np.r_[np.linspace(-7, 7, 20001), c + w * np.linspace(-15, 15, 3001)])
    p = np.exp(-x * x + 0.4 * integral((x - c) / w))
    return np.trapezoid(p * x, x) / np.trapezoid(p, x)


def settled_mean(drift, std):
    return fp.solve(fp.SDE(drift, 1), fp.Gaussian(0, std=std), 25).expect("x", 25)


def pushed(bump, c, w):
    return f"-x + {0.2 / w}*({bump.replace('z', f'((x - {c})/{w})')})"


@pytest.mark.parametrize(("bump", "c"), [*zip(BUMPS, [0.7, -0.31, 1.13, 0.052], strict=True)])
def test_a_bump_in_a_formula_is_found_between_the_points(bump, c):
    right = gibbs_mean(BUMPS[bump], c, 2e-5)
    assert settled_mean(pushed(bump, c, 2e-5), 2) == pytest.approx(right, abs=1e-5)


def test_it_is_missed_without_the_hints(monkeypatch):
    monkeypatch.setattr(hints, "places", lambda parts, x: np.empty(0))
    assert abs(settled_mean(pushed("exp(-z^2)", 0.7, 2e-5), 2)) < 1e-5
    assert gibbs_mean(BUMPS["exp(-z^2)"], 0.7, 2e-5) > 0.1


@pytest.mark.parametrize("c", np.random.default_rng(0).uniform(-1, 1, 5))
def test_a_callable_is_surveyed_again_as_the_density_narrows(c):
    found = settled_mean(lambda x, t: -x + 100 * np.exp(-(((x - c) / 2e-3) ** 2)), 2)
    assert found == pytest.approx(gibbs_mean(BUMPS["exp(-z^2)"], c, 2e-3), abs=1e-5)


def test_a_ridge_in_the_plane():
    truth = fp.stationary(fp.SDE([pushed("exp(-z^2)", 0.7, 1e-4), "-y"], 1), tol=1e-4)
    assert truth.expect("x") == pytest.approx(gibbs_mean(BUMPS["exp(-z^2)"], 0.7, 1e-4), abs=1e-4)


@pytest.mark.parametrize(
    "box", ["abs(x - 0.3) < 1e-7", "0.3 < x < 0.3000001", "max(0, 1 - 1e14*(x - 0.3)^2)"]
)
def test_a_place_lies_inside_each_box(box):
    x, coefficients = np.sinh(np.linspace(-2, 2, 500)), fp.SDE(box, 1).coefficients(1)
    assert not coefficients.drift([x], 0)[0].any()
    assert coefficients.drift([hints.places(coefficients.parts([x], 0), x)], 0)[0].any()


def test_a_removable_singularity_is_no_feature():
    truth = fp.solve(fp.SDE("(1 - cos(x))/x^2 - x", 1), fp.Gaussian(0.3, std=0.5), 1)
    assert truth.frame(0.5).mesh.axes[0].uniform
