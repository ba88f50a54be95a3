"""What the user asks of any input: another spacing, a part of it, or coarser voxels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.scan import Scan, check_memory, check_size
from voxbayes.io.stacking import stacked
from voxbayes.resample import coarser_grid, downsample
from voxbayes.volume import Grid, Volume

Box = Sequence[Sequence[int | None]]
_GIVEN = "given"


def cropped(scan: Scan, crop: Box) -> Scan:
    grid = scan.description.grid
    if len(crop) != grid.ndim:
        raise VoxbayesError(f"it has {grid.ndim} axes, but the crop has {len(crop)} ranges")
    box = [slice(start, stop) for start, stop in crop]
    for name, size, part in zip("xyz", grid.shape[::-1], box[::-1], strict=False):
        if not range(size)[part]:
            raise VoxbayesError(f"the crop keeps none of its {size} voxels along {name}")
    return replace(
        scan,
        description=replace(scan.description, grid=grid.cropped(box)),
        read=lambda frame: scan.read(frame).cropped(box),
    )


def downsampled(scan: Scan, factor: int) -> Scan:
    return replace(
        scan,
        description=replace(scan.description, grid=coarser_grid(scan.description.grid, factor)),
        read=lambda frame: downsample(scan.read(frame), factor),
    )


def with_spacing(scan: Scan, spacing: np.ndarray) -> Scan:
    about, ndim = scan.description, scan.description.grid.ndim
    if spacing.ndim > 1 or spacing.size not in (1, ndim, 3):
        raise VoxbayesError(f"it has {ndim} axes, but the spacing has {spacing.size} numbers")
    if not np.all(np.isfinite(spacing) & (spacing > 0)):
        raise VoxbayesError("the spacing must be positive numbers")
    if scan.movie and spacing.size == 3:
        return _stacked(scan, spacing)
    steps = np.broadcast_to(spacing[-ndim:], ndim)
    grid = replace(about.grid, spacing=steps, spacing_source=_GIVEN)
    return replace(
        scan,
        description=replace(about, grid=grid),
        read=lambda frame: replace(scan.read(frame), grid=grid),
    )


def _stacked(movie: Scan, spacing: np.ndarray) -> Scan:
    about = movie.description
    shape = (about.frames, *about.shape)
    check_size(shape)
    grid = Grid(shape, spacing, np.zeros(3), np.eye(3)[::-1], _GIVEN)
    note = f"The movie's {about.frames} frames are stacked as parallel slices at the given spacing."

    def read(_frame: int) -> Volume:
        check_memory(grid.shape, about.dtype, copies=3)
        return replace(stacked([movie.read(frame) for frame in range(about.frames)]), grid=grid)

    volume = replace(about, grid=grid, frames=1, frame_seconds=None, notes=(*about.notes, note))
    return Scan(volume, read, movie.check)
