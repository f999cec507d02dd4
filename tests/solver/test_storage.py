"""A saved solution comes back to the last bit, and a file that does not fit is refused."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fplab as fp

#: Written by `stored/make.py`. Every later fplab must read it, so it is never made again.
OLD_FILE = Path(__file__).parent / "stored" / "format-1.nc"
START = fp.Gaussian(0.5, std=0.4)
WALLS = fp.Interval(0, 1, ("reflecting", "absorbing"))
FIELDS = ("density", "trusted", "score", "extended_score", "velocity", "current")
SOLVED = {
    "1d": lambda: fp.solve(
        fp.SDE("k*q - q^3", "1 + sin(q)/5", params={"k": 2}, names="q", calculus="stratonovich"),
        START,
        (1, 2),
    ),
    "2d": lambda: fp.solve(fp.cld(), fp.Gaussian([1, 0], std=0.6), 0.05, tol=1e-3),
    "name of a field": lambda: fp.solve(fp.SDE("-density", 1, names="density"), START, 1),
    "travelling": lambda: fp.solve(fp.SDE(30, 0.1), fp.Point(0), 1),
    "walls": lambda: fp.solve(fp.SDE(1, 1, domain=WALLS), fp.Point(0.3), 0.5),
    "singular": lambda: fp.solve(
        fp.SDE("0.4 - x", "2*sqrt(x)", domain=fp.Interval(0)), fp.Point(0.1), 1, tol=1e-4
    ),
    "stationary": lambda: fp.stationary(
        fp.SDE("1 - sin(pi*x)", 1, domain=fp.Interval(0, 2, "periodic"))
    ),
    "ddpm": lambda: fp.solve(fp.ddpm(np.linspace(0.01, 0.2, 30)), START, 1),
}


def callables(pull=1.0, noise=1.0, **options):
    return fp.SDE(lambda x, t: -pull * x, lambda x, t: noise, **options)


@pytest.fixture(scope="module")
def from_callables(tmp_path_factory):
    truth, path = fp.solve(callables(), START, 1), tmp_path_factory.mktemp("saved") / "truth.nc"
    truth.save(path)
    return truth, path


def assert_same(loaded, truth, fields=FIELDS):
    for name in ("t0", "t_min", "t1", "tol", "names", "domain", "stationary", "exit_walls"):
        assert getattr(loaded, name) == getattr(truth, name), name
    assert (loaded.error.l1, loaded.error.score) == (truth.error.l1, truth.error.score)
    times = np.linspace(truth.t_min, truth.t1, 50)
    x = truth.sample(50, times[30], seed=0)
    assert np.array_equal(loaded.sample(50, times[30], seed=0), x)
    x[:5] *= 20
    for name in fields:
        for t in (times[30], times):
            ours, theirs = getattr(loaded, name)(x, t), getattr(truth, name)(x, t)
            assert np.array_equal(ours, theirs, equal_nan=True), name


@pytest.mark.parametrize("name", SOLVED)
def test_the_same_values_come_back(name, tmp_path):
    truth = SOLVED[name]()
    truth.save(tmp_path / "first.nc")
    fp.load(tmp_path / "first.nc", sde=truth.sde).save(tmp_path / "second.nc")
    loaded = fp.load(tmp_path / "second.nc")
    assert_same(loaded, truth)
    assert repr(loaded) == repr(truth)
    if truth.exit_walls:
        assert loaded.exits().identical(truth.exits())
        assert loaded.exit_probability("x_upper") == truth.exit_probability("x_upper")
        assert loaded.mean_exit_time() == truth.mean_exit_time()


def test_callables_are_needed_only_for_what_uses_the_coefficients(from_callables):
    truth, path = from_callables
    bare, whole = fp.load(path), fp.load(path, sde=callables())
    assert_same(bare, truth, FIELDS[:4])
    assert_same(whole, truth)
    runs = (fp.sample(each, fp.EulerMaruyama(5), 100, seed=0) for each in (whole, truth))
    assert np.array_equal(*runs)
    for use in (lambda: bare.velocity(0, 1), lambda: fp.sample(bare, fp.EulerMaruyama(5), 9)):
        with pytest.raises(fp.InputError, match=r"fp\.load\(path, sde="):
            use()


@pytest.mark.parametrize(
    "sde",
    [
        callables(pull=1.0001),
        callables(noise=1.0001),
        callables(domain=fp.Interval(-50, 50, "absorbing")),
        fp.SDE("-x - (x > 2)", 1),
        fp.SDE("-x", "1 + (t > 0.8)"),
        fp.SDE(["-x", "-y"], 1),
        fp.ddpm([0.5]),
        "-x",
    ],
    ids=range(8),
)
def test_a_wrong_sde_is_refused_also_after_saving_without_one(from_callables, sde, tmp_path):
    fp.load(from_callables[1]).save(tmp_path / "copy.nc")
    for path in (from_callables[1], tmp_path / "copy.nc"):
        assert fp.load(path, sde=fp.SDE("-x", 1))
        with pytest.raises(fp.InputError, match=r"sde ?="):
            fp.load(path, sde=sde)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.assign_attrs(fplab_format=2), "format 2.*Upgrade"),
        (lambda data: data.drop_attrs(), "not a saved solution"),
        (lambda data: data.drop_vars("shadow_layout"), "damaged"),
        (lambda data: data.isel(solution_term=slice(1, None)), "damaged"),
        (lambda data: data.assign(solution_terms=data.solution_terms * np.nan), "damaged"),
    ],
)
def test_a_changed_file_is_refused(from_callables, change, words, tmp_path):
    change(xr.load_dataset(from_callables[1])).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with pytest.raises(fp.InputError, match=words):
        fp.load(tmp_path / "a.nc")


def test_files_that_are_cut_short_or_missing(from_callables, tmp_path):
    truth, path = from_callables
    (tmp_path / "half.nc").write_bytes(path.read_bytes()[:5000])
    for name in ("half.nc", "none.nc"):
        with pytest.raises(fp.InputError, match=name):
            fp.load(tmp_path / name)
    with pytest.raises(fp.InputError, match="folder that exists"):
        truth.save(tmp_path / "none" / "a.nc")


def test_xarray_alone_reads_the_density_and_the_score(from_callables):
    with xr.open_dataset(from_callables[1]) as data:
        last, x = data.sel(time=1), data["x"].values
        mean, variance = 0.5 / np.e, 0.5 - 0.34 / np.e**2
        assert last["density"].values == pytest.approx(
            stats.norm.pdf(x, mean, variance**0.5), abs=1e-6
        )
        bulk = np.abs(x) < 2
        assert last["score"].values[bulk, 0] == pytest.approx((mean - x[bulk]) / variance, abs=1e-4)


def test_a_file_of_format_1_is_still_read():
    """Brownian motion with unit drift from 1, absorbed at 0, against the method of images."""
    sde = fp.SDE("mu", 1, params={"mu": 1}, domain=fp.Interval(0, walls="absorbing"))
    x, width = np.array([0.1, 0.5, 1.5, 3]), 0.5**0.5
    direct, image = stats.norm(1.5, width), stats.norm(-0.5, width)
    for truth in (fp.load(OLD_FILE), fp.load(OLD_FILE, sde=sde)):
        assert truth.density(x, 0.5) == pytest.approx(direct.pdf(x) - image.pdf(x) / np.e**2, 1e-3)
        assert truth.exit_flux(0.5, "x_lower") == pytest.approx(direct.pdf(0) / 0.5, 1e-3)
        assert truth.reverse_drift(x, 0.5) == pytest.approx(truth.score(x, 0.5) - 1)
