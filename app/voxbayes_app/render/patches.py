"""Which patches of the screen can show anything, and between which depths.

Without a graphics card every pixel that the shader touches costs nearly as much as one that hits
a surface, so the others are found here and never drawn.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from voxbayes.volume import Grid
from voxbayes_app.render.aids import halved
from voxbayes_app.render.camera import Lens

PATCH = 16
"""The side of a patch in pixels. A draw's width and height must be multiples of it."""
_MOST_BLOCKS = 16_000


@dataclass(frozen=True, eq=False)
class Hull:
    """Equal blocks that enclose all that is visible: LPS centres (n, 3), and half edges as rows."""

    centres: np.ndarray
    half_edges: np.ndarray


def hull_of(occupied: np.ndarray, side: int, grid: Grid) -> Hull:
    """`occupied` marks blocks of `side` voxels, counted from the first voxel's centre."""
    while True:
        # A block with all six neighbours is never the first or the last on a ray.
        inner = np.zeros_like(occupied)
        inner[1:-1, 1:-1, 1:-1] = True
        for axis, shift in product(range(3), (-1, 1)):
            inner &= np.roll(occupied, shift, axis)
        outer = occupied & ~inner
        if np.count_nonzero(outer) <= _MOST_BLOCKS:
            break
        occupied, side = halved(occupied), 2 * side
    centres = grid.to_world((np.argwhere(outer) + 0.5) * side - 0.25)  # the outer half voxel too
    return Hull(centres, (grid.direction * grid.spacing).T * (side / 2 + 0.25))


def patches(hull: Hull, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """The covered patches' centres (n, 2) from -1 to 1, and their least and greatest depths."""
    counts = np.array(lens.size) // PATCH
    scale = np.array([lens.pixel * PATCH, lens.pixel * PATCH, 1])[:, None]
    seen = lens.axes / scale @ (hull.centres - lens.corner).T
    reach = np.abs(lens.axes / scale @ hull.half_edges.T).sum(axis=1, keepdims=True)
    low = np.maximum(np.floor(seen[:2] - reach[:2]), 0)
    high = np.minimum(np.floor(seen[:2] + reach[:2]), counts[:, None] - 1)
    shown = (low <= high).all(axis=0)
    low, high, depths = low[:, shown].astype(int), high[:, shown].astype(int), seen[2, shown]

    nearest, furthest = np.full(counts.prod(), np.inf), np.full(counts.prod(), -np.inf)
    columns, rows = (
        [np.minimum(first + shift, last) for shift in range((last - first).max(initial=0) + 1)]
        for first, last in zip(low, high, strict=True)
    )
    for row, column in product(rows, columns):
        cells = row * counts[0] + column
        np.minimum.at(nearest, cells, depths)
        np.maximum.at(furthest, cells, depths)
    covered = np.flatnonzero(np.isfinite(nearest))
    places = (np.column_stack([covered % counts[0], covered // counts[0]]) + 0.5) * 2 / counts - 1
    return places, np.column_stack([nearest[covered] - reach[2], furthest[covered] + reach[2]])
