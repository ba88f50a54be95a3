"""How large the working grid may grow, and so how much memory a run takes."""

import math

_FINEST_CELL_VOXELS = 0.8


def most_cells(voxels: int) -> float:
    """Large volumes get larger cells, which bounds time and memory."""
    return max(min(voxels / _FINEST_CELL_VOXELS**3, 4e6), voxels / 5.5)


def memory_needed(shape: tuple[int, ...]) -> int:
    """About the most bytes that estimating takes, beyond the image itself."""
    voxels = math.prod(shape)
    return int(3 * voxels + 130 * most_cells(voxels))
