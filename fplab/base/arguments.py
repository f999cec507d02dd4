"""Users' numbers and points, checked and put into one form at the edge."""

import operator
import reprlib
from collections.abc import Callable, Collection
from difflib import get_close_matches
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fplab.base import limits
from fplab.base.errors import InputError

Array: TypeAlias = NDArray[Any]
#: Told the name of a long piece of work, and the share of it that is done.
Progress: TypeAlias = Callable[[str, float], None]


def reals(value: Any, name: str, *, finite: bool = True) -> Array:
    """`value` as a float64 array."""
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise InputError(f"{name} has masked entries, which would count. Drop or fill them.")
    if hasattr(value, "requires_grad") and value.is_floating_point():  # a PyTorch tensor
        value = value.detach().cpu().double()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} = {reprlib.repr(value)} is no array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} = {reprlib.repr(value)} must hold real numbers only.")
    array = array.astype(np.float64, copy=False)
    if finite and not np.isfinite(array).all():
        raise InputError(f"{name} holds {array[~np.isfinite(array)][0]}; it must be finite.")
    return array


def number(value: Any, name: str, *, finite: bool = True) -> float:
    if type(value) is float and isfinite(value):
        return value
    array = reals(value, name, finite=finite)
    if array.ndim:
        raise InputError(f"{name} = {reprlib.repr(value)} must be one number.")
    return float(array)


def positive(value: Any, name: str) -> float:
    found = number(value, name)
    if found <= 0:
        raise InputError(f"{name} = {found:g} must be above zero.")
    return found


def count(value: Any, name: str, least: int = 1, *, limited: bool = True) -> int:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(whole, bool) or not hasattr(whole, "__index__") or whole < least:
        raise InputError(f"{name} = {reprlib.repr(value)} must be a whole number, {least} or more.")
    if limited and name in limits.COUNTS and whole > (limit := limits.COUNTS[name])[0]:
        raise InputError(f"{name} = {whole:,} is above the limit of {limit[0]:,}. {limit[1]}")
    return operator.index(whole)


def suggestion(word: Any, known: Collection[str]) -> str:
    """A sentence that offers the nearest of the known words, or else all of them."""
    near = get_close_matches(str(word).lower(), known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Use one of: {', '.join(known)}."


def choice(value: Any, name: str, known: Collection[str]) -> str:
    word = value.lower() if isinstance(value, str) else None
    if word is None or word not in known:
        raise InputError(f"{name} = {reprlib.repr(value)} is unknown. {suggestion(value, known)}")
    return word


def span(t: Any) -> tuple[float, float]:
    """The first and last time, from an end time or a pair."""
    ends = reals(t, "t")
    if ends.shape not in ((), (2,)):
        raise InputError(f"t = {reprlib.repr(t)} must be an end time or a pair (t0, t1).")
    t0, t1 = map(float, ends if ends.ndim else (0, ends))
    if t1 <= t0:
        raise InputError(f"t runs from {t0:g} to {t1:g}; it must end after it begins.")
    return t0, t1


def seed_of(seed: Any) -> int:
    """The given seed, or a fresh one that fits into a file's attributes."""
    if seed is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    return count(seed, "seed", least=0)


def recorded(seed: int) -> int | str:
    """A seed as an attribute. NetCDF has no integer beyond 63 bits."""
    return seed if seed < 2**63 else str(seed)


def points(x: Any, dim: int) -> tuple[Array, tuple[int, ...], tuple[int, ...]]:
    """`x` as an (n, d) array, and the shapes that scalar and vector results should have."""
    array = reals(x, "x", finite=False)
    if dim == 1 and (array.ndim < 2 or array.shape[-1] != 1):
        if array.ndim > 1:
            raise InputError(f"x has shape {array.shape}, but the problem is 1D: give (n, 1).")
        return np.ascontiguousarray(array.reshape(-1, 1)), array.shape, array.shape
    if array.shape[-1:] != (dim,):
        raise InputError(f"x has shape {array.shape}, but the problem is 2D: give (n, 2).")
    return np.ascontiguousarray(array.reshape(-1, dim)), array.shape[:-1], array.shape


def times(t: Any, n: int) -> Array:
    """One time, with shape (), or one for each of n points."""
    array = reals(t, "t")
    if array.size == 1:
        return array.reshape(())
    if array.size != n:
        raise InputError(f"t holds {array.size} times for {n} points; give one, or one per point.")
    return array.ravel()


def place(x: Any) -> str:
    """A point, as messages print it."""
    text = ", ".join(f"{value:.6g}" for value in np.ravel(x))
    return f"({text})" if np.size(x) > 1 else text
