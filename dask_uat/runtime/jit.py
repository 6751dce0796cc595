"""One way to compile a kernel: without the GIL, and cached where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use. Division follows NumPy, so that loops vectorise."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba finds no writable folder on a read-only install; each process then compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For writing, into every level of the cache, and data rather than code.
        builder.call(function, [address, *map(cgutils.int32_t, (1, 3, 1))])
        return context.get_dummy_value()

    return numba.void(array, index), generate


#: In a kernel, ``prefetch(array, index)`` starts to load that element. Any index is safe.
prefetch: Any = intrinsic(_prefetch)
#: Rows between asking for memory and using it, to cover a miss of every cache.
LOOK_AHEAD = 32
