"""`compare_blocks`: more particles than fit in memory, counted where they are made."""

import reprlib
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fplab.base import arguments, executors
from fplab.base.arguments import Progress
from fplab.base.errors import InputError
from fplab.base.threads import plain_blas
from fplab.checks import compare
from fplab.checks.cells import Tally, tally
from fplab.checks.law import Law
from fplab.particles import driver, origins
from fplab.particles.sample import sample
from fplab.particles.samplers import Sampler
from fplab.solver.solution import Solution

#: The particles of one block. A seed's result depends on this number, and on nothing else.
BLOCK = 2**20
#: Keeps the blocks' seeds apart from the streams within a block.
_PURPOSE = 4


class _Counted(NamedTuple):
    seen: Tally
    time: float
    attrs: dict[Any, Any]
    kept: Any


def compare_blocks(
    make: Sampler | Callable[[int, int], Any],
    truth: Solution | Law,
    n: int,
    *,
    t: float | None = None,
    seed: Any = None,
    executor: Any = None,
    survivors: bool | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """`compare` for n particles that are made and counted a block at a time.

    `make` is a sampler, which is run down to the cutoff `t`, or a function make(size, seed) that
    gives (size, d) points at time `t`, independent for different seeds. Only counts are kept.
    `executor` is any `concurrent.futures` executor or a Dask client, and never changes the result.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)
    >>> def make(size, seed):
    ...     return np.random.default_rng(seed).normal(scale=2, size=size)
    >>> found = compare_blocks(make, truth, 3_000_000, t=3, seed=0)
    >>> int(found.n), bool(found.p_value > 1e-3)
    (3000000, True)
    """
    return counted(make, truth, n, t, seed, executor, survivors, progress)[0]


@plain_blas
def counted(
    make: Any,
    truth: Solution | Law,
    n: int,
    t: float | None,
    seed: Any,
    executor: Any,
    survivors: bool | None,
    progress: Progress | None,
    keep: bool = False,
) -> tuple[xr.Dataset, Any]:
    """The comparison, and with `keep` the first block."""
    compare.check_truth(truth)
    n, seed = arguments.count(n, "n", limited=False), arguments.seed_of(seed)
    report, executor = driver.reporter(progress, "blocks"), executors.checked(executor)
    if isinstance(make, Sampler) and isinstance(truth, Solution):
        make, t = partial(_sampled, truth, make, t), None
    elif not callable(make):
        raise InputError(
            f"make = {reprlib.repr(make)} must be a function make(size, seed), or a sampler "
            "such as fp.EulerMaruyama(steps) together with a solution."
        )
    count, sizes, strayed = -(-n // BLOCK), [], []
    work = partial(_count, make, truth, n, t, seed, keep)
    with closing(executors.outcomes(work, range(count), executor)) as outcomes:  # type: ignore[type-var]
        for k, outcome in enumerate(outcomes):
            block = outcome()
            if not k:
                first, seen = block, block.seen
                reference = compare.reference(truth, block.time, block.attrs)
            elif block.time != first.time or _repeated(block.seen, first.seen):
                raise InputError(
                    "make(size, seed) must give points at one time, and other points for another "
                    "seed, but two blocks are at different times or are the same. Draw from "
                    "np.random.default_rng(seed), or pass the seed on."
                )
            else:
                seen += block.seen
            sizes.append(min(BLOCK, n - k * BLOCK))
            strayed.append(block.attrs.get("strayed", np.nan))
            report((k + 1) / count)
    found = reference.judged(seen, survivors)
    found.attrs |= {"seed": arguments.recorded(seed)}
    if "strayed" in first.attrs:
        found.attrs["strayed"] = float(np.average(strayed, weights=sizes))
    return found, first.kept


def _sampled(truth: Solution, sampler: Sampler, cutoff: float | None, n: int, seed: int) -> Any:
    return sample(truth, sampler, n, cutoff=cutoff, seed=seed)


def _repeated(one: Tally, other: Tally) -> bool:
    return int(np.count_nonzero(one.counts)) > 100 and np.array_equal(one.counts, other.counts)


def _count(
    make: Callable[[int, int], Any],
    truth: Solution | Law,
    n: int,
    t: float | None,
    seed: int,
    keep: bool,
    k: int,
) -> _Counted:
    size = min(BLOCK, n - k * BLOCK)
    # Below 2³², which every library takes as a seed, and different for every block.
    own = seed if not k and seed < 2**32 else (origins.seed_for(seed, _PURPOSE) + k) % 2**32
    made = make(size, own)
    x, time = compare.particles(made, truth, t)
    if len(x) > size:
        raise InputError(f"make gave {len(x):,} points when asked for {size:,}. Give that many.")
    attrs = dict(made.attrs) if isinstance(made, xr.DataArray) else {}
    return _Counted(
        tally(compare.cells_of(truth, time), x), time, attrs, made if keep and not k else None
    )
