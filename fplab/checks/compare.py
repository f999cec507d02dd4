"""`compare`: particles against the true density, with the noise of sampling accounted for."""

import reprlib
import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fplab.base import arguments, quadrature
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.base.threads import plain_blas
from fplab.checks import binomial, distances, significance
from fplab.checks.bins import Bins, bins_for
from fplab.checks.cells import Cells, Tally, cells_at, tally
from fplab.checks.law import Law
from fplab.checks.laws import gaps
from fplab.checks.laws.shapes import Gridded
from fplab.model.domain import Interval
from fplab.particles import survival
from fplab.solver.export import provenance
from fplab.solver.solution import Solution

DISTANCES = ("tv", "ks", "w1")
#: Two known laws are shown on the bins of this many particles.
_AS_IF = 10**7
_ROUGH = 1e-4


@plain_blas
def compare(
    samples: Any, truth: Solution | Law, t: float | None = None, *, survivors: bool | None = None
) -> xr.Dataset:
    """How far independent particles are from the true density at forward time `t`.

    `samples` is (n, d), or (n,) in 1D. What `sample` and `simulate` return knows its own time.
    The dataset holds `histogram`, `density` (averaged over the same bins) and `residual` (in
    standard errors); `tv`, `ks` and `w1`, each with a `_floor`, its mean for as many exact draws;
    and `p_value`, which is uniform for exact draws and is made from the independent `tests`.

    No particle is dropped: one that is NaN or infinite makes `p_value` zero. With absorbing walls
    NaN means absorbed; the absorbed share is tested, and the rest is conditioned on survival.
    `survivors` says whether the absorbed were left out. By default they were if no point is NaN.
    A reverse run during which walls absorb has another law, and is refused.

    Either side may be the result of `law`. With no particles on either, the floors are the two
    sides' numerical errors, `residual` is the plain difference, and `p_value` is NaN.

    >>> import numpy as np, fplab as fp
    >>> truth = fp.solve(fp.SDE("-x", "sqrt(2)"), fp.Gaussian(0, std=1), t=1)
    >>> x = np.random.default_rng(0).normal(size=100_000)
    >>> [bool(fp.compare(k * x, truth, t=1).p_value > 1e-3) for k in (1, 1.02)]
    [True, False]
    """
    if isinstance(samples, Law) and not isinstance(truth, Solution | Law):
        samples, truth = truth, samples
    check_truth(truth)
    if isinstance(samples, Law) or (isinstance(samples, Solution) and isinstance(truth, Law)):
        return _between(samples, truth, t)
    x, time = particles(samples, truth, t)
    known = reference(truth, time, samples.attrs if isinstance(samples, xr.DataArray) else {})
    return known.judged(tally(known.cells, x), survivors)


def check_truth(truth: Any) -> None:
    if not isinstance(truth, Solution | Law):
        raise InputError(
            f"truth = {reprlib.repr(truth)} must come from fp.solve or fp.law. "
            "The order is fp.compare(samples, truth)."
        )


def cells_of(truth: Solution | Law, time: float) -> Cells:
    return truth.blurred_cells if isinstance(truth, Law) else cells_at(truth, time)


class Reference(NamedTuple):
    """What counts of particles are held against."""

    truth: Solution | Law
    time: float
    cells: Cells
    error: float
    #: What the walls should have absorbed, if any does.
    lost: float | None
    attrs: dict[Any, Any]

    def judged(self, seen: Tally, survivors: bool | None) -> xr.Dataset:
        truth, found = self.truth, _findings(self.cells, seen, self.truth, self.lost, survivors)
        n = int(found["n"])
        # What a rough law has not resolved may lie where it has next to no mass.
        if isinstance(truth, Law) and self.error > _ROUGH and self.error * n > 10:
            warnings.warn(
                f"The law's own error, up to {self.error:.1g}, may show in {n:,} particles and "
                "make p_value too small. Go by the distances, or give fp.law a lower tol=.",
                stacklevel=4,
            )
        elif self.error**2 * n > 1:
            whose, call = ("law", "Compute it") if isinstance(truth, Law) else ("solution", "Solve")
            warnings.warn(
                f"The {whose}'s own error, up to {self.error:.1g}, may show in {n:,} "
                f"particles and make p_value too small. {call} with tol={0.1 / n**0.5:.0e}.",
                stacklevel=4,
            )
        found.attrs = self.attrs | found.attrs
        timeless = isinstance(truth, Solution) and truth.stationary
        return found if timeless else found.assign_coords(time=self.time)


def reference(truth: Solution | Law, time: float, made: dict[Any, Any]) -> Reference:
    """For particles at one time, whose own attributes are `made`."""
    if isinstance(truth, Law):
        attrs = truth.attrs | made | {"compared_with": repr(truth)}
        return Reference(truth, time, cells_of(truth, time), float(truth.error), None, attrs)
    survival.check_comparable(made, time)
    # A share below the solver's error is not known to be any smaller than that.
    cells, error = cells_of(truth, time), truth.error.l1
    lost = (
        float(np.clip(1 - truth.frame(time).mass, error, 1 - 1e-15)) if truth.exit_walls else None
    )
    return Reference(truth, time, cells, error, lost, made | provenance(truth))


