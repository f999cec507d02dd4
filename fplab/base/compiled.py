"""How fplab compiles its loops, and eight-wide arithmetic for the hottest of them.

Numba's own vectoriser gives up on short loops of fixed length, which is what stencils and
interpolation weights are. `Lanes` is a plain LLVM vector, so it compiles for any processor.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

from fplab.base.arguments import Array

#: Sums may be reordered and fused, but NaN and infinity keep their meaning.
_FLAGS = ("contract", "reassoc", "nsz", "arcp")
_OPTIONS: dict[str, Any] = {
    "fastmath": set(_FLAGS),
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _compiler(**options: Any) -> Callable[[Any], Any]:
    def compiled(function: Any) -> Any:
        found = njit(**_OPTIONS | options)(function)
        # With nowhere to write, neither the package nor a home, each process compiles for itself.
        with suppress(RuntimeError):
            found.enable_caching()
        return found

    return compiled


kernel = _compiler(nogil=True)
#: For differences, in which the order of the sums decides what is left of them.
exact_kernel = _compiler(nogil=True, fastmath=False)
#: For helpers that only kernels call and that allocate nothing. Counting references to their arrays
#: would take longer than their arithmetic.
unmanaged = _compiler(no_cpython_wrapper=True, _nrt=False)
inlined = _compiler(no_cpython_wrapper=True, _nrt=False, forceinline=True)

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


@kernel
def aligned(size: int) -> Array:
    """Zeros that begin on a cache line, so that no load of whole lanes straddles two."""
    block = np.zeros(size + LANES)
    skip = (-np.intp(block.ctypes.data) % 64) // 8
    return block[skip : skip + size]


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


class Writer(NamedTuple):
    """Writes LLVM's instructions on `Lanes`, inside an intrinsic."""

    context: Any
    builder: Any

    def _address(
        self, kind: Any, array: Any, index: Any, steps: int = 0, stride: Any = None
    ) -> Any:
        offset = self.builder.mul(index.type(steps), index.type(1) if stride is None else stride)
        data = self.context.make_array(kind)(self.context, self.builder, array).data
        first = self.builder.gep(data, [self.builder.add(index, offset)])
        return self.builder.bitcast(first, _VECTOR.as_pointer())

    def load(self, *place: Any) -> Any:
        """The place is an array's type, the array, an index, and maybe some steps of a stride."""
        return self.builder.load(self._address(*place), align=8, typ=_VECTOR)

    def store(self, value: Any, *place: Any) -> None:
        self.builder.store(value, self._address(*place), align=8)

    def picked(self, left: Any, right: Any, order: Sequence[int]) -> Any:
        """These lanes of two vectors that stand side by side."""
        mask = ir.Constant(ir.VectorType(_INDEX, len(order)), list(order))
        return self.builder.shuffle_vector(left, right, mask)

    def shifted(self, left: Any, right: Any, by: int) -> Any:
        return self.picked(left, right, range(by, by + LANES))

    def unpack(self, values: Any) -> list[Any]:
        return [self.builder.extract_value(values, k) for k in range(len(values.type))]

    def apply(self, instruction: str, *operands: Any) -> Any:
        """To vectors, or to a vector and a float."""
        return getattr(self.builder, instruction)(*map(self._wide, operands), flags=["contract"])

    def _wide(self, value: Any) -> Any:
        if value.type == _VECTOR:
            return value
        first = self.builder.insert_element(ir.Constant(_VECTOR, None), value, _INDEX(0))
        return self.picked(first, first, [0] * LANES)


def _load(_: Any, array: Any, index: Any) -> Any:
    """The eight values from flat `index` on, of a contiguous array. Bounds are not checked."""
    return _LANES(array, types.intp), lambda c, b, _, given: Writer(c, b).load(array, *given)


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, given: Any) -> None:
        Writer(context, builder).store(given[2], array, *given[:2])

    return types.none(array, types.intp, _LANES), build


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, None)


def _lane(_: Any, vector: Any, index: Any) -> Any:
    return types.float64(_LANES, types.intp), lambda _, b, __, given: b.extract_element(*given)


def _total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        value, writer = given[0], Writer(context, builder)
        for half in (4, 2, 1):
            parts = (writer.picked(value, value, range(k, k + half)) for k in (0, half))
            value = builder.fadd(*parts)
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_LANES), build


def _higher(_: Any, highest: Any, value: Any) -> Any:
    """The greater of two floats, of which the first is not negative; a NaN may count as either.

    Their bits are compared as integers, since LLVM vectorises no running `max` of floats.
    """

    def build(_: Any, builder: Any, __: Any, given: Any) -> Any:
        old, new = (builder.bitcast(each, ir.IntType(64)) for each in given)
        greater = builder.select(builder.icmp_signed(">", new, old), new, old)
        return builder.bitcast(greater, ir.DoubleType())

    return types.float64(types.float64, types.float64), build


higher: Any = intrinsic(_higher)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
zeros: Any = intrinsic(_zeros)
lane: Any = intrinsic(_lane)
total: Any = intrinsic(_total)


def _arithmetic(symbol: Any, instruction: str) -> None:
    """Make `symbol` work between two `Lanes`, and between `Lanes` and a float."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), lambda c, b, _, given: Writer(c, b).apply(instruction, *given)

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # must match the lambda exactly
        if _LANES in (left, right):
            return lambda left, right: apply(left, right)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
