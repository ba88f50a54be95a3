"""Blurred copies of an image on ever coarser grids.

Inside this package an image has three axes (a 2D one is a single slice), and lengths are in
*units* of about one voxel, measured from the first voxel along the array axes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

SCANNER_BLUR = 0.55
"""The deviation of a sharp scan's point spread, in voxels."""


@dataclass(frozen=True, eq=False)
class Level:
    """Samples that lie `step` apart from `origin`, after a blur of variance `blur` on each axis."""

    values: np.ndarray
    step: np.ndarray
    origin: np.ndarray
    blur: np.ndarray

    @property
    def spanned(self) -> np.ndarray:
        """Which axes have more than one sample."""
        return np.array(self.values.shape) > 1

    @property
    def ndim(self) -> int:
        return int(self.spanned.sum())

    @property
    def extent(self) -> np.ndarray:
        return (np.array(self.values.shape) - 1) * self.step

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The index of the sample that is nearest to each point."""
        index = np.rint((points - self.origin) / self.step).astype(int)
        return tuple(np.clip(index, 0, np.array(self.values.shape) - 1).T)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The image at points (..., 3), interpolated."""
        places = np.moveaxis((points - self.origin) / self.step, -1, 0)
        return ndimage.map_coordinates(self.values, places, order=1, mode="nearest")

    def shrunk(self, step: float, blur: np.ndarray) -> "Level":
        """Add a blur of variance `blur`, and resample where `step` is coarser than the grid."""
        steps = np.where(self.spanned, np.maximum(self.step, step), self.step)
        counts = np.where(self.spanned, np.maximum(np.rint(self.extent / steps) + 1, 2), 1)
        margin = (self.extent - (counts - 1) * steps) / 2
        z, y, x = (
            _taps((margin[a] + np.arange(counts[a]) * steps[a]) / h, np.sqrt(blur[a]) / h, size)
            for a, (h, size) in enumerate(zip(self.step, self.values.shape, strict=True))
        )
        values = np.empty(counts.astype(int), np.float32)
        over_slabs(lambda a, b: _filter(self.values, *z, *y, *x, values, a, b), len(values))
        return Level(values, steps, self.origin + margin, self.blur + blur * self.spanned)


def _taps(centres: np.ndarray, sigma: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output sample, the first input sample and the Gaussian weights from there on."""
    count = min(2 * int(2.6 * sigma + 0.6) + 1 + bool(np.ptp(centres % 1) > 1e-6), size)
    first = np.clip(np.rint(centres - (count - 1) / 2).astype(np.int64), 0, size - count)
    squares = (first[:, None] + np.arange(count) - centres[:, None]) ** 2
    weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / (2 * sigma**2))
    return first, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _filter(
    image: np.ndarray,
    z_first: np.ndarray,
    z_weights: np.ndarray,
    y_first: np.ndarray,
    y_weights: np.ndarray,
    x_first: np.ndarray,
    x_weights: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Each pass adds whole rows, so that it vectorises; the last works on the transpose."""
    _, height, width = image.shape
    _, new_height, new_width = out.shape
    row = np.empty(max(width, new_height), np.float32)
    plane = np.empty((height, width), np.float32)
    turned = np.empty((width, new_height + 1), np.float32)  # the odd stride spares the cache
    for z in range(start, stop):
        for y in range(height):
            for x in range(width):
                plane[y, x] = 0
            for k in range(z_weights.shape[1]):
                weight, source = z_weights[z, k], z_first[z] + k
                for x in range(width):
                    plane[y, x] += weight * image[source, y, x]
        for y in range(new_height):
            for x in range(width):
                row[x] = 0
            for k in range(y_weights.shape[1]):
                weight, source = y_weights[y, k], y_first[y] + k
                for x in range(width):
                    row[x] += weight * plane[source, x]
            for x in range(width):
                turned[x, y] = row[x]
        for x in range(new_width):
            for y in range(new_height):
                row[y] = 0
            for k in range(x_weights.shape[1]):
                weight, source = x_weights[x, k], x_first[x] + k
                for y in range(new_height):
                    row[y] += weight * turned[source, y]
            for y in range(new_height):
                out[z, y, x] = row[y]
