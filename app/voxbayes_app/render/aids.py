"""Small textures that let rays leap over empty space, and that cast soft shadows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voxbayes.volume import Grid
from voxbayes_app.render.colours import as_bytes
from voxbayes_app.render.cuts import is_kept
from voxbayes_app.render.fields import Field
from voxbayes_app.scene import Cuts

SHEET_EDGE = 0.45
"""The closeness at which a sheet starts to show; EDGE in raycast.frag."""
_LEAPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_SHADOW_CELLS = 96
_DEPTH_POINTS = 2000
_ROOMY = 1.2  # times the blur on a lone flat sheet


@dataclass(frozen=True, eq=False)
class Occluders:
    """The opacity that casts shadows.

    Attributes:
        blurred: Bytes (z, y, x, 4) over the field's box, blurred by 1, 2 and 4 times `sigma`
            in the first three. A flat, opaque sheet peaks at a half in each.
        points: Some LPS points of what is visible.
    """

    blurred: np.ndarray
    sigma: float
    points: np.ndarray


def halved(values: np.ndarray, overlap: bool = False) -> np.ndarray:
    """The greatest value in each 2³ block; with `overlap`, that interpolation can reach in it."""
    for axis in range(3):
        turned = np.moveaxis(values, axis, 0)
        merged = turned[::2].copy(order="K")
        for rest in (turned[1::2], turned[2::2])[: 1 + overlap]:
            np.maximum(merged[: len(rest)], rest, out=merged[: len(rest)])
        values = np.moveaxis(merged, 0, axis)
    return np.ascontiguousarray(values)


def maxima(values: np.ndarray) -> np.ndarray:
    """The greatest value that interpolation can reach in each 4³ block."""
    return halved(halved(values, overlap=True))


def gaps(values: np.ndarray, least: int) -> np.ndarray:
    """For each 2³ block, at most the Chebyshev distance in blocks to one that reaches `least`."""
    clear = halved(values, overlap=True) <= least - 1
    distance = clear.astype(np.uint8)
    for reached, leap in pairwise(_LEAPS):
        step = leap - reached
        for axis in range(3):
            before = np.moveaxis(clear, axis, 0)
            after = before.copy(order="K")
            after[step:] &= before[:-step]
            after[:-step] &= before[step:]
            # Near a face, the block a whole step away is missing, and the last one stands for it.
            after[:step] &= before[:1]
            after[-step:] &= before[-1:]
            clear = np.moveaxis(after, 0, axis)
        distance += clear * np.uint8(step)
    return distance


def occluders(field: Field, table: np.ndarray, sheets: bool, cuts: Cuts, whole: Grid) -> Occluders:
    """Blur the opacity that `table` and the cuts leave; `whole` is the crop box's grid."""
    grid = field.grid
    every = (slice(None, None, 2),) * 3
    values = np.ascontiguousarray(field.values[every])
    shown = np.flatnonzero(values if sheets else table[values])
    index = np.unravel_index(shown, values.shape)
    weights = table[values[index]]
    if sheets and field.attributes is not None:
        weights = table[field.attributes[every][(*index, 2)]] * (values[index] / np.float32(255))
    if cuts.box or cuts.plane:
        kept = is_kept(grid.to_world(2 * np.column_stack(index)), Cuts(cuts.box, cuts.plane), whole)
        weights = weights * kept
    opacity = np.zeros(values.shape, np.float32)
    opacity.flat[shown] = weights

    solid = np.flatnonzero(weights > 0.3 * weights.max(initial=0))
    solid = solid[:: len(solid) // _DEPTH_POINTS + 1]
    points = grid.to_world(2 * np.column_stack([axis[solid] for axis in index]))
    blurred, sigma = _blurs(opacity, grid)
    if len(points):  # where all is crowded, only what is more so than usual lies in shadow
        cells = ((grid.to_index(points) + 0.5) / grid.shape * blurred.shape[:3]).astype(int)
        crowding = np.median(blurred[tuple(cells.T)], axis=0) / 127.5
        blurred = (blurred / np.maximum(crowding / _ROOMY, 1).astype(np.float32)).astype(np.uint8)
    return Occluders(blurred, sigma, points)


def _blurs(opacity: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
    """From every second voxel to cubic cells: one matrix for each axis both blurs and resamples."""
    extent = grid.spacing * grid.shape
    voxel = float(np.prod(grid.spacing) ** (1 / 3))
    sigma = max(float(extent.max()) / _SHADOW_CELLS, 1.5 * voxel)
    cells = np.maximum(np.ceil(extent / sigma), 2).astype(int)
    blurred = np.zeros((*cells, 4), np.uint8)
    for level in range(3):
        width, smooth = sigma * 2**level, opacity
        area = width * np.sqrt(2 * np.pi)
        for axis, step in enumerate(grid.spacing):
            sources = (2 * np.arange(opacity.shape[axis]) + 0.5) * step
            targets = (np.arange(cells[axis]) + 0.5) * extent[axis] / cells[axis]
            bell = np.exp(-0.5 * ((targets - sources[:, None]) / width) ** 2) * 2 * step / area
            bell[bell < 1e-5] = 0  # denormal numbers would slow the product
            smooth = np.tensordot(smooth, bell.astype(np.float32), axes=(0, 0))
        blurred[..., level] = as_bytes(smooth * np.float32(area / voxel / 4))
    return blurred, sigma
