"""Two operations on `Lanes` that LLVM would otherwise do one lane at a time."""

from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fplab.base.compiled import LANES, Lanes, Writer

#: Adding this rounds to a whole number, and leaves that in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
#: log 2, split so that the first part's multiples are exact.
_LOG_2 = 0.6931471803691238, 1.9082149292705877e-10
_WHOLE = ir.VectorType(ir.IntType(64), LANES)


def _exp(_: Any, x: Any) -> Any:
    """Good to a few roundings for x up to 700. Below −700 it gives exp(−700)."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        apply, vector = Writer(context, builder).apply, given[0].type
        low = vector([-700.0] * LANES)
        x = builder.select(builder.fcmp_ordered("<", given[0], low), low, given[0])

        def times_plus(u: Any, v: Any, w: Any) -> Any:
            u, v, w = (ir.DoubleType()(e) if isinstance(e, float) else e for e in (u, v, w))
            return apply("fadd", apply("fmul", u, v), w)

        rounded = times_plus(x, 1 / log(2), _ROUNDER)
        n = times_plus(rounded, 1.0, -_ROUNDER)
        rest, value = times_plus(n, -_LOG_2[1], times_plus(n, -_LOG_2[0], x)), 1 / factorial(12)
        for k in range(11, -1, -1):
            value = times_plus(value, rest, 1 / factorial(k))
        exponent = builder.shl(builder.bitcast(rounded, _WHOLE), _WHOLE([52] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(value, _WHOLE), exponent), vector)

    return Lanes()(x), build


def _columns(_: Any, table: Any, rows: Any, at: Any) -> Any:
    """The columns of table[rows[at : at + 8]], for a table that is eight wide. Whole rows are
    loaded and transposed, which is quicker than the processor's own gathering."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        writer, index = Writer(context, builder), given[2].type
        first = builder.gep(context.make_array(rows)(context, builder, given[1]).data, [given[2]])
        each = (
            builder.zext(builder.load(builder.gep(first, [index(k)])), index) for k in range(LANES)
        )
        found = [writer.load(table, given[0], builder.mul(row, index(LANES))) for row in each]
        for bit in (1, 2, 4):
            lower = [j - bit + LANES if j & bit else j for j in range(LANES)]
            found = [
                writer.picked(found[k & ~bit], found[k | bit], [j + (k & bit) for j in lower])
                for k in range(LANES)
            ]
        return context.make_tuple(builder, result, found)

    result = types.UniTuple(Lanes(), LANES)
    return result(table, rows, types.intp), build


exp: Any = intrinsic(_exp)
columns: Any = intrinsic(_columns)
