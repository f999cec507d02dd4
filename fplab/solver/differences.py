"""Central differences at eight cells at once, added to what is already there.

The weights tell their own symmetry: REACH of them are odd, and one more, for the centre, are even.
The sums are written out for LLVM, as it unrolls a loop over a tuple only now and then.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, Lanes, Writer, inlined, load, store, unmanaged
from fplab.solver.stencils import REACH

#: Rows that are differenced together share most of what they load, as long as registers last.
_TOGETHER = 4 if "+avx512f" in get_host_cpu_features() else 2


def _added(
    writer: Writer, sums: list[Any], values: Callable[[int], Any], weights: Any
) -> list[Any]:
    """Each of the sums, plus the difference around values(its index)."""
    values, weights = cache(values), writer.unpack(weights)
    even = len(weights) > REACH
    for k, weight in enumerate(weights, not even):
        for at, total in enumerate(sums):
            pair = values(at + k)
            if k:
                pair = writer.apply("fadd" if even else "fsub", pair, values(at - k))
            sums[at] = writer.apply("fadd", total, writer.apply("fmul", weight, pair))
    return sums


def _along(_: Any, total: Any, flat: Any, at: Any, weights: Any) -> Any:
    """At flat[at : at + 8]. The neighbours are shifted in from three whole loads, since a load that
    straddles two cache lines is slow, and one that straddles two recent stores waits for them."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        writer = Writer(context, builder)
        before, here, after = (writer.load(flat, *given[1:3], k) for k in (-LANES, 0, LANES))

        def neighbours(k: int) -> Any:
            return (
                writer.shifted(before, here, k + LANES) if k < 0 else writer.shifted(here, after, k)
            )

        return _added(writer, [given[0]], neighbours, given[3])[0]

    return Lanes()(total, flat, types.intp, weights), build


def _adding(count: int) -> Any:
    """The intrinsic for this many rows, which lie `stride` apart in both arrays."""

    def add(_: Any, out: Any, to: Any, flat: Any, at: Any, stride: Any, weights: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, given: Any) -> None:
            writer, step = Writer(context, builder), given[4]
            sums = [writer.load(out, *given[:2], k, step) for k in range(count)]
            row = lambda k: writer.load(flat, *given[2:4], k, step)  # noqa: E731
            for k, total in enumerate(_added(writer, sums, row, given[5])):
                writer.store(total, out, *given[:2], k, step)

        return types.none(out, types.intp, flat, types.intp, types.intp, weights), build

    return intrinsic(add)


along: Any = intrinsic(_along)
#: Adds to out[to : to + 8] the difference at flat[at : at + 8], with neighbours `stride` apart.
add_strided: Any = _adding(1)
_add_together: Any = _adding(_TOGETHER)


@inlined
def add_across(out: Array, to: int, flat: Array, at: int, width: int, weights: Any) -> None:
    """Add the difference along the row at flat[at] to the row at out[to]."""
    for j in range(0, width, LANES):
        store(out, to + j, along(load(out, to + j), flat, at + j, weights))


@unmanaged
def add_down(
    out: Array, to: int, flat: Array, at: int, rows: int, width: int, weights: Any
) -> None:
    """The same down the columns of several rows."""
    whole = (rows - rows % _TOGETHER) * width
    for top in range(0, whole, _TOGETHER * width):
        for j in range(top, top + width, LANES):
            _add_together(out, to + j, flat, at + j, width, weights)
    for j in range(whole, rows * width, LANES):
        add_strided(out, to + j, flat, at + j, width, weights)
