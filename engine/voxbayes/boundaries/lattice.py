"""The working grid: cubic cells about a speckle wide, over the scanned region.

Everything from measuring to sampling is in cells, so it is the same for any voxel size. A 2D
image is a lattice one cell deep.
"""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.filters import Taps, filter_plane, filter_stack
from voxbayes.boundaries.speckle import GreyCurve
from voxbayes.threads import over_slabs

BASE_SIGMA = 0.5
"""The blur, in cells, that keeps speckle from aliasing on the lattice."""
MARGIN = 2
"""Empty cells around the region, so that stencils never leave the lattice."""


@dataclass(frozen=True, eq=False)
class Lattice:
    """Cell (k, j, i) lies at voxel index `first + (k, j, i) * step`.

    Attributes:
        weighted: The grey level times `weight`.
        weight: The share of each cell that was scanned.
    """

    weighted: np.ndarray
    weight: np.ndarray
    first: np.ndarray
    step: np.ndarray

    @property
    def ndim(self) -> int:
        return 2 if len(self.weight) == 1 else 3


def resample(
    voxels: np.ndarray, region: np.ndarray, curve: GreyCurve, step: np.ndarray
) -> Lattice:
    """Average 3D `voxels` into cells that are `step` voxels wide, using only the `region`."""
    first, taps = np.zeros(3), []
    for axis, size in enumerate(voxels.shape):
        filled = np.flatnonzero(region.any(axis=tuple(a for a in range(3) if a != axis)))
        span = filled[-1] - filled[0]
        count = 1 if size == 1 else int(span / step[axis]) + 1 + 2 * MARGIN
        # Centring makes the lattice of a mirrored scan the mirror image.
        first[axis] = filled[0] + (span - (count - 1) * step[axis]) / 2
        centres = first[axis] + step[axis] * np.arange(count)
        taps.append(Taps.gaussian(centres, max(BASE_SIGMA * step[axis], 0.5), size))
    planes = np.zeros((len(voxels), 2, len(taps[1].starts), len(taps[2].starts)), np.float32)

    def reduce_planes(start: int, stop: int) -> None:
        for k in range(start, stop):
            if region[k].any():
                weight = region[k].astype(np.float32)
                planes[k, 0] = filter_plane(curve(voxels[k]) * weight, *taps[1:])
                planes[k, 1] = filter_plane(weight, *taps[1:])

    over_slabs(reduce_planes, len(voxels))
    weighted, weight = np.ascontiguousarray(filter_stack(planes, taps[0]).swapaxes(0, 1))
    return Lattice(weighted, weight, first, step)
