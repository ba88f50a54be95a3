"""Vessel trees from Gaussian intensity models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from voxbayes.vessels.parameters import VesselParameters, memory_needed
from voxbayes.vessels.result import Branch, Features, Vessels

if TYPE_CHECKING:
    from voxbayes.vessels.features import reconstruct
    from voxbayes.vessels.fit import fit_vessels

__all__ = [
    "Branch",
    "Features",
    "VesselParameters",
    "Vessels",
    "fit_vessels",
    "memory_needed",
    "reconstruct",
]
_COMPILED = {"fit_vessels": "fit", "reconstruct": "features"}  # these wait for Numba


def __getattr__(name: str) -> Any:
    if name not in _COMPILED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_COMPILED[name]}"), name)
