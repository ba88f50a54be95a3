"""Sites: patches of possible surface, each about a lattice cell wide."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.kernels import inlined, kernel

NOBODY, OUTSIDE = -1, -2
"""What a map of owners holds for a cell with no site, inside and outside the scanned region."""


@dataclass(frozen=True, eq=False)
class Sites:
    """One float32 row for each site; the properties are views of its columns."""

    rows: np.ndarray

    @property
    def position(self) -> np.ndarray:
        """Where the surface would pass, in cells."""
        return self.rows[:, :3]

    @property
    def normal(self) -> np.ndarray:
        """Unit vectors along the array axes. A step's points to its bright side."""
        return self.rows[:, 3:6]

    @property
    def strength(self) -> np.ndarray:
        """The filter's response, in `unit`s."""
        return self.rows[:, 6]

    @property
    def unit(self) -> np.ndarray:
        """In grey levels."""
        return self.rows[:, 7]

    @property
    def contrast(self) -> np.ndarray:
        return self.strength * self.unit

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Sites":
        """A copy of the rows that a mask or a list of indices picks."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Sites(self.rows.take(indices, axis=0))

    def __add__(self, other: "Sites") -> "Sites":
        return Sites(np.concatenate([self.rows, other.rows]))

    def moved(self, distance: ArrayLike) -> "Sites":
        """A copy, shifted along the normals."""
        moved = Sites(self.rows.copy())
        moved.position[:] += np.reshape(distance, (-1, 1)) * self.normal
        return moved

    def cells(self, shape: tuple[int, ...]) -> np.ndarray:
        """The flat index of the cell that each site lies in."""
        nearest = (self.position.T + np.float32(0.5)).astype(np.intp)
        return np.ravel_multi_index(tuple(nearest), shape, "clip")

    def strongest_in_each_cell(self, shape: tuple[int, ...]) -> np.ndarray:
        """Their rows, in the order of the cells."""
        cells = self.cells(shape)
        # One key sorts by cell, then by falling strength: positive floats order as their bits do.
        bits = np.maximum(self.strength, 0).view(np.int32)
        order = np.argsort((cells << 32) - bits, kind="stable")
        return order[np.diff(cells[order], prepend=-1) > 0]

    def owners(self, blank: np.ndarray) -> np.ndarray:
        """For each cell, the site in it or a cell across from it; else its value in `blank`."""
        owner = blank.copy()
        _claim_cells(self.rows, owner)
        return owner


@inlined
def cell_at(shape: tuple[int, ...], z: float, y: float, x: float) -> tuple[int, int, int]:
    """The nearest cell of the lattice."""
    k = min(max(int(z + 0.5), 0), shape[0] - 1)
    return k, min(max(int(y + 0.5), 0), shape[1] - 1), min(max(int(x + 0.5), 0), shape[2] - 1)


@inlined
def misfit(rows: np.ndarray, a: int, b: int | np.uint32) -> tuple[float, float]:
    """How far patch `b` is off the sphere through patch `a`, and the cosine of their normals.

    The chord between two patches of one sphere is at right angles to their mean normal.
    """
    cosine = rows[a, 3] * rows[b, 3] + rows[a, 4] * rows[b, 4] + rows[a, 5] * rows[b, 5]
    sign = np.copysign(np.float32(1), cosine)
    gap = (
        (rows[b, 0] - rows[a, 0]) * (rows[a, 3] + sign * rows[b, 3])
        + (rows[b, 1] - rows[a, 1]) * (rows[a, 4] + sign * rows[b, 4])
        + (rows[b, 2] - rows[a, 2]) * (rows[a, 5] + sign * rows[b, 5])
    )
    return np.float32(0.5) * gap, cosine


@inlined
def agreement(gap: float, bend: float) -> np.float32:
    """1 for patches that continue each other, 0 once either misfit reaches 1."""
    one, zero = np.float32(1), np.float32(0)
    return max(one - gap * gap, zero) * max(one - bend * bend, zero)


@kernel
def _claim_cells(rows: np.ndarray, owner: np.ndarray) -> None:
    for s in range(len(rows)):
        stride = 1 / max(abs(rows[s, 3]), abs(rows[s, 4]), abs(rows[s, 5]), 0.5)
        for t in (-stride, stride):
            z, y = rows[s, 0] + t * rows[s, 3], rows[s, 1] + t * rows[s, 4]
            cell = cell_at(owner.shape, z, y, rows[s, 2] + t * rows[s, 5])
            if owner[cell] < 0 or rows[owner[cell], 6] < rows[s, 6]:
                owner[cell] = s
    # A site's own cell is claimed last, so that no neighbour's flank can take it.
    for s in range(len(rows)):
        owner[cell_at(owner.shape, rows[s, 0], rows[s, 1], rows[s, 2])] = s
