"""The few choices that a user may make. Noise, blur and contrast are fitted to each image."""

import math
from dataclasses import dataclass

from voxbayes.errors import VoxbayesError


@dataclass(frozen=True)
class VesselParameters:
    """Options of `fit_vessels`.

    Attributes:
        max_radius_mm: The widest vessel to look for, in the grid's unit. By default 16 mm or 24
            voxels, whichever is more.
        acceptable_chi2: Scale selection may keep a block larger than the smallest only if its fit
            leaves less than this share of the block's energy unexplained.
    """

    max_radius_mm: float | None = None
    acceptable_chi2: float = 0.12

    def __post_init__(self) -> None:
        if self.max_radius_mm is not None and not 0 < self.max_radius_mm < float("inf"):
            raise VoxbayesError(f"max_radius_mm must be positive, not {self.max_radius_mm}.")
        if not 0 <= self.acceptable_chi2 <= 1:
            raise VoxbayesError(f"acceptable_chi2 must be from 0 to 1, not {self.acceptable_chi2}.")


def memory_needed(shape: tuple[int, ...]) -> int:
    """Bytes that fitting and saving take at their peak, beside the image itself."""
    flat = sum(size > 1 for size in shape) < 3
    return math.prod(shape) * (70 if flat else 18) + 200 * 2**20
