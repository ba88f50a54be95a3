"""The vessel graph while it is being worked on: every branch's points in one table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from voxbayes.kernels import kernel

POINT = slice(0, 3)
LOG_RADIUS = 3
LOG_CONTRAST = 4  # of the lumen before blurring
BACKGROUND = 5
SHAPE = slice(LOG_RADIUS, BACKGROUND + 1)
SCORE = 6  # how far the beads here stood out from the background's own ridges
FIT = 7  # the share of the image's local variance that the tube explains
GAIN = 8  # the log likelihood of the tube over that of a flat background
PRESENCE = 9  # the contrast that the row's own voxels ask for, as a share of the tube's
HEIGHT = 10  # the contrast on the axis after blurring
COLUMNS = 11


@dataclass(frozen=True, eq=False)
class Network:
    """Branches as runs of rows.

    Attributes:
        table: One row for each point; the columns are named above.
        starts: Branch `b` has the rows `starts[b]:starts[b + 1]`, two at least.
        ends: The nodes at each branch's first and last row (branches, 2), numbered without gaps.
    """

    table: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_links(cls, table: np.ndarray, links: np.ndarray, vertices: np.ndarray) -> "Network":
        """Chain `links` (pairs of rows) into branches; rows with equal `vertices` are one place."""
        corners = vertices[links].ravel()
        by_vertex = np.argsort(corners, kind="stable")
        degrees = np.bincount(corners)
        passing = by_vertex[degrees[corners[by_vertex]] == 2].reshape(-1, 2)
        partners = np.full(len(corners), -1)
        partners[passing] = passing[:, ::-1]
        path, starts = np.empty(len(corners), np.int64), np.zeros(len(links) + 1, np.int64)
        starts = starts[: _walk(partners, np.zeros(len(links), bool), path, starts) + 1]
        rows = links.ravel()[path[: starts[-1]]]
        nodes = vertices[rows[np.column_stack([starts[:-1], starts[1:] - 1])]]
        return cls(table[rows], starts, np.unique(nodes, return_inverse=True)[1].reshape(-1, 2))

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def points(self) -> np.ndarray:
        return self.table[:, POINT]

    @cached_property
    def radii(self) -> np.ndarray:
        return np.exp(self.table[:, LOG_RADIUS])

    @cached_property
    def branch(self) -> np.ndarray:
        """The branch of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def end_rows(self) -> np.ndarray:
        return np.column_stack([self.starts[:-1], self.starts[1:] - 1])

    @property
    def middle_rows(self) -> np.ndarray:
        return (self.starts[:-1] + self.starts[1:]) // 2

    @property
    def inner_rows(self) -> np.ndarray:
        """The neighbour of each end row."""
        return self.end_rows + np.array([1, -1])

    @cached_property
    def pace(self) -> np.ndarray:
        """How far apart rows should be: about a voxel, or half a radius in wide vessels."""
        return np.maximum(1.25, self.radii / 2)

    @cached_property
    def continues(self) -> np.ndarray:
        """Whether the next row is on the same branch."""
        return np.diff(self.branch, append=-1) == 0

    @cached_property
    def strides(self) -> np.ndarray:
        """The vector from each row to the next on its branch."""
        return np.diff(self.points, axis=0, append=self.points[-1:]) * self.continues[:, None]

    @cached_property
    def steps(self) -> np.ndarray:
        return norms(self.strides)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.total(self.steps)

    @cached_property
    def from_ends(self) -> np.ndarray:
        """The distance of each row along its branch from the first and the last row (rows, 2)."""
        along = np.cumsum(self.steps) - self.steps
        return np.abs(along[:, None] - along[self.end_rows][self.branch])

    @cached_property
    def tangents(self) -> np.ndarray:
        chords = self.strides + np.roll(self.strides, 1, axis=0)
        return chords / (norms(chords)[:, None] + 1e-12)

    @cached_property
    def degrees(self) -> np.ndarray:
        """How many branch ends meet at each end of each branch (branches, 2)."""
        return np.bincount(self.ends.ravel())[self.ends]

    @cached_property
    def fork_reach(self) -> np.ndarray:
        """How far from each end the vessels that meet there overlap (branches, 2)."""
        return np.where(self.degrees > 2, self.greatest_at_nodes(self.radii[self.end_rows]) + 1, 0)

    @cached_property
    def in_fork(self) -> np.ndarray:
        return self._within(self.fork_reach)

    @cached_property
    def in_cap(self) -> np.ndarray:
        """Which rows shape the round end of a vessel."""
        return self._within(np.where(self.degrees == 1, self.radii[self.end_rows] + 1, 0))

    def _within(self, reach: np.ndarray) -> np.ndarray:
        near = self.from_ends < reach[self.branch]
        return near[:, 0] | near[:, 1]

    @cached_property
    def piece(self) -> np.ndarray:
        """The connected part that each branch belongs to."""
        return pieces_of(self.ends, self.ends.max(initial=-1) + 1)[self.ends[:, 0]]

    @cached_property
    def vertices(self) -> np.ndarray:
        """A number for each row, shared only by the rows that meet at a node."""
        vertices = np.arange(len(self.table)) + self.ends.size
        vertices[self.end_rows] = self.ends
        return vertices

    @property
    def links(self) -> np.ndarray:
        return np.flatnonzero(self.continues)[:, None] + np.arange(2)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each row over each branch."""
        return np.bincount(self.branch, values, len(self))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / np.diff(self.starts)

    def greatest_at_nodes(self, values: np.ndarray) -> np.ndarray:
        """For values at the branches' ends (branches, 2), the greatest that meets each end."""
        greatest = np.full(self.ends.size, -np.inf)
        np.maximum.at(greatest, self.ends, values)
        return greatest[self.ends]

    def with_table(self, table: np.ndarray) -> "Network":
        return replace(self, table=table)

    def keeping(self, rows: np.ndarray) -> "Network":
        """Only the rows that are true, with branches joined where their fork has gone."""
        if rows.all():
            return self
        return Network.from_links(
            self.table, self.links[rows[self.links].all(axis=1)], self.vertices
        )

    def with_own_ends(self) -> "Network":
        """A side branch starts at a row of the wider vessel, and must not inherit its width."""
        table, rows, inner = self.table.copy(), self.end_rows, self.inner_rows
        wider = (self.degrees > 2) & (self.radii[rows] > self.radii[inner])
        table[rows[wider], LOG_RADIUS:] = self.table[inner[wider], LOG_RADIUS:]
        return self.with_table(table)

    def resampled(self) -> "Network":
        """The same branches, with their rows evenly at `pace`."""
        pace = self.steps / self.pace + 1e-9
        along = np.cumsum(pace) - pace
        first, last = along[self.end_rows].T
        counts = np.maximum(np.rint(last - first), 1).astype(int) + 1
        starts = np.r_[0, np.cumsum(counts)]
        branch = np.repeat(np.arange(len(self)), counts)
        share = (np.arange(starts[-1]) - starts[branch]) / (counts[branch] - 1)
        wanted = first[branch] + share * (last - first)[branch]
        below = np.searchsorted(along, wanted, "right") - 1
        below = np.clip(below, self.starts[branch], self.starts[branch + 1] - 2)
        rest = np.clip((wanted - along[below]) / pace[below], 0, 1)[:, None]
        table = self.table.take(below, axis=0)
        table += rest * (self.table.take(below + 1, axis=0) - table)
        return Network(table, starts, self.ends)


def norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dots(vectors, vectors))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", first, second)


def as_graph(pairs: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((weights, tuple(pairs.T)), shape=(count, count))


def pieces_of(pairs: np.ndarray, count: int) -> np.ndarray:
    """The connected part of each of `count` vertices."""
    return csgraph.connected_components(as_graph(pairs, np.ones(len(pairs)), count), False)[1]


@kernel
def _walk(partners: np.ndarray, seen: np.ndarray, path: np.ndarray, starts: np.ndarray) -> int:
    """List the corners along each chain. Link k has corners 2k and 2k + 1; rings come last."""
    chains = length = 0
    for rings in range(2):
        for first in range(len(partners)):
            if seen[first // 2] or (partners[first] >= 0 and not rings):
                continue
            path[length] = corner = first
            length += 1
            while corner >= 0 and not seen[corner // 2]:
                seen[corner // 2] = True
                path[length] = corner ^ 1
                length += 1
                corner = partners[corner ^ 1]
            chains += 1
            starts[chains] = length
    return chains


def first_joins(pairs: np.ndarray) -> np.ndarray:
    """Which pairs, taken in order, join two parts that the earlier ones left apart."""
    leader: dict[int, int] = {}
    joins = np.zeros(len(pairs), bool)
    for number, (first, second) in enumerate(pairs.tolist()):
        while first in leader:
            first = leader[first]
        while second in leader:
            second = leader[second]
        if first != second:
            leader[max(first, second)], joins[number] = min(first, second), True
    return joins
