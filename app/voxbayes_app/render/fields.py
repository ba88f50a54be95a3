"""Scans and results packed as byte textures, over only the box that holds something."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from voxbayes.memory import require_memory
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid, Volume
from voxbayes_app.render.colours import (
    GREATEST_DISAGREEMENT,
    GREATEST_SPREAD,
    as_bytes,
)
from voxbayes_app.render.thresholds import edge_threshold

if TYPE_CHECKING:
    from voxbayes import Boundaries

LONGEST_SIDE = 2048
"""Of a 3D texture, on software renderers and on most graphics cards."""
_BYTES_PER_VOXEL = 11  # five of ours, the driver's copy, and the aids
_SLAB = 16
_SAMPLED_SLICES = 16


@dataclass(frozen=True, eq=False)
class Field:
    """What the ray caster samples. A 2D image is a field one slice thick.

    Attributes:
        values: Bytes (z, y, x), with 0 for nothing. For sheets, the closeness to a sheet.
        attributes: Bytes (z, y, x, 4): the normal in two, then probability and normal deviation.
        disagreement: Bytes (z, y, x), for sheets that are coloured by it.
        limits: The quantities that the bytes 0 and 255 stand for.
        reduction: By what factor the longest side was shrunk to fit a texture.
    """

    grid: Grid
    values: np.ndarray
    attributes: np.ndarray | None = None
    disagreement: np.ndarray | None = None
    limits: tuple[float, float] = (0.0, 1.0)
    reduction: int = 1


def solid(grid: Grid) -> Grid:
    """The grid itself, or a 2D one as a single slice."""
    if grid.ndim == 3:
        return grid
    down, right = grid.direction.T
    return replace(
        grid,
        shape=(1, *grid.shape),
        spacing=np.array([grid.spacing.min(), *grid.spacing]),
        direction=np.column_stack([np.cross(right, down), down, right]),
    )


def pack_intensity(
    volume: Volume,
    region: np.ndarray | None,
    percentiles: tuple[float, float],
    threshold: Callable[[np.ndarray], float] | None = None,
    stride: int = 1,
) -> Field:
    """The scan's values, from one of their percentiles to another, which may be lower.

    With `threshold`, one end moves in until what that finds in the values lies half-way up.
    A `stride` keeps only every so many voxels.
    """
    grid, voxels, inside, reduction = _boxed(volume, region)
    voxels, inside = (part[::stride, ::stride, ::stride] for part in (voxels, inside))
    grid = replace(grid, shape=voxels.shape, spacing=grid.spacing * stride)
    sample = _sample(voxels, inside).astype(np.float64)
    low, high = (float(limit) for limit in np.percentile(sample, percentiles))
    falling = percentiles[0] > percentiles[1]
    if high == low:  # nearly all background
        low, high = sorted((float(voxels.min()), float(voxels.max())), reverse=falling)
    if threshold is not None and low < (middle := threshold(sample)):
        reach = max(min(middle - low, high - middle), 0.1 * (high - low))
        low, high = middle - reach, middle + reach
    values = np.empty(grid.shape, np.uint8)

    def fill(start: int, stop: int) -> None:
        shifted = np.subtract(voxels[start:stop], low, dtype=np.float32)
        values[start:stop] = as_bytes(shifted / ((high - low) or 1))
        if threshold is not None or falling:
            values[start:stop] *= inside[start:stop]

    over_slabs(fill, len(values), _SLAB)
    return Field(grid, values, limits=(low, high), reduction=reduction)


def pack_gradient(volume: Volume, region: np.ndarray | None, smoothing: float = 0.0) -> Field:
    """Levoy's classification: Sobel magnitude, with the automatic threshold half-way up.

    `smoothing` is a Gaussian's deviation in voxels. The rim of the region is left out, since the
    edge of the scan is no surface.
    """
    grid, voxels, inside, reduction = _boxed(volume, region)
    gradient = _sobel_of(voxels, grid, smoothing)
    inside = _eroded(inside, 2 + round(2 * smoothing))
    slices = np.unique(np.linspace(0, len(voxels) - 1, _SAMPLED_SLICES + 2).round().astype(int))
    sample = np.concatenate([gradient(k, k + 1)[0][inside[k : k + 1]] for k in slices])
    if not sample.any():
        sample = gradient(0, len(voxels))[0].ravel()
    greatest = 2 * edge_threshold(sample, int(np.count_nonzero(inside)), volume.ndim)
    values, attributes = np.empty(grid.shape, np.uint8), np.empty((*grid.shape, 4), np.uint8)

    def fill(start: int, stop: int) -> None:
        size, attributes[start:stop] = gradient(start, stop)
        values[start:stop] = as_bytes(size / greatest) * inside[start:stop]

    over_slabs(fill, len(values), _SLAB)
    return Field(grid, values, attributes, limits=(0.0, greatest), reduction=reduction)


def pack_model(grid: Grid, reconstruction: np.ndarray) -> Field:
    """A Gaussian reconstruction, shaded by its own gradient."""
    model = Volume(reconstruction, grid)
    present = reconstruction > 0.02 * reconstruction.max()
    field = pack_intensity(model, present if grid.ndim == 3 else None, (0, 99.5))
    if grid.ndim == 2:
        return field
    return replace(field, attributes=pack_gradient(model, present).attributes)


def pack_sheets(result: "Boundaries", chosen: np.ndarray, with_disagreement: bool) -> Field:
    """The `chosen` sites as smooth sheets through their sub-voxel positions."""
    from voxbayes_app.render.voxels import splat_discs

    whole = solid(result.grid)
    sites = np.flatnonzero(chosen)
    index = np.column_stack(np.unravel_index(result.sites[sites], whole.shape))
    low = np.maximum(index.min(axis=0) - 3, 0) if len(sites) else np.zeros(3, int)
    high = index.max(axis=0, initial=0) + 4
    grid, strides = _reduced(whole.cropped(list(map(slice, low, high))), result.grid.ndim)

    normals = result.site_normal[sites] @ whole.direction.astype(np.float32)
    centres = (index - low + normals * result.site_offset[sites, None] / whole.spacing) / strides
    slopes = normals * grid.spacing
    slopes /= np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-30)
    columns = (
        *(vectors[:, ::-1] for vectors in (centres, slopes, normals)),
        np.maximum(result.site_mean[sites], 1 / 255),
        np.minimum(result.site_normal_std[sites] / GREATEST_SPREAD, 1),
        np.minimum(result.site_disagreement[sites] / GREATEST_DISAGREEMENT, 1),
    )
    discs = np.ascontiguousarray(np.column_stack(columns), np.float32)
    values, attributes = np.zeros(grid.shape, np.uint8), np.zeros((*grid.shape, 4), np.uint8)
    extra = np.zeros(grid.shape if with_disagreement else (0, 0, 0), np.uint8)
    heights = discs[:, 2].copy()

    def fill(start: int, stop: int) -> None:
        near = discs[(heights > start - 3) & (heights < stop + 2)]
        splat_discs(near, start, values[start:stop], attributes[start:stop], extra[start:stop])

    over_slabs(fill, len(values), _SLAB // 2)
    disagreement = extra if with_disagreement else None
    return Field(grid, values, attributes, disagreement, reduction=int(strides.max()))


def beside_bright(result: "Boundaries", intensity: Field, least: int) -> np.ndarray:
    """Which sites have a byte of at least `least` close by, along their normal."""
    grid, whole = intensity.grid, result.grid
    points = whole.to_world(np.column_stack(np.unravel_index(result.sites, whole.shape)))
    index, across = grid.to_index(points), result.site_normal @ grid.direction * grid.spacing
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-30)
    bright = np.zeros(len(index), bool)
    for voxels in (-2, -1, 0, 1, 2):
        near = np.clip((index + voxels * across).round().astype(int), 0, np.array(grid.shape) - 1)
        bright |= intensity.values[tuple(near.T)] >= least
    return bright


def with_sobel_normals(sheets: Field, volume: Volume) -> Field:
    """The same sheets, with the Sobel normals of the scan in place of their own."""
    assert sheets.attributes is not None
    first = volume.grid.to_index(sheets.grid.origin).round().astype(int)
    strides = (sheets.grid.spacing / volume.spacing).round().astype(int)
    box = tuple(map(slice, first, first + strides * sheets.grid.shape, strides))
    gradient = _sobel_of(volume.voxels[box], sheets.grid, 0.0)
    attributes = sheets.attributes.copy()

    def fill(start: int, stop: int) -> None:
        attributes[start:stop].view(np.uint16)[..., 0] = gradient(start, stop)[1].view(np.uint16)[
            ..., 0
        ]

    over_slabs(fill, len(attributes), _SLAB)
    return replace(sheets, attributes=attributes)


def _reduced(grid: Grid, ndim: int) -> tuple[Grid, np.ndarray]:
    """A grid that fits a texture, and the stride along each axis that gives it."""
    strides = -(-np.array(grid.shape) // (LONGEST_SIDE if ndim == 3 else 4 * LONGEST_SIDE))
    shape = tuple((-(-np.array(grid.shape) // strides)).tolist())
    require_memory(float(np.prod(shape)) * _BYTES_PER_VOXEL, "Drawing this scan")
    return replace(grid, shape=shape, spacing=grid.spacing * strides), strides


def _boxed(volume: Volume, region: np.ndarray | None) -> tuple[Grid, np.ndarray, np.ndarray, int]:
    """The grid, voxels and region within the region's box; a 2D image is kept whole."""
    whole = solid(volume.grid)
    inside = np.ones(whole.shape, bool) if region is None else region.reshape(whole.shape)
    box = [slice(0, size) for size in whole.shape]
    if volume.ndim == 3 and inside.any():
        face = np.asarray(inside.any(axis=0))
        spans = map(np.flatnonzero, (inside.any(axis=(1, 2)), face.any(axis=1), face.any(axis=0)))
        box = [slice(max(span[0] - 2, 0), span[-1] + 3) for span in spans]
    grid, strides = _reduced(whole.cropped(box), volume.ndim)
    kept = tuple(slice(b.start, b.stop, stride) for b, stride in zip(box, strides, strict=True))
    return grid, volume.voxels.reshape(whole.shape)[kept], inside[kept], int(strides.max())


