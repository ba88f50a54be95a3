"""The compiled loops that fill textures. Vectors here are in x, y, z order along the grid."""

import numpy as np

from voxbayes.kernels import inlined, kernel

SHEET_REACH = 2.0
"""Voxels from a sheet to where its closeness falls to zero; raycast.frag depends on it."""
_DISC_RADIUS = 0.7  # half a voxel's face diagonal, so that neighbouring discs leave no pinhole
_SUPPORT = 2.4
_ONE = np.float32(1)


@inlined
def _store_normal(x: float, y: float, z: float, texel: np.ndarray) -> None:
    """Two bytes for an axis: its upper half, projected on an octahedron and turned by 45°."""
    scale = 127.0 / (abs(x) + abs(y) + abs(z) + 1e-30)
    if z < 0:
        scale = -scale
    texel[0] = np.uint8((x + y) * scale + 127.5)
    texel[1] = np.uint8((x - y) * scale + 127.5)


@kernel
def splat_discs(
    discs: np.ndarray, first: int, closeness: np.ndarray, attributes: np.ndarray, extra: np.ndarray
) -> None:
    """Draw small discs into a slab of zeroed textures that starts at slice `first`.

    A row of `discs` holds the centre and the unit normal in voxels, the physical unit normal, and
    three values from 0 to 1, of which the first is also the disc's weight. `closeness` falls
    linearly with the distance to the nearest disc, so interpolating it gives a smooth sheet. The
    normal and the values are blended into `attributes` and, unless that is empty, `extra`.
    """
    depth, height, width = closeness.shape
    sums = np.empty((depth, height, width, 7), np.float32)
    for disc in discs:
        cx, cy, cz = disc[0], disc[1], disc[2] - np.float32(first)
        for k in range(max(0, int(cz - _SUPPORT + 1)), min(depth, int(cz + _SUPPORT + 1))):
            dz = np.float32(k) - cz
            for j in range(max(0, int(cy - _SUPPORT + 1)), min(height, int(cy + _SUPPORT + 1))):
                dy = np.float32(j) - cy
                if dy * dy + dz * dz > (SHEET_REACH + _DISC_RADIUS) ** 2:
                    continue
                for i in range(max(0, int(cx - _SUPPORT + 1)), min(width, int(cx + _SUPPORT + 1))):
                    dx = np.float32(i) - cx
                    across = (dx * disc[3] + dy * disc[4] + dz * disc[5]) ** 2
                    along = np.sqrt(abs(dx * dx + dy * dy + dz * dz - across))
                    beyond = max(along - np.float32(_DISC_RADIUS), np.float32(0))
                    near = _ONE - np.sqrt(across + beyond * beyond) / np.float32(SHEET_REACH)
                    if near < 0.004:
                        continue
                    total = sums[k, j, i]
                    if closeness[k, j, i] == 0:
                        for c in range(7):
                            total[c] = 0
                    closeness[k, j, i] = max(closeness[k, j, i], np.uint8(near * np.float32(255)))
                    weight = near * disc[9]
                    agrees = total[0] * disc[6] + total[1] * disc[7] + total[2] * disc[8] >= 0
                    for c in range(3):
                        total[c] += (weight if agrees else -weight) * disc[6 + c]
                        total[3 + c] += weight * disc[9 + c]
                    total[6] += weight
    for k in range(depth):
        for j in range(height):
            for i in range(width):
                if closeness[k, j, i]:
                    total = sums[k, j, i]
                    scale = 255 / total[6]
                    x, y, z = scale * total[0], scale * total[1], scale * total[2]
                    _store_normal(x, y, z, attributes[k, j, i])
                    attributes[k, j, i, 2] = np.uint8(total[3] * scale + 0.5)
                    attributes[k, j, i, 3] = np.uint8(total[4] * scale + 0.5)
                    if extra.size:
                        extra[k, j, i] = np.uint8(total[5] * scale + 0.5)


@kernel
def sobel(padded: np.ndarray, steps: np.ndarray, size: np.ndarray, attributes: np.ndarray) -> None:
    """The 3x3x3 Sobel gradient of a slab with a one-voxel rim: its size, and its axis as bytes."""
    depth, height, width = size.shape
    rows = np.empty((3, width + 2), np.float32)  # smoothed, and differenced along y and along z
    for k in range(depth):
        for j in range(height):
            for i in range(width + 2):
                a = padded[k, j, i] + padded[k + 2, j, i] + 2 * padded[k + 1, j, i]
                b = padded[k, j + 1, i] + padded[k + 2, j + 1, i] + 2 * padded[k + 1, j + 1, i]
                c = padded[k, j + 2, i] + padded[k + 2, j + 2, i] + 2 * padded[k + 1, j + 2, i]
                below = padded[k, j, i] + padded[k, j + 2, i] + 2 * padded[k, j + 1, i]
                above = padded[k + 2, j, i] + padded[k + 2, j + 2, i] + 2 * padded[k + 2, j + 1, i]
                rows[0, i], rows[1, i], rows[2, i] = a + 2 * b + c, c - a, above - below
            for i in range(width):
                x = (rows[0, i + 2] - rows[0, i]) / (32 * steps[0])
                y = (rows[1, i] + 2 * rows[1, i + 1] + rows[1, i + 2]) / (32 * steps[1])
                z = (rows[2, i] + 2 * rows[2, i + 1] + rows[2, i + 2]) / (32 * steps[2])
                size[k, j, i] = np.sqrt(x * x + y * y + z * z)
                _store_normal(x, y, z, attributes[k, j, i])


@kernel
def erase(values: np.ndarray, first: int, to_mask: np.ndarray, mask: np.ndarray) -> None:
    """Lower a slab to a 2D mask that is pushed through it; `to_mask` (2, 4) maps x, y, z, 1."""
    for k in range(values.shape[0]):
        for j in range(values.shape[1]):
            for i in range(values.shape[2]):
                if values[k, j, i]:
                    u = to_mask[0, 0] * i + to_mask[0, 1] * j + to_mask[0, 2] * (k + first)
                    v = to_mask[1, 0] * i + to_mask[1, 1] * j + to_mask[1, 2] * (k + first)
                    column = min(max(int(u + to_mask[0, 3]), 0), mask.shape[1] - 1)
                    row = min(max(int(v + to_mask[1, 3]), 0), mask.shape[0] - 1)
                    values[k, j, i] = min(values[k, j, i], mask[row, column])
