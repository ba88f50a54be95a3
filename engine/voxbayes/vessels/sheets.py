"""The plane index keeps scalp fat, and other bright sheets, out of the tree."""

import numpy as np
from scipy import spatial

from voxbayes.vessels.blocks import SMALLEST_BLOCK, BlockFits
from voxbayes.vessels.network import dots
from voxbayes.vessels.result import PLANE
from voxbayes.vessels.ridges import Beads

_FLAT, _WELL_FITTED = 0.75, 0.25  # least plane index, greatest χ²
_ROUND = 0.55  # a bead rounder than this is a vessel, even if it runs along a sheet
_FELLOWS = 16  # planes within a block's side of each other; a fork makes about half as many


def in_sheets(beads: Beads, fits: list[BlockFits]) -> np.ndarray:
    """Which beads are only lumps in a sheet.

    A fork is flat too, so the plane must be much larger than the bead, and be one of many.
    """
    inside = np.zeros(len(beads), bool)
    suited = np.maximum(2 * SMALLEST_BLOCK, 2 ** np.ceil(np.log2(4.1 * beads.radii)))
    for fit in fits:
        size = fit.lattice.size
        planes = np.flatnonzero((fit.indices[:, PLANE] > _FLAT) & (fit.chi2 < _WELL_FITTED))
        centres = fit.structure[planes, :3]
        planes = planes[spatial.KDTree(centres).query(centres, [_FELLOWS])[0][:, 0] < size]

        tried = np.flatnonzero((suited == size) & (beads.roundness < _ROUND))
        tree = spatial.KDTree(fit.structure[planes, :3])
        away, nearest = tree.query(beads.points[tried], distance_upper_bound=0.4 * size)
        tried, planes = tried[np.isfinite(away)], planes[nearest[np.isfinite(away)]]
        depth = dots(beads.points[tried] - fit.structure[planes, :3], fit.axes[planes, 2])
        thickness, amplitude = fit.structure[planes, 5:].T
        inside[tried] = (np.abs(depth) < 1.3 * thickness) & (
            np.abs(beads.strengths[tried]) < 0.7 * amplitude
        )
    return inside
