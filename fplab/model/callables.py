"""Users' functions: called safely, and their results checked."""

import inspect
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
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
#: Before a function first gets more points than this, it is tried on a few. A wrong broadcast
#: squares the number of values, which could otherwise use up the memory.
_MANY = 4096


@dataclass
class _Known:
    """What has been found out about one function."""

    tried: bool = False
    single: bool = False


_KNOWN: dict[int, _Known] = {}


def _known(function: Callable[..., Any], name: str, timed: bool) -> _Known:
    if (found := _KNOWN.get(id(function))) is None:
        _check_signature(function, name, ("x", "t")[: 1 + timed])
        found = _Known()
        with suppress(TypeError):  # nothing is remembered of one that takes no weak reference
            weakref.finalize(function, _KNOWN.pop, id(function), None)
            _KNOWN[id(function)] = found
    return found


def in_float32(function: Any) -> bool:
    """Whether it has given a result in single precision."""
    return id(function) in _KNOWN and _KNOWN[id(function)].single


def call(function: Callable[..., Any], name: str, x: Array, *t: float) -> Array:
    """The result of a user's function of (n, d) points, which may change the copy that it gets."""
    known = _known(function, name, bool(t))
    if len(x) > _MANY and not known.tried:
        _try(function, name, x[:: len(x) // 4][:5], *t)
        known.tried = True
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        try:
            result = function(np.array(x), *t)
        except (TypeError, ValueError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{name} raised {type(error).__name__}: {error}. It gets all the points at once, "
                f"as a NumPy array, here of shape {x.shape}. Write it with NumPy's functions, such "
                "as np.sin and np.where, and take an axis as x[:, 0]."
            ) from error
        if type(result) is np.ndarray and result.dtype == np.float64:
            return result.copy()
        known.single |= "float32" in str(getattr(result, "dtype", ""))
        return np.array(arguments.reals(result, f"The result of {name}", finite=False))


def _try(function: Callable[..., Any], name: str, x: Array, *t: float) -> None:
    """Refuse a function whose value at one point involves the others."""
    values = call(function, name, x, *t)
    if values.shape[:2] == (len(x), len(x)):
        raise _refuse(name, values, x, "one value or row for each point")
    if name == "score" or values.shape[:1] != x.shape[:1]:  # a network may well be noisy
        return
    fewer, size = (
        call(function, name, x[:3], *t),
        np.abs(values[np.isfinite(values)]).max(initial=0),
    )
    if fewer.shape == values[:3].shape and not np.allclose(
        fewer, values[:3], 0, 1e-3 * size, equal_nan=True
    ):
        raise InputError(
            f"{name} gave another value at the same point when there were fewer others. It must "
            "not be random, and must treat each point by itself. An (n,) array may have met an "
            "(n, 1) one before a sum or a mean: use x[:, 0] throughout, and give each sum its axis."
        )


def _check_signature(function: Callable[..., Any], name: str, given: tuple[str, ...]) -> None:
    listed = ", ".join(given)
    try:
        bound = inspect.signature(function).bind(*given).arguments
    except ValueError:  # it has no signature to look at
        return
    except TypeError as error:
        raise InputError(
            f"{name} is called as f({listed}), which fails: {error}. Write lambda {listed}: ..."
        ) from None
    if len(given) == 2 and "x" in (bound.get("t"), bound.get("time")):
        raise InputError(
            f"{name} takes the time first, but is called as f(x, t). Write lambda x, t: f(t, x)."
        )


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
