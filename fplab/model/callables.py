"""Users' functions: called safely, their results checked, and differentiated numerically."""

from collections.abc import Callable, Sequence
from threading import RLock
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError

# Users' functions need not be thread safe.
_ONE_AT_A_TIME = RLock()
#: The first step of a numerical derivative, relative to the size of the points. A longer one
#: loses fewer digits, and needs more rounds.
_FIRST_STEP = 2.0**-6
_ROUNDS = 24
#: A derivative is settled once two rounds agree this well.
_AGREEMENT = 1e-10


def call(function: Callable[..., Any], name: str, x: Array, *t: float) -> Array:
    """The result of a user's function of (n, d) points, which may change the copy that it gets."""
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        result = function(np.array(x), *t)
        return np.array(arguments.reals(result, f"The result of {name}", finite=False))


def _refuse(name: str, values: Array, x: Array, wanted: str) -> InputError:
    broadcast = values.shape[:2] == (len(x), len(x)) and len(x) > 2
    hint = " Somewhere an (n,) array met an (n, 1) one; use x[:, 0] throughout." * broadcast
    return InputError(
        f"{name} gave shape {values.shape} for points of shape {x.shape}, "
        f"and must give {wanted}.{hint}"
    )


def scalars(function: Callable[..., Any], name: str, x: Array, *t: float) -> Array:
    values = call(function, name, x, *t)
    if values.shape not in ((), (len(x),), (len(x), 1)):
        raise _refuse(name, values, x, "(n,)")
    return np.broadcast_to(values.reshape(-1), len(x))


def vectors(function: Callable[..., Any], name: str, x: Array, t: float) -> Array:
    values = call(function, name, x, t)
    if not values.ndim:
        return np.full(x.shape, values)
    if values.shape != x.shape and (values.shape, x.shape[1]) != ((len(x),), 1):
        raise _refuse(name, values, x, "(n, d)")
    return values.reshape(x.shape)


def matrices(function: Callable[..., Any], name: str, x: Array, t: float) -> Array:
    """An (n, d, m) result; a number or (n,) times the identity, and (n, d) on the diagonal."""
    values, (n, dim) = call(function, name, x, t), x.shape
    if values.shape in ((), (n,), (n, 1), (n, dim)):
        diagonal = values.reshape(n, -1, 1) if values.ndim else np.full((n, 1, 1), values)
        return diagonal * np.eye(dim)
    if values.ndim != 3 or values.shape[:2] != x.shape or not values.shape[2]:
        raise _refuse(name, values, x, "(n,), (n, d) or (n, d, m)")
    return values


def slope(f: Callable[[Array], Array], x: Array, axis: int, limits: Sequence[float]) -> Array:
    """The derivative of f along an axis at each point, without a look beyond the axis' limits.

    The length over which f varies is unknown, so each point's step halves, with Richardson
    extrapolation, until successive estimates agree or rounding makes them worse.
    """
    finite = np.abs(x[np.isfinite(x[:, axis]), axis])
    size = np.maximum(np.abs(x[:, axis]), (finite.mean() if len(finite) else 0) or 1.0)
    room = np.minimum(x[:, axis] - limits[0], limits[1] - x[:, axis])
    # Next to a wall the differences are one-sided, unless f is singular there and needs the room.
    inward = np.where(x[:, axis] - limits[0] <= room, 1.0, -1.0)
    step = np.minimum(_FIRST_STEP * size, (limits[1] - limits[0]) / 4)
    sided = room < step
    centre = f(x)
    flat = centre.reshape(len(x), -1)
    best, doubt = np.full(flat.shape, np.nan), np.full(len(x), np.inf)
    rows, older = np.arange(len(x)), list[Array]()
    for _ in range(_ROUNDS + 128 * sided.any()):
        ahead, behind = x[rows], x[rows]
        ahead[:, axis] += inward[rows] * step
        behind[:, axis] -= inward[rows] * step * ~sided[rows]
        high, low = (f(side).reshape(len(rows), -1) for side in (ahead, behind))
        with np.errstate(all="ignore"):
            newer = [(high - low) / (ahead - behind)[:, axis, None]]
            gain = np.where(sided[rows], 2.0, 4.0)[:, None]
            for level, old in enumerate(older[:4], start=1):
                newer.append(newer[-1] + (newer[-1] - old) / (gain**level - 1))
            if older:
                level = np.abs(flat[rows]).max(axis=1)
                # Two equal estimates mean nothing while the step strides over a bump in f.
                bend = np.abs(high + low - 2 * flat[rows]).max(axis=1)
                blind = (bend > 0.1 * level) & (level > 0) & (np.abs(high - low).max(axis=1) == 0)
                change = np.abs(newer[-1] - older[-1]).max(axis=1) + blind * bend / step
                better = change <= doubt[rows]
                best[rows[better]], doubt[rows[better]] = newer[-1][better], change[better]
                noise = 8 * np.finfo(float).eps * level / step
                enough = _AGREEMENT * np.abs(best[rows]).max(axis=1) + noise
                going = ~(doubt[rows] <= enough) & np.isfinite(level)
                rows, step, newer = rows[going], step[going], [part[going] for part in newer]
        if not len(rows):
            break
        older, step = newer, step / 2
    return best.reshape(centre.shape)
