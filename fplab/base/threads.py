"""Work spread over the cores, by threads that run kernels without the interpreter's lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_SINGLE = ContextVar("single", default=False)


def cores() -> int:
    """The cores that this process may use; NUMBA_NUM_THREADS lowers it."""
    return 1 if _SINGLE.get() else int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@contextmanager
def single() -> Iterator[None]:
    """Keeps this thread's work on one core, as the others have work of their own."""
    token = _SINGLE.set(True)
    try:
        with plain_blas:
            yield
    finally:
        _SINGLE.reset(token)


def spread(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on every item, in order. A pool lives for one call, so forking stays safe."""
    workers = min(cores(), len(items))
    if workers < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def blocks(n: int, size: int) -> list[slice]:
    """Equal parts of range(n), of at most `size`. They depend on n alone, never on the cores."""
    parts = -(-n // size)
    parts += parts % 2 if parts > 1 else 0
    return [slice(n * k // parts, n * (k + 1) // parts) for k in range(parts)]


class _PlainBlas(ContextDecorator):
    """Keeps BLAS on one thread. Its own threads spin while they wait, and on small matrices they
    are ten times slower as soon as anything else wants a core."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._libraries: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._libraries:
                import scipy.linalg  # noqa: F401  # it brings a BLAS of its own

                self._libraries = ThreadpoolController().select(user_api="blas")
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


plain_blas = _PlainBlas()
