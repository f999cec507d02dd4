"""The rows of a sample file that belong to a time."""

import reprlib
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError

#: A file's time may be off by this share, as when it has six digits. More would confuse times.
_ROUNDING = 1e-5


def rows_at(column: Any, t: float) -> Array:
    times = arguments.reals(column, "The column of times")
    nearest = times[np.argmin(np.abs(times - t))]
    if abs(nearest - t) > _ROUNDING * abs(t) + 1e-12 * np.abs(times).max():
        raise InputError(
            f"--time is {t:g}, but the file's times are {reprlib.repr(np.unique(times).tolist())}, "
            f"of which {nearest:.9g} is the nearest. Give one of them, or leave --time out."
        )
    return times == nearest
