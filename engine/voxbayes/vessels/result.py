"""What a vessel fit returns: Gaussian features, their reconstruction, and the tree."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from voxbayes.volume import Grid

Polarity = Literal["bright", "dark"]
FEATURE_CLASSES = ("line", "plane", "blob")
LINE, PLANE, BLOB = range(3)


@dataclass(frozen=True, eq=False)
class Features:
    """Gaussians, one row for each block that holds something. Lengths are in the grid's unit.

    The window and the background are taken out of every attribute but `windowed`. Along an axis
    on which a structure outruns its block, the centre and deviation are those of the window.

    Attributes:
        centres: LPS points (n, 3).
        axes: (n, 3, 3). `axes[i, k]` is a unit LPS vector: k = 0 is the longest axis (a line's
            direction) and k = 2 the shortest (a plane's normal; in 2D, the image's).
        sigmas: Standard deviations along `axes` (n, 3), descending; the last is 0 in 2D.
        amplitudes: Peak height above the local background, in the image's units.
        block_sizes: Side of the block's window.
        chi2: Squared residual of the fit as a share of the windowed block's energy, 0 to 1.
        indices: Line, plane and blob index (n, 3), which sum to 1. No 2D feature is a plane.
        selected: Whether scale selection kept the feature.
        windowed: The fit to the windowed block, which reconstructions sum (n, 8): its LPS
            centre, deviations along `axes`, amplitude, and the weight that selection gave it.
    """

    centres: np.ndarray
    axes: np.ndarray
    sigmas: np.ndarray
    amplitudes: np.ndarray
    block_sizes: np.ndarray
    chi2: np.ndarray
    indices: np.ndarray
    selected: np.ndarray
    windowed: np.ndarray

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        """Some of the features, such as `features[features.selected]`."""
        return Features(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def classes(self) -> np.ndarray:
        """`LINE`, `PLANE` or `BLOB` for each feature: its greatest index."""
        return self.indices.argmax(axis=1)

    @property
    def covariances(self) -> np.ndarray:
        """LPS covariance matrices (n, 3, 3)."""
        return np.einsum("nki,nk,nkj->nij", self.axes, self.sigmas**2, self.axes)


@dataclass(frozen=True, eq=False)
class Branch:
    """A vessel from one end or fork to the next. Lengths are in the grid's unit.

    Attributes:
        points: The centreline, LPS (n, 3) with n >= 2, a voxel or half a radius apart.
        radii: The lumen's radius at each point.
        fit: Share of the local image that the vessel model explains at each point, 0 to 1.
        start: Row of `Vessels.nodes` at `points[0]`, the end nearer to the widest vessel.
        end: Row of `Vessels.nodes` at `points[-1]`; the same as `start` for a ring.
    """

    points: np.ndarray
    radii: np.ndarray
    fit: np.ndarray
    start: int
    end: int

    @cached_property
    def steps(self) -> np.ndarray:
        return np.linalg.norm(np.diff(self.points, axis=0), axis=1)

    @cached_property
    def length(self) -> float:
        return float(self.steps.sum())

    @property
    def mean_radius(self) -> float:
        return self._along(self.radii) / self.length

    @property
    def min_radius(self) -> float:
        return float(self.radii.min())

    @property
    def max_radius(self) -> float:
        return float(self.radii.max())

    @property
    def tortuosity(self) -> float:
        """Length over the distance between the ends: 1 if straight, NaN for a ring."""
        chord = float(np.linalg.norm(self.points[-1] - self.points[0]))
        return self.length / chord if chord else float("nan")

    @property
    def volume(self) -> float:
        """Of a tube with circular cross-sections."""
        return self._along(np.pi * self.radii**2)

    @property
    def mean_fit(self) -> float:
        return self._along(self.fit) / self.length

    def _along(self, values: np.ndarray) -> float:
        return float(self.steps @ (values[1:] + values[:-1]) / 2)


@dataclass(frozen=True, eq=False)
class Vessels:
    """The Gaussian model of an angiogram, and the vessel graph that was traced from it.

    Attributes:
        grid: The input's grid.
        polarity: Whether the vessels are brighter or darker than their surroundings.
        reconstruction: Sum of the selected features, float32, shape `grid.shape`. It is the
            contrast against the background, so vessels are positive whatever the polarity.
        mask: True inside a vessel, shape `grid.shape`.
        features: The fitted Gaussians at every block size.
        nodes: LPS points (m, 3) where branches end or meet.
        branches: The graph's edges. Branch numbers in files are positions here, from 1.
        run: Parameters given and fitted, a summary and the timings, as in `run.json`.
    """

    grid: Grid
    polarity: Polarity
    reconstruction: np.ndarray
    mask: np.ndarray
    features: Features
    nodes: np.ndarray
    branches: tuple[Branch, ...]
    run: dict[str, Any] = field(default_factory=dict)

    @property
    def degrees(self) -> np.ndarray:
        """How many branch ends meet at each node."""
        ends = [node for branch in self.branches for node in (branch.start, branch.end)]
        return np.bincount(np.array(ends, int), minlength=len(self.nodes))

    @property
    def forks(self) -> np.ndarray:
        return self.nodes[self.degrees >= 3]

    @cached_property
    def pieces(self) -> int:
        """The number of connected parts."""
        leader = list(range(len(self.nodes)))

        def find(node: int) -> int:
            while leader[node] != node:
                leader[node] = leader[leader[node]]
                node = leader[node]
            return node

        for branch in self.branches:
            leader[find(branch.start)] = find(branch.end)
        return sum(node == first for node, first in enumerate(leader))

    @property
    def loops(self) -> int:
        """The number of independent closed paths."""
        return len(self.branches) - len(self.nodes) + self.pieces

    @property
    def length(self) -> float:
        return sum((branch.length for branch in self.branches), 0.0)

    def summary(self) -> str:
        """One sentence for the user."""
        if not self.branches:
            return "No vessels were found."
        counts = (
            (len(self.branches), "branch", "branches"),
            (len(self.forks), "fork", "forks"),
            (self.loops, "loop", "loops"),
            (self.pieces, "piece", "pieces"),
        )
        parts = ", ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts)
        unit = "mm" if self.grid.unit == "mm" else "voxels"
        return f"{self.length:,.0f} {unit} of {self.polarity} vessels: {parts}."
