"""`fplab run`, from a study file to its files, its numbers and its exit status."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from typer.testing import CliRunner

import fplab as fp
from fplab.lab.cli import app
from fplab.lab.folder import LEDGER, Folder

STUDY = """
t = 1
n = 4000
cutoff = 0.1
[sde]
drift = 0
noise = 1
[start]
kind = "gaussian"
mean = 2
std = 0.5
"""
SAMPLER = '[[sampler]]\nkind = "euler-maruyama"\nsteps = {}\n'


@pytest.fixture
def run(tmp_path):
    def invoke(text, *options):
        (tmp_path / "study.toml").write_text(text)
        words = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), *options]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return invoke


def test_a_study_gives_files_and_numbers_that_agree_with_the_exact_law(run, tmp_path):
    done = run(STUDY + SAMPLER.format(200) + SAMPLER.format(1) + "[simulate]\nsteps = 5", "--json")
    assert done.exit_code == 0
    numbers, out = json.loads(done.stdout), tmp_path / "out"
    assert min(numbers["euler-maruyama-1.p_value"], numbers["simulation.p_value"]) > 1e-3
    assert numbers["euler-maruyama-2.p_value"] < 1e-10
    saved = xr.load_dataset(out / "euler-maruyama-2.nc")
    exact = stats.kstest(saved["samples"].values[:, 0], stats.norm(2, 0.35**0.5).cdf).statistic
    assert numbers["euler-maruyama-2.ks"] == saved["ks"] == pytest.approx(exact, abs=2e-4)
    assert saved.attrs["seed"] == 0 and fp.plot(saved)
    assert fp.load(out / "solution.nc").density(2, 1) == pytest.approx((2.5 * np.pi) ** -0.5)
    assert len(list(out.glob("*.png"))) == (out / "report.html").read_text().count("<img") == 4


def test_the_built_in_study(tmp_path):
    done = CliRunner().invoke(app, ["run", "--out", str(tmp_path)], catch_exceptions=False)
    assert done.exit_code == 0
    for problem in ("mixture-1d", "ring-2d"):
        for sampler in ("predictor-corrector", "euler-maruyama", "probability-flow"):
            assert f"{problem}.{sampler}" in done.stdout
            found = xr.load_dataset(tmp_path / f"{problem}.{sampler}.nc")
            assert found["ks"] < 5 * found["ks_floor"]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (STUDY.replace("mean", "maen"), 2, "Did you mean 'mean'"),
        ("tol = 1e-15" + STUDY, 3, "float64"),
        (STUDY + '[[sampler]]\nkind = "predictor-corrector"\nsteps = 50\neta = 5', 2, "diverge"),
    ],
)
def test_refusals_have_their_status_and_no_traceback(run, text, status, words):
    done = run(text)
    assert done.exit_code == status and words in done.stderr and not done.stdout


def test_a_missing_file_is_bad_input(tmp_path):
    done = CliRunner().invoke(app, ["run", str(tmp_path / "none.toml")], catch_exceptions=False)
    assert done.exit_code == 2 and "none.toml" in done.stderr


def test_a_foreign_file_stops_the_run_before_it_writes(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    assert run(STUDY).exit_code == 2
    assert (tmp_path / "out/report.html").read_text() == "mine"
    assert not (tmp_path / "out/solution.nc").exists()


def test_only_its_own_files_are_replaced_and_only_whole(tmp_path):
    folder, file = Folder(tmp_path), tmp_path / "a.txt"
    for text in ("first", "second"):
        with folder.draft(file.name) as draft:
            draft.write_text(text)
    with pytest.raises(KeyboardInterrupt), folder.draft(file.name) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert file.read_text() == "second"
    file.write_text("edited")
    with pytest.raises(fp.InputError, match="in the way"), folder.draft(file.name) as draft:
        draft.write_text("third")
    assert file.read_text() == "edited"
    assert {path.name for path in tmp_path.iterdir()} == {file.name, LEDGER}


def test_help_loads_no_numerical_code():
    words = [sys.executable, "-X", "importtime", "-m", "fplab", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "run" in done.stdout and "typer" in done.stderr and "numpy" not in done.stderr


def test_exits_and_decay_rates_of_brownian_motion(run):
    walls = 'noise = 1\ndomain = { lower = 0, upper = 8, walls = "absorbing" }'
    text = STUDY.replace("noise = 1", walls).replace(
        '"gaussian"\nmean = 2\nstd = 0.5', '"point"\nx = 2'
    )
    numbers = json.loads(run(text + "[exit]\n[spectrum]\nk = 2", "--json").stdout)
    assert numbers["exit.mean_exit_time"] == pytest.approx(2 * 6, 1e-5)
    assert numbers["exit.exit_probability.x_upper"] == pytest.approx(2 / 8, 1e-5)
    assert numbers["spectrum.rate.2"] == pytest.approx((2 * np.pi / 8) ** 2 / 2, 1e-5)
    assert run(STUDY + "[exit]").exit_code == 2


def test_a_stationary_density(run, tmp_path):
    assert run(STUDY.replace("drift = 0", 'drift = "-x"') + "[stationary]").exit_code == 0
    assert fp.load(tmp_path / "out/stationary.nc").density(0) == pytest.approx(np.pi**-0.5, 1e-5)


def test_a_sampler_among_absorbing_walls_is_refused_before_it_runs(run, monkeypatch):
    monkeypatch.setattr(fp, "sample", lambda *_, **__: pytest.fail("It sampled."))
    walls = 'noise = 1\ndomain = { lower = 0, walls = "absorbing" }'
    done = run(STUDY.replace("noise = 1", walls) + SAMPLER.format(10))
    assert done.exit_code == 2 and "given survival until" in " ".join(done.stderr.split())
