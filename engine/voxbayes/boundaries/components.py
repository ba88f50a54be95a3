"""Connected pieces of a graph, by union-find."""

import numpy as np

from voxbayes.kernels import kernel


def components(starts: np.ndarray, other: np.ndarray, on: np.ndarray) -> np.ndarray:
    """Each node's root, which is its piece's first node, then the piece's size: shape (2, n).

    Node i is joined to those of `other[starts[i]:starts[i + 1]]` that come before it, where
    both are `on`. A node that is off is its own root, of size 0.
    """
    found = np.zeros((2, len(on)), np.int32)
    _join(starts, other, on, found[0], found[1])
    return found


def label(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`components` for an image whose neighbours share a face, each in the image's shape."""
    padded = np.pad(mask, [(1, 0)] * mask.ndim)
    nodes = np.flatnonzero(padded)
    # Node 0 is off, and stands for every voxel outside the mask.
    number = np.zeros(padded.size, np.int32)
    number[nodes] = np.arange(1, len(nodes) + 1)
    other = number[nodes[:, None] - np.array(padded.strides)].ravel()
    starts = np.r_[0, np.arange(len(nodes) + 1) * mask.ndim]
    found = np.zeros((2, *mask.shape), np.int32)
    pieces = components(starts, other, np.arange(len(nodes) + 1) > 0)[:, 1:]
    found.reshape(2, -1)[:, np.flatnonzero(mask)] = pieces
    return found[0], found[1]


@kernel
def _join(
    starts: np.ndarray, other: np.ndarray, on: np.ndarray, root: np.ndarray, size: np.ndarray
) -> None:
    for node in range(len(on)):
        root[node] = mine = node
        if not on[node]:
            continue
        for pair in range(starts[node], starts[node + 1]):
            theirs = other[pair]
            if theirs < node and on[theirs]:
                while root[theirs] != theirs:
                    root[theirs] = root[root[theirs]]
                    theirs = root[theirs]
                later, mine = max(mine, theirs), min(mine, theirs)
                root[later] = mine
    for node in range(len(on)):
        root[node] = root[root[node]]
        size[root[node]] += on[node]
    for node in range(len(on)):
        size[node] = size[root[node]]
