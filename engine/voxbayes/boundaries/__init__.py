"""The Bayesian boundary estimator of Lin, Pizer and Johnson, in 2D and 3D."""

from typing import TYPE_CHECKING

from voxbayes.lazy import exports

if TYPE_CHECKING:
    from voxbayes.boundaries.estimate import estimate_boundaries
    from voxbayes.boundaries.footprint import memory_needed
    from voxbayes.boundaries.parameters import BoundaryParameters
    from voxbayes.boundaries.result import Boundaries

__all__ = ["Boundaries", "BoundaryParameters", "estimate_boundaries", "memory_needed"]
__getattr__ = exports(
    __name__,
    estimate=("estimate_boundaries",),
    footprint=("memory_needed",),
    parameters=("BoundaryParameters",),
    result=("Boundaries",),
)
