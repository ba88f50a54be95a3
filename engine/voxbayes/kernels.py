"""The one place where Numba's options are set."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from voxbayes import compilation

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Everything but `nnan` and `ninf`: kernels may use NaN and infinity as markers.
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


class _QuickCache(FunctionCache):
    """Numba's cache, less the 0.3 s that it spends readying a compiler which a hit never uses."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            compilation.announce()
        return compiled


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and keep it on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _QuickCache(function)
    return dispatcher


def inlined(function: Function) -> Function:
    """A helper that only kernels can call. It compiles sooner, and costs no call."""
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    return dispatcher
