"""One way to compile a kernel: without the GIL, and cached where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    # No kernel is passed as a C callback, and that wrapper would be compiled for each.
    "no_cfunc_wrapper": True,
}


class _Kernel(CPUDispatcher):
    """What ``numba.njit(cache=True)`` makes, but a fault in its cache costs only time.

    Numba raises any error from the cache, such as a full disk. And when two workers save a kernel
    at once, it may file one's code under the other's types, and later run it without a word.
    """

    def __init__(self, py_func: Any, locals: Any, targetoptions: dict[str, Any]) -> None:
        super().__init__(py_func, locals, targetoptions)
        #: Numba unloads code along with the dispatcher that compiled it, so these are kept.
        self.uncached: list[CPUDispatcher] = []
        # Numba finds no writable folder on a read-only install; each process then compiles.
        with suppress(RuntimeError):
            self.enable_caching()

    def compile(self, sig: Any) -> Any:
        types = tuple(normalize_signature(sig)[0])
        with global_compiler_lock:
            try:
                super().compile(sig)
            except NumbaError:
                raise
            except Exception:
                if not self.signatures:
                    # With nothing compiled yet, this only empties the cache, which mends it.
                    with suppress(OSError):
                        self.recompile()
            if types not in self.signatures:
                self.uncached.append(plain := CPUDispatcher(self.py_func, {}, self.targetoptions))
                plain.compile(sig)
                self.add_overload(plain.overloads[types])
            return self.get_overload(types)


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use. Division follows NumPy, so that loops vectorise."""
    return cast(Function, _Kernel(function, {}, _OPTIONS))


def relaxed_kernel(function: Function) -> Function:
    """A kernel that fuses and reorders its sums.

    Its last digits may depend on the processor, and on whether it came from the cache. So it must
    not feed an iteration that magnifies them, as training does.
    """
    options = _OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}}
    return cast(Function, _Kernel(function, {}, options))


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
