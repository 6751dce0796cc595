"""A matrix product fused with a maximum, held in vector registers.

Numba vectorises only innermost loops, and BLAS would write out products that are read once. LLVM's
vector types are portable: it splits or joins them to suit the processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

#: One call covers this many rows of weights and this many columns of normals.
CODES, COLUMNS = 4, 64

_WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), _WIDTH)


def _raise_highest(
    typing: Any, weights: Any, code: Any, length: Any, normals: Any, column: Any, highest: Any
) -> Any:
    """Raise ``highest[c]`` to ``max(weights[code:, :length] @ normals[:length, c])``.

    This covers ``CODES`` rows from ``code`` and ``COLUMNS`` values of c from ``column``. The
    arrays are contiguous float32, and no bound is checked.
    """
    signature = types.void(weights, types.intp, types.intp, normals, types.intp, highest)
    return signature, _generate


# Callers leave out the typing context, which Numba supplies.
raise_highest: Any = intrinsic(_raise_highest)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    _, code, length, _, column, _ = arguments

    def address(argument: int, *index: Any) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    def vector_at(argument: int, *index: Any) -> Any:
        return builder.bitcast(address(argument, *index), _VECTOR.as_pointer())

    def broadcast(value: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _WIDTH)(None))

    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{_WIDTH}f32"
    )
    codes = [builder.add(code, code.type(step)) for step in range(CODES)]
    columns = [builder.add(column, column.type(step)) for step in range(0, COLUMNS, _WIDTH)]
    sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in codes] for _ in columns]
    with cgutils.for_range(builder, length) as loop:
        factors = [broadcast(builder.load(address(0, row, loop.index))) for row in codes]
        for start, totals in zip(columns, sums, strict=True):
            normals = builder.load(vector_at(3, loop.index, start), align=4)
            for factor, total in zip(factors, totals, strict=True):
                updated = builder.call(multiply_add, [factor, normals, builder.load(total)])
                builder.store(updated, total)
    for start, totals in zip(columns, sums, strict=True):
        best = builder.load(vector_at(5, start), align=4)
        for product in map(builder.load, totals):
            best = builder.select(builder.fcmp_ordered(">", product, best), product, best)
        builder.store(best, vector_at(5, start), align=4)
