"""Vessel trees from the Gaussian intensity model of Bhalerao and Wilson, in 2D and 3D."""

from typing import TYPE_CHECKING

from voxbayes.lazy import exports

if TYPE_CHECKING:
    from voxbayes.vessels.features import reconstruct
    from voxbayes.vessels.fit import fit_vessels
    from voxbayes.vessels.parameters import VesselParameters, memory_needed
    from voxbayes.vessels.result import Branch, Features, Vessels

__all__ = [
    "Branch",
    "Features",
    "VesselParameters",
    "Vessels",
    "fit_vessels",
    "memory_needed",
    "reconstruct",
]
__getattr__ = exports(
    __name__,
    features=("reconstruct",),
    fit=("fit_vessels",),
    parameters=("VesselParameters", "memory_needed"),
    result=("Branch", "Features", "Vessels"),
)
