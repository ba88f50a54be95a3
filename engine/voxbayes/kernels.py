"""The one place where Numba's options are set."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but `nnan` and `ninf`: kernels may use NaN and infinity as markers.
_OPTIONS = {
    "nogil": True,
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and keep it on disk."""
    return numba.njit(**_OPTIONS)(function)
