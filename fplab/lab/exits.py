"""What leaves through absorbing walls, as a dataset."""

import numpy as np
import xarray as xr

from fplab.base.errors import InputError
from fplab.solver.export import provenance
from fplab.solver.solution import Solution


def exits_over_time(truth: Solution) -> xr.Dataset:
    """`survival` and `exit_flux` over the solved times."""
    if not (walls := list(truth.exit_walls)):
        raise InputError('Nothing exits: the SDE needs a domain with walls = "absorbing".')
    times = truth.t_min + np.linspace(0, 1, 81) ** 2 * (truth.t1 - truth.t_min)
    fields = {
        "survival": ("time", truth.mass(times)),
        "exit_flux": (("wall", "time"), [truth.exit_flux(times, wall) for wall in walls]),
    }
    return xr.Dataset(fields, {"time": times, "wall": walls}, provenance(truth))


def exits(truth: Solution) -> xr.Dataset:
    """The same, with `exit_probability` and `mean_exit_time`, which cover all time."""
    return exits_over_time(truth).assign(
        exit_probability=("wall", [truth.exit_probability(wall) for wall in truth.exit_walls]),
        mean_exit_time=truth.mean_exit_time(),
    )
