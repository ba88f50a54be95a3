"""Images of known tubes and Gaussians on oblique grids."""

import numpy as np
from scipy import ndimage, spatial
from scipy.spatial.transform import Rotation

from voxbayes.volume import Grid, Volume

TURN = Rotation.from_euler("xyz", (25, -40, 65), degrees=True).as_matrix()


def oblique_grid(shape=(40, 56, 64), spacing=(0.8, 0.55, 0.5)):
    """A grid whose middle is the world's point (30, -20, 100)."""
    direction = TURN[:, : len(shape)]
    middle = direction @ ((np.array(shape) - 1) / 2 * spacing)
    return Grid(shape, spacing, np.array([30, -20, 100]) - middle, direction, oriented=True)


def place(grid, *offsets):
    """World points at millimetre offsets, along the array axes, from the grid's middle."""
    return grid.to_world((np.array(grid.shape) - 1) / 2 + np.array(offsets) / grid.spacing)


def world(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def segment(grid, start, end):
    return np.linspace(*place(grid, start, end), 400)


def circle(grid, radius):
    turn = np.linspace(0, 2 * np.pi, 600)[:, None]
    first, second = np.array([[0.6, 0.8, 0], [0, 0, 1]] if grid.ndim == 3 else np.eye(2))
    return place(grid, *(radius * (np.cos(turn) * first + np.sin(turn) * second)))


def lumen(grid, *tubes):
    """The share of each voxel that is in a tube, given as (points on the axis, radius)."""
    points, inside = world(grid), np.zeros(grid.shape)
    for axis, radius in tubes:
        away = spatial.KDTree(axis).query(points, distance_upper_bound=radius + 2)[0]
        inside = np.maximum(inside, np.clip((radius - away) / grid.spacing.min() + 0.5, 0, 1))
    return inside


def scan(grid, signal, noise=0.03, seed=0):
    """Blur, a background of a quarter of the signal, and noise."""
    values = ndimage.gaussian_filter(signal, 0.5) + 0.25
    return Volume(400 * (values + np.random.default_rng(seed).normal(0, noise, grid.shape)), grid)


def tubes_scan(grid, *tubes, **options):
    return scan(grid, lumen(grid, *tubes), **options)


def fork(grid):
    """The tubes of a Y, whose fork is at the offsets (0.3, -0.7, 0.4)."""
    middle = (0.3, -0.7, 0.4)
    ends = (((-3, -2, -13), 1.5), ((5, 8, 11), 1.1), ((-2, -11, 11), 0.7))
    return [(segment(grid, middle, end), radius) for end, radius in ends]


def distances(points, axis):
    dense = np.linspace(axis[:-1], axis[1:], 5).reshape(-1, 3)
    return spatial.KDTree(dense).query(points)[0]
