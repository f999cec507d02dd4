"""Starts that are rough, narrow, many or borrowed from SciPy."""

import re

import cases
import numpy as np
import pytest
from answers import assert_within_tol, blurred_box, free, line, rule
from scipy import special, stats

import fplab as fp

HEAT, PLANE = fp.SDE(0, 1), fp.SDE([0, 0], 1)


def two_moons(n, seed=0):
    rng = np.random.default_rng(seed)
    angle, upper = rng.uniform(0, np.pi, n), rng.random(n) < 0.5
    arcs = np.column_stack([np.cos(angle), np.sin(angle)])
    return np.where(upper[:, None], arcs, [1, 0.5] - arcs) + 0.05 * rng.normal(size=(n, 2))


@pytest.mark.parametrize(("lower", "upper", "rate"), [(0, 1, 1), (-50, 80, 0.2), (3, 3.001, 4)])
def test_uniform_start(lower, upper, rate):
    truth = fp.solve(fp.SDE(f"-{rate}*x", 1), fp.Uniform(lower, upper), 2)

    def exact(x, t):
        kept, width = np.exp(-rate * t), np.sqrt(-np.expm1(-2 * rate * t) / (2 * rate))
        return blurred_box(x, kept * lower, kept * upper, width) / (kept * (upper - lower))

    assert truth.t_min == 0.002
    assert_within_tol(
        truth, (0.002, 0.1, 2), exact, line(min(lower, 0) - 9, upper + 9, panels=8000)
    )
    with pytest.raises(fp.InputError, match="t_min"):
        truth.density(0.5, 0.001)


def test_checkerboard():
    start = fp.Density("(floor(x) + floor(y)) % 2", [-2, -2], [2, 2])
    truth = fp.solve(PLANE, start, 1, t_min=0.01)

    def exact(x, y, t):
        corners = [(i, j) for i in range(-2, 2) for j in range(-2, 2) if (i + j) % 2]
        return (
            sum(
                np.outer(blurred_box(x, i, i + 1, t**0.5), blurred_box(y, j, j + 1, t**0.5))
                for i, j in corners
            )
            / 8
        )

    assert_within_tol(truth, (0.01, 1), exact, *[line(-9, 9, panels=120)] * 2)


def test_a_disc():
    truth = fp.solve(
        PLANE, fp.Density(lambda x: (x**2).sum(axis=1) < 1, [-1.1, -1.3], [1.2, 1.1]), 1, t_min=0.02
    )

    def exact(x, y, t):
        return stats.ncx2.cdf(1 / t, 2, (x[:, None] ** 2 + y**2) / t) / np.pi

    assert_within_tol(truth, (0.02, 1), exact, *[line(-8, 8, panels=50)] * 2)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("given", ["formula", "callable"])
def test_a_narrow_rare_mode_of_a_density_is_found(dim, given):
    width = (1e-4, 1e-2)[dim - 1]
    law = cases.normals([1, 1e-4], np.array([[0, 0], [2.345, -1.234]])[:, :dim], [1, width])
    squares = [
        " + ".join(f"({name} - {m})^2" for name, m in zip("xy", mean, strict=False))
        for mean in law.means
    ]
    formula = f"exp(-({squares[0]})/2) + {1e-4 / width**dim}*exp(-({squares[1]})/{2 * width**2})"
    f = formula if given == "formula" else lambda x: np.exp(law.log_density(x))
    truth = fp.solve((HEAT, PLANE)[dim - 1], fp.Density(f, [-9] * dim, [9] * dim), 0.1)
    assert truth.t_min == 0
    assert truth.log_density(law.means, 0).ravel() == pytest.approx(
        law.log_density(law.means), abs=1e-4
    )


@pytest.mark.parametrize(("n", "bandwidth"), [(3, 0), (5000, 0), (5000, 0.05), (20, 0.3)])
def test_samples_on_the_line(n, bandwidth):
    x0 = np.random.default_rng(n).standard_t(3, n)
    truth = fp.solve(HEAT, fp.Samples(x0, bandwidth), 1)

    def exact(x, t):
        return np.array([free(z, t + bandwidth**2, x0, 0, 1).mean() for z in x])

    assert truth.t_min == (0 if bandwidth else 1e-3)
    assert_within_tol(truth, (truth.t_min, 1), exact, line(-60, 60, panels=800))


