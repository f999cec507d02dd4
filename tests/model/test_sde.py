"""An SDE's coefficients, from formulas and from callables, against values worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fplab as fp

POINTS = np.array([[1.0, 2.0], [-0.5, 3.0], [0.0, 0.25]])


@pytest.mark.parametrize("x", [2.0, np.ones(3), np.ones((3, 1)), np.ones(0)])
@pytest.mark.parametrize("sde", [fp.SDE("-x", "x"), fp.SDE(lambda x, t: -x, lambda x, t: x)])
def test_shapes_in_1d(sde, x):
    assert sde.ito_drift(x, 0).shape == sde.noise_divergence(x, 0).shape == np.shape(x)
    assert sde.noise(x, 0).shape == sde.noise_covariance(x, 0).shape == (*np.shape(x)[:1], 1, 1)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize(
    ("noise", "sigma"),
    [
        (2, [[2, 0], [0, 2]]),
        (lambda x, t: 2, [[2, 0], [0, 2]]),
        (lambda x, t: np.full(len(x), 2), [[2, 0], [0, 2]]),
        ([2, "3*t"], [[2, 0], [0, 3]]),
        (lambda x, t: 0 * x + [2, 3], [[2, 0], [0, 3]]),
        ([[2], [3]], [[2], [3]]),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, 5, 6]]),
        (lambda x, t: np.tile([[1, 2], [0, 3]], (len(x), 1, 1)), [[1, 2], [0, 3]]),
    ],
)
def test_forms_of_noise_in_2d(noise, sigma, n):
    sde, sigma = fp.SDE([0, 0], noise), np.array(sigma)
    assert np.array_equal(sde.noise(POINTS[:n], 1), [sigma] * n)
    assert np.array_equal(sde.noise_covariance(POINTS[:n], 1), [sigma @ sigma.T] * n)


@pytest.mark.parametrize("drift", [["v*t", "-q"], lambda x, t: x[:, ::-1] * [t, -1]])
def test_each_point_may_have_its_own_time(drift):
    found = fp.SDE(drift, 1, names=("q", "v")).ito_drift(POINTS, [3, 1, 3])
    assert found.tolist() == [[6, -1], [3, 0.5], [0.75, 0]]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("callables", [False, True])
def test_stratonovich_and_divergence_in_any_unit(unit, callables):
    """σ = [[x y, 1], [sin x, y]], with x in the given unit and y in its inverse."""
    units = np.array([unit, 1 / unit])

    def function(points, t):
        x, y = (points / units).T
        return np.moveaxis([[x * y, 1 + 0 * x], [np.sin(x), y]], -1, 0) * units[:, None]

    noise = function if callables else [["L*x*y", "L"], ["sin(x/L)/L", "y"]]
    sde = fp.SDE([0, 0], noise, calculus="stratonovich", params={"L": unit})
    (x, y), at = POINTS.T, POINTS * units
    correction = np.array([x * y**2 + x * np.sin(x), x * y * np.cos(x) + y]) / 2
    divergence = np.array([2 * x * y**2 + x * np.sin(x) + 1, y * (np.sin(x) + x * np.cos(x) + 2)])
    assert_allclose(sde.ito_drift(at, 0) / units, correction.T, atol=1e-6)
    assert_allclose(sde.noise_divergence(at, 0) / units, divergence.T, atol=1e-6)
    assert not fp.SDE([0, 0], noise, params={"L": unit}).ito_drift(at, 0).any()


@pytest.mark.parametrize("noise", ["sqrt(x*(1 - x))", lambda x, t: np.sqrt(x * (1 - x))])
def test_noise_that_vanishes_as_a_root_has_a_divergence_at_the_wall(noise):
    sde = fp.SDE(0, noise, domain=fp.Interval(0, 1), calculus="stratonovich")
    x = np.array([0, 1e-40, 0.3, 1 - 1e-15, 1])
    assert_allclose(sde.noise_divergence(x, 0), 1 - 2 * x, 1e-8)
    assert_allclose(sde.ito_drift(x, 0), (1 - 2 * x) / 4, 1e-8)


def test_noise_that_is_switched_off_has_no_divergence():
    assert_allclose(fp.SDE(0, "sqrt(max(x, 0))").noise_divergence([-1, 4], 0), [0, 1])


def test_a_callable_cannot_change_the_points():
    x = POINTS.copy()
    fp.SDE(lambda z, t: np.negative(z, out=z), 1).ito_drift(x, 0)
    assert np.array_equal(x, POINTS)


def test_a_callable_that_is_forced_for_a_while_depends_on_time():
    drifts = lambda x, t: -x, lambda x, t: (2 < t < 4) - x
    still = [fp.SDE(drift, 1).coefficients(1).autonomous([np.ones(3)]) for drift in drifts]
    assert still == [True, False]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fp.SDE([0, 0, 0], 1), "3 in drift"),
        (lambda: fp.SDE(0, [1, 2]), "nest the list"),
        (lambda: fp.SDE([0, 0], [[1, 2], [3]]), "one length"),
        (lambda: fp.SDE([np.sin, 0], 1), "one callable"),
        (lambda: fp.SDE("y", 1), "'y'"),
        (lambda: fp.SDE(0, 1, calculus="stratonovitch"), "Did you mean"),
        (lambda: fp.SDE(0, 1, params={"x": 1}), "used once"),
        (lambda: fp.SDE(0, 1, params=np.ones(2)), "map names"),
        (lambda: fp.SDE(0, 1, names=3), "names = 3"),
        (lambda: fp.SDE(0, 1, domain=(0, 1)), "fp.Interval"),
        (lambda: fp.Interval(1, 0), "empty"),
        (lambda: fp.Interval(0, np.inf, "periodic"), "two finite ends"),
        (lambda: fp.Interval(0, 1, ("periodic", "absorbing")), "wrap"),
        (lambda: fp.SDE(lambda x: x, 1).ito_drift(1, 0), "lambda x, t"),
        (lambda: fp.SDE(lambda x, t: x * x[:, 0], 1).ito_drift([1, 2, 3], 0), r"x\[:, 0\]"),
        (lambda: fp.SDE(lambda x, t: [*x.T], 1).ito_drift(POINTS[:2], 0), "np.stack"),
        (lambda: fp.SDE([0, 0], lambda x, t: np.eye(2)).noise(POINTS[:2], 0), "n, d, m"),
        (lambda: fp.vp(2, 1), "beta_min"),
        (lambda: fp.ve(2, 1), "sigma_min"),
        (lambda: fp.ddpm([0.1, 1]), "between 0 and 1"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(fp.InputError, match=words):
        make()


def changing(x, t):
    """Its result has another form at each of three times."""
    return 2.0 if t < 1 else x[:, 0] if t < 2 else x[:, :, None] * np.eye(2)


@pytest.mark.parametrize(
    ("x", "t"),
    [
        ([POINTS[:, 0], POINTS[:, 1]], np.array([0.5, 1.5, 2.5])),
        ([POINTS[:, 0], POINTS[:, 1]], np.array([0.5, 1.5, 2.5])[:, None]),
        ([POINTS[:, :1], POINTS[:2, 1]], np.array([0.5, 0.7])[:, None, None]),
        ([POINTS[:2, 0], POINTS[:2, 1]], np.array([0.5, 2.5])[:, None, None]),
        ([POINTS[:1, 0], POINTS[:1, 1]], 1.5),
        ([POINTS[:, :1], POINTS[:, 1]], 0.5),
    ],
)
def test_a_callable_broadcasts_as_a_formula_does(x, t):
    noise = ["2 if t < 1 else x", "2 if t < 1 else x if t < 2 else y"]
    formulas = fp.SDE(["t*y", "-x"], noise).coefficients(2)
    callables = fp.SDE(lambda z, s: z[:, ::-1] * [s, -1], changing).coefficients(2)
    assert np.array_equal(callables.sampled(x, t), formulas.sampled(x, t))
    for ours, right in zip(callables.divergence(x, t), formulas.divergence(x, t), strict=True):
        assert np.abs(ours - right).max() < 1e-8


def test_a_noise_is_not_taken_for_constant_along_one_line():
    x = np.column_stack([np.linspace(-1, 1, 500), np.full(500, 3.0)])
    found = fp.SDE([0, 0], lambda z, t: z[:, 1]).noise_divergence(x, 0)
    assert_allclose(found, [[0, 6]] * 500, atol=1e-8)


def test_a_noise_must_keep_its_number_of_columns():
    sde = fp.SDE([0, 0], lambda x, t: np.ones((len(x), 2, 1 + (t > 1))))
    with pytest.raises(fp.InputError, match=r"1 column.* 2 at another"):
        sde.noise(POINTS, [0, 1, 2])
