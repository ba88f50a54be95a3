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
    other = np.arange(padded.size, dtype=np.int32)[:, None] - np.array(padded.strides, np.int32)
    found = components(np.arange(padded.size + 1) * mask.ndim, other.ravel(), padded.ravel())
    root, size = found.reshape(2, *padded.shape)[(slice(None), *[slice(1, None)] * mask.ndim)]
    return root * mask, size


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
