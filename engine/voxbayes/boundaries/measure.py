"""Step and ridge filters, and the sites at their maxima across the surface."""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.filters import blur
from voxbayes.boundaries.lattice import BASE_SIGMA, Lattice
from voxbayes.boundaries.sites import Sites
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_FINEST_VARIANCE = BASE_SIGMA**2 + 1 / 3
"""The blur of resampling and of the derivative stencil together, in cells squared."""


@dataclass(frozen=True, eq=False)
class Response:
    """One filter's output at each cell: `strength` in grey levels, along a unit `direction`."""

    strength: np.ndarray
    direction: np.ndarray


def blend_scales(lattice: Lattice, sigmas, blends) -> list[np.ndarray]:
    """Sums of blurs of the scanned region: one image for each row of weights in `blends`."""
    weighted, weight, variance = lattice.weighted, lattice.weight, _FINEST_VARIANCE
    images = [np.zeros(weight.shape, np.float32) for _ in blends]
    for sigma, shares in zip(sigmas, np.transpose(blends), strict=True):
        if sigma**2 > variance:
            more = (sigma**2 - variance) ** 0.5
            weighted, weight, variance = blur(weighted, more), blur(weight, more), sigma**2
        grey = weighted / np.maximum(weight, np.float32(1e-6))
        for image, share in zip(images, shares, strict=True):
            if share:
                image += np.float32(share) * grey
    return images


def respond(grey: np.ndarray, gain: np.ndarray, ridge: bool) -> Response:
    """The gradient of `grey`, or its greatest downward curvature, times `gain`."""
    strength = np.zeros(grey.shape, np.float32)
    direction = np.zeros((*grey.shape, 3), np.float32)
    over_slabs(lambda a, b: _differentiate(grey, gain, ridge, a, b, strength, direction), len(grey))
    return Response(strength, direction)


def maxima(response: Response, floor: float) -> Sites:
    """The cells where the response peaks across the surface, placed to a fraction of a cell."""
    strength, direction = response.strength, response.direction

    def in_slab(start: int, stop: int) -> np.ndarray:
        found = np.empty((strength[start:stop].size, 7), np.float32)
        return found[: _find_peaks(strength, direction, floor, start, stop, found)].copy()

    found = np.concatenate(over_slabs(in_slab, len(strength)))
    return Sites(found[:, :3].copy(), found[:, 3:6].copy(), found[:, 6].copy())


@kernel
def _differentiate(
    grey: np.ndarray,
    gain: np.ndarray,
    ridge: bool,
    start: int,
    stop: int,
    strength: np.ndarray,
    direction: np.ndarray,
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
                if ridge:
                    size, nz, ny, nx = main_axis(
                        -side * (zz[i - 1] + zz[i + 1]) - middle * zz[i],
                        -side * (yy[i - 1] + yy[i + 1]) - middle * yy[i],
                        two * v[i] - v[i - 1] - v[i + 1],
                        -side * (zy[i - 1] + zy[i + 1]) - middle * zy[i],
                        half * (z[i - 1] - z[i + 1]),
                        half * (y[i - 1] - y[i + 1]),
                    )
                else:
                    nz = side * (z[i - 1] + z[i + 1]) + middle * z[i]
                    ny = side * (y[i - 1] + y[i + 1]) + middle * y[i]
                    nx = half * (v[i + 1] - v[i - 1])
                    size = np.sqrt(nz * nz + ny * ny + nx * nx) + 1e-20
                    nz, ny, nx = nz / size, ny / size, nx / size
                strength[k, j, i] = max(size, 0) * gain[k, j, i]
                direction[k, j, i, 0], direction[k, j, i, 1], direction[k, j, i, 2] = nz, ny, nx


@kernel
def main_axis(
    zz: float, yy: float, xx: float, zy: float, zx: float, yx: float
) -> tuple[float, float, float, float]:
    """The greatest eigenvalue of a symmetric matrix, and its unit eigenvector."""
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
    return mean + root, z / length, y / length, x / length


@kernel
def _find_peaks(
    strength: np.ndarray, direction: np.ndarray, floor: float, start: int, stop: int, out: np.ndarray
) -> int:
    """Fill rows of `out` with position, normal and strength; return how many."""
    count = 0
    for k in range(start, stop):
        for j in range(1, strength.shape[1] - 1):
            for i in range(1, strength.shape[2] - 1):
                here = strength[k, j, i]
                if here <= floor:
                    continue
                nz, ny, nx = direction[k, j, i, 0], direction[k, j, i, 1], direction[k, j, i, 2]
                ahead = interpolate(strength, k + nz, j + ny, i + nx)
                behind = interpolate(strength, k - nz, j - ny, i - nx)
                if max(ahead, behind) < here:
                    top = 0.5 * (ahead - behind) / (2 * here - ahead - behind)
                    row = out[count]
                    row[0], row[1], row[2] = k + top * nz, j + top * ny, i + top * nx
                    row[3], row[4], row[5] = nz, ny, nx
                    row[6] = here + 0.25 * top * (ahead - behind)
                    count += 1
    return count


@kernel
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
