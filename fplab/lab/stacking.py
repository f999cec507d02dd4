"""Results of any kind as datasets, and many of them as one in which nothing is lost."""

import reprlib
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from fplab.base.errors import InputError
from fplab.checks.verdict import Verdict
from fplab.lab import summary

#: What a stack says of each point.
OWN = ("failed", "failure")
_POINT = "_point"


def as_dataset(result: Any) -> xr.Dataset:
    if isinstance(result, Verdict):
        return result.data.assign(status=result.status, reason=result.reason)
    if isinstance(result, xr.Dataset):
        return result
    if isinstance(result, xr.DataArray):
        return result.to_dataset(name=result.name or "value", promote_attrs=True)
    if isinstance(result, Mapping):
        return xr.Dataset({str(name): _variable(name, value) for name, value in result.items()})
    if numbers := summary.scalars(result):
        return xr.Dataset(numbers, attrs=summary.origin(result))
    return xr.Dataset({"value": _variable("value", result)})


def _variable(name: Any, value: Any) -> Any:
    if isinstance(value, xr.DataArray):
        return value
    if (array := np.asarray(value)).dtype.kind not in "biufcU":
        raise InputError(
            f"{name} = {reprlib.repr(value)} cannot be stacked. Return a dataset, an array, a "
            "number, text, or a dict of these."
        )
    return [f"{name}_{k}" for k in range(array.ndim)], array


def stacked(results: list[xr.Dataset | str], axes: dict[str, Any]) -> xr.Dataset:
    """One result or failure for each combination of the axes, the last of which runs fastest."""
    shape = [len(labels) for labels in axes.values()]
    failures = np.reshape([r if isinstance(r, str) else "" for r in results], shape)
    own = {"failed": ([*axes], failures != ""), "failure": ([*axes], failures)}
    parts = {k: r for k, r in enumerate(results) if not isinstance(r, str)}
    if not parts:
        return xr.Dataset(own, axes)
    alike = _alike([_apart(part, {*axes, *OWN}) for part in parts.values()], {*axes, *OWN})
    joined = xr.concat(
        alike, _POINT, data_vars="all", coords="different", compat="equals", join="outer"
    )
    joined = joined.assign_coords({_POINT: [*parts]}).reindex({_POINT: range(prod(shape))})

    def folded(variable: xr.Variable) -> xr.Variable:
        if variable.dtype == object:  # text with gaps
            text = np.where(variable.isnull(), "", variable.values).astype(str)
            variable = variable.copy(data=text)
        if _POINT not in variable.dims:
            return variable
        return variable.unstack({_POINT: dict(zip(axes, shape, strict=True))}).transpose(*axes, ...)

    return xr.Dataset(
        {name: folded(joined.variables[name]) for name in joined.data_vars} | own,
        {name: folded(joined.variables[name]) for name in joined.coords if name != _POINT} | axes,
        joined.attrs,
    )


def _apart(part: xr.Dataset, taken: set[str]) -> xr.Dataset:
    """What is named like an axis of the sweep gets a trailing underscore."""
    return part.rename({name: f"{name}_" for name in taken & {*part.variables, *part.dims}})


def _alike(parts: list[xr.Dataset], taken: set[str]) -> list[xr.Dataset]:
    """The same datasets in a form that can be joined.

    An attribute that differs becomes a variable. Along a dimension whose places differ, as the bins
    of histograms do, entries are matched by their number, and the places become a variable.
    """
    first = parts[0].attrs
    shared = {
        name: value
        for name, value in first.items()
        if all(name in p.attrs and repr(p.attrs[name]) == repr(value) for p in parts)
    }
    uneven = set()
    for dim in {dim for part in parts for dim in part.dims}:
        lines = [part[dim] for part in parts if dim in part.dims]
        named = all(dim in line.indexes and line.dtype.kind != "f" for line in lines)
        if not named and any(not np.array_equal(line, lines[0]) for line in lines):
            uneven.add(dim)
    loose = {name for part in parts for name in part.coords if name not in part.dims} | uneven
    loose = {name for name in loose if not all(name in part.coords for part in parts)}
    found = []
    for part in parts:
        more = {
            name: _variable(name, value)
            for name, value in part.attrs.items()
            if name not in {*shared, *taken, *part.variables, *part.dims} and not np.ndim(value)
        }
        for dim in uneven & {*part.dims}:
            number = f"{dim}_index"
            part = part.assign_coords({number: (dim, np.arange(part.sizes[dim]))})
            part = part.swap_dims({dim: number})
        part = part.reset_coords([name for name in loose if name in part.coords]).assign(more)
        part.attrs = shared
        found.append(part)
    return found
