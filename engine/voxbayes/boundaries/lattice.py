"""The working grid: cubic cells about a speckle wide, over the scanned region.

Everything from measuring to sampling is in cells, so it is the same for any voxel size. A 2D
image is a lattice one cell deep.
"""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.filters import Taps, filter_plane, filter_stack
from voxbayes.boundaries.footprint import most_cells
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.region import shrunk
from voxbayes.boundaries.speckle import Speckle
from voxbayes.threads import over_slabs

_RESAMPLING_SIGMA = 0.5
FINEST_SIGMA = (_RESAMPLING_SIGMA**2 + 1 / 3) ** 0.5
"""The blur of resampling and of the derivative stencil together, in cells."""
_MARGIN = 2
"""Empty cells around the region, so that stencils never leave the lattice."""


@dataclass(frozen=True, eq=False)
class Lattice:
    """Cell (k, j, i) lies at voxel index `first + (k, j, i) * step`.

    Attributes:
        weighted: The grey level times `weight`.
        weight: The share of each cell that was scanned.
        cell: Its width in the image's unit.
        fineness: That width over the usual one for this speckle, at most 1.
    """

    weighted: np.ndarray
    weight: np.ndarray
    first: np.ndarray
    step: np.ndarray
    cell: float
    fineness: float
    speckle: Speckle

    @property
    def ndim(self) -> int:
        return 2 if len(self.weight) == 1 else 3


def resample(
    voxels: np.ndarray,
    region: np.ndarray,
    spacing: np.ndarray,
    speckle: Speckle,
    parameters: BoundaryParameters,
) -> Lattice:
    """Average the voxels of a region, which must not be empty, into cells."""
    ndim = voxels.ndim
    voxels, region = (array.reshape(-1, *array.shape[-2:]) for array in (voxels, region))
    in_plane = region.max(axis=0)
    filled = (region.max(axis=(1, 2)), in_plane.max(axis=1), in_plane.max(axis=0))
    low, high = np.array([np.flatnonzero(line)[[0, -1]] for line in filled]).T

    voxel = float(np.prod(spacing)) ** (1 / ndim)
    usual = parameters.cell_speckles * voxel * float(np.prod(speckle.voxels)) ** (1 / ndim)
    fineness = parameters.tube_fineness if parameters.tubes else 1
    box = int(np.prod(high - low + 1))
    cell = float(max(usual * fineness, voxel * (box / most_cells(box)) ** (1 / ndim)))
    step = np.r_[np.ones(3 - ndim), cell / spacing]

    counts = np.where(np.arange(3) < 3 - ndim, 1, (high - low) // step + 1 + 2 * _MARGIN)
    # Centring makes the lattice of a mirrored scan the mirror image.
    first = (low + high - (counts - 1) * step) / 2
    depth, rows, columns = (
        Taps.gaussian(start + stride * np.arange(count), _RESAMPLING_SIGMA * max(stride, 1), size)
        for start, stride, count, size in zip(first, step, counts, voxels.shape, strict=True)
    )
    # Resampling leaves a dark fringe inside the fan's edge, which would read as a wall.
    fringe = np.maximum(np.rint(step / 2), np.where(step > 0.75, 2, 1)).astype(int)
    planes = np.zeros((2, len(voxels), len(rows.starts), len(columns.starts)), np.float32)

    def reduce_planes(start: int, stop: int) -> None:
        below = max(start - fringe[0], 0)
        inner = shrunk(region[below : stop + fringe[0]], fringe)
        for k in range(start, stop):
            if filled[0][k]:
                weight = inner[k - below].astype(np.float32)
                planes[0, k] = filter_plane(speckle.curve(voxels[k]) * weight, rows, columns)
                planes[1, k] = filter_plane(weight, rows, columns)

    over_slabs(reduce_planes, len(voxels))
    weighted, weight = (filter_stack(stack, depth) for stack in planes)
    return Lattice(weighted, weight, first, step, cell, min(cell / usual, 1), speckle)
