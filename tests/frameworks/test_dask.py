"""A real cluster of two worker processes gives the serial results, also if one is killed."""

import os
import signal

import dask.array
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import fplab as fp
from fplab.checks.blocks import BLOCK
from fplab.lab.cli import app

STUDY = f"""
t = 1
n = {3 * BLOCK}
[sde]
drift = "-x"
noise = 1
[start]
kind = "gaussian"
mean = 2
std = 0.5
[[sampler]]
kind = "euler-maruyama"
steps = 3
[simulate]
steps = 2
"""


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def killed_once(mark):
    """Ends the first worker that calls it, without warning."""
    if not mark.exists():
        mark.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_sweep_of_a_hundred_points_outlives_a_worker(client, tmp_path):
    def compared(rate, steps):
        truth = fp.solve(fp.SDE(f"-{rate}*x", 1), fp.Gaussian(1, std=0.5), t=1, tol=1e-4)
        return fp.compare(fp.sample(truth, fp.EulerMaruyama(steps), 500, seed=0), truth)

    def fatal(rate, steps, kill=killed_once):
        if (rate, steps) == (1, 5):
            kill(tmp_path / "killed")
        return compared(rate, steps)

    axes = {"rate": np.arange(10) / 4, "steps": range(2, 12)}
    found = fp.sweep(fatal, client, **axes)
    assert (tmp_path / "killed").exists()
    assert not found.failed.any()
    assert found.identical(fp.sweep(compared, **axes))


def test_blocks_outlive_a_worker(client, tmp_path):
    truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)

    def make(size, seed):
        return truth.sample(size, 3, seed)

    def fatal(size, seed, kill=killed_once):
        if size < BLOCK:
            kill(tmp_path / "killed")
        return make(size, seed)

    found = fp.compare_blocks(fatal, truth, 4 * BLOCK + 9, t=3, seed=0, executor=client)
    assert (tmp_path / "killed").exists()
    assert found.identical(fp.compare_blocks(make, truth, 4 * BLOCK + 9, t=3, seed=0))


def test_a_dask_array_is_counted_chunk_by_chunk(client):
    truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)
    x = 2 * dask.array.random.default_rng(0).normal(size=50_000, chunks=7000).astype("float32")
    assert fp.compare(x, truth, t=3).identical(fp.compare(x.compute(), truth, t=3))


def test_the_command_line_gives_the_same_files_on_a_cluster(client, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)

    def run(name, *options):
        words = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / name), *options]
        return CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)

    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    here, there = run("here"), run("there", "--scheduler", client.scheduler.address)
    after = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert (there.exit_code, there.stdout) == (0, here.stdout), there.stderr
    assert after - before >= 6
    for name in ("euler-maruyama.nc", "simulation.nc"):
        ours, theirs = (xr.load_dataset(tmp_path / side / name) for side in ("here", "there"))
        assert ours.identical(theirs)
        assert (ours.n, len(ours.samples)) == (3 * BLOCK, BLOCK)
    refused = run("nowhere", "--scheduler", "nonsense://")
    assert refused.exit_code == 2
    assert "No Dask scheduler answers at nonsense://" in refused.stderr
