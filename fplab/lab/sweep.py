"""`sweep`: one function at every combination of some values, as one dataset."""

import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from inspect import signature
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import executors
from fplab.base.errors import InputError
from fplab.base.threads import plain_blas
from fplab.lab import stacking

MOST_POINTS = 1_000_000


@plain_blas
def sweep(f: Callable[..., Any], executor: Any = None, **axes: Any) -> xr.Dataset:
    """f(**point) at every combination of the values, stacked with these as coordinates.

    Each axis lists its values, or is a dict from labels to them. f gives a dataset, an array, a
    number, a dict of numbers, or a verdict. `executor` is any `concurrent.futures` executor or a
    Dask client. Where f raises, the result is NaN, `failed` is true and `failure` has the message.

    >>> found = sweep(lambda rate, t: np.exp(-rate * t), rate=[0, 1], t=[1, 2, 3])
    >>> found["value"].dims, float(found["value"].sel(rate=0, t=3)), bool(found.failed.any())
    (('rate', 't'), 1.0, False)
    """
    executor = executors.checked(executor)
    if not callable(f) or not axes:
        raise InputError("Give a function and the values to try, as in sweep(f, steps=[10, 20]).")
    labelled = {name: _axis(name, values) for name, values in axes.items()}
    _check_call(f, labelled)
    points = (
        dict(zip(axes, values, strict=True))
        for values in product(*(values for _, values in labelled.values()))
    )
    results: list[xr.Dataset | str] = []
    with closing(executors.outcomes(partial(_at, f), points, executor)) as outcomes:  # type: ignore[type-var]
        for outcome in outcomes:
            try:
                results.append(outcome())
            except Exception as error:  # a worker died, or the work could not be sent to it
                results.append(_described(error))
    if failures := [result for result in results if isinstance(result, str)]:
        warnings.warn(
            f"{len(failures)} of {len(results)} points failed, the first with {failures[0]}",
            stacklevel=3,
        )
    return stacking.stacked(results, {name: labels for name, (labels, _) in labelled.items()})


def _at(f: Callable[..., Any], point: dict[str, Any]) -> xr.Dataset | str:
    try:
        return stacking.as_dataset(f(**point))
    except (Exception, SystemExit) as error:  # as text, since not every exception can be pickled
        return _described(error)


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _axis(name: str, given: Any) -> tuple[Any, list[Any]]:
    """The coordinate and the values."""
    if name in stacking.OWN:
        raise InputError(f"An axis cannot be called {name}, as the result uses that. Rename it.")
    if isinstance(given, np.ndarray | xr.DataArray):
        given = np.asarray(given).tolist() if given.ndim < 2 else list(np.asarray(given))
    if isinstance(given, str | set) or not isinstance(given, Iterable):
        raise InputError(f"{name} = {reprlib.repr(given)} must list its values in order, as [...].")
    labels = list(given)
    values = list(given.values()) if isinstance(given, Mapping) else labels
    if not all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        labels = [
            label if isinstance(label, str) else getattr(label, "__name__", None) or repr(label)
            for label in labels
        ]
    if not labels or len(set(labels)) < len(labels):
        raise InputError(
            f"{name} = {reprlib.repr(labels)} must have one or more values, each with a label of "
            "its own. For values that print alike, give a dict from labels to them."
        )
    return labels, values


def _check_call(f: Callable[..., Any], axes: Mapping[str, tuple[Any, list[Any]]]) -> None:
    if (size := prod(len(values) for _, values in axes.values())) > MOST_POINTS:
        raise InputError(f"The sweep has {size:,} points, and the limit is {MOST_POINTS:,}.")
    try:
        signature(f).bind(**axes)
    except ValueError:  # it has no signature to look at
        return
    except TypeError as error:
        raise InputError(
            f"f is called with the keywords {', '.join(axes)}, which fails: {error}."
        ) from None
