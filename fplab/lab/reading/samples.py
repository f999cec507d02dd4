"""A sample file of any kind, as points in the order of the problem's axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.lab.reading import arrays, columns, limits, text
from fplab.lab.reading.columns import Table


@dataclass(frozen=True, eq=False)
class Points:
    #: (n, d), in the order of the file.
    x: Array
    #: One for each point, if the file gives them.
    times: Array | None
    #: The columns that the coordinates came from.
    source: str
    #: What a NetCDF file records about the points.
    attrs: dict[Any, Any]


def read(path: Path, axes: Sequence[str], t: float | None = None) -> Points:
    """Rows at other times than `t` may be left unread."""
    try:
        table, attrs = _table(path, axes, t)
        if not table.values.size:
            raise InputError("It holds no points. Give at least one.")
        found = columns.roles(table, axes)
        times = None if found.time is None else table.values[:, found.time]
        return Points(
            table.values[:, found.coordinates],
            None if times is None else arguments.reals(times, "The column of times"),
            " and ".join(map(table.title, found.coordinates)),
            attrs,
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Name a readable file.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _table(path: Path, axes: Sequence[str], t: float | None) -> tuple[Table, dict[Any, Any]]:
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix in (".nc", ".nc4", ".cdf"):
        return arrays.from_netcdf(path, axes, t)
    limits.check_bytes(size)
    if suffix == ".npy":
        return arrays.from_npy(path, len(axes)), {}
    with path.open("rb") as file:
        content = file.read(size or limits.BYTES + 1)  # a pipe does not tell its size
    limits.check_bytes(len(content))
    return text.table_of(content, len(axes), {*map(columns.key, axes), *columns.TIMES}), {}
