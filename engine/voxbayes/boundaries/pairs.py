"""Which sites are neighbours on one smooth surface: the cliques of Eq. 5."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxbayes.boundaries.sites import OUTSIDE, Sites, agreement, cell_at, misfit
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_SITES_PER_TASK = 8192
_MOST_BEND = 0.9
_LEAST_FIT = 0.3


@dataclass(frozen=True, eq=False)
class Pairs:
    """Site i's neighbours are `other[starts[i]:starts[i + 1]]`; every pair is listed twice.

    Attributes:
        fit: For each pair, from 0 to 1, how well the two patches continue each other.
        cosine: Between their measured normals. Its sign says whether one must be flipped.
        seen: For each site, the share of the cells around it that was scanned.
    """

    starts: np.ndarray
    other: np.ndarray
    fit: np.ndarray
    cosine: np.ndarray
    seen: np.ndarray

    @cached_property
    def site(self) -> np.ndarray:
        """The first site of each pair."""
        return np.repeat(np.arange(len(self.seen)), np.diff(self.starts))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each pair over each site's pairs."""
        sums = np.add.reduceat(np.r_[values, 0], self.starts[:-1]) if len(self.seen) else self.seen
        return np.where(np.diff(self.starts) > 0, sums, 0)


def find_pairs(sites: Sites, blank: np.ndarray, slack: float) -> Pairs:
    """Pair the sites, at most one to a cell, whose cells touch and whose patches agree."""
    owner = blank.copy()
    owner.ravel()[sites.cells(blank.shape)] = np.arange(len(sites))
    counts, seen = np.zeros(len(sites) + 1, np.int64), np.empty(len(sites), np.float32)
    limits = np.array([slack, _MOST_BEND], np.float32)

    def in_slab(start: int, stop: int) -> tuple[np.ndarray, ...]:
        other = np.empty(26 * (stop - start), np.int32)
        fit, cosine = np.empty((2, len(other)), np.float32)
        used = _pair_up(sites.rows, owner, limits, counts, seen, other, fit, cosine, start, stop)
        return other[:used].copy(), fit[:used].copy(), cosine[:used].copy()

    parts = over_slabs(in_slab, len(sites), _SITES_PER_TASK) or [in_slab(0, 0)]
    other, fit, cosine = map(np.concatenate, zip(*parts, strict=True))
    return Pairs(np.cumsum(counts), other, fit, cosine, seen)


@kernel
def _pair_up(
    rows: np.ndarray,
    owner: np.ndarray,
    limits: np.ndarray,
    counts: np.ndarray,
    seen: np.ndarray,
    other: np.ndarray,
    fits: np.ndarray,
    cosines: np.ndarray,
    start: int,
    stop: int,
) -> int:
    used = 0
    for s in range(start, stop):
        k0, j0, i0 = cell_at(owner.shape, rows[s, 0], rows[s, 1], rows[s, 2])
        cells = scanned = 0
        for k in range(max(k0 - 1, 0), min(k0 + 2, owner.shape[0])):
            for j in range(max(j0 - 1, 0), min(j0 + 2, owner.shape[1])):
                for i in range(max(i0 - 1, 0), min(i0 + 2, owner.shape[2])):
                    o = owner[k, j, i]
                    cells += 1
                    scanned += o != OUTSIDE
                    if o < 0 or o == s:
                        continue
                    gap, cosine = misfit(rows, s, o)
                    fit = agreement(gap / limits[0], (np.float32(1) - abs(cosine)) / limits[1])
                    if fit > _LEAST_FIT:
                        other[used], fits[used], cosines[used] = o, fit, cosine
                        used += 1
                        counts[s + 1] += 1
        seen[s] = scanned / cells
    return used
