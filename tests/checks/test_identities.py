"""Every row holds on a right solution, every control fails, and a wrong solution is caught."""

import copy

import numpy as np
import pytest
import xarray as xr

import fplab as fp
from fplab.checks.theory import assumptions, windows

WELL = fp.SDE("x - x^3", "0.7 + 0.25*sin(2*x + 3*t)")


def on_grid(found):
    return found.isel(identity=found.unit == "of the terms")


def assert_sound(found, controls=17):
    assert found.holds.all(), found
    assert int((found.control > found.tolerance).sum()) == int(found.control.notnull().sum())
    assert int(found.control.notnull().sum()) >= controls
    assert on_grid(found).residual.max() < 1e-4
    assert not (on_grid(found).control < 100 * on_grid(found).residual).any()


@pytest.fixture(scope="module")
def well():
    return fp.identities(fp.solve(WELL, fp.Gaussian(0.5, std=0.4), t=0.6))


def test_a_double_well_with_noise_that_depends_on_state_and_time(well):
    assert_sound(well)
    assert int((well.mistake == "∇·a dropped").sum()) >= 9
    assert well.attrs["unmet_assumptions"] == ""


def test_it_prints_draws_and_saves(well, tmp_path):
    lines = str(well).splitlines()
    assert [line.split()[0] for line in lines[1:18]] == list(well.identity.values)
    assert "17 of 17 hold" in str(well)
    assert len(fp.plot(well).axes[0].get_yticks()) == 17
    well.to_netcdf(tmp_path / "table.nc")
    assert xr.load_dataset(tmp_path / "table.nc").equals(well)


def test_correlated_noise_that_depends_on_the_state_in_2d():
    sde = fp.SDE(["y - x", "-y"], [["1 + 0.3*sin(y)", 0], ["0.5*cos(x)", 1]])
    assert_sound(fp.identities(fp.solve(sde, fp.Gaussian([1, 0], std=1), t=0.3, tol=1e-5)))


def test_densities_that_belong_to_another_sde_are_caught():
    truth = copy.copy(fp.solve(fp.SDE("-x", 1.001), fp.Gaussian(2, std=0.5), t=0.4))
    truth.sde = fp.SDE("-x", 1)
    found = fp.identities(truth)
    failing = {"forward_equation", "log_determinant", "same_marginals", "weak_continuity"}
    failing |= {"transition_marginals", "kernel_mass"}
    assert set(found.identity.values[~found.holds]) == failing
    assert "NO" in str(found)


def test_at_equilibrium_the_flow_is_at_rest_so_its_own_controls_do_not_apply():
    found = fp.identities(fp.stationary(fp.SDE("-x", 1)))
    assert_sound(found, 13)
    assert all(name.startswith("flow_") for name in found.identity.values[found.control.isnull()])


def test_absorbing_walls_leave_the_statements_on_the_survivors():
    sde = fp.SDE(0, 1, domain=fp.Interval(0, np.pi, walls="absorbing"))
    found = fp.identities(fp.solve(sde, fp.Density("sin(x) + 0.4*sin(2*x)", 0, np.pi), t=0.14))
    assert found.holds.all(), found
    assert "walls" in found.attrs["unmet_assumptions"]


@pytest.mark.parametrize(
    ("sde", "start", "named"),
    [
        (fp.cld(), fp.Gaussian([0, 0], std=0.7), ["singular noise"]),
        (fp.SDE("-x", [[1, 1]]), fp.Gaussian(0, std=1), ["σ is 1 × 2"]),
        (fp.SDE("-x", 1), fp.Point(0), ["singular start"]),
        (fp.SDE("-sign(x)", 1), fp.Gaussian(0, std=1), ["not smooth"]),
        (
            fp.SDE("0.4 - x", "2*sqrt(x)", domain=fp.Interval(0, np.inf)),
            fp.Point(0.01),
            ["singular noise", "walls", "not positive", "singular start"],
        ),
    ],
)
def test_assumptions_that_are_not_met_are_named(sde, start, named):
    truth = fp.solve(sde, start, t=0.02, tol=1e-4)
    found = assumptions.unmet(truth, windows.instants(truth, 0))
    assert len(found) == len(named)
    assert all(words in sentence for words, sentence in zip(named, found, strict=True))
