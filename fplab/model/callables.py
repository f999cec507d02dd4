"""Users' functions: called safely, and their results checked."""

import inspect
import weakref
from collections.abc import Callable, Sequence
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
_DOUBLE = np.dtype(float)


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
    return _calls(function, name, x, [t])[0]


def _calls(
    function: Callable[..., Any], name: str, x: Array, times: Sequence[tuple[float, ...]]
) -> list[Array]:
    """The same for each of several times. A solve makes hundreds of small calls."""
    known, results = _known(function, name, bool(times[0])), []
    if len(x) > _MANY and not known.tried:
        _try(function, name, x[:: len(x) // 4][:5], *times[0])
        known.tried = True
    with _ONE_AT_A_TIME, np.errstate(all="ignore"):
        for t in times:
            try:
                result = function(np.array(x), *t)
            except (TypeError, ValueError, IndexError) as error:
                if isinstance(error, InputError):
                    raise
                raise InputError(
                    f"{name} raised {type(error).__name__}: {error}. It gets all the points at "
                    f"once, as a NumPy array, here of shape {x.shape}. Write it with NumPy's "
                    "functions, such as np.sin and np.where, and take an axis as x[:, 0]."
                ) from error
            plain = type(result) is np.ndarray and result.dtype is _DOUBLE
            if not (plain or isinstance(result, float)):
                known.single |= "float32" in str(getattr(result, "dtype", ""))
                result = arguments.reals(result, f"The result of {name}", finite=False)
            results.append(np.array(result, order="C"))
    return results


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
    values = _over(function, name, x, [t], _vectors)[0]
    return values if values.shape == x.shape else np.broadcast_to(values, x.shape).copy()


def drifts(function: Callable[..., Any], x: Array, times: Sequence[float]) -> Array:
    """As (time, n, d), in which n is one if the function gave a number."""
    return _over(function, "drift", x, times, _vectors)


def noises(function: Callable[..., Any], x: Array, times: Sequence[float]) -> Array:
    """As (time, n, d, m), or as (time, n, d) for a diagonal; n is one if it gave a number."""
    return _over(function, "noise", x, times, _matrices)


def full(noise: Array) -> Array:
    """Such noises as matrices."""
    if noise.ndim == 4:
        return noise
    found = np.zeros((*noise.shape, noise.shape[2]))
    for k in range(noise.shape[2]):
        found[..., k, k] = noise[..., k]
    return found


def _over(
    function: Callable[..., Any],
    name: str,
    x: Array,
    times: Sequence[float],
    shaped: Callable[[str, Array, Array], Array],
) -> Array:
    if x.shape == _AMBIGUOUS:
        return _over(function, name, x[[0, 1, 1]], times, shaped)[:, :2]
    results = _calls(function, name, x, [(t,) for t in times])
    if len(results) == 1:
        return shaped(name, results[0][None], x)
    if len({result.shape for result in results}) == 1:
        return shaped(name, np.array(results), x)
    return joined([shaped(name, result[None], x) for result in results], 0, len(x))


def joined(parts: list[Array], axis: int, n: Any) -> Array:
    """Results of different forms along one axis, each as if for its own `n` points."""
    if any(part.ndim == 4 for part in parts):
        parts = list(map(full, parts))
        if len(columns := {part.shape[3] for part in parts}) > 1:
            raise InputError(
                f"noise gave {min(columns)} column(s) at one time and {max(columns)} at another. "
                "Keep their number fixed, and let those that are off be zero."
            )
    sizes = np.broadcast_to(n, len(parts)).tolist()
    whole = (np.broadcast_to(p, (1, k, *p.shape[2:])) for p, k in zip(parts, sizes, strict=True))
    return np.concatenate(list(whole), axis)


def _vectors(name: str, values: Array, x: Array) -> Array:
    (n, dim), shape = x.shape, values.shape[1:]
    if not shape:
        return values[:, None, None].repeat(dim, axis=2)
    if shape != x.shape and (shape, dim) != ((n,), 1):
        raise _refuse(name, values[0], x, "(n, d)")
    return values.reshape(len(values), n, dim)


def _matrices(name: str, values: Array, x: Array) -> Array:
    """A number or (n,) stands for itself times the identity, and (n, d) for the diagonal."""
    (n, dim), shape = x.shape, values.shape[1:]
    if shape in ((), (n,), (n, 1), (n, dim)):
        diagonal = values.reshape(len(values), *(*shape, 1, 1)[:2])
        return diagonal if diagonal.shape[2] == dim else diagonal.repeat(dim, axis=2)
    if len(shape) != 3 or shape[:2] != x.shape or not shape[2]:
        raise _refuse(name, values[0], x, "(n,), (n, d) or (n, d, m)")
    return values
