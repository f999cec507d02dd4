"""The `fplab` command. It imports the numerical code only once there is work to do."""

import atexit
import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fplab as fp
from fplab.base.errors import InputError, Unresolved
from fplab.version import __version__

if TYPE_CHECKING:
    from fplab.lab.study import Study
    from fplab.solver.solution import Solution

BAD_INPUT, INCONCLUSIVE = 2, 3
EXITS = {"correct": 0, "wrong": 1, "inconclusive": INCONCLUSIVE}

StudyFile = Annotated[
    Path, typer.Argument(metavar="STUDY.toml", help="The problem: t, [sde] and [start].")
]
Json = Annotated[bool, typer.Option("--json", help="Print the numbers as JSON.")]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fplab {__version__}")
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ground truth for SDEs and diffusion samplers in one and two dimensions."""
    # Full collections go through all that the libraries have made: a quarter of a short run.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    if context.invoked_subcommand in ("run", "check"):  # a user's script may leave files to flush
        atexit.register(gc.freeze)


@contextmanager
def _refusals() -> Iterator[None]:
    """Turns what the user can mend into a message and an exit status."""
    try:
        yield
    except (InputError, Unresolved, OSError, MemoryError) as error:
        advice = "The memory ran out. Lower n, or keep fewer times. " * isinstance(
            error, MemoryError
        )
        typer.echo(f"fplab: {advice}{error}", err=True)
        raise typer.Exit(INCONCLUSIVE if isinstance(error, Unresolved) else BAD_INPUT) from None
    except Exception:
        # Python's own status for a crash is 1, which would read as a verdict.
        traceback.print_exc()
        raise typer.Exit(INCONCLUSIVE) from None


@app.command()
def run(
    study: Annotated[
        Path | None,
        typer.Argument(
            metavar="STUDY.toml", help="Without one: three samplers, on a mixture and a ring."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = Path(
        "fplab-results"
    ),
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers run the particles."),
    ] = None,
    json: Json = False,
) -> None:
    """Solve, sample and compare; write NetCDF files, PNGs and report.html.

    Exits with 0 once finished, 2 for bad input, and 3 if the tolerance cannot be met.
    """
    with _refusals():
        from fplab.lab.study import read

        given = {"": read(study)} if study else None

        from fplab.lab import run as runner
        from fplab.lab import terminal

        title = study.stem if study else "Three samplers against the true density"
        with runner.cluster(scheduler) as client, terminal.progress() as progress:
            results = runner.run(given or runner.builtin(), out, title, progress, client)
    if json:
        typer.echo(terminal.as_json(results))
    else:
        terminal.print_table(results)
        typer.echo(f"\nReport: {out / runner.REPORT}")


@app.command()
def check(
    study: StudyFile,
    samples: Annotated[
        Path, typer.Argument(metavar="SAMPLES", help="Points: delimited text, .npy or .nc.")
    ],
    time: Annotated[
        float | None,
        typer.Option(metavar="T", help="Their forward time, unless the file gives it."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="D", help="Also pass if ks exceeds its noise floor by less than D."),
    ] = None,
    json: Json = False,
) -> None:
    """Judge a file of points against the true density.

    Exits with 0 if they pass, 1 if they fail, 2 for bad input, and 3 if it cannot be told.
    """
    with _refusals():
        from fplab.base import arguments
        from fplab.lab import check as checker
        from fplab.lab import terminal
        from fplab.lab.reading import samples as files
        from fplab.lab.study import read

        if time is not None:
            arguments.number(time, "--time")
        if tolerance is not None and not 0 <= tolerance < 1:
            raise InputError(f"--tolerance is {tolerance:g}; a KS distance lies between 0 and 1.")
        given = read(study)
        points = files.read(samples, given.sde.names(given.start.dim), time)
        parts = checker.snapshots(points, time)
        found = checker.judge(points, parts, _solved(given), tolerance)
        typer.echo(terminal.verdict(found.status, found.reason, found.numbers, json))
    raise typer.Exit(EXITS[found.status])


@app.command()
def verify(
    study: StudyFile,
    sampler: Annotated[
        str,
        typer.Argument(metavar="FILE.py:FUNCTION", help="A function run(model, x, times, rng)."),
    ],
    predicts: Annotated[
        str,
        typer.Option(help="What the model gives: score, noise, data, v_prediction or velocity."),
    ] = "score",
    time: Annotated[
        str, typer.Option(help="How the sampler counts time: t, sigma or index.")
    ] = "t",
    array: Annotated[str, typer.Option(help="Its arrays: numpy, torch or jax.")] = "numpy",
    cutoff: Annotated[
        float | None, typer.Option(help="The forward time to stop at; by default the study's.")
    ] = None,
    schedule: Annotated[
        str | None, typer.Option(help="uniform, log, karras, or falling times such as 1,0.1,0.01.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="By default the study's, or 0.")] = None,
    resolution: Annotated[
        float | None, typer.Option(help="The smallest bias to look for, as a KS distance.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the work that is allowed.")] = 1.0,
    json: Json = False,
) -> None:
    """Judge a sampler by running it on the true score.

    Exits with 0 if it is correct, 1 if it is wrong, 2 for bad input, and 3 if it cannot be told.
    """
    with _refusals():
        from fplab.lab import script, summary, terminal
        from fplab.lab.study import read

        given, times = read(study), _schedule(schedule)
        with script.loaded(sampler) as function:
            found = fp.verify(
                function,
                _solved(given),
                cutoff=given.cutoff if cutoff is None and not isinstance(times, list) else cutoff,
                schedule=times,
                seed=given.seed if seed is None else seed,
                predicts=predicts,
                time=time,
                array=array,
                resolution=resolution,
                effort=effort,
            )
        typer.echo(terminal.verdict(found.status, found.reason, summary.scalars(found.data), json))
    raise typer.Exit(EXITS[found.status])


def _schedule(text: str | None) -> str | list[float] | None:
    """A list of times, or else a name, which `verify` checks."""
    try:
        return [float(word) for word in text.split(",")] if text else None
    except ValueError:
        return text


def _solved(study: "Study") -> "Solution":
    from fplab.lab import terminal

    with terminal.progress() as progress:
        return fp.solve(study.sde, study.start, study.span, **study.accuracy, progress=progress)
