"""The numba decorators for compiled code, and the primitives that every kernel may call.

numba's cache watches only the file of each kernel: after editing an inlined function that another file calls, delete
`__pycache__` beside that file.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

CACHE_LINE = 16  # in 4-byte values

# Kernels allocate nothing, so reference counting is disabled: its atomic updates cause contention between threads.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel: Callable[..., Any] = njit(cache=True, nogil=True, **_OPTIONS)
inlined: Callable[..., Any] = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
# LLVM vectorises a sum only if it may reorder it. Infinities and NaNs keep their meaning.
vectorised: Callable[..., Any] = njit(
    forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz", "arcp", "afn"}, **_OPTIONS
)


@inlined
def get_row_range(indptr: np.ndarray, row: int) -> range:
    """Return the indices of a CSR `row`. They are unsigned, so numba omits the negative-index check on each access."""
    return range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))


@intrinsic
def _prefetch_address(typing_context: Any, address: Any) -> Any:
    """Emit `llvm.prefetch` for `address`, since numba has no prefetch operation."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        pointer_type = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        for_writing, max_locality, data_cache = int32(1), int32(3), int32(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer_type), for_writing, max_locality, data_cache])

    return types.none(types.intp), generate_code


@inlined
def prefetch(array: np.ndarray, index: int) -> None:
    """Prefetch, for writing, the cache line at the flat `index` of a C-ordered `array`. It cannot fault."""
    _prefetch_address(np.intp(array.ctypes.data) + index * array.itemsize)
