"""The `fplab` command. It imports the numerical code only once there is work to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fplab.base.errors import InputError, Unresolved
from fplab.version import __version__

BAD_INPUT, INCONCLUSIVE = 2, 3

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
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ground truth for SDEs and diffusion samplers in one and two dimensions."""


@contextmanager
def _refusals() -> Iterator[None]:
    """Turns what the user can mend into a message and an exit status."""
    try:
        yield
    except (InputError, Unresolved, OSError, MemoryError) as error:
        typer.echo(f"fplab: {error}", err=True)
        raise typer.Exit(INCONCLUSIVE if isinstance(error, Unresolved) else BAD_INPUT) from None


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
    json: Annotated[bool, typer.Option("--json", help="Print the numbers as JSON.")] = False,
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
        with terminal.progress() as progress:
            results = runner.run(given or runner.builtin(), out, title, progress)
    if json:
        typer.echo(terminal.as_json(results))
    else:
        terminal.print_table(results)
        typer.echo(f"\nReport: {out / runner.REPORT}")