@pytest.mark.parametrize(("bandwidth", "t_min"), [(0, 0.005), (0.08, None)])
def test_two_moons(bandwidth, t_min):
    x0 = two_moons(2000)
    truth = fp.solve(PLANE, fp.Samples(x0, bandwidth), 0.5, t_min=t_min)

    def exact(x, y, t):
        down, across = (
            free(z[:, None], t + bandwidth**2, c, 0, 1) for z, c in zip((x, y), x0.T, strict=True)
        )
        return down @ across.T / len(x0)

    assert_within_tol(truth, (truth.t_min, 0.5), exact, *[line(-7, 7, panels=120)] * 2)


def test_the_advice_for_too_fine_a_start_works():
    x0 = two_moons(1_000_000)
    with pytest.raises(fp.Unresolved, match=r"t_min=.* or bandwidth=") as refusal:
        fp.solve(fp.ve(), fp.Samples(x0), 1)
    t_min, bandwidth = map(float, re.findall(r"=([\d.e-]+\d)", str(refusal.value).split("Use")[1]))
    for start, options in ((fp.Samples(x0), {"t_min": t_min}), (fp.Samples(x0, bandwidth), {})):
        truth = fp.solve(fp.ve(), start, 0.3, **options)
        assert truth.expect("x", 0.3) == pytest.approx(x0[:, 0].mean(), rel=1e-5)


def laplace_blurred(x, t):
    return sum(np.exp(t / 2 + s * x + special.log_ndtr((-s * x - t) / t**0.5)) for s in (1, -1)) / 2


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        (stats.norm(3, 0.2), lambda x, t: free(x, t + 0.04, 3, 0, 1)),
        (stats.Normal(mu=3, sigma=0.2), lambda x, t: free(x, t + 0.04, 3, 0, 1)),
        (stats.cauchy(0, 0.5), lambda x, t: special.voigt_profile(x, t**0.5, 0.5)),
        (stats.expon(), lambda x, t: stats.exponnorm.pdf(x, t**-0.5, scale=t**0.5)),
        (stats.laplace(), lambda x, t: laplace_blurred(x.clip(-500, 500), t)),
        (stats.uniform(1, 2), lambda x, t: blurred_box(x, 1, 3, t**0.5) / 2),
    ],
)
def test_scipy_distributions(law, exact):
    assert_within_tol(
        fp.solve(HEAT, law, 1), (1e-3, 1), exact, rule(np.sinh(np.linspace(-28, 28, 8000)))
    )


@pytest.mark.parametrize(
    "law", [stats.gamma(0.5), stats.beta(2, 0.7), stats.lognorm(0.8), stats.t(4)]
)
def test_scipy_distributions_keep_their_transform(law):
    truth = fp.solve(HEAT, law, 0.5)
    assert truth.expect("exp(-x^2/2)", 0.5) == pytest.approx(
        law.expect(lambda x: np.exp(-(x**2) / 3)) / 1.5**0.5, rel=1e-5
    )


def test_scipy_distributions_in_the_plane():
    truth = fp.solve(PLANE, stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 2]]), 1)
    assert truth.expect("x*y", 1) == pytest.approx(2.5, rel=1e-5)


@pytest.mark.parametrize(
    ("drift", "noise", "x0"),
    [
        (["y", "-x - 2*y"], [["0"], ["2"]], [1, 0]),
        (["y", "0"], [["0"], ["1"]], [0, 1.5]),
        (["-x + 1", "3*x"], [["0.5"], ["0"]], [0.2, -4]),
    ],
)
def test_a_point_with_noise_in_one_coordinate(drift, noise, x0):
    case = cases.affine(drift, noise, x0, (1e-3, 0.05, 1.0))
    truth = case.solve()
    found = cases.errors(case, truth.log_density, truth.score)
    assert found["l1"] <= min(1e-6, 2 * truth.error.l1)
    assert found["tail"] <= 2e-2


def test_a_point_that_no_noise_smooths_is_refused():
    for sde, x0 in ((fp.SDE("-x", 0), 1), (fp.SDE(["-x", "-y"], [0, 1]), [1, 1])):
        with pytest.raises(fp.Unresolved, match="no noise"):
            fp.solve(sde, fp.Point(x0), 1)
