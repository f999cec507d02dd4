"""NumPy and NetCDF files as tables. Nothing is unpickled."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.lab.reading import limits
from fplab.lab.reading.columns import TIMES, Table, key
from fplab.lab.reading.times import rows_at


def from_npy(path: Path, dim: int) -> Table:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            f"It is no whole .npy file of numbers, and nothing is unpickled ({error}). "
            "Write it with numpy.save, from an array of floats."
        ) from None
    names = list(array.dtype.names or ())
    limits.check_numbers(array.size * max(len(names), 1))
    place = f"its array of shape {array.shape}"
    if names and array.ndim == 1:
        columns = [arguments.reals(array[name], name, finite=False) for name in names]
        if all(column.ndim == 1 for column in columns):
            return Table(names, np.column_stack(columns), place)
    values = _upright(np.array(array), dim, place)
    return Table([""] * values.shape[1], values, place)


def _upright(array: Array, dim: int, place: str) -> Array:
    """(n, columns). Julia and MATLAB often hold a point in each column."""
    values = arguments.reals(array, "the array", finite=False)
    if values.ndim not in (1, 2):
        raise InputError(f"{place} does not list points. Give (n, {dim}), at one time.")
    values = values[:, None] if values.ndim == 1 else values
    values = values.T if len(values) == dim and values.shape[1] > limits.COLUMNS else values
    limits.check_columns(values.shape[1], place)
    return values


def from_netcdf(path: Path, axes: Sequence[str], t: float | None) -> tuple[Table, dict[Any, Any]]:
    """Also the attributes of the points."""
    try:
        file = xr.open_dataset(
            path, decode_times=False, decode_timedelta=False, create_default_indexes=False
        )
    except (ValueError, OSError, LookupError, TypeError):
        raise InputError("It is no whole NetCDF file. Write it with xarray's to_netcdf.") from None
    with file:
        clock = next((name for name in file.variables if key(str(name)) in TIMES), None)
        arrays = _points(file.drop_vars([clock] if clock else []), axes)
        stated = [
            value for name, value in (file.attrs | arrays[0].attrs).items() if key(name) in TIMES
        ]
        times = file[clock] if clock else xr.DataArray(stated[0]) if stated else None
        return _flat(arrays, times, axes, t), arrays[0].attrs


def _points(file: xr.Dataset, axes: Sequence[str]) -> list[xr.DataArray]:
    """One array of all coordinates, or one for each."""
    if "samples" in file:
        return [file["samples"]]
    names = [name for name in file.data_vars if file[name].ndim] or list(file.coords)
    arrays = [file[name] for name in names if file[name].ndim]
    over_space = any(
        key(str(dim)) in map(key, axes) for name in file.data_vars for dim in file[name].dims
    )
    if len({array.dims for array in arrays}) != 1 or over_space:
        raise InputError(
            f"It is not clear which of its variables ({', '.join(map(str, names))}) hold the "
            f"points. Name that one samples, or keep one variable for each of: {', '.join(axes)}."
        )
    return arrays


def _flat(
    arrays: list[xr.DataArray], times: xr.DataArray | None, axes: Sequence[str], t: float | None
) -> Table:
    """A row for each particle at each time."""
    first, place = arrays[0], f"its variable {arrays[0].name} over {dict(arrays[0].sizes)}"
    if times is not None and not set(times.dims) <= set(first.dims):
        if times.size != 1:
            raise InputError(
                f"{place} does not say which of {times.size} times it is at. Keep one."
            )
        times = times.squeeze(drop=True)
    if times is not None and times.ndim == 1 and first.ndim == 3 and t is not None:
        # A long record need not be read whole for the sake of one time.
        limits.check_numbers(times.size)
        chosen = {times.dims[0]: np.flatnonzero(rows_at(times.values, t))}
        arrays, times = [array.isel(chosen) for array in arrays], times.isel(chosen)
        first = arrays[0]
    limits.check_numbers(first.size * len(arrays))
    along = [] if times is None else list(times.dims)
    others = [dim for dim in first.dims if dim not in along]
    across = [dim for dim in others if first.sizes[dim] == len(axes)][-1:] if first.ndim > 1 else []
    if len(arrays) == 1 and across:
        labels = first[across[0]].values if across[0] in first.coords else [""] * len(axes)
        names = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
        arrays = [first.isel({across[0]: k}, drop=True) for k in range(len(axes))]
    else:
        names = [str(array.name) for array in arrays]
    order = [*along, *(dim for dim in others if dim in arrays[0].dims)]
    if sum(first.sizes[dim] > 1 for dim in order[len(along) :]) > 1:
        raise InputError(f"{place} does not list points in {len(axes)}D. Give (particle, axis).")
    variables = [array.variable for array in arrays]
    if times is not None:
        names, variables = [*names, "time"], [*variables, times.variable.set_dims(arrays[0].sizes)]
    columns = [
        arguments.reals(variable.transpose(*order).values, name or "samples", finite=False).ravel()
        for name, variable in zip(names, variables, strict=True)
    ]
    return Table(names, np.column_stack(columns), place)
