"""Solutions as NetCDF files. docs/file-format.md describes the layout."""

import json
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import files
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model.catalogue import CATALOGUE, Chain
from fplab.model.domain import Interval
from fplab.model.sde import SDE
from fplab.solver.axis import Axis
from fplab.solver.export import provenance
from fplab.solver.history import History, Slab
from fplab.solver.mesh import Mesh
from fplab.solver.outflow import WALLS
from fplab.solver.record import Record
from fplab.solver.solution import Solution

FORMAT = 1
#: The shares of the time span, and of each axis, at which a file records the coefficients.
_PROBED = np.linspace(0.02, 0.97, 12)


def save(truth: Solution, path: str | PathLike[str]) -> None:
    record = truth.record
    # Some frames in plain form, for readers who have xarray but not fplab.
    times = None if truth.stationary else np.linspace(truth.t_min, truth.t1, 5)
    data = truth.to_xarray(times, points=(1001, 81)[truth.dim - 1], fields=("density", "score"))
    for name, history in (("solution", record.history), ("shadow", record.shadow)):
        parts = [part for slab in history.slabs for part in (slab.terms, slab.outflow)]
        numbers = np.concatenate([part.ravel() for part in parts if part is not None])
        data[f"{name}_terms"] = f"{name}_term", numbers
        layout = {"early": history.early.tolist(), "slabs": list(map(_described, history.slabs))}
        data[f"{name}_layout"] = json.dumps(layout)
    data["trusted_floor"] = "trusted_time", record.floors
    data = data.assign_coords(trusted_time=record.times)
    problem = {
        "sde": truth.sde.stated(),
        "names": truth.names,
        "domain": [vars(axis) for axis in truth.domain],
        "params": truth.sde.params,
        "t_min": truth.t_min,
        "singular": record.singular,
        "stationary": truth.stationary,
        "probes": _probes(truth),
    }
    data["problem"] = json.dumps(problem)
    data.attrs = provenance(truth) | {"fplab_format": FORMAT}
    with files.whole(path) as draft:
        files.write_netcdf(data, draft)


def _described(slab: Slab) -> dict[str, Any]:
    axes = [
        {name: np.asarray(getattr(axis, name)).tolist() for name in Axis.__dataclass_fields__}
        for axis in slab.mesh.axes
    ]
    return {"t0": slab.t0, "t1": slab.t1, "terms": len(slab.terms), "axes": axes}


def load(path: str | PathLike[str], sde: SDE | None = None) -> Solution:
    """A saved solution, with the same values to the last bit.

    A file cannot hold callables. If the SDE had any, pass it again as `sde` for the members that
    need its coefficients, such as `velocity` and the samplers.
    """
    if not isinstance(sde, SDE | None):
        raise InputError(f"sde = {sde!r} must be the fp.SDE that {path} was solved for.")
    try:
        data = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as a NetCDF file from Solution.save: {error}"
        ) from None
    if "fplab_format" not in data.attrs:
        raise InputError(
            f"{path} is not a saved solution. Open other results with xarray.open_dataset."
        )
    if (version := data.attrs["fplab_format"]) != FORMAT:
        raise InputError(
            f"{path} has format {version}, from fplab {data.attrs.get('fplab_version')}, and this "
            f"fplab reads format {FORMAT}. Upgrade fplab."
        )
    try:
        problem = json.loads(data["problem"].item())
        truth = _solution(data, problem, sde)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged, or does not fit sde=: {error}") from None
    if sde is not None and not _fits(truth, problem):
        raise InputError(
            f"sde = {sde!r} is not the SDE that {path} was solved for, {data.attrs['sde']}: "
            "their coefficients or their domains differ. Pass that one, or solve again."
        )
    return truth


