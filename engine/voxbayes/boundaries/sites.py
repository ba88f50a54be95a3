"""Sites: patches of possible surface, each about a lattice cell wide."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class Sites:
    """Float32 arrays with one row for each site.

    Attributes:
        position: Where the surface would pass, in cells, shape (n, 3).
        normal: Its unit normal along the array axes, shape (n, 3). A step's points to the
            bright side.
        strength: The filter's response in units of the local noise.
    """

    position: np.ndarray
    normal: np.ndarray
    strength: np.ndarray

    def __len__(self) -> int:
        return len(self.strength)

    def __getitem__(self, rows: np.ndarray) -> "Sites":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Sites(*(getattr(self, f.name).take(rows, axis=0) for f in fields(self)))

    def __add__(self, other: "Sites") -> "Sites":
        names = (f.name for f in fields(self))
        return Sites(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    def cells(self, shape: tuple[int, ...]) -> np.ndarray:
        """The flat index of the cell that each site lies in."""
        return np.ravel_multi_index(tuple(np.rint(self.position).astype(int).T), shape, "clip")
