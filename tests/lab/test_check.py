"""`fplab check`, from a file of points to its verdict and its exit status."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats
from typer.testing import CliRunner

from fplab.checks.dependence import dependent_lag
from fplab.lab.cli import app

#: N(0, 1 + t).
STUDY = 't = 3\n[sde]\ndrift = 0\nnoise = 1\n[start]\nkind = "gaussian"\nmean = 0\nstd = 1\n'
#: From 1, with a wall at 0: it survives until t = 1 with the chance erf(1/√2).
WALL = """t = 1
[sde]
drift = 0
noise = 1
domain = { lower = 0, walls = "absorbing" }
[start]
kind = "point"
x = 1
"""
Z = np.random.default_rng(0).normal(size=20_000)


def chain(z, rho):
    """Steps of a chain whose marginals are standard normal."""
    return signal.lfilter([(1 - rho**2) ** 0.5], [1, -rho], z, axis=0)


@pytest.fixture
def check(tmp_path):
    def invoke(x, *options, study=STUDY, header="x"):
        (tmp_path / "study.toml").write_text(study)
        if isinstance(x, xr.DataArray):
            x.to_netcdf(path := tmp_path / "x.nc")
        else:
            np.savetxt(path := tmp_path / "x.csv", x, "%.9g", ",", header=header, comments="")
        words = ["check", str(tmp_path / "study.toml"), str(path), *options]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return invoke


def test_exact_draws_pass_with_the_distance_that_scipy_finds(check):
    done = check(2 * Z, "--time", "3", "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["status"], found["n"], found["time"]) == (0, "correct", 20_000, 3)
    assert found["ks"] == pytest.approx(stats.kstest(Z, "norm").statistic, abs=2e-4)
    assert {"p_value", "ks_floor", "tv", "tv_floor", "w1", "w1_floor"} <= set(found)


@pytest.mark.parametrize(("options", "status"), [((), 1), (("0.01",), 1), (("0.03",), 0)])
def test_a_bias_fails_unless_it_is_within_the_tolerance(check, options, status):
    # A shift by 0.06 standard deviations is a KS distance of 0.024.
    done = check(2 * (Z + 0.06), "--time", "3", *["--tolerance"] * len(options), *options)
    assert done.exit_code == status and done.stdout.startswith(("correct", "wrong")[status])


@pytest.mark.parametrize("lost", [np.nan, np.inf])
def test_one_lost_particle_fails_whatever_the_tolerance(check, lost):
    done = check(np.append(2 * Z, lost), "--time", "3", "--tolerance", "0.5", "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["not_finite"], found["w1"]) == (1, 1, None)


def test_nan_means_absorbed_at_a_wall(check):
    x = 1 + Z
    # A Brownian bridge from 1 to x > 0 touches the wall with the chance exp(−2x).
    x[np.random.default_rng(1).random(len(x)) < np.exp(-2 * x)] = np.nan
    done = check(x, "--time", "1", "--json", study=WALL)
    assert done.exit_code == 0
    assert json.loads(done.stdout)["absorbed_expected"] == pytest.approx(2 * stats.norm.sf(1), 1e-5)
    x[:2000] = np.nan
    assert check(x, "--time", "1", "--tolerance", "0.02", study=WALL).exit_code == 1


def test_a_column_of_times(check):
    t = np.repeat([0, 3], len(Z) // 2)
    right, wrong = (np.c_[t, Z * np.sqrt(1 + rate * t)] for rate in (1, 2))
    assert check(right, header="Time,x").exit_code == 0
    assert check(wrong, "--time", "0", header="t,x").exit_code == 0
    done = check(wrong, "--json", header="t,x")
    assert (done.exit_code, json.loads(done.stdout)["time"]) == (1, 3)


def test_netcdf_knows_its_time(check):
    assert check(xr.DataArray(2 * Z, {"time": 3}, "n")).exit_code == 0
    assert check(xr.DataArray(2 * Z, {"time": 2}, "n")).exit_code == 1


@pytest.mark.parametrize(
    ("x", "header", "options"),
    [
        (2 * chain(Z, 0.99), "x", ["--time", "3"]),
        (np.c_[np.linspace(0, 3, len(Z)), chain(Z, 0.99)], "t,x", []),
        (np.c_[np.linspace(0, 3, len(Z)), chain(Z, 0.99)], "t,x", ["--time", "3"]),
    ],
)
def test_a_trajectory_gets_no_p_value(check, x, header, options):
    done = check(x, *options, "--json", header=header)
    found = json.loads(done.stdout)
    assert (done.exit_code, found["p_value"]) == (3, None) and "dependent" in found["reason"]


@pytest.mark.parametrize(
    ("x", "lag"),
    [
        (chain(Z, 0.3), 1),
        (np.cumsum(Z[:200]), 1),
        (np.c_[Z[::-1], chain(Z, 0.9)], 1),
        (np.repeat(Z, 2), 1),
        (chain(Z.reshape(-1, 50), 0.9).ravel(), 50),
        (np.tile(Z, 2), len(Z)),
        (Z, 0),
        (Z[1:] / Z[:0:-1].round(3).clip(1e-3), 0),
        (np.sort(Z), 0),
        (np.c_[np.sort(Z), np.sort(Z) + 0.01 * Z], 0),
        (Z + np.repeat(10 * np.arange(8), len(Z) // 8), 0),
    ],
    ids=range(11),
)
def test_chains_are_dependent_but_sorted_or_grouped_rows_are_not(x, lag):
    assert dependent_lag(x.reshape(len(x), -1)) == lag


@pytest.mark.parametrize(
    ("x", "header", "options", "words"),
    [
        (Z[:9], "x", [], "Give --time"),
        (Z[:9], "x", ["--time", "4"], "outside the solved times"),
        (Z[:9], "x", ["--time", "nan"], "finite"),
        (Z[:9], "x", ["--time", "1", "--tolerance", "-1"], "between 0 and 1"),
        (np.c_[np.ones(9), Z[:9]], "t,x", ["--time", "2"], "the file's times are [1.0]"),
        (np.c_[np.ones(9), Z[:9]], "w,x", ["--time", "2"], "line 2: column 'w'"),
    ],
)
def test_bad_input(check, x, header, options, words):
    done = check(x, *options, header=header)
    assert done.exit_code == 2 and words in done.stderr and not done.stdout


def test_a_crash_is_not_taken_for_a_verdict(check, monkeypatch):
    monkeypatch.setattr("fplab.lab.check.judge", lambda *_: 1 / 0)
    done = check(Z[:9], "--time", "1")
    assert done.exit_code == 3 and "ZeroDivisionError" in done.stderr
