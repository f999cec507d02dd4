"""Assertions for your own test suite. They are seeded, and a failure prints the whole finding."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.checks.compare import compare
from fplab.checks.verdict import Verdict
from fplab.checks.verify import verify
from fplab.model.arrays import to_numpy
from fplab.solver.solution import Solution


def assert_samples_match(
    samples: Any,
    truth: Solution,
    t: float | None = None,
    *,
    level: float = 1e-3,
    tolerance: float | None = None,
) -> xr.Dataset:
    """Fail unless the (n, d) points could be independent draws from `truth` at forward time `t`.

    Exact draws fail with probability `level`. Any finite step leaves a bias that enough points
    show; `tolerance` also passes finite points whose `ks` exceeds its floor by less than that.
    Gives what `compare` does.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=5)
    >>> found = assert_samples_match(truth.sample(1000, t=1, seed=0), truth, t=1)
    """
    __tracebackhide__ = True
    if not 0 < (level := arguments.number(level, "level")) < 1:
        raise InputError(f"level = {level:g} is a probability, and must lie between 0 and 1.")
    slack = 0.0 if tolerance is None else arguments.positive(tolerance, "tolerance")
    points = samples if isinstance(samples, xr.DataArray) else to_numpy(samples, "samples")
    found = compare(points, truth, t)
    excess, lost = float(found["ks"] - found["ks_floor"]), int(found["not_finite"])
    if found["p_value"] >= level or (slack and excess < slack and not lost):
        return found
    raise AssertionError(
        f"The {int(found['n']):,} samples do not match the density: "
        f"p = {float(found.p_value):.2g}, "
        f"below {level:g}, mostly by the test of {found['tests'].idxmin().item()}. "
        f"KS is {float(found['ks']):.2g} (noise floor {float(found['ks_floor']):.2g})."
        + f" {lost:,} are NaN or infinite."
        * bool(lost)
    )


def assert_sampler_correct(
    run: Callable[..., Any],
    truth: Solution | None = None,
    *,
    resolution: float | None = None,
    seed: Any = 0,
    **options: Any,
) -> Verdict:
    """Fail unless `verify` finds `run` correct, and would have seen a bias of `resolution`.

    "inconclusive" fails too. The other arguments are those of `verify`. Gives the verdict.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=5)
    >>> assert_sampler_correct(lambda model, x, times, rng: x[0], truth)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: wrong: at 128 steps the sampler returned shape (1,) for particles of shape ...
    """
    __tracebackhide__ = True
    verdict = verify(run, truth, resolution=resolution, seed=seed, **options)
    again = f" (seed={verdict.attrs['seed']})"
    if not verdict:
        raise AssertionError(f"{verdict}{again}")
    if resolution is not None and verdict.resolution > resolution:
        raise AssertionError(
            f"Correct at a resolution of {verdict.resolution:.2g} only, not of {resolution:g}. "
            f"Raise effort, or the number of steps in the sampler's grid. {verdict}{again}"
        )
    return verdict
