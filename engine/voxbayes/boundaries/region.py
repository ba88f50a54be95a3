"""Find the part of an image that was scanned, since its edge is no boundary."""

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.boundaries.components import label
from voxbayes.threads import over_slabs
from voxbayes.volume import Volume

_SURVEY_VOXELS = 120_000
_FAINT = 0.012
"""Of the bright echoes. JPEG and spline resampling leave ripples this faint outside the edge."""
_RIPPLE_VOXELS = {2: 10, 3: 2}
_LEAST_PIECE = 0.1
"""Of the largest piece. Smaller ones are lettering and scale marks."""
_LEAST_SOLIDITY = 0.45
"""A fan fills most of its hull and holds most echoes; vessels on a blank ground do neither."""
_SOFT_RIM = 0.6
"""Echoes fade into black fluid, to this share of those beyond; the fan's edge cuts them off."""
_ENCLOSED = 0.62
"""A pocket with this share of its surface against echoes is no notch in the fan's edge."""


def scanned_region(volume: Volume) -> np.ndarray:
    """True inside the scan fan, black fluid included; everywhere if the image has no fan."""
    voxels = volume.voxels
    known = np.broadcast_to(True, volume.shape) if volume.scanned is None else volume.scanned
    # The fan's shape is decided on a coarse copy; its exact edge comes from the voxels.
    stride = max(1, round((voxels.size / _SURVEY_VOXELS) ** (1 / volume.ndim)))
    strides = np.clip(np.array(volume.shape) // 16, 1, stride)
    survey = tuple(slice(step // 2, None, step) for step in strides)
    coarse = voxels[survey].astype(float)
    padding = _padding_value(coarse, known[survey])
    if padding is None:
        return known.copy()
    echo = np.abs(coarse - padding) * known[survey]
    fan = _fan(echo)
    if fan is None:
        return known.copy()

    faint = _FAINT * float(np.quantile(echo[echo > 0], 0.99))
    rim = -(-_RIPPLE_VOXELS[volume.ndim] // strides) * (np.array(volume.shape) > 1)
    core = _without(rim, shrunk(np.pad(fan, np.c_[rim, rim]), rim))
    zones = grown(fan, 1).astype(np.uint8) + core
    for axis in range(volume.ndim - 1, 0, -1):
        zones = zones.take(np.arange(volume.shape[axis]) // strides[axis], axis, mode="clip")
    region = np.empty(volume.shape, bool)

    def fill(start: int, stop: int) -> None:
        values = voxels[start:stop]
        zone = zones.take(np.arange(start, stop) // strides[0], 0, mode="clip")
        clear = values > padding + faint if padding < coarse.max() else values < padding - faint
        region[start:stop] = (zone + clear > 1) & known[start:stop]

    over_slabs(fill, len(voxels))
    return region


def grown(image: np.ndarray, depths: ArrayLike) -> np.ndarray:
    """The greatest value within `depths` voxels along each axis."""
    for axis, depth in enumerate(np.broadcast_to(depths, image.ndim)):
        for _ in range(depth):
            before, image = np.moveaxis(image, axis, 0), image.copy()
            after = np.moveaxis(image, axis, 0)
            np.maximum(after[1:], before[:-1], out=after[1:])
            np.maximum(after[:-1], before[1:], out=after[:-1])
    return image


def shrunk(mask: np.ndarray, depths: ArrayLike) -> np.ndarray:
    """Peel `depths` voxels off a mask along each axis, but not at the array's own faces."""
    return ~grown(~mask, depths)


def _padding_value(image: np.ndarray, known: np.ndarray) -> float | None:
    """The one value that fills much of the image's border, if it is 0, darkest or brightest."""
    border = known.copy()
    border[tuple(slice(1, -1) if size > 2 else slice(None) for size in image.shape)] = False
    if not border.any():
        return None
    values, counts = np.unique(image[border], return_counts=True)
    value = float(values[counts.argmax()])
    extreme = value in (0, image[known].max()) or np.mean(image[known] < value) < 0.02
    return value if extreme and counts.max() > 0.1 * counts.sum() else None


def _fan(echo: np.ndarray) -> np.ndarray | None:
    """The solid region that the echoes fill, or None if they are objects on a blank ground."""
    # A blank margin gives a fan that fills the frame an outside. A few slices have none.
    margin = 3 * (np.array(echo.shape) >= 8)
    echo = np.pad(echo, np.c_[margin, margin])
    lit = echo > 0
    closed = shrunk(grown(lit, 1), 1)
    size = label(grown(shrunk(closed, 1), 1))[1]
    fan = size > _LEAST_PIECE * size.max()
    hull = _hull(fan)
    if not margin.any() or (lit & fan).sum() <= _LEAST_SOLIDITY * max(hull.sum(), 1.4 * lit.sum()):
        return None
    both = lit[..., 1:] & lit[..., :-1]
    if np.sum(both & (np.diff(echo) != 0)) <= 0.3 * both.sum():
        return None  # a drawing or a mask: no speckle
    outside = label(~(fan | _fluid(echo, fan, hull)))[0]
    return _without(margin, (outside != outside.flat[0]) | fan)


def _hull(mask: np.ndarray) -> np.ndarray:
    """Nearly the convex hull: all that lies between two voxels of the mask along an axis."""
    for axis in 2 * list(range(mask.ndim)):
        behind = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        mask = np.logical_or.accumulate(mask, axis) & behind
    return mask


def _fluid(echo: np.ndarray, fan: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """The black pockets of the hull that are anatomy, not notches in the fan's edge."""
    black = hull & ~fan
    # Shrinking first parts deep pockets from the slivers along a ragged edge.
    deep = shrunk(black, 1)
    if not deep.any():
        return deep
    near = grown(label(deep)[0], 2)
    far = grown(near, 2)

    def total(pockets: np.ndarray, where: np.ndarray, values: ArrayLike = 1.0) -> np.ndarray:
        weights = np.broadcast_to(values, where.shape)[where]
        return np.bincount(pockets[where], weights, near.max() + 1)

    wall, mouth, behind = total(near, fan), total(near, ~hull), fan & (near == 0)
    beyond = total(far, behind, echo) / np.maximum(total(far, behind), 1)
    soft = total(near, fan, echo) < _SOFT_RIM * wall * beyond
    return black & (near > 0) & (soft | (wall > _ENCLOSED * (wall + mouth)))[near]


def _without(margin: np.ndarray, image: np.ndarray) -> np.ndarray:
    return image[tuple(slice(depth, -depth or None) for depth in margin)]
