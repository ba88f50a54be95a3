"""Put a volume on another grid without moving it in the world."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid, Volume


def downsample(volume: Volume, factor: int | Sequence[int]) -> Volume:
    """Average blocks of `factor` voxels along each array axis, and drop the remainder.

    A block is scanned only where all of its voxels are.
    """
    grid, factors = coarser_grid(volume.grid, factor), _factors(volume.grid, factor)
    if np.all(factors == 1):
        return volume
    shape = grid.shape
    offsets = list(product(*map(range, factors)))

    def mean(array: np.ndarray) -> np.ndarray:
        total = np.zeros(shape + array.shape[volume.ndim :], np.result_type(array, np.float32))

        def add(start: int, stop: int) -> None:
            slab = array[start * factors[0] : stop * factors[0]]
            for offset in offsets:
                total[start:stop] += slab[tuple(map(slice, offset, shape * factors, factors))]

        over_slabs(add, shape[0])
        total /= len(offsets)
        return total

    colour = volume.colour
    return replace(
        volume,
        voxels=as_type(mean(volume.voxels), volume.voxels.dtype),
        grid=grid,
        scanned=None if volume.scanned is None else mean(volume.scanned) == 1,
        colour=None if colour is None else as_type(mean(colour), colour.dtype),
    )


def coarser_grid(grid: Grid, factor: int | Sequence[int]) -> Grid:
    """The grid that `downsample` gives."""
    factors = _factors(grid, factor)
    shape, origin = tuple((grid.shape // factors).tolist()), grid.to_world((factors - 1) / 2)
    return replace(grid, shape=shape, spacing=grid.spacing * factors, origin=origin)


def _factors(grid: Grid, factor: int | Sequence[int]) -> np.ndarray:
    factors = np.asarray(factor)
    if factors.size not in (1, grid.ndim) or np.any(factors < 1) or np.any(factors % 1):
        raise VoxbayesError(f"The downsampling factor must be a whole number from 1, not {factor}.")
    return np.minimum(factors, grid.shape).astype(int)


def enclosing_grid(shape: Sequence[int], steps: np.ndarray, origin: np.ndarray) -> Grid:
    """Right-angled axes around a sheared lattice, keeping its rows and the planes of its slices.

    `steps` has one column for each array axis.
    """
    axes, lengths = np.linalg.qr(steps[:, ::-1])
    direction = (axes * np.sign(np.diag(lengths)))[:, ::-1]
    spacing = np.abs(np.diag(lengths))[::-1]
    spans = (direction.T @ steps) * (np.array(shape) - 1) / spacing[:, None]
    low = np.floor(np.minimum(spans, 0).sum(axis=1) + 0.01)
    high = np.ceil(np.maximum(spans, 0).sum(axis=1) - 0.01)
    sizes = tuple(int(size) for size in high - low + 1)
    return Grid(sizes, spacing, origin + direction @ (low * spacing), direction)


def unshear(volume: Volume, steps: np.ndarray, origin: np.ndarray, grid: Grid) -> Volume:
    """Interpolate onto `grid` voxels that really lie at `origin + steps @ index`."""
    from scipy.ndimage import affine_transform

    inverse = np.linalg.pinv(steps)
    matrix, offset = inverse @ (grid.direction * grid.spacing), inverse @ (grid.origin - origin)

    def moved(array: np.ndarray, order: int, mode: str) -> np.ndarray:
        result = np.empty(grid.shape, array.dtype)

        def move(start: int, stop: int) -> None:
            shift, part = offset + matrix[:, 0] * start, result[start:stop]
            affine_transform(array, matrix, shift, part.shape, part, order, mode)

        over_slabs(move, grid.shape[0])
        return result

    known = np.ones(volume.shape, bool) if volume.scanned is None else volume.scanned
    scanned = moved(known, 0, "grid-constant")
    voxels = moved(volume.voxels, 1, "nearest")
    voxels[~scanned] = empty_value(volume.voxels)
    return replace(volume, voxels=voxels, grid=grid, scanned=scanned, colour=None)


def empty_value(voxels: np.ndarray) -> float:
    """What stands where nothing was scanned: zero, or the darkest value if that is lower."""
    return min(0, voxels.min().item())


def as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Interpolated values in the type that they came from."""
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype, copy=False)