def _fits(truth: Solution, problem: dict[str, Any]) -> bool:
    """Whether the solution's SDE has the walls and the coefficients that the file recorded."""
    if truth.domain != tuple(Interval(**axis) for axis in problem["domain"]):
        return False
    # A DDPM chain is stored on a clock of its own, which no other SDE has.
    if isinstance(truth.sde, Chain) != ((problem["sde"] or {}).get("kind") == "ddpm"):
        return False
    found, saved = _probes(truth), np.array(problem["probes"])
    # Each entry has its own units, and the median is not swayed by a pole.
    scale = np.median(np.abs(saved), axis=1, keepdims=True)
    return found is not None and np.allclose(found, saved, rtol=1e-7, atol=1e-7 * scale)


def _probes(truth: Solution) -> list[list[float]] | None:
    """Each entry of b and of a, at places and times all over the solution."""
    if isinstance(truth.sde, _Absent):
        return truth.sde.probes
    rows = []
    for k, share in enumerate(_PROBED):
        t = truth.t_min + share * (truth.t1 - truth.t_min)
        axes = truth.frame(t).mesh.axes
        x = [a.nodes[(np.roll(_PROBED, k * i) * a.n).astype(int)] for i, a in enumerate(axes)]
        try:
            rows.append(truth.sde.coefficients(truth.dim).sampled(x, t, False))
        except InputError:  # it is no SDE for these points
            return None
    return list(np.nan_to_num(np.hstack(rows)).tolist())


def _solution(data: xr.Dataset, problem: dict[str, Any], sde: SDE | None) -> Solution:
    attrs = data.attrs
    ours, theirs = (
        _history(json.loads(data[f"{name}_layout"].item()), data[f"{name}_terms"].values)
        for name in ("solution", "shadow")
    )
    floors = data["trusted_time"].values, data["trusted_floor"].values
    record = Record(ours, theirs, *floors, float(attrs["error_l1"]), problem["singular"])
    times = float(attrs["t0"]), problem["t_min"], float(attrs["t1"])
    sde = sde or _sde(problem, attrs["sde"])
    tol = float(attrs["tol"])
    return Solution(sde, attrs["start"], times, tol, record, None, problem["stationary"])


def _history(layout: dict[str, Any], numbers: Array) -> History:
    slabs, used = [], 0

    def take(*shape: int) -> Array:
        nonlocal used
        begin, used = used, used + int(np.prod(shape))
        return numbers[begin:used].reshape(shape)

    for slab in layout["slabs"]:
        mesh = Mesh(tuple(map(_axis, slab["axes"])))
        terms = take(slab["terms"], *mesh.shape)
        outflow = None if mesh.closed else take(slab["terms"], len(WALLS))
        slabs.append(Slab(slab["t0"], slab["t1"], mesh, terms, outflow))
    if used != len(numbers) or not np.isfinite(numbers).all():
        raise ValueError("its series do not match their layout.")
    return History(slabs, np.array(layout["early"]))


def _axis(fields: dict[str, Any]) -> Axis:
    tables = {
        name: np.array(fields[name], float).reshape(-1, n)
        for name, n in (("clusters", 3), ("cores", 6))
    }
    given: dict[str, Any] = {**fields, **tables, "ends": tuple(fields["ends"])}
    return Axis(**given)


class _Absent(SDE):
    """Stands in for an SDE whose callables the file could not hold."""

    def __init__(self, description: str, probes: list[list[float]], **known: Any) -> None:
        self._description, self.probes = description, probes
        super().__init__(self._refuse, self._refuse, **known)

    def _refuse(self, *_: Any) -> None:
        raise InputError(
            "This needs the SDE's coefficients, which were callables and so are not in the file. "
            "Use fp.load(path, sde=...)."
        )

    def __repr__(self) -> str:
        return self._description


def _sde(problem: dict[str, Any], description: str) -> SDE:
    stated, domain = problem["sde"], [Interval(**axis) for axis in problem["domain"]]
    if stated is None:
        known = {"domain": domain, "names": problem["names"], "params": problem["params"]}
        return _Absent(description, problem["probes"], **known)
    if "kind" in stated:
        return CATALOGUE[stated.pop("kind")](**stated)
    return SDE(**stated | {"domain": stated["domain"] and domain})
