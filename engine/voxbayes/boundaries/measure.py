"""Step and ridge filters, and the sites at their maxima across the surface."""

from functools import partial

import numpy as np

from voxbayes.boundaries.scales import Channel
from voxbayes.kernels import inlined, kernel
from voxbayes.threads import over_slabs


def respond(channel: Channel, ridge_purity: tuple[float, float] = (1, 1)) -> np.ndarray:
    """For each cell, a contrast in grey levels, then the unit vector across which it is found.

    A step's is the gradient; a ridge's is the greatest downward curvature.
    """
    response = np.zeros((*channel.grey.shape, 4), np.float32)
    purity = np.array(ridge_purity, np.float32)
    work = partial(_differentiate, channel.grey, channel.gain, channel.is_ridge, purity, response)
    over_slabs(work, len(response))
    return response


def maxima(response: np.ndarray, floor: float, start: int, stop: int) -> np.ndarray:
    """Site rows for the cells of a slab where the response peaks across the surface."""
    rows = np.empty((response[start:stop].size // 4, 8), np.float32)
    return rows[: _find_peaks(response, floor, rows, start, stop)]


@kernel
def _differentiate(
    grey: np.ndarray,
    gain: np.ndarray,
    ridge: bool,
    purity: np.ndarray,
    response: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Derivatives of the cubic B-spline through `grey`, which favour no direction."""
    depth, rows, columns = grey.shape
    line = np.empty((6, columns), np.float32)
    side, middle = np.float32(1 / 6), np.float32(4 / 6)
    half, two = np.float32(0.5), np.float32(2)
    for k in range(start, stop):
        below, here, above = grey[max(k - 1, 0)], grey[k], grey[min(k + 1, depth - 1)]
        for j in range(1, rows - 1):
            for i in range(columns):
                a0, b0, c0 = below[j - 1, i], here[j - 1, i], above[j - 1, i]
                a1, b1, c1 = below[j, i], here[j, i], above[j, i]
                a2, b2, c2 = below[j + 1, i], here[j + 1, i], above[j + 1, i]
                s0 = side * (a0 + c0) + middle * b0
                s1 = side * (a1 + c1) + middle * b1
                s2 = side * (a2 + c2) + middle * b2
                line[0, i] = side * (s0 + s2) + middle * s1
                line[1, i] = half * (s2 - s0)
                line[2, i] = s0 + s2 - two * s1
                line[3, i] = half * (side * (c0 - a0 + c2 - a2) + middle * (c1 - a1))
                line[4, i] = half * half * (c2 - a2 - c0 + a0)
                line[5, i] = side * (a0 + c0 - two * b0 + a2 + c2 - two * b2) + middle * (
                    a1 + c1 - two * b1
                )
            v, y, yy, z, zy, zz = line[0], line[1], line[2], line[3], line[4], line[5]
            for i in range(1, columns - 1):
                if gain[k, j, i] == 0:
                    continue
                gz = side * (z[i - 1] + z[i + 1]) + middle * z[i]
                gy = side * (y[i - 1] + y[i + 1]) + middle * y[i]
                gx = half * (v[i + 1] - v[i - 1])
                slope = np.sqrt(gz * gz + gy * gy + gx * gx) + 1e-20
                size, nz, ny, nx = slope, gz / slope, gy / slope, gx / slope
                if ridge:
                    size, second, nz, ny, nx = main_axis(
                        -side * (zz[i - 1] + zz[i + 1]) - middle * zz[i],
                        -side * (yy[i - 1] + yy[i + 1]) - middle * yy[i],
                        two * v[i] - v[i - 1] - v[i + 1],
                        -side * (zy[i - 1] + zy[i + 1]) - middle * zy[i],
                        half * (z[i - 1] - z[i + 1]),
                        half * (y[i - 1] - y[i + 1]),
                    )
                    # A tube curves down in a second direction too, and its flanks curve around
                    # it while they slope away: neither is a sheet.
                    along = np.sqrt(max(slope**2 - (gz * nz + gy * ny + gx * nx) ** 2, 0))
                    size = min(size, 2 * (size - max(purity[0] * second, purity[1] * along)))
                response[k, j, i, 0] = max(size, 0) * gain[k, j, i]
                response[k, j, i, 1], response[k, j, i, 2], response[k, j, i, 3] = nz, ny, nx


@inlined
def main_axis(
    zz: float, yy: float, xx: float, zy: float, zx: float, yx: float
) -> tuple[float, float, float, float, float]:
    """The two greatest eigenvalues of a symmetric matrix, and the first's unit eigenvector."""
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz * zz + yy * yy + xx * xx + 2 * (zy * zy + zx * zx + yx * yx)) / 6) + 1e-30
    det = zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    # cos(acos(x) / 3), as a cubic in sqrt(1 + x): right to 1e-4, and far quicker.
    u = np.sqrt(max(1 + det / (2 * spread**3), 0.0))
    root = 2 * spread * (0.5 + u * (0.40737 + u * (-0.05024 + u * 0.00862)))
    zz, yy, xx = zz - root, yy - root, xx - root
    # Every row of the adjugate is along the eigenvector; the longest is the most exact.
    a, b, c = yy * xx - yx * yx, zz * xx - zx * zx, zz * yy - zy * zy
    ab, ac, bc = zx * yx - zy * xx, zy * yx - zx * yy, zy * zx - zz * yx
    z, y, x = (a, ab, ac) if a > max(b, c) else (ab, b, bc) if b > c else (ac, bc, c)
    length = np.sqrt(z * z + y * y + x * x) + 1e-300
    second = np.sqrt(max(3 * spread**2 - 0.75 * root**2, 0)) - root / 2
    return mean + root, mean + second, z / length, y / length, x / length


@kernel
def _find_peaks(response: np.ndarray, floor: float, rows: np.ndarray, start: int, stop: int) -> int:
    contrast, count = response[:, :, :, 0], 0
    for k in range(start, stop):
        for j in range(1, response.shape[1] - 1):
            for i in range(1, response.shape[2] - 1):
                here = response[k, j, i, 0]
                if here <= floor:
                    continue
                nz, ny, nx = response[k, j, i, 1], response[k, j, i, 2], response[k, j, i, 3]
                ahead = interpolate(contrast, k + nz, j + ny, i + nx)
                behind = interpolate(contrast, k - nz, j - ny, i - nx)
                top = 0.5 * (ahead - behind) / (2 * here - ahead - behind)
                rows[count, 0], rows[count, 1] = k + top * nz, j + top * ny
                rows[count, 2], rows[count, 3] = i + top * nx, nz
                rows[count, 4], rows[count, 5] = ny, nx
                rows[count, 6], rows[count, 7] = here + 0.25 * top * (ahead - behind), 1
                # An even slope has no peak, whatever rounding makes of it.
                count += max(ahead, behind) < here and ahead + behind < 1.994 * here
    return count


@inlined
def interpolate(image: np.ndarray, z: float, y: float, x: float) -> float:
    """Trilinear interpolation, held constant beyond the faces."""
    depth, rows, columns = image.shape
    z, y, x = min(max(z, 0), depth - 1), min(max(y, 0), rows - 1), min(max(x, 0), columns - 1)
    k, j, i = int(z), min(int(y), rows - 2), min(int(x), columns - 2)
    z, y, x, up = z - k, y - j, x - i, min(k + 1, depth - 1)
    a = image[k, j, i] + x * (image[k, j, i + 1] - image[k, j, i])
    b = image[k, j + 1, i] + x * (image[k, j + 1, i + 1] - image[k, j + 1, i])
    c = image[up, j, i] + x * (image[up, j, i + 1] - image[up, j, i])
    d = image[up, j + 1, i] + x * (image[up, j + 1, i + 1] - image[up, j + 1, i])
    return (1 - z) * (a + y * (b - a)) + z * (c + y * (d - c))
