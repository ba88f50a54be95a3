"""Find the part of an image that was scanned, since its edge is no boundary."""

import numpy as np
from scipy import ndimage

from voxbayes.volume import Volume

_SURVEY_VOXELS = 200_000
_CLOSING_STEPS = 2
_LEAST_SOLIDITY = 0.4
"""A fan fills most of its hull; vessels on a zeroed background do not."""
_LEAST_PIECE = 0.1
_LEAST_SHARE = 0.6
_SOFT_RIM = 0.25
"""Echoes fade into black fluid, but are cut off at the fan's edge."""
_ENCLOSED = 0.62


def scanned_region(volume: Volume) -> np.ndarray:
    """True inside the scan fan, black fluid included; everywhere if the image has no fan."""
    voxels = volume.voxels
    known = np.ones(volume.shape, bool) if volume.scanned is None else volume.scanned
    # The fan's shape is decided on a coarse copy; its exact edge comes from the voxels.
    stride = max(1, round((voxels.size / _SURVEY_VOXELS) ** (1 / volume.ndim)))
    strides = [min(stride, max(1, size // 16)) for size in volume.shape]
    survey = tuple(slice(step // 2, None, step) for step in strides)
    coarse = voxels[survey]
    padding = _padding_value(coarse, known[survey])
    if padding is None:
        return known
    echo = (coarse != padding) & known[survey]
    fan = _fan(np.abs(coarse.astype(np.float32) - padding) * echo)
    if fan is None:
        return known

    def enlarged(mask: np.ndarray) -> np.ndarray:
        for axis in reversed(range(volume.ndim)):
            nearest = np.arange(volume.shape[axis]) // strides[axis]
            mask = mask.take(nearest, axis, mode="clip")
        return mask

    region = voxels != padding
    region &= enlarged(ndimage.maximum_filter(fan, 3))
    region |= enlarged(ndimage.minimum_filter(fan, 3, mode="constant"))
    region &= known
    return region


def _padding_value(image: np.ndarray, known: np.ndarray) -> float | None:
    """The one value that fills much of the image's border, if it is the darkest or brightest."""
    border = known.copy()
    border[tuple(slice(1, -1) if size > 2 else slice(None) for size in image.shape)] = False
    if not border.any():
        return None
    values, counts = np.unique(image[border], return_counts=True)
    value = values[counts.argmax()]
    darker = np.mean(image[known] < value)
    extreme = darker < 0.02 or value == image[known].max() or value == 0
    return value.item() if extreme and counts.max() > 0.1 * counts.sum() else None


def _fan(echo: np.ndarray) -> np.ndarray | None:
    """The solid region that the echoes fill, or None if they are objects on a blank ground."""
    lit = echo > 0
    closed = ndimage.minimum_filter(ndimage.maximum_filter(lit, 3), 3)
    solid = ndimage.maximum_filter(ndimage.minimum_filter(closed, 3), 3)
    pieces = ndimage.label(solid)[0]
    sizes = np.bincount(pieces.ravel(), solid.ravel())
    fan = (sizes > _LEAST_PIECE * sizes.max())[pieces]
    if (lit & fan).sum() <= _LEAST_SHARE * lit.sum():
        return None
    hull = _hull(fan)
    both = lit[..., 1:] & lit[..., :-1]
    textured = np.mean(echo[..., 1:][both] != echo[..., :-1][both]) > 0.3 if both.any() else False
    if not textured or (lit & hull).sum() < _LEAST_SOLIDITY * hull.sum():
        return None
    return fan | _fluid(echo, fan, hull)


def _hull(mask: np.ndarray) -> np.ndarray:
    """Nearly the convex hull: all that lies between two voxels of the mask along an axis."""
    for axis in 2 * list(range(mask.ndim)):
        behind = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        mask = np.logical_or.accumulate(mask, axis) & behind
    return mask


def _fluid(echo: np.ndarray, fan: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """The black pockets of the hull that are anatomy, not notches in the fan's edge."""
    black = hull & ~fan
    # Eroding first parts deep pockets from the slivers along a ragged edge.
    pockets, count = ndimage.label(ndimage.minimum_filter(black, 3))
    around = ndimage.maximum_filter(pockets, 5)

    def total(where: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(around[where], None if values is None else values[where], count + 1)

    wall, mouth = total(fan), total(~hull)
    soft = total(fan, echo) < _SOFT_RIM * wall * np.quantile(echo[fan], 0.9)
    is_fluid = soft | (wall > _ENCLOSED * (wall + mouth))
    is_fluid[0] = False
    return ndimage.binary_fill_holes(fan | black & is_fluid[around])
