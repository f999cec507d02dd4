"""Particles as labelled arrays."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from fplab.base import arguments
from fplab.base.arguments import Array


def labelled(
    values: Array, times: Array, kept: bool, names: Sequence[str], seed: int, attrs: dict[str, Any]
) -> xr.DataArray:
    """(time, particle, axis) values. Unless times were `kept`, the one time becomes a scalar."""
    attrs = attrs | {"seed": arguments.recorded(seed)}
    coords = {"time": times, "axis": list(names)}
    array = xr.DataArray(values, coords, ("time", "particle", "axis"), "samples", attrs)
    return array if kept else array.isel(time=0)
