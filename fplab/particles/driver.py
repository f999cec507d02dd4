"""The one loop that moves particles: blocks of them, through batches of steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fplab.base import limits, threads
from fplab.base.arguments import Array, Progress
from fplab.base.errors import InputError
from fplab.particles.streams import Stream, sequence

#: The range of a block's size. Small blocks occupy more cores, and large ones spend less time
#: waiting for the interpreter. A seed's result depends on these numbers, and not on the cores.
_SMALLEST, _LARGEST = 16384, 65536


@dataclass
class Block:
    """The particles of some rows of the result, as (d, n), with a stream of their own."""

    rows: Any
    y: Array
    stream: Stream


def split(points: Array, seed: int, purpose: int) -> list[Block]:
    size = min(max(len(points) // 4 + 1, _SMALLEST), _LARGEST)
    return [
        Block(rows, np.array(points[rows].T, order="C"), Stream(sequence(seed, purpose, k + 1)))
        for k, rows in enumerate(threads.blocks(len(points), size))
    ]


class Recorder:
    """The particles at the times to keep, as (time, particle, axis)."""

    def __init__(self, times: Array, start: float, points: Array) -> None:
        what = f"{len(points):,} particles at {len(times):,} times"
        limits.check_size(len(times) * points.size, what, "Lower n, or keep fewer times.")
        self.values = np.full((len(times), *points.shape), np.nan)
        self.values[times == start] = points
        self.slots: dict[float, list[int]] = {}
        for slot, t in enumerate(times.tolist()):
            self.slots.setdefault(t, []).append(slot)

    def note(self, block: Block, t: float) -> None:
        for slot in self.slots.get(t, ()):
            self.values[slot, block.rows] = block.y.T


def reporter(progress: Progress | None, label: str) -> Callable[[float], None]:
    if progress is not None and not callable(progress):
        raise InputError(f"progress = {progress!r} must be a function of a label and a share done.")
    return partial(progress, label) if progress else lambda _: None


def drive(
    blocks: Sequence[Any],
    batches: Iterable[tuple[Callable[[Any], None], float]],
    report: Callable[[float], None],
    *,
    threaded: bool = True,
) -> None:
    """Take every block through each batch: its work, and the share of the run that it completes."""

    def quietly(work: Callable[[Any], None], block: Any) -> None:
        with np.errstate(all="ignore"):  # a blow-up is reported in words, by the work itself
            work(block)

    for work, share in batches:
        if threaded:
            threads.spread(partial(quietly, work), blocks)
        else:
            for block in blocks:
                quietly(work, block)
        report(share)
