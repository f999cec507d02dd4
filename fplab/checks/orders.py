"""What a falling sequence of errors says: its order, or that it has stopped falling."""

from typing import NamedTuple

import numpy as np

from fplab.base.arguments import Array

#: An error counts if it is this many times its floor. The order is fitted to the last few.
_CLEAR, _FITTED = 3.0, 3
#: The range of orders assumed for what is still to come. The lower guards against a false plateau.
_SLOWEST, _FASTEST = 0.5, 4.0


class Trend(NamedTuple):
    #: Positive if the error falls as the count to the minus this.
    order: float
    order_error: float
    #: The error that will be left however far the count goes, or NaN if none has to be.
    plateau: float
    status: str


def trend(counts: Array, errors: Array, floors: Array, changes: Array) -> Trend:
    """`changes` are the distances from each result to the next; `counts` rise."""
    clear = np.flatnonzero(errors > _CLEAR * floors)
    chosen = clear[-_FITTED:]
    order, doubt = _fit(np.log(counts[chosen]), errors[chosen], floors[chosen])
    if len(clear) > _FITTED:  # the slope may be level only because it is turning round
        earlier = clear[-_FITTED - 1 : 1 - _FITTED]
        doubt += abs(_fit(np.log(counts[earlier]), errors[earlier], floors[earlier])[0] - order) / 2
    if not len(clear) or clear[-1] < len(counts) - 1:
        return Trend(order, doubt, np.nan, "converging" if order > doubt else "below the floor")
    # An error can stand still while the results change. It has stalled only if they have settled.
    if len(counts) > 2 and _to_come(counts[-3:], changes[-2:]) + floors[-1] < errors[-1] / 2:
        return Trend(order, doubt, float(errors[-1]), "plateau")
    status = "converging" if order > doubt else "diverging" if order < -doubt else "undecided"
    return Trend(order, doubt, np.nan, status)


def _fit(logs: Array, errors: Array, floors: Array) -> tuple[float, float]:
    """The order, and how far the slopes between neighbours and the floors leave it open."""
    if len(logs) < 2:
        return np.nan, np.nan
    weights = (logs.mean() - logs) / ((logs - logs.mean()) ** 2).sum()
    order, slopes = float(weights @ np.log(errors)), -np.diff(np.log(errors)) / np.diff(logs)
    # A slope that still drifts has as far again to go. Two points cannot show a drift.
    drift = 1.5 * np.ptp(slopes) if len(slopes) > 1 else np.inf
    return order, float(drift + np.abs(weights) @ (floors / errors))


def _to_come(counts: Array, changes: Array) -> float:
    """How far the last of three results may still be from their limit."""
    strides = np.diff(np.log(counts))
    paces = np.maximum(changes / strides, np.finfo(float).tiny)
    order = np.clip(np.log(paces[0] / paces[1]) / strides.mean(), _SLOWEST, _FASTEST)
    # The last change may be small by chance, so the one before it is heard too.
    last = changes[1] / np.expm1(order * strides[1])
    before = changes[0] / np.expm1(min(order, 1) * strides[0]) * np.exp(-2 * strides[1])
    return float(max(last, before))
