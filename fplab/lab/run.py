"""Carrying out studies: solve, sample, compare, and write it all into a folder."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import xarray as xr

import fplab as fp
from fplab.base.arguments import Progress
from fplab.base.files import write_netcdf
from fplab.base.threads import plain_blas
from fplab.checks import blocks
from fplab.lab.folder import Folder
from fplab.lab.plot import png
from fplab.lab.report import page
from fplab.lab.study import Study, read
from fplab.particles import schedules, survival
from fplab.solver.solution import Solution

REPORT = "report.html"
#: Seconds to wait for a scheduler.
_PATIENCE = 10
#: Steps by label, none of which needs another.
Stage: TypeAlias = dict[str, Callable[[Progress], Any]]


def builtin() -> dict[str, Study]:
    return {path.stem: read(path) for path in sorted(Path(__file__).parent.glob("builtin/*.toml"))}


@plain_blas  # here, as the threads that wait for a cluster could not set it
def run(
    studies: Mapping[str, Study], out: Path, title: str, progress: Progress, client: Any = None
) -> dict[str, Any]:
    """The results by label. Each is written as soon as it is known, so a failure loses no others.

    A study's key, unless it is empty, goes before the labels of its results. With a Dask `client`,
    its workers make and count the particles.
    """
    stages = [
        {".".join(filter(None, (name, label))): step for label, step in stage.items()}
        for name, study in studies.items()
        for stage in _stages(study, client)
    ]
    folder, results, pictures = Folder(out), {}, {}
    labels = [label for stage in stages for label in stage]
    folder.claim([REPORT, *(label + suffix for label in labels for suffix in (".nc", ".png"))])
    for label, step in (
        started for stage in stages for started in _started(stage, progress, client)
    ):
        progress(label, 0)
        try:
            results[label] = step()
        except (fp.InputError, fp.Unresolved) as error:
            raise type(error)(f"{label}: {error}") from None
        with folder.draft(f"{label}.nc") as draft:
            _save(results[label], draft)
        pictures[label] = png(results[label])
        with folder.draft(f"{label}.png") as draft:
            draft.write_bytes(pictures[label])
    with folder.draft(REPORT) as draft:
        draft.write_bytes(page(title, results, pictures))
    return results


def _started(stage: Stage, progress: Progress, client: Any) -> list[tuple[str, Callable[[], Any]]]:
    """The steps, ready to be called. A cluster is given them all at once."""
    steps = {
        label: partial(step, partial(_relay, progress, label)) for label, step in stage.items()
    }
    if client is None or len(steps) < 2:
        return [*steps.items()]
    waiting = ThreadPoolExecutor(len(steps))
    started = [(label, waiting.submit(step).result) for label, step in steps.items()]
    waiting.shutdown(wait=False)
    return [*started]


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at an address, or None without one."""
    if address is None:
        yield None
        return
    if not find_spec("distributed"):
        raise fp.InputError(
            '--scheduler needs Dask. Install it with pip install "dask[distributed]".'
        )
    from distributed import Client

    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise fp.InputError(
            f"No Dask scheduler answers at {address}: {error}. Give the address that it prints, "
            "as in tcp://127.0.0.1:8786."
        ) from None
    with client:
        yield client


def _relay(progress: Progress, label: str, work: str, share: float) -> None:
    progress(f"{label}: {work}", share)


def _save(result: Solution | xr.Dataset, path: Path) -> None:
    if isinstance(result, Solution):
        result.save(path)
    else:
        write_netcdf(result, path)


def _exits(truth: Solution) -> xr.Dataset:
    return truth.exits().assign(
        exit_probability=("wall", [truth.exit_probability(wall) for wall in truth.exit_walls]),
        mean_exit_time=truth.mean_exit_time(),
    )


def _sampled(truth: Solution, sampler: Any, options: dict[str, Any], n: int, seed: int) -> Any:
    return fp.sample(truth, sampler, n, seed=seed, **options)


def _simulated(study: Study, options: dict[str, Any], n: int, seed: int) -> Any:
    return fp.simulate(study.sde, study.start, study.span, study.simulate, n, seed=seed, **options)


def _stages(study: Study, client: Any) -> list[Stage]:
    """What a study asks for, by label: the solution, then the particles, then the rest."""
    solved: list[Solution] = []

    def solution(progress: Progress) -> Solution:
        solved.append(
            fp.solve(study.sde, study.start, study.span, **study.accuracy, progress=progress)
        )
        return solved[0]

    def compared(make: Any, options: Any, survivors: bool | None, progress: Progress) -> xr.Dataset:
        if whole := client is None and study.n <= blocks.BLOCK:
            options = options | {"progress": progress}
        found, first = blocks.counted(
            partial(make, options),
            solved[0],
            study.n,
            None,
            study.seed,
            client,
            survivors,
            None if whole else progress,
            True,
        )
        return found.assign(samples=first)

    def backwards(sampler: Any, start: Any, progress: Progress) -> xr.Dataset:
        times = schedules.falling(sampler.schedule, sampler.steps, solved[0], study.cutoff)
        survival.check_comparable(survival.condition(solved[0], times), times[-1])
        options = {"cutoff": study.cutoff, "start": start}
        return compared(partial(_sampled, solved[0], sampler), options, None, progress)

    particles: Stage = {
        label: partial(backwards, *given) for label, given in study.samplers.items()
    }
    if study.simulate:
        particles["simulation"] = partial(compared, partial(_simulated, study), {}, False)
    tol = {key: value for key, value in study.accuracy.items() if key == "tol"}
    extras: dict[str, tuple[Any, Callable[[Progress], Any]]] = {
        "exit": (study.exit, lambda _: _exits(solved[0])),
        "stationary": (study.stationary, lambda _: fp.stationary(study.sde, **tol)),
        "spectrum": (study.spectrum, lambda _: fp.spectrum(study.sde, study.spectrum, **tol)),
    }
    rest = [{label: step} for label, (wanted, step) in extras.items() if wanted]
    return [{"solution": solution}, particles, *rest]
