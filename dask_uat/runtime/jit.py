"""One way to compile a kernel: without the GIL, and cached where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

#: Numba unloads code along with the dispatcher that compiled it, so these are kept.
_uncached: list[Any] = []


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use. Division follows NumPy, so that loops vectorise."""
    return cast(Function, _cached(_dispatcher(function, False)))


def relaxed_kernel(function: Function) -> Function:
    """A kernel that fuses and reorders its sums.

    Its last digits may depend on the processor, and on whether it came from the cache. So it must
    not feed an iteration that magnifies them, as training does.
    """
    return cast(Function, _cached(_dispatcher(function, {"contract", "reassoc", "nsz"})))


def _cached(compiled: Any) -> Any:
    # Numba finds no writable folder on a read-only install; each process then compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()
        compiled.compile = partial(_compile_despite_cache, compiled, compiled.compile)
    return compiled


def _dispatcher(function: Callable[..., Any], fastmath: Any) -> Any:
    # No kernel is passed as a C callback, and that wrapper would be compiled for each.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(fastmath=fastmath, **options)(function)


def _compile_despite_cache(compiled: Any, compile_cached: Any, signature: Any) -> Any:
    """Numba lets any error from its cache through: a full disk, or a file that is cut short."""
    types = tuple(normalize_signature(signature)[0])
    with global_compiler_lock:
        try:
            compile_cached(signature)
        except NumbaError:
            raise
        except Exception:
            if not compiled.overloads:
                # With nothing compiled yet, this only empties the cache, which mends it.
                with suppress(OSError):
                    compiled.recompile()
        # After a failure to save, the code is there. It is not after a failure to load, or if two
        # processes saved at once and left the code for other types under this entry.
        if types not in compiled.overloads:
            uncached = _dispatcher(compiled.py_func, compiled.targetoptions["fastmath"])
            _uncached.append(uncached)
            uncached.compile(signature)
            compiled.add_overload(uncached.overloads[types])
        return compiled.overloads[types].entry_point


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
