"""The image at scales half an octave apart, and how much its background curves at each."""

from dataclasses import dataclass, replace

import numpy as np

from voxbayes.threads import thread_map
from voxbayes.vessels.pyramid import SCANNER_BLUR, Level

CELL = {2: 48, 3: 21}
"""Samples along a cell that has one noise level, by the number of axes."""
_ACROSS = {2: 0.55, 3: 1.0}  # in 2D a line has one curvature, which varies less than the Laplacian
_ENOUGH = {2: 64**2, 3: 24**3}  # samples from which a scale's own noise can be told


@dataclass(frozen=True, eq=False)
class Scale:
    """The image at one scale, with what its curvature says.

    Attributes:
        level: The blurred image.
        sigma: The blur that was added, in units.
        noise: The deviation of the background's curvature in each cell.
        busy: For each 2 × 2 × 2 samples, bit 1 if something there is bright and bit 2 if dark.
    """

    level: Level
    sigma: float
    noise: np.ndarray
    busy: np.ndarray


def scale_space(image: Level, widest: float, measured: np.ndarray | None) -> list[Scale]:
    """Scales up to that of a vessel whose radius is `widest`."""
    scales: list[Scale] = []
    level, sigma = image, 1.0
    own_blur = (SCANNER_BLUR * image.step) ** 2
    while not scales or (sigma <= widest and sigma * 4 <= np.sort(image.extent)[1]):
        # Thick slices are blurred already, and get less so that the sum is round.
        blur = sigma**2 + SCANNER_BLUR**2 - own_blur - level.blur
        level = level.shrunk(sigma, np.maximum(blur, (0.35 * level.step) ** 2))
        busy = np.zeros([-(-size // 2) for size in level.values.shape], np.uint8)
        scales.append(Scale(level, sigma, np.empty(0), busy))
        sigma *= np.sqrt(2)

    cells = thread_map(lambda scale: _cell_noise(scale, image, measured), scales)
    least = 0.003 * max(peak for _, peak in cells) + 1e-5 * float(np.abs(level.values).max())
    for number, (noise, _) in enumerate(cells):
        if number and scales[number].level.values.size < _ENOUGH[level.ndim]:
            # One wide vessel can fill so small a grid, and must not be taken for its noise.
            noise = np.minimum(noise, 1.25 * np.median(scales[number - 1].noise))
        scales[number] = replace(scales[number], noise=np.maximum(noise, least).astype(np.float32))
    return scales


def _cell_noise(
    scale: Scale, image: Level, measured: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The robust deviation of the curvature in each cell, and the greatest curvature.

    Anatomy that is no vessel counts as noise, so clutter raises the bar where it is.
    """
    level, ndim = scale.level, scale.level.ndim
    shape = np.array(level.values.shape)
    side = np.minimum(CELL[ndim], shape)
    cells = -(-shape // side)
    stride = 3 if shape.prod() > 20**ndim * 8 else 1
    # Axes are (z cell, y cell, x cell, z, y, x); the last cell on an axis overlaps its neighbour.
    index = []
    for axis in range(3):
        firsts = np.minimum(np.arange(cells[axis]) * side[axis], shape[axis] - side[axis])
        form = np.ones(6, int)
        form[[axis, axis + 3]] = cells[axis], -1
        samples = firsts[:, None] + np.arange(0, side[axis], stride)
        index.append(
            np.clip(samples, min(1, shape[axis] - 1), max(shape[axis] - 2, 0)).reshape(form)
        )
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    flat = (index[0] * strides[0] + index[1] * strides[1] + index[2]).reshape(cells.prod(), -1)
    twice = 2 * level.values.take(flat)
    curvature = np.zeros_like(twice)
    for axis in np.flatnonzero(shape > 2).tolist():
        sides = level.values.take(flat - strides[axis]) + level.values.take(flat + strides[axis])
        curvature += np.float32((scale.sigma / level.step[axis]) ** 2) * (twice - sides)
    size = np.abs(curvature)
    peak = float(size.max())
    if measured is not None:
        points = np.stack(np.unravel_index(flat.ravel(), shape), axis=1) * level.step + level.origin
        size[~measured[image.nearest(points)].reshape(size.shape)] = np.inf
    size.sort(axis=1)
    counts = np.isfinite(size).sum(axis=1)
    local = (
        np.where(counts > size.shape[1] / 4, size[np.arange(len(size)), counts // 2], 0) / 0.6745
    )
    textured = local > 1e-4 * peak  # the rest is padding, or a background that was set to zero
    typical = np.median(local[textured]) if textured.mean() > 0.1 else 0
    # Vessels raise a cell's own figure, and chance or padding lowers it.
    noise = np.clip(typical, local / 2, np.maximum(1.15 * local, typical / 4))
    noise = np.where(counts > size.shape[1] / 4, noise, typical)
    return _ACROSS[ndim] * noise.reshape(cells), peak
