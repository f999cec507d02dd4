"""The dataset of identities, which prints as a table."""

from textwrap import fill

import numpy as np
import xarray as xr

_COLUMNS = ("residual", "tolerance", "holds", "control", "mistake", "unit", "note")
RELATIVE, STANDARD_ERRORS = "of the terms", "standard errors"


class Identities(xr.Dataset):
    __slots__ = ()

    def __repr__(self) -> str:
        if not all(name in self and self[name].dims == ("identity",) for name in _COLUMNS):
            return super().__repr__()
        lines = [f"{'identity':22}{'residual':>10}{'tolerance':>11}  {'holds':7}{'control':>9}"]
        rows = zip(self["identity"].values, *(self[name].values for name in _COLUMNS), strict=True)
        notes = []
        for name, residual, tolerance, holds, control, mistake, unit, note in rows:
            numbers = [_shown(value, unit) for value in (residual, tolerance, control)]
            word = "yes" if holds else "?" if np.isnan(residual) else "NO"
            blind = " (not caught)" * bool(control <= tolerance)
            line = f"{name:22}{numbers[0]:>10}{numbers[1]:>11}  {word:7}{numbers[2]:>9}"
            lines.append(f"{line}  {mistake}{blind}")
            notes += [f"{name}: {note}"] * bool(note)
        rate, unmet = self.attrs.get("false_alarm_rate"), self.attrs.get("unmet_assumptions")
        legend = (
            f"{int(self['holds'].sum())} of {self.sizes['identity']} hold. Residuals are shares of "
        )
        legend += "the terms' size, or standard errors (se)"
        legend += f" at a false-alarm rate of {rate:g} for the whole table." if rate else "."
        notes += [f"Assumptions of the reversal theorem that are not met: {unmet}."] * bool(unmet)
        return "\n".join(
            [*map(str.rstrip, lines), "", *(fill(text, 88) for text in [legend, *notes])]
        )

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(repr(self))}</pre>"


def _shown(value: float, unit: str) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.1f} se" if unit == STANDARD_ERRORS else f"{value:.1e}"
