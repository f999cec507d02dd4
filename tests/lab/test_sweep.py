"""A sweep is the same on any executor, and loses nothing."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from threadpoolctl import ThreadpoolController

import fplab as fp
from fplab.base import threads


def test_values_become_coordinates_whatever_runs_them():
    def moment(rate, t):
        truth = fp.solve(fp.SDE(f"-{rate}*x", 1), fp.Gaussian(2, std=1), t)
        return {"mean": truth.expect("x", t), "error": truth.error.l1}

    axes = {"rate": [0.5, 2], "t": np.array([1.0, 0.2, 3.0])}
    found = fp.sweep(moment, **axes)
    assert found["mean"].values == pytest.approx(2 * np.exp(-np.outer(*axes.values())), abs=1e-6)
    for kind in (ThreadPoolExecutor, ProcessPoolExecutor):
        with kind(2) as executor:
            assert fp.sweep(moment, executor, **axes).identical(found)


def test_comparisons_keep_their_own_bins_and_origins(line, tmp_path):
    def compared(sampler, n):
        return fp.compare(fp.sample(line, sampler, n, seed=0), line)

    samplers = {"coarse": fp.EulerMaruyama(2), "flow": fp.ProbabilityFlow(9)}
    found, alone = (
        fp.sweep(compared, sampler=samplers, n=[300, 9000]),
        compared(samplers["flow"], 300),
    )
    one = found.sel(sampler="flow", n=300)
    assert (one.ks, one.n_, one.steps) == (alone.ks, 300, 9)
    for name in ("histogram", "x", "x_lower"):
        assert np.array_equal(one[name].dropna("x_index"), alone[name])
    assert found.attrs["sde"] == repr(line.sde)
    found.to_netcdf(tmp_path / "sweep.nc")
    assert xr.load_dataset(tmp_path / "sweep.nc").equals(found)


def test_a_failed_point_is_recorded_and_the_others_are_kept():
    with pytest.warns(UserWarning, match="1 of 3 points failed, the first with ZeroDivisionError"):
        found = fp.sweep(lambda k: {"inverse": 1 / k, "sign": "+-"[k < 0]}, k=[-2, 0, 4])
    assert found.failed.values.tolist() == [False, True, False]
    assert found.inverse.values == pytest.approx([-0.5, np.nan, 0.25], nan_ok=True)
    assert found.sign.values.tolist() == ["-", "", "+"]
    assert "division by zero" in found.failure.sel(k=0).item()


def test_a_process_that_dies_does_not_lose_what_was_done():
    with ProcessPoolExecutor(1) as executor, pytest.warns(UserWarning, match="BrokenProcessPool"):
        found = fp.sweep(lambda k: os._exit(1) if k == 2 else k, executor, k=range(200))
    assert found["value"].values[:2].tolist() == [0, 1]
    assert found.failed.values[2:].all()


def test_each_task_keeps_to_one_core():
    def used(k):
        blas = ThreadpoolController().select(user_api="blas").info()
        return max(threads.cores(), *(library["num_threads"] for library in blas))

    fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=1)  # this thread now controls BLAS
    with ThreadPoolExecutor(2) as executor:
        assert fp.sweep(used, executor, k=[0, 1])["value"].max() == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"k": 3}, "must list its values"),
        ({"k": [1, 1]}, "a label of its own"),
        ({"k": []}, "one or more values"),
        ({"steps": [1]}, "called with the keywords steps"),
        ({"k": [1], "executor": ThreadPoolExecutor}, "an executor that is running"),
        ({"k": range(2_000_000)}, "the limit is 1,000,000"),
    ],
)
def test_bad_axes_are_refused_before_any_work(arguments, words):
    with pytest.raises(fp.InputError, match=words):
        fp.sweep(lambda k: k, **arguments)
