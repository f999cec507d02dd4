"""The few numbers that stand for a result, in tables and in JSON."""

from typing import Any

import xarray as xr

from fplab.checks.compare import DISTANCES
from fplab.checks.diagnose import Diagnosis
from fplab.checks.law import Law
from fplab.checks.verdict import Verdict
from fplab.solver.backward import Backward
from fplab.solver.export import provenance
from fplab.solver.kernel import Kernel
from fplab.solver.solution import Solution

#: The columns of a table of comparisons.
COLUMNS = (*(f"{name} (floor)" for name in DISTANCES), "p_value")
#: Variables that are listed entry by entry, if they lie along one dimension.
_LISTED = ("rate", "frequency", "exit_probability", "holds", "order", "order_error", *DISTANCES)


def scalars(result: Any) -> dict[str, float]:
    if isinstance(result, Solution):
        return {"error_l1": result.error.l1}
    if isinstance(result, Kernel | Law):
        return {"error_l1": float(result.error)}
    if isinstance(result, Verdict):
        return scalars(result.data)
    if isinstance(result, Diagnosis):
        return {name: value for name, value in vars(result).items() if name != "attrs"}
    if isinstance(result, xr.DataArray):
        return {"strayed": result.attrs["strayed"]} if "strayed" in result.attrs else {}
    if not isinstance(result, xr.Dataset):
        return {}
    found = {
        str(name): value.values.item() for name, value in result.variables.items() if not value.ndim
    }
    for name in (name for name in _LISTED if name in result and result[name].ndim == 1):
        for key, value in result[name].to_series().items():
            found[f"{name}.{key}"] = value
    return found | ({"strayed": result.attrs["strayed"]} if "strayed" in result.attrs else {})


def origin(result: Any) -> dict[str, Any]:
    """What is needed to make a result again."""
    if isinstance(result, Kernel | Backward):
        return {"result": repr(result)} | provenance(result.truth)
    return provenance(result) if isinstance(result, Solution) else getattr(result, "attrs", {})


def is_comparison(result: Any) -> bool:
    return isinstance(result, xr.Dataset) and "histogram" in result


def row(found: xr.Dataset) -> list[str]:
    """A comparison under COLUMNS."""
    pairs = (f"{float(found[d]):.2g} ({float(found[f'{d}_floor']):.2g})" for d in DISTANCES)
    return [*pairs, f"{float(found['p_value']):.2g}"]


def shown(value: float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
