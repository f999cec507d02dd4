"""Work for other threads, processes or machines, through a user's executor or Dask client."""

import reprlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from functools import cached_property, partial
from itertools import islice
from typing import Any

import cloudpickle

from fplab.base import threads
from fplab.base.errors import InputError

#: Tasks that are handed out before the first result is taken. More hold more results in memory.
_AHEAD = 128


class _Parcel:
    """A value that crosses to another process even if it holds lambdas. Dask does not look inside
    it, and a thread gets it as it is."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def _packed(self) -> bytes:
        return bytes(cloudpickle.dumps(self.value))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel._unpacked, (self._packed,)

    @staticmethod
    def _unpacked(packed: bytes) -> "_Parcel":
        return _Parcel(cloudpickle.loads(packed))


def _itself(parcel: _Parcel) -> _Parcel:
    return parcel


def _alone(work: _Parcel, item: _Parcel) -> Any:
    with threads.single():
        return work.value(item.value)


def checked(executor: Any) -> Any:
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(
            f"executor = {reprlib.repr(executor)} must be None, a Dask client, or an executor that "
            "is running, as in concurrent.futures.ProcessPoolExecutor(2)."
        )
    return executor


def outcomes(
    work: Callable[[Any], Any], items: Iterable[Any], executor: Any
) -> Iterator[Callable[[], Any]]:
    """For each item in order, a function that gives work(item) or raises what that raised.

    On an executor each task keeps to one core. Tasks that are not waited for are cancelled.
    The caller holds `plain_blas`: BLAS rounds differently on several threads, and only the first
    thread that sets its limit can do so.
    """
    if executor is None:
        yield from (partial(work, item) for item in items)
        return
    shared, options, pending = _Parcel(work), {}, deque[Any]()
    if hasattr(executor, "scheduler_info"):
        # As a task's result it travels once to each worker, and is made again if one dies.
        shared, options = executor.submit(_itself, shared, pure=False), {"pure": False}

    def submitted(item: Any) -> Any:
        try:
            return executor.submit(_alone, shared, _Parcel(item), **options)
        except BrokenExecutor as error:
            (refused := Future[Any]()).set_exception(error)
            return refused

    futures = map(submitted, items)
    try:
        pending.extend(islice(futures, _AHEAD))
        while pending:
            yield pending[0].result
            pending.popleft()
            pending.extend(islice(futures, 1))
    finally:
        for future in pending:
            future.cancel()
