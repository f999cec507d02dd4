"""Adaptive integrals meet their tolerance on jumps, poles and narrow peaks."""

import numpy as np
import pytest

import fplab as fp
from fplab.base import quadrature

EDGES = np.linspace(0, 1, 9)


@pytest.mark.parametrize(
    ("f", "dim", "right"),
    [
        (np.exp, 1, np.e - 1),
        (lambda x: x > 1 / np.pi, 1, 1 - 1 / np.pi),
        (lambda x: x > 0.125 + 1e-7, 1, 0.875 - 1e-7),
        (lambda x: x**-0.5, 1, 2),
        (lambda x: np.exp(-(((x - 0.3) / 0.003) ** 2)), 1, 0.003 * np.pi**0.5),
        (lambda x, y: x * np.exp(y), 2, (np.e - 1) / 2),
        (lambda x, y: x**2 + y**2 < 0.81, 2, 0.81 * np.pi / 4),
        (lambda x, y: (np.floor(3 * x) + np.floor(6 * y)) % 2 * x * y, 2, 19 / 144),
    ],
)
def test_integrals(f, dim, right):
    found = quadrature.rule(lambda x: 1.0 * f(*x.T), [EDGES] * dim, 1e-9)
    assert found.terms.sum() == pytest.approx(right, 1e-8)
    assert abs(found.terms.sum() - right) <= 3 * found.error + 1e-14


def test_the_rule_of_a_checkerboard_also_gives_its_moments():
    found = quadrature.rule(lambda x: np.floor(x * [3, 6]).sum(axis=1) % 2, [EDGES] * 2, 1e-9)
    assert found.terms @ found.points.prod(axis=1) == pytest.approx(19 / 144, 1e-8)


def test_noise_is_refused(monkeypatch):
    monkeypatch.setattr(quadrature, "_MAX_POINTS", 100_000)
    with pytest.raises(fp.Unresolved, match="too noisy"):
        quadrature.rule(lambda x: np.random.default_rng(0).random(len(x)), [EDGES], 1e-9)
