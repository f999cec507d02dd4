"""Whether the rows of a table depend on each other, as the steps of a trajectory do."""

import numpy as np
from scipy import fft

from fplab.base.arguments import Array

#: A step is compared with so many. More would see slower drift, and mistake grouped rows for it.
_FAR = 8
#: In standard errors, for neighbours and for the most suspect of all other lags.
_SURE, _SURE_OF_ANY = 4, 6
#: The rows that are looked at. More would find longer lags, and take longer.
_ROWS = 2**20


def dependent_lag(x: Array) -> int:
    """The distance at which the (n, d) rows depend on each other, or zero if none is seen.

    Rows that are sorted, or grouped by mode, also resemble their neighbours. But only along a
    trajectory is the next row closer than one a little further on.
    """
    columns = x[:_ROWS][np.isfinite(x[:_ROWS]).all(axis=1)].T
    if columns.shape[1] < 2 * _FAR or any(map(_sorted, columns)):
        return 0
    if any(_closer(column, 1, _FAR) > _SURE for column in columns):
        return 1
    # Several chains may take turns, row by row.
    for column in columns:
        lag = _most_alike(column)
        if _closer(column, lag, lag + 1) > _SURE_OF_ANY:
            return lag
    return 0


def _sorted(column: Array) -> bool:
    return bool((column[1:] >= column[:-1]).all() or (column[1:] <= column[:-1]).all())


def _closer(column: Array, near: int, far: int) -> float:
    """A sign test, in standard errors, that rows `near` apart differ less than rows `far` apart."""
    halves, n = column / 2, len(column) - far  # halves cannot overflow
    gaps = [np.abs(halves[lag : lag + n] - halves[:n]) for lag in (near, far)]
    return float(np.sign(gaps[1] - gaps[0]).sum() / np.sqrt(n))


def _most_alike(column: Array) -> int:
    n = len(column)
    sides, size = np.where(column > np.sort(column)[n // 2], 1, -1), fft.next_fast_len(2 * n, True)
    spectrum = fft.rfft((sides - sides.mean()).astype(np.float32), size)
    return 1 + int(fft.irfft(np.abs(spectrum) ** 2, size)[1 : n // 2 + 1].argmax())
