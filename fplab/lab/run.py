"""Carrying out studies: solve, sample, compare, and write it all into a folder."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

import fplab as fp
from fplab.base.arguments import Progress
from fplab.lab.folder import Folder
from fplab.lab.plot import png
from fplab.lab.report import page
from fplab.lab.study import Study, read
from fplab.particles import schedules, survival
from fplab.solver.solution import Solution

REPORT = "report.html"


def builtin() -> dict[str, Study]:
    return {path.stem: read(path) for path in sorted(Path(__file__).parent.glob("builtin/*.toml"))}


def run(studies: Mapping[str, Study], out: Path, title: str, progress: Progress) -> dict[str, Any]:
    """The results by label. Each is written as soon as it is known, so a failure loses no others.

    A study's key, unless it is empty, goes before the labels of its results.
    """
    steps = {
        ".".join(filter(None, (name, label))): step
        for name, study in studies.items()
        for label, step in _steps(study).items()
    }
    folder, results, pictures = Folder(out), {}, {}
    folder.claim([REPORT, *(label + suffix for label in steps for suffix in (".nc", ".png"))])
    for label, step in steps.items():
        progress(label, 0)
        try:
            results[label] = step(partial(_relay, progress, label))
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


def _relay(progress: Progress, label: str, work: str, share: float) -> None:
    progress(f"{label}: {work}", share)


def _save(result: Solution | xr.Dataset, path: Path) -> None:
    if isinstance(result, Solution):
        result.save(path)
    else:
        result.to_netcdf(path, engine="h5netcdf")


def _exits(truth: Solution) -> xr.Dataset:
    return truth.exits().assign(
        exit_probability=("wall", [truth.exit_probability(wall) for wall in truth.exit_walls]),
        mean_exit_time=truth.mean_exit_time(),
    )


def _steps(study: Study) -> dict[str, Callable[[Progress], Any]]:
    """What a study asks for, by label, to be done in order."""
    solved: list[Solution] = []

    def solution(progress: Progress) -> Solution:
        solved.append(
            fp.solve(study.sde, study.start, study.span, **study.accuracy, progress=progress)
        )
        return solved[0]

    def compared(samples: xr.DataArray, **options: Any) -> xr.Dataset:
        return fp.compare(samples, solved[0], **options).assign(samples=samples)

    def backwards(sampler: Any, start: Any, progress: Progress) -> xr.Dataset:
        times = schedules.falling(sampler.schedule, sampler.steps, solved[0], study.cutoff)
        survival.check_comparable(survival.condition(solved[0], times), times[-1])
        options = {"cutoff": study.cutoff, "seed": study.seed, "start": start, "progress": progress}
        return compared(fp.sample(solved[0], sampler, study.n, **options))

    def forwards(progress: Progress) -> xr.Dataset:
        problem = study.sde, study.start, study.span, study.simulate, study.n
        return compared(fp.simulate(*problem, seed=study.seed, progress=progress), survivors=False)

    tol = {key: value for key, value in study.accuracy.items() if key == "tol"}
    extras: dict[str, tuple[Any, Callable[[Progress], Any]]] = {
        "simulation": (study.simulate, forwards),
        "exit": (study.exit, lambda _: _exits(solved[0])),
        "stationary": (study.stationary, lambda _: fp.stationary(study.sde, **tol)),
        "spectrum": (study.spectrum, lambda _: fp.spectrum(study.sde, study.spectrum, **tol)),
    }
    return (
        {"solution": solution}
        | {label: partial(backwards, *given) for label, given in study.samplers.items()}
        | {label: step for label, (wanted, step) in extras.items() if wanted}
    )
