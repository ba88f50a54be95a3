"""Bayesian boundaries and vessel trees for 3D ultrasound and MR angiography."""

from typing import TYPE_CHECKING

from voxbayes.lazy import exports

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

__getattr__ = exports(
    __name__,
    boundaries=("Boundaries", "BoundaryParameters", "estimate_boundaries"),
    errors=("CancelledError", "VoxbayesError"),
    io=("load", "save"),
    vessels=("VesselParameters", "Vessels", "fit_vessels"),
    volume=("Grid", "Volume"),
)


def __dir__() -> list[str]:
    return __all__
