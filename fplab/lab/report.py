"""`report`: results on one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fplab.base.errors import InputError
from fplab.base.files import whole
from fplab.lab import summary
from fplab.lab.plot import is_labelled, png
from fplab.version import __version__


def report(results: Any, path: str | PathLike[str], *, title: str = "fplab report") -> Path:
    """Write a page with the picture and the numbers of each result, and return its path.

    `results` is anything that `plot` draws; a dict or a list gives a section to each entry.

    >>> import pathlib, tempfile, fplab as fp
    >>> truth = fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), t=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.report({"forward": truth}, pathlib.Path(folder, "report.html")).name
    'report.html'
    """
    sections = _sections(results)
    if not sections:
        raise InputError("There are no results to report. Give one, or a dict of labelled ones.")
    with whole(path) as draft:
        pictures = {label: png(result) for label, result in sections.items()}
        draft.write_bytes(page(title, sections, pictures))
    return Path(path)


def _sections(results: Any, label: str = "") -> dict[str, Any]:
    if isinstance(results, list | tuple) and not any(
        isinstance(r, int | float | list) for r in results
    ):
        results = {f"result {k}": result for k, result in enumerate(results, 1)}
    if not is_labelled(results):
        return {label: results}
    parts = (_sections(part, f"{label and f'{label}: '}{key}") for key, part in results.items())
    return {name: result for part in parts for name, result in part.items()}


def page(title: str, results: Mapping[str, Any], pictures: Mapping[str, bytes]) -> bytes:
    """The page for labelled results and their PNG pictures."""
    sections = [
        {
            "label": label,
            "picture": b64encode(pictures[label]).decode(),
            "row": summary.row(result) if summary.is_comparison(result) else None,
            "numbers": {name: summary.shown(v) for name, v in summary.scalars(result).items()},
            "origin": summary.origin(result),
        }
        for label, result in results.items()
    ]
    pages = Environment(
        loader=PackageLoader("fplab.lab", "."), autoescape=True, undefined=StrictUndefined
    )
    text = pages.get_template("report.html").render(
        title=title, sections=sections, columns=summary.COLUMNS, version=__version__
    )
    return text.encode(errors="replace")
