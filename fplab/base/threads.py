"""Work spread over the cores, by threads that run kernels without the interpreter's lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use; NUMBA_NUM_THREADS lowers it."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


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
