"""How fplab compiles its loops, and eight-wide arithmetic for the hottest of them.

Numba's own vectoriser gives up on short loops of fixed length, which is what stencils and
interpolation weights are. `Lanes` is a plain LLVM vector, so it compiles for any processor.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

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


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _INDEX(0))
    return _shuffle(builder, first, [0] * LANES)


def _load(_: Any, array: Any, index: Any) -> Any:
    """The eight values from flat `index` on, of a contiguous array. Bounds are not checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(array, types.intp), build


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, _LANES), build


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, None)


def _lane(_: Any, vector: Any, index: Any) -> Any:
    return types.float64(_LANES, types.intp), lambda _, b, __, given: b.extract_element(*given)


def _total(_: Any, vector: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        value = arguments[0]
        for half in (4, 2, 1):
            parts = (_shuffle(builder, value, list(range(k, k + half))) for k in (0, half))
            value = builder.fadd(*parts)
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_LANES), build


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
zeros: Any = intrinsic(_zeros)
lane: Any = intrinsic(_lane)
total: Any = intrinsic(_total)


def _arithmetic(symbol: Any, instruction: str) -> None:
    """Make `symbol` work between two `Lanes`, and between `Lanes` and a float."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            operands = (_widen(builder, value) for value in arguments)
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return _LANES(left, right), build

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # must match the lambda exactly
        if _LANES in (left, right):
            return lambda left, right: apply(left, right)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
