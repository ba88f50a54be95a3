"""Small speckled scenes with exact surfaces, and ways of storing them again."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from voxbayes import Volume

TURN = Rotation.from_euler("zyx", [25, -40, 15], degrees=True).as_matrix()


def index_from(shape, centre):
    return np.moveaxis(np.indices(shape, dtype=np.float32), 0, -1) - np.float32(centre)


def b_mode(amplitude, seed=0, psf=1.1):
    """Log-compressed, fully developed speckle over a map of echo amplitudes."""
    rng = np.random.default_rng(seed)
    scatter = rng.standard_normal((2, *amplitude.shape), np.float32) * amplitude
    echo = np.hypot(*(ndimage.gaussian_filter(part, psf, mode="wrap") for part in scatter))
    echo *= np.sqrt(np.prod(np.broadcast_to(2 * np.sqrt(np.pi) * psf, amplitude.ndim)) / 2)
    return np.clip(140 + 4 * 20 * np.log10(echo + 1e-6), 1, 255).astype(np.uint8)


def ball(shape=(56, 60, 64), centre=(26, 31, 34), radius=16, decibels=-12, wall=0.0, seed=0):
    """The image, and each voxel's offset from the centre. `wall` is a specular amplitude."""
    offset = index_from(shape, centre)
    distance = np.linalg.norm(offset, axis=-1) - radius
    amplitude = np.where(distance < 0, 10 ** (decibels / 20), 1) + wall * np.exp(-(distance**2))
    return b_mode(amplitude, seed), offset


def surface(result, least=0.5):
    """World points and normals of the voxels at or above a probability."""
    sure = result.site_mean >= least
    index = np.column_stack(np.unravel_index(result.sites[sure], result.grid.shape))
    points = result.grid.to_world(index) + result.site_offset[sure, None] * result.site_normal[sure]
    return points, result.site_normal[sure]


def degrees_between(a, b):
    cosine = np.sum(a * b, axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(np.minimum(np.abs(cosine), 1)))


def covered(points, by, within):
    """The share of `points` that have one of `by` nearby."""
    return np.mean(KDTree(by).query(points)[0] <= within)


def stored_on(volume, shape, spacing, direction):
    """The same anatomy on another grid about the same centre, zero where there is none."""
    grid = replace(volume.grid, shape=shape, spacing=spacing, direction=direction)
    centre = volume.grid.to_world((np.array(volume.shape) - 1) / 2)
    shift = centre - grid.to_world((np.array(shape) - 1) / 2)
    grid = replace(grid, origin=grid.origin + shift)
    index = np.moveaxis(volume.grid.to_index(grid.to_world(index_from(shape, 0))), -1, 0)
    voxels = ndimage.map_coordinates(volume.voxels, index, np.float32, 1, "grid-constant")
    return Volume(voxels, grid)
