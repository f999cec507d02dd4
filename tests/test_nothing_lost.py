"""Files are whole or absent, and fplab runs where it cannot write and beside itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import fplab as fp

STUDY = """
t = 1
n = 2000
sde = { drift = "-x", noise = 1 }
start = { kind = "gaussian", mean = 0, std = 1 }
sampler = [{ kind = "euler-maruyama", steps = 5 }]
"""
FULL_DISK = """
import resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
from fplab.lab.cli import app
app(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def truth():
    return fp.solve(fp.SDE("-x", 1), fp.Gaussian(0, std=1), t=1)


def test_ctrl_c_leaves_the_old_file(truth, tmp_path, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    (tmp_path / "old").write_text("kept")
    monkeypatch.setattr(os, "fsync", interrupted)
    for write in (truth.save, lambda path: fp.report([0.0, 1.0], path)):
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path / "old")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old", "kept")]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of a file")
def test_two_runs_share_a_folder_and_a_full_disk_spoils_nothing(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    words, out = ["run", tmp_path / "study.toml", "--out", tmp_path / "out"], tmp_path / "out"
    both = [subprocess.Popen([sys.executable, "-m", "fplab", *words]) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert xr.load_dataset(out / "euler-maruyama.nc").n == 2000
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    full = subprocess.run([sys.executable, "-c", FULL_DISK, *words], capture_output=True, text=True)
    assert full.returncode == 2, full.stderr
    assert "too large" in full.stderr
    assert "Traceback" not in full.stderr
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_it_runs_with_nowhere_to_keep_its_compiled_code(tmp_path):
    package = tmp_path / "fplab"
    shutil.copytree(Path(fp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even the superuser, whom permissions would not.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), f"{package}/__pycache__")
    code = (
        "import fplab as fp; print(fp.__file__, fp.SDE(0, lambda x, t: x).noise_divergence(3, 0))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | nowhere, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    source, value = done.stdout.decode().rsplit(maxsplit=1)
    assert (Path(source).parent, float(value)) == (package, pytest.approx(6))


def test_each_result_records_how_to_repeat_it(truth):
    x = fp.sample(truth, fp.EulerMaruyama(3), 100)
    seeded = x, fp.compare(x, truth), fp.langevin(truth, 1, 2, 100, eta=0.1)
    law = fp.law(truth, fp.EulerMaruyama(3))
    for result in (*seeded, law, truth.to_xarray([1])):
        assert result.attrs["sde"] == repr(truth.sde)
        assert result.attrs["start"] == repr(truth.start)
        assert (result.attrs["t1"], result.attrs["tol"]) == (1, 1e-6)
        assert result.attrs["fplab_version"] == fp.__version__
    assert all("seed" in result.attrs for result in seeded)
    assert fp.sample(truth, fp.EulerMaruyama(3), 100, seed=x.attrs["seed"]).identical(x)
