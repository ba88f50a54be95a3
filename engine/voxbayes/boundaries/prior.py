"""Which sites are neighbours on one smooth surface: the cliques of Eq. 5."""

from typing import NamedTuple

import numpy as np

from voxbayes.boundaries.parameters import T
from voxbayes.boundaries.pooling import OUTSIDE, cell_at
from voxbayes.boundaries.sites import Sites
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs


class Pairs(NamedTuple):
    """Site `i`'s neighbours are `other[starts[i]:starts[i + 1]]`; every pair is listed twice.

    Attributes:
        fit: From 0 to 1, how well the two patches continue each other.
        cosine: Between their measured normals. Its sign says whether one must be flipped.
    """

    starts: np.ndarray
    other: np.ndarray
    fit: np.ndarray
    cosine: np.ndarray

    @property
    def site(self) -> np.ndarray:
        """The first site of each pair."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def one_to_a_cell(sites: Sites, shape: tuple[int, ...]) -> np.ndarray:
    """The rows of the strongest site in each cell, in the order of the cells."""
    cells = sites.cells(shape)
    order = np.lexsort((-sites.strength, cells))
    return order[np.diff(cells[order], prepend=-1) > 0]


def find_pairs(sites: Sites, blank: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """Pair sites in touching cells. Also returns the share of those cells that was scanned."""
    owner = blank.copy()
    owner.ravel()[sites.cells(blank.shape)] = np.arange(len(sites))
    counts, seen = np.zeros(len(sites) + 1, np.int64), np.empty(len(sites), np.float32)
    tuning = np.array([T.get("pslack", 1.0), T.get("pbend", 0.6)])

    def in_slab(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        other, terms = np.empty(26 * (stop - start), np.int32), np.empty((26 * (stop - start), 2), np.float32)
        used = _pair_up(sites.position, sites.normal, owner, tuning, start, stop, counts, seen, other, terms)
        return other[:used].copy(), terms[:used].copy()

    parts = over_slabs(in_slab, len(sites)) or [in_slab(0, 0)]
    other, terms = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Pairs(np.cumsum(counts), other, terms[:, 0].copy(), terms[:, 1].copy()), seen


@kernel
def _pair_up(
    position: np.ndarray,
    normal: np.ndarray,
    owner: np.ndarray,
    tuning: np.ndarray,
    start: int,
    stop: int,
    counts: np.ndarray,
    seen: np.ndarray,
    other: np.ndarray,
    terms: np.ndarray,
) -> int:
    slack, bend = tuning
    used = 0
    for s in range(start, stop):
        pz, py, px = position[s]
        nz, ny, nx = normal[s]
        k0, j0, i0 = cell_at(owner.shape, pz, py, px)
        cells = scanned = 0
        for k in range(max(k0 - 1, 0), min(k0 + 2, owner.shape[0])):
            for j in range(max(j0 - 1, 0), min(j0 + 2, owner.shape[1])):
                for i in range(max(i0 - 1, 0), min(i0 + 2, owner.shape[2])):
                    o = owner[k, j, i]
                    cells += 1
                    scanned += o != OUTSIDE
                    if o < 0 or o == s:
                        continue
                    cosine = nz * normal[o, 0] + ny * normal[o, 1] + nx * normal[o, 2]
                    sign = 1.0 if cosine >= 0 else -1.0
                    gap = 0.5 * (
                        (position[o, 0] - pz) * (nz + sign * normal[o, 0])
                        + (position[o, 1] - py) * (ny + sign * normal[o, 1])
                        + (position[o, 2] - px) * (nx + sign * normal[o, 2])
                    )
                    fit = max(1 - (gap / slack) ** 2, 0) * max(1 - ((1 - abs(cosine)) / bend) ** 2, 0)
                    if fit > 0.3:
                        other[used], terms[used, 0], terms[used, 1] = o, fit, cosine
                        used += 1
                        counts[s + 1] += 1
        seen[s] = scanned / cells
    return used
