"""The inner loops of kriging, on blocks of columns that stay in vector registers.

Numba's own vectoriser gives up on a table look-up, and checks for overlapping arrays at each row,
which costs more than these short rows do. LLVM turns a block into whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from dask_uat.surface.kriging.variogram import FIRST_PIECE, LAST_PIECE, PIECE_SHIFT

BLOCK = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), BLOCK), ir.VectorType(ir.IntType(64), BLOCK)
_FUSED = ("contract",)


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A matrix whose blocks each start a cache line."""
    spare = np.zeros(n_rows * n_columns + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


class _Code:
    """Writes operations on the block of columns that starts at ``column``."""

    def __init__(self, builder: Any, column: Any) -> None:
        self.builder, self._column = builder, column

    def address(self, matrix: Any, row: Any, column: Any) -> Any:
        start = self.builder.mul(row, self.builder.extract_value(matrix.shape, 1))
        return self.builder.gep(matrix.data, [self.builder.add(start, column)])

    def block(self, matrix: Any, row: Any) -> Any:
        return self.builder.bitcast(self.address(matrix, row, self._column), _FLOATS.as_pointer())

    def load(self, matrix: Any, row: Any) -> Any:
        return self.builder.load(self.block(matrix, row), align=8)

    def repeated(self, address: Any) -> Any:
        empty, firsts = _FLOATS(ir.Undefined), ir.VectorType(cgutils.int32_t, BLOCK)(None)
        one = self.builder.insert_element(empty, self.builder.load(address), cgutils.int32_t(0))
        return self.builder.shuffle_vector(one, empty, firsts)

    def new_sum(self) -> Any:
        return cgutils.alloca_once_value(self.builder, _FLOATS(None))

    def add_product(self, total: Any, first: Any, second: Any) -> None:
        product = self.builder.fmul(first, second, flags=_FUSED)
        self.builder.store(
            self.builder.fadd(self.builder.load(total), product, flags=_FUSED), total
        )


def _block_operation(write: Callable[..., None]) -> Any:
    """In a kernel it takes three C-ordered float64 arrays, a row, and the block's first column."""

    def typed(typing_context: Any, a: Any, b: Any, c: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(signature.args[:3], values, strict=False)
            arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
            write(_Code(builder, values[4]), *arrays, values[3])
            return context.get_dummy_value()

        return numba.void(a, b, c, numba.uint64, numba.uint64), generate

    typed.__name__ = typed.__qualname__ = write.__name__
    return intrinsic(typed)


@_block_operation
def semivariances(code: _Code, matrix: Any, places: Any, pieces: Any, row: Any) -> None:
    """matrix[row] = the variogram from place ``row`` to each place. ``places`` is d × columns."""
    builder, total = code.builder, code.new_sum()
    with cgutils.for_range(builder, builder.extract_value(places.shape, 0)) as loop:
        here = code.repeated(code.address(places, loop.index, row))
        step = builder.fsub(code.load(places, loop.index), here)
        code.add_product(total, step, step)
    squares = builder.load(total)
    numbers = builder.lshr(builder.bitcast(squares, _INTEGERS), _INTEGERS([PIECE_SHIFT] * BLOCK))
    for beyond, end in (("<", FIRST_PIECE), (">", LAST_PIECE)):
        ends = _INTEGERS([end] * BLOCK)
        numbers = builder.select(builder.icmp_signed(beyond, numbers, ends), ends, numbers)
    numbers = builder.sub(numbers, _INTEGERS([FIRST_PIECE] * BLOCK))
    pairs = builder.bitcast(pieces.data, ir.VectorType(ir.DoubleType(), 2).as_pointer())
    lines = [_FLOATS(ir.Undefined)] * 2
    for lane in map(cgutils.int32_t, range(BLOCK)):
        pair = builder.load(builder.gep(pairs, [builder.extract_element(numbers, lane)]), align=8)
        for side in range(2):
            value = builder.extract_element(pair, cgutils.int32_t(side))
            lines[side] = builder.insert_element(lines[side], value, lane)
    builder.store(lines[0], total)
    code.add_product(total, lines[1], squares)
    builder.store(builder.load(total), code.block(matrix, row), align=8)


@_block_operation
def eliminate(code: _Code, matrix: Any, factors: Any, shared: Any, row: Any) -> None:
    """matrix[row] = shared + matrix[0] − matrix[row] − Σ factors[j] · matrix[j], for j < row.

    ``shared`` holds one number. The row's own factor must be zero.
    """
    builder, zero, one = code.builder, row.type(0), row.type(1)
    # Two sums, of even rows and of odd, so that neither waits for its last addition.
    sums = code.new_sum(), code.new_sum()
    with cgutils.for_range_slice(builder, zero, row, row.type(2)) as (even, _):
        for total, number in zip(sums, (even, builder.add(even, one)), strict=True):
            factor = code.repeated(builder.gep(factors.data, [number]))
            code.add_product(total, factor, code.load(matrix, number))
    first = builder.fadd(code.repeated(shared.data), code.load(matrix, zero))
    left = builder.fsub(first, code.load(matrix, row))
    left = builder.fsub(left, builder.fadd(*map(builder.load, sums)))
    builder.store(left, code.block(matrix, row), align=8)