def _sample(voxels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    every = (slice(None, None, max(1, round((voxels.size / 4e5) ** (1 / 3)))),) * 3
    sample = voxels[every][inside[every]]
    return sample if sample.size else voxels[every].ravel()


def _sobel_of(
    voxels: np.ndarray, grid: Grid, smoothing: float
) -> Callable[[int, int], tuple[np.ndarray, np.ndarray]]:
    """A function from a range of slices to their gradient's size and packed axis."""
    from voxbayes_app.render.voxels import sobel

    sigmas = smoothing * np.prod(grid.spacing) ** (1 / 3) / grid.spacing
    halo = int(np.ceil(2.5 * sigmas[0])) if len(voxels) > 1 else 0

    def gradient(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.clip(np.arange(start - 1 - halo, stop + 1 + halo), 0, len(voxels) - 1)
        slab = voxels[rows].astype(np.float32)
        if smoothing:
            from scipy.ndimage import gaussian_filter, gaussian_filter1d

            slab = gaussian_filter1d(slab, sigmas[0], axis=0, radius=halo)[halo : len(slab) - halo]
            slab = gaussian_filter(slab, sigmas[1:], axes=(1, 2), truncate=2.5)
        size = np.empty((stop - start, *grid.shape[1:]), np.float32)
        attributes = np.zeros((*size.shape, 4), np.uint8)
        padded = np.ascontiguousarray(np.pad(slab, ((0, 0), (1, 1), (1, 1)), mode="edge"))
        sobel(padded, grid.spacing[::-1].copy(), size, attributes)
        return size, attributes

    return gradient


def _eroded(inside: np.ndarray, voxels: int) -> np.ndarray:
    inside = inside.copy()
    for axis in range(3):
        turned = np.moveaxis(inside, axis, 0)
        for _ in range(voxels):
            pairs = turned[1:] & turned[:-1]
            turned[1:] &= pairs
            turned[:-1] &= pairs
    return inside
