"""A fitted network in the user's terms: a mask on the grid, and branches in the world."""

import numpy as np
from scipy.sparse import csgraph

from voxbayes.vessels.network import BACKGROUND, FIT, Network, as_graph
from voxbayes.vessels.refine import TubeFit
from voxbayes.vessels.result import Branch
from voxbayes.vessels.search import Search
from voxbayes.vessels.tubes import voxels_near

_THINNEST = 0.8  # voxels; the mask of a thinner tube would fall apart


def lumen(network: Network, search: Search, fit: TubeFit) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the voxels in a vessel, and their contrast against its background."""
    if not len(network):
        return np.empty(0, int), np.empty(0)
    image = search.image
    if image.ndim == 2:  # a round vessel's shadow fades out beyond the bar that fits it
        radii = network.radii + 0.4 * fit.blur
    else:  # a curved wall halves a voxel whose centre is a little inside it
        radii = np.sqrt(np.maximum(network.radii**2 - np.mean(image.step**2) / 12, 0))
    tubes = np.column_stack([network.points, np.maximum(radii, _THINNEST), 0 * radii])
    slabs = voxels_near(tubes, network.continues, image.values.shape, image.step)
    voxels, rows, _ = map(np.concatenate, zip(*slabs, strict=True))
    contrast = fit.sign * image.values.take(voxels) - network.table[rows, BACKGROUND]
    allowed = slice(None) if search.allowed is None else search.allowed.take(voxels)
    return voxels[allowed], contrast[allowed]


def in_world(network: Network, search: Search) -> tuple[np.ndarray, tuple[Branch, ...]]:
    """Nodes and branches, the longest piece first, each running away from its widest end."""
    if not len(network):
        return np.empty((0, 3)), ()
    ends, count = network.ends, network.ends.max() + 1
    appeal = (network.mean(network.radii)[:, None] + 0.1 * network.radii[network.end_rows]).ravel()
    appeal += appeal.max() * (network.degrees == 1).ravel()
    ranked = np.argsort(-appeal, kind="stable")
    roots = ends.ravel()[ranked[np.unique(network.piece[ranked // 2], return_index=True)[1]]]
    depth = csgraph.dijkstra(
        as_graph(ends, network.lengths + 1e-9, count), False, roots, min_only=True
    )
    piece_length = np.bincount(network.piece, network.lengths)[network.piece]

    points = search.to_world(network.points)
    nodes = np.empty((count, 3))
    nodes[ends] = points[network.end_rows]
    points[network.end_rows] = nodes[ends]
    columns = (points, network.radii * search.unit, network.table[:, FIT])
    numbers: dict[int, int] = {}
    branches = []
    for branch in np.lexsort([depth[ends].min(axis=1), network.piece, -piece_length]):
        way = 1 if depth[ends[branch, 0]] <= depth[ends[branch, 1]] else -1
        along, radii, fit = (
            c[network.starts[branch] : network.starts[branch + 1]][::way].copy() for c in columns
        )
        start, end = (numbers.setdefault(node, len(numbers)) for node in ends[branch, ::way])
        branches.append(Branch(along, radii, fit, start, end))
    return nodes[list(numbers)], tuple(branches)
