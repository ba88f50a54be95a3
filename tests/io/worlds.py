"""One asymmetric, anisotropic, oblique scan, and ways to compare what a reader makes of it."""

import numpy as np
from scipy.spatial.transform import Rotation

from voxbayes import Grid, Volume

SHAPE = (5, 7, 9)
SPACING = np.array([2.5, 0.75, 0.5])
ORIGIN = np.array([-12.5, 31.0, 7.25])
OBLIQUE = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()[:, ::-1]
UPRIGHT = np.eye(3)[:, ::-1]


def voxels(dtype="int16", shape=SHAPE, seed=0):
    low = -100 if np.dtype(dtype).kind in "if" else 0
    return np.random.default_rng(seed).integers(low, 120, shape).astype(dtype)


def scan(dtype="int16", direction=OBLIQUE, origin=ORIGIN):
    return Volume(voxels(dtype), Grid(SHAPE, SPACING, origin, direction, oriented=True))


def points(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def ramp(places):
    """A linear field, which right interpolation gives back exactly."""
    return 3000 + places @ np.array([7.0, -11.0, 17.0])


def assert_same_scan(found, expected):
    np.testing.assert_array_equal(found.voxels, expected.voxels)
    np.testing.assert_allclose(points(found.grid), points(expected.grid), atol=1e-3)


def ras_affine(grid):
    affine = np.eye(4)
    affine[:3] = np.column_stack([(grid.direction * grid.spacing)[:, ::-1], grid.origin])
    return np.diag([-1, -1, 1, 1]) @ affine
