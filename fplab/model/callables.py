"""Users' functions: called safely, and their results checked."""

import inspect
from collections.abc import Callable
from threading import RLock
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError

# Users' functions need not be thread safe.
_ONE_AT_A_TIME = RLock()
#: At two points in 2D, a result that is transposed or lacks the axis of the points would pass.
_AMBIGUOUS = (2, 2)


def call(function: Callable[..., Any], name: str, x: Array, *t: float) -> Array:
    """The result of a user's function of (n, d) points, which may change the copy that it gets."""
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        try:
            result = function(np.array(x), *t)
        except TypeError:
            _check_signature(function, name, ("x", "t")[: 1 + len(t)])
            raise
        if type(result) is np.ndarray and result.dtype == np.float64:
            return result.copy()
        return np.array(arguments.reals(result, f"The result of {name}", finite=False))


def _check_signature(function: Callable[..., Any], name: str, given: tuple[str, ...]) -> None:
    try:
        inspect.signature(function).bind(*given)
    except ValueError:  # it has no signature to look at
        return
    except TypeError as error:
        listed = ", ".join(given)
        raise InputError(
            f"{name} is called as f({listed}), which fails: {error}. Write lambda {listed}: ..."
        ) from None


def _refuse(name: str, values: Array, x: Array, wanted: str) -> InputError:
    broadcast = values.shape[:2] == (len(x), len(x)) and len(x) > 2
    hint = " Somewhere an (n,) array met an (n, 1) one; use x[:, 0] throughout." * broadcast
    if not hint and values.shape == x.shape[::-1]:
        hint = " Join the entries with np.stack([...], axis=1)."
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
    if x.shape == _AMBIGUOUS:
        return vectors(function, name, x[[0, 1, 1]], t)[:2]
    values = call(function, name, x, t)
    if not values.ndim:
        return np.full(x.shape, values)
    if values.shape != x.shape and (values.shape, x.shape[1]) != ((len(x),), 1):
        raise _refuse(name, values, x, "(n, d)")
    return values.reshape(x.shape)


def matrices(function: Callable[..., Any], name: str, x: Array, t: float) -> Array:
    """An (n, d, m) result; a number or (n,) times the identity, and (n, d) on the diagonal."""
    if x.shape == _AMBIGUOUS:
        return matrices(function, name, x[[0, 1, 1]], t)[:2]
    values, (n, dim) = call(function, name, x, t), x.shape
    if values.shape in ((), (n,), (n, 1), (n, dim)):
        found, columns = np.zeros((n, dim, dim)), np.atleast_2d(values.T)
        for k in range(dim):
            found[:, k, k] = columns[k % len(columns)]
        return found
    if values.ndim != 3 or values.shape[:2] != x.shape or not values.shape[2]:
        raise _refuse(name, values, x, "(n,), (n, d) or (n, d, m)")
    return values
