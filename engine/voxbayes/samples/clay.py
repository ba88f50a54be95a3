"""Sculpting with signed distances: rounded shapes that melt into one another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.threads import over_slabs
from voxbayes.volume import Grid

Point = Sequence[float]
Coordinates = Sequence[np.ndarray]
"""x, y and z, as arrays that broadcast against one another."""

FAR_MM = 12.0
_SLAB = 16


def rotation(degrees: Point) -> np.ndarray:
    """Turn about x, then y, then z."""
    matrix = np.eye(3)
    for axis, angle in enumerate(np.radians(degrees)):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        turn = np.eye(3)
        turn[first, first] = turn[second, second] = np.cos(angle)
        turn[second, first], turn[first, second] = np.sin(angle), -np.sin(angle)
        matrix = turn @ matrix
    return matrix


@dataclass(frozen=True)
class _Stroke:
    low: np.ndarray
    high: np.ndarray
    distance: Callable[[Coordinates], np.ndarray]
    blend: float
    carve: bool


@dataclass(frozen=True)
class Clay:
    """A list of shapes to add or carve, given in a frame of their own.

    `blend` is the width of the fillet that joins a shape to what is already there.
    """

    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    strokes: list[_Stroke] = field(default_factory=list)

    def at(self, origin: Point, turn: Point = (0, 0, 0), scale: float = 1.0) -> "Clay":
        """The same clay, seen from a frame that is placed within this one."""
        axes = self.axes @ rotation(turn)
        return Clay(self._place(origin), axes, self.scale * scale, self.strokes)

    def mirrored(self) -> "Clay":
        """The same clay, with left and right swapped."""
        return Clay(self.origin, self.axes * (-1, 1, 1), self.scale, self.strokes)

    def egg(
        self,
        centre: Point,
        radii: ArrayLike,
        blend: float = 0.0,
        turn: Point = (0, 0, 0),
        carve: bool = False,
    ) -> None:
        """An ellipsoid."""
        middle, axes = self._place(centre), self.axes @ rotation(turn)
        semi = np.broadcast_to(radii, 3) * self.scale

        def distance(points: Coordinates) -> np.ndarray:
            # The implicit function over its gradient's length is exact at the surface.
            squares = [_along(points, middle, axis) ** 2 for axis in (axes / semi).T]
            level = np.sqrt(sum(squares))
            slope = np.sqrt(sum(s / r**2 for s, r in zip(squares, semi.tolist(), strict=True)))
            return (level + 1e-6) * (level - 1) / (slope + 1e-6 / float(semi.min()))

        reach = np.linalg.norm(axes * semi, axis=1)
        self._add(middle - reach, middle + reach, distance, blend, carve)

    def rope(
        self, path: Sequence[Point], radii: ArrayLike, blend: float = 0.0, carve: bool = False
    ) -> None:
        """Tapered, round-ended rods from point to point, with one radius for each point."""
        joints = np.array([self._place(point) for point in path])
        widths = np.broadcast_to(radii, len(path)) * self.scale
        rods = list(pairwise(zip(joints, widths.tolist(), strict=True)))

        def distance(points: Coordinates) -> np.ndarray:
            return np.minimum.reduce([_rod(points, *start, *end) for start, end in rods])

        reach = widths[:, None]
        self._add((joints - reach).min(0), (joints + reach).max(0), distance, blend, carve)

    def distance(self, grid: Grid) -> np.ndarray:
        """Signed millimetres to the surface, negative inside, on a grid with plain axes.

        The values are distances only within a few voxels of the surface.
        """
        result = np.full(grid.shape, FAR_MM, np.float32)
        coordinates = grid_coordinates(grid)
        boxes = []
        for number, stroke in enumerate(self.strokes):
            # A later fillet reads this shape's distance as far out as the fillet is wide.
            margin = max(later.blend for later in self.strokes[number:]) + 3 * grid.spacing.max()
            corners = grid.to_index([stroke.low - margin, stroke.high + margin])
            boxes.append(np.clip(np.ceil(corners), 0, grid.shape).astype(int))

        def sculpt(start: int, stop: int) -> None:
            for stroke, (low, high) in zip(self.strokes, boxes, strict=True):
                z = slice(max(low[0], start), min(high[0], stop))
                y, x = slice(low[1], high[1]), slice(low[2], high[2])
                if (old := result[z, y, x]).size:
                    points = coordinates[0][:, :, x], coordinates[1][:, y], coordinates[2][z]
                    new = stroke.distance(points)
                    old[:] = (
                        -_melt(-old, new, stroke.blend)
                        if stroke.carve
                        else _melt(old, new, stroke.blend)
                    )

        over_slabs(sculpt, grid.shape[0], _SLAB)
        return result

    def _place(self, point: Point) -> np.ndarray:
        return self.origin + self.scale * self.axes @ np.asarray(point, float)

    def _add(
        self,
        low: np.ndarray,
        high: np.ndarray,
        distance: Callable[[Coordinates], np.ndarray],
        blend: float,
        carve: bool,
    ) -> None:
        self.strokes.append(_Stroke(low, high, distance, blend * self.scale, carve))


def centred_grid(size: int | Sequence[int], extent_mm: Point) -> Grid:
    """`size` voxels along every axis, or a (z, y, x) shape, over a (z, y, x) field of view."""
    shape = tuple(np.broadcast_to(size, 3).tolist())
    spacing = np.divide(extent_mm, np.maximum(shape, 1))
    origin = ((spacing - extent_mm) / 2)[::-1]
    return Grid(shape, spacing, origin, np.eye(3)[:, ::-1], "simulation", oriented=True)


def grid_coordinates(grid: Grid) -> Coordinates:
    """x, y and z of the voxels of a grid with plain axes."""
    steps = zip(grid.origin[::-1], grid.spacing, np.indices(grid.shape, sparse=True), strict=True)
    return [(first + step * index).astype(np.float32) for first, step, index in steps][::-1]


def _along(points: Coordinates, origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
    terms = zip(points, origin.tolist(), direction.tolist(), strict=True)
    x, y, z = ((values - zero) * weight for values, zero, weight in terms)
    return (z + y) + x


def _rod(
    points: Coordinates, start: np.ndarray, first: float, end: np.ndarray, last: float
) -> np.ndarray:
    length = float(np.linalg.norm(end - start))
    along = _along(points, start, (end - start) / length)
    nearest = np.clip(along, 0, length)
    x, y, z = ((values - zero) ** 2 for values, zero in zip(points, start.tolist(), strict=True))
    squared = (z + y) + x + nearest * (nearest - 2 * along)
    return np.sqrt(np.abs(squared)) - (first + (last - first) / length * nearest)


def _melt(first: np.ndarray, second: np.ndarray, blend: float) -> np.ndarray:
    """A minimum whose crease is rounded off by a parabola."""
    if not blend:
        return np.minimum(first, second)
    overlap = np.maximum(blend - np.abs(first - second), 0)
    return np.minimum(first, second) - overlap * overlap / (4 * blend)
