"""Bayesian boundaries and vessel trees for 3D ultrasound and MR angiography."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voxbayes.boundaries import Boundaries, BoundaryParameters, estimate_boundaries
    from voxbayes.errors import CancelledError, VoxbayesError
    from voxbayes.io import load, save
    from voxbayes.vessels import VesselParameters, Vessels, fit_vessels
    from voxbayes.volume import Grid, Volume

__version__ = "0.1.0"
__all__ = [
    "Boundaries",
    "BoundaryParameters",
    "CancelledError",
    "Grid",
    "VesselParameters",
    "Vessels",
    "Volume",
    "VoxbayesError",
    "estimate_boundaries",
    "fit_vessels",
    "load",
    "save",
]

# Names load on first use, so that `voxbayes --help` does not wait for Numba.
_HOMES = {
    "boundaries": ("Boundaries", "BoundaryParameters", "estimate_boundaries"),
    "errors": ("CancelledError", "VoxbayesError"),
    "io": ("load", "save"),
    "vessels": ("VesselParameters", "Vessels", "fit_vessels"),
    "volume": ("Grid", "Volume"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"voxbayes.{module}"), name)
    raise AttributeError(f"module 'voxbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
