"""The posterior's summary, kept only for the voxels where a boundary is possible."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from voxbayes.volume import Grid

KEPT_DRAWS = 32


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Posterior mean and deviation of the boundary and of its normal.

    The `site_*` arrays have one row for each site. The maps of the same names without the
    prefix have the input's shape, are zero away from the sites, and are built on first use.

    Attributes:
        grid: The input's grid.
        sites: Flat C-order voxel indices, ascending, int64.
        site_mean: Probability that a surface passes within about a speckle, float32.
        site_normal: Unit LPS vectors (sites, 3), float32; n and -n mean the same.
        site_normal_std: RMS angle of the normal from its mean, in degrees, float32.
        site_disagreement: Standard deviation of the chains' own means, float32.
        site_draws: Bit k says whether the site is on in the k-th kept draw, uint32.
        site_offset: Distance from the voxel's centre to the surface along `site_normal`, in
            the grid's unit, float32.
        run: Parameters given and fitted, seed, convergence and timings, as in `run.json`.
    """

    grid: Grid
    sites: np.ndarray
    site_mean: np.ndarray
    site_normal: np.ndarray
    site_normal_std: np.ndarray
    site_disagreement: np.ndarray
    site_draws: np.ndarray
    site_offset: np.ndarray
    run: dict[str, Any] = field(default_factory=dict)

    @property
    def site_std(self) -> np.ndarray:
        """The deviation of a 0/1 variable is fixed by its mean."""
        return np.sqrt(self.site_mean * (1 - self.site_mean))

    def site_draw(self, number: int) -> np.ndarray:
        """Which sites are on in one posterior draw; `number` wraps around."""
        return (self.site_draws >> np.uint32(number % KEPT_DRAWS)) & 1 == 1

    def as_map(self, values: np.ndarray) -> np.ndarray:
        """Spread one value or vector for each site over the input's grid."""
        image = np.zeros((np.prod(self.grid.shape), *values.shape[1:]), values.dtype)
        image[self.sites] = values
        return image.reshape(*self.grid.shape, *values.shape[1:])

    @cached_property
    def boundary_mean(self) -> np.ndarray:
        return self.as_map(self.site_mean)

    @cached_property
    def boundary_std(self) -> np.ndarray:
        return self.as_map(self.site_std)

    @cached_property
    def normal_mean(self) -> np.ndarray:
        return self.as_map(self.site_normal)

    @cached_property
    def normal_std(self) -> np.ndarray:
        return self.as_map(self.site_normal_std)

    @cached_property
    def disagreement(self) -> np.ndarray:
        return self.as_map(self.site_disagreement)
