"""Small scans with known answers."""

import numpy as np

from voxbayes import Volume
from voxbayes.samples.clay import rotation

SHAPE, SPACING = (36, 44, 48), (1.2, 1.0, 0.9)
CENTRE = (17, 23, 22)
BALL_RADIUS, TUBE_RADIUS = 12.0, 2.5


def _offsets():
    return (np.moveaxis(np.indices(SHAPE), 0, -1) - CENTRE) * SPACING


def ball(seed=0):
    inside = np.linalg.norm(_offsets(), axis=-1) < BALL_RADIUS
    return (60 + 110 * inside + np.random.default_rng(seed).normal(0, 10, SHAPE)).astype(np.uint8)


def tube():
    """Along x, through the whole scan."""
    lumen = np.clip(TUBE_RADIUS + 0.5 - np.linalg.norm(_offsets()[..., :2], axis=-1), 0, 1)
    return (40 + 150 * lumen + np.random.default_rng(0).normal(0, 4, SHAPE)).astype(np.uint8)


def oblique(voxels):
    return Volume(voxels, spacing=SPACING, origin=(5, -20, 31), direction=rotation((20, -35, 10)))