def _between(one: Solution | Law, other: Solution | Law, t: Any) -> xr.Dataset:
    """Two known laws. `t` picks a solution's time, which is by default the law's."""
    law = next(side for side in (one, other) if isinstance(side, Law))
    if one.domain != other.domain:
        raise InputError(
            f"The two sides live on different domains, {one.domain} and {other.domain}. "
            "Compare laws of one dimension, between the same walls."
        )
    time = law.time if t is None else arguments.number(t, "t")
    sides, error = [], 0.0
    for side in (one, other):
        if isinstance(side, Law):
            sides.append(side.shape)
            error += side.error
        else:
            survival.check_comparable(law.attrs, time)
            sides.append(Gridded(side.frame(time)))
            error += side.error.l1 / max(side.mass(time), 1e-300)
    found = gaps.between(sides[0], sides[1], law.domain, error)
    bins = bins_for(found.cells, _AS_IF)
    figures: dict[str, Any] = {"p_value": np.nan}
    for name in DISTANCES:
        figures |= {name: getattr(found.gap, name), f"{name}_floor": getattr(found.floor, name)}
    shares, masses = bins.gather(found.masses), bins.gather(found.cells.mass)
    dataset = _histogram(bins, shares, masses, 1, _axes(law, figures))
    dataset["residual"] = dataset["histogram"] - dataset["density"]
    dataset.attrs = law.attrs | {"compared_with": repr(one if other is law else other)}
    return dataset.assign(figures).assign_coords(time=time)


def particles(samples: Any, truth: Solution | Law, t: Any) -> tuple[Array, float]:
    """(n, d) points and their time. A Dask array stays where it is."""
    t = truth.time if t is None and isinstance(truth, Law) else t
    if isinstance(samples, xr.DataArray):
        if "time" in samples.dims:
            samples = _kept(samples, t)
        if t is None and "time" in samples.coords:
            t = samples["time"].values
        if "particle" in samples.dims:
            samples = samples.transpose("particle", ...)
        if "axis" in samples.dims and set(samples["axis"].values) == set(truth.names):
            samples = samples.sel(axis=list(truth.names))
    if t is None and isinstance(truth, Solution) and truth.stationary:
        t = truth.t1
    if t is None:
        raise InputError("These points do not know their time. Give it: compare(x, truth, t=...).")
    x = samples.data if isinstance(samples, xr.DataArray) else samples
    x = x if hasattr(x, "to_delayed") else arguments.reals(x, "samples", finite=False)
    x = x[:, None] if x.ndim == 1 and truth.dim == 1 else x
    if x.ndim != 2 or x.shape[1] != truth.dim or not len(x):
        raise InputError(
            f"samples has shape {np.shape(samples)}, but the problem is {truth.dim}D: "
            f"give (n, {truth.dim}), with one row for each of n ≥ 1 particles."
        )
    return x, arguments.number(t, "t")


def _kept(samples: xr.DataArray, t: Any) -> xr.DataArray:
    """The particles at one of the times that were kept."""
    times = samples["time"].values
    wanted = times if t is None else arguments.number(t, "t")
    matches = np.flatnonzero(np.isclose(times, wanted, rtol=1e-9, atol=0))
    if len(np.unique(times[matches])) != 1:
        raise InputError(
            f"t = {t}, but the particles were kept at the times {reprlib.repr(times.tolist())}. "
            "Give one of them as t."
        )
    return samples.isel(time=matches[0])


def _findings(
    cells: Cells, seen: Tally, truth: Solution | Law, share: float | None, survivors: bool | None
) -> xr.Dataset:
    """`share` is what the walls should have absorbed, if any does."""
    if survivors is None:
        survivors = not seen.nan
    absorbed = seen.nan if share is not None and not survivors else 0
    placed = int(seen.counts.sum())
    total = placed + seen.nan + seen.infinite
    n, rng = total - absorbed, significance.jitter(np.append(seen.counts, absorbed))
    bins = bins_for(cells, n)
    counts, masses = bins.gather(seen.counts), bins.gather(cells.mass)
    tests = significance.shape_tests(bins, seen.counts, rng)
    if placed < n:
        tests["outliers"] = 0.0
    figures: dict[str, Any] = {f"{d}{end}": np.nan for d in DISTANCES for end in ("", "_floor")}
    if n:
        figures |= distances.over_bins(counts, masses, n) | distances.along_lines(cells, seen, n)
    figures |= {"n": total, "outside": placed - int(counts.sum()), "not_finite": n - placed}
    if share is not None and not survivors:
        tests["absorbed"] = significance.absorbed_test(absorbed, total, share, rng)
        figures |= {"absorbed": absorbed / total, "absorbed_expected": share}
    figures |= {
        "p_value": significance.combined(tests),
        "tests": xr.DataArray([*tests.values()], {"test": [*tests]}),
    }
    return _histogram(bins, counts, masses, max(n, 1), _axes(truth, figures)).assign(figures)


def _axes(truth: Solution | Law, figures: dict[str, Any]) -> dict[str, Interval]:
    # An axis may well be called n.
    taken = {*figures, "histogram", "density", "residual", "test", "time"}
    return {
        name + "_" * (name in taken): ends
        for name, ends in zip(truth.names, truth.domain, strict=True)
    }


def _histogram(
    bins: Bins, counts: Array, masses: Array, n: int, axes: dict[str, Interval]
) -> xr.Dataset:
    names, coords = tuple(axes), {}
    for (name, interval), edges in zip(axes.items(), bins.edges, strict=True):
        coords[name] = (name, (edges[1:] + edges[:-1]) / 2, wall_attributes(interval))
        coords |= {f"{name}_lower": (name, edges[:-1], {}), f"{name}_upper": (name, edges[1:], {})}
    volumes = quadrature.volumes(bins.edges)
    fields = {
        "histogram": (names, counts / n / volumes),
        "density": (names, masses / volumes),
        "residual": (names, binomial.residual(counts, n, masses)),
    }
    return xr.Dataset(fields, coords)


def wall_attributes(interval: Interval) -> dict[str, Any]:
    """What a coordinate records about its domain."""
    return {"lower": interval.lower, "upper": interval.upper, "ends": " ".join(interval.ends)}
