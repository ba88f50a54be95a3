"""Vessel tubes and Gaussian features as coloured triangles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from voxbayes.volume import Grid
from voxbayes_app.render.colours import (
    Colour,
    Legend,
    as_bytes,
    colour_table,
    number,
    ramp_legend,
)
from voxbayes_app.render.cuts import is_kept
from voxbayes_app.scene import Cuts, Look

if TYPE_CHECKING:
    from voxbayes.vessels.result import Branch, Features, Vessels

HIGHLIGHT: Colour = (110, 255, 235)
_SIDES = 12
# The Okabe-Ito colours, which stay apart with every kind of colour vision.
_DISTINCT: tuple[Colour, ...] = (
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (240, 228, 66),
    (0, 114, 178),
    (213, 94, 0),
    (204, 121, 167),
)
_QUICK_TRIANGLES = 40_000
_MOST_FEATURES = 12_000


@dataclass(frozen=True, eq=False)
class Mesh:
    """LPS points (n, 3) with their normals and RGB bytes, and triangles (m, 3) of their rows.

    `sketch` holds far fewer triangles of the same points, for dragging a large mesh.
    """

    points: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    triangles: np.ndarray
    sketch: np.ndarray

    @property
    def draft(self) -> "Mesh":
        return self if len(self.triangles) < _QUICK_TRIANGLES else self._sketched

    @cached_property
    def _sketched(self) -> "Mesh":
        return replace(self, triangles=self.sketch)

    @cached_property
    def corners(self) -> np.ndarray:
        """The corners of the box around the points."""
        if not len(self.points):
            return self.points
        return np.array(list(product(*zip(self.points.min(0), self.points.max(0), strict=True))))

    def cut(self, cuts: Cuts, grid: Grid) -> "Mesh":
        if cuts == Cuts():
            return self
        kept = is_kept(self.points, cuts, grid)
        triangles, sketch = (rows[kept[rows].all(axis=1)] for rows in (self.triangles, self.sketch))
        return replace(self, triangles=triangles, sketch=sketch)


def tree_mesh(vessels: "Vessels", look: Look, thin: bool) -> tuple[Mesh, Legend | None]:
    """Every branch as a tube; `thin` ones leave the scan behind them in sight."""
    branches = vessels.branches
    if not branches:
        return _joined([]), None
    table = colour_table(look.tree_map)[::-1]
    legend = None
    if look.tree_colour == "branch":
        colours = [
            np.full(b.points.shape, _DISTINCT[i % 7], np.uint8) for i, b in enumerate(branches)
        ]
    elif look.tree_colour == "fit":
        colours = [table[as_bytes(branch.fit)] for branch in branches]
        legend = ramp_legend("Goodness of fit", "0", "1", table)
    else:
        low, high = np.percentile(np.concatenate([branch.radii for branch in branches]), (1, 99))
        high = max(high, 1.1 * low)
        colours = [table[as_bytes((branch.radii - low) / (high - low))] for branch in branches]
        unit = "mm" if vessels.grid.unit == "mm" else "voxels"
        legend = ramp_legend(f"Radius ({unit})", number(low), number(high), table)
    tubes = [
        _tube(branch.points, drawn_radii(branch, vessels.grid, thin), colour)
        for branch, colour in zip(branches, colours, strict=True)
    ]
    return _joined(tubes), legend


def highlight_mesh(vessels: "Vessels", index: int, thin: bool) -> Mesh:
    """A sleeve over one branch."""
    branch = vessels.branches[index]
    radii = (2 if thin else 1.1) * drawn_radii(
        branch, vessels.grid, thin
    ) + 0.3 * vessels.grid.spacing.min()
    return _tube(branch.points, radii, np.full(branch.points.shape, HIGHLIGHT, np.uint8))


def drawn_radii(branch: "Branch", grid: Grid, thin: bool) -> np.ndarray:
    if not thin:
        return branch.radii
    return np.full(
        len(branch.radii),
        0.002 * float(np.max(grid.spacing * grid.shape)) + 0.1 * grid.spacing.min(),
    )


def feature_mesh(features: "Features", ndim: int) -> tuple[Mesh, Legend]:
    """The selected Gaussians: lines as rods, planes as discs and blobs as ellipsoids."""
    chosen = features[features.selected]
    chosen = chosen[np.argsort(-chosen.amplitudes, kind="stable")[:_MOST_FEATURES]]
    longest, middle, shortest = chosen.sigmas.T
    longest = np.minimum(longest, chosen.block_sizes / 3)
    middle = np.minimum(middle, longest)
    shortest = np.minimum(shortest, middle) if ndim == 3 else middle
    # The weak planes of a head's outline would hide all that is in it.
    strong = np.quantile(chosen.amplitudes, 0.98) if len(chosen) else 1.0
    size = np.clip(chosen.amplitudes / strong * 2, 0.1, 1)
    shapes = np.array(
        [
            (1.2 * longest, 0.6 * shortest, 0.6 * shortest),
            size * (middle, middle, 0.15 * shortest),
            size * (longest, middle, shortest),
        ]
    )
    radii = np.maximum(shapes[chosen.classes, :, np.arange(len(chosen))], 1e-6)[:, None]
    poles, sides = np.array([[-1e-6, 0, 0], [1e-6, 0, 0]]), 16 if len(chosen) < 1000 else 8
    ball = _tube(poles, np.ones(2), np.zeros((2, 3), np.uint8), sides)
    # A mirrored frame would turn the triangles inside out.
    frames = chosen.axes * np.where(np.linalg.det(chosen.axes) < 0, -1, 1)[:, None, None]
    normals = (ball.normals / radii) @ frames
    firsts = len(ball.points) * np.arange(len(chosen))[:, None, None]
    mesh = Mesh(
        (chosen.centres[:, None] + (ball.points * radii) @ frames).reshape(-1, 3),
        (normals / np.linalg.norm(normals, axis=2, keepdims=True)).reshape(-1, 3),
        np.repeat(np.array(_DISTINCT, np.uint8)[chosen.classes], len(ball.points), axis=0),
        (ball.triangles + firsts).reshape(-1, 3),
        (ball.sketch + firsts).reshape(-1, 3),
    )
    return mesh, Legend("Feature class", _DISTINCT[:3], ("line", "plane", "blob"))


def _tube(points: np.ndarray, radii: np.ndarray, colours: np.ndarray, sides: int = _SIDES) -> Mesh:
    """Rings around a centreline, with round ends so that branches join with no gap."""
    # A wide tube needs few rings, and close ones would fold through each other in a bend.
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1) / np.maximum(radii[1:], 1e-9)
    rows = np.unique(np.floor(np.cumsum(np.append(0, steps)) / 0.5), return_index=True)[1]
    rows = np.append(rows[:-1] if len(rows) > 1 else rows, len(points) - 1)
    tangents = np.gradient(points[rows], axis=0)
    tangents[~tangents.any(axis=1)] = (1, 0, 0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    sideways = np.cross(tangents, _POLES[np.abs(tangents @ _POLES.T).max(axis=0).argmin()])
    sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    outward = (
        np.cos(angles) * sideways[:, None] + np.sin(angles) * np.cross(tangents, sideways)[:, None]
    )

    cap = np.linspace(np.pi / 2, 0, sides // 4, endpoint=False)  # latitudes that round off an end
    rings = np.pad(np.arange(len(rows)), len(cap), mode="edge")
    latitude = np.concatenate([-cap, np.zeros(len(rows)), cap[::-1]])[:, None, None]
    normals = np.cos(latitude) * outward[rings] + np.sin(latitude) * tangents[rings, None]
    surface = points[rows[rings], None] + radii[rows[rings], None, None] * normals
    net = np.arange(len(rings) * sides).reshape(-1, sides)
    last = len(rings) - 1
    few = [0, *range(len(cap), last - len(cap), 4), last - len(cap), last]
    return Mesh(
        surface.reshape(-1, 3),
        normals.reshape(-1, 3),
        np.repeat(colours[rows[rings]], sides, axis=0),
        _skin(net),
        _skin(net[few, :: sides // 4]),
    )


def _skin(net: np.ndarray) -> np.ndarray:
    """The triangles between rings of point numbers (rings, sides)."""
    beside = np.roll(net, -1, axis=1)
    corners = [net[:-1], beside[:-1], net[1:], beside[:-1], beside[1:], net[1:]]
    return np.stack(corners, axis=-1).reshape(-1, 3)


def _joined(parts: Sequence[Mesh]) -> Mesh:
    if not parts:
        nothing = np.empty((0, 3))
        return Mesh(nothing, nothing, nothing.astype(np.uint8), *[nothing.astype(int)] * 2)
    firsts = np.cumsum([0, *(len(part.points) for part in parts[:-1])])
    shifted = [
        (part.points, part.normals, part.colours, part.triangles + first, part.sketch + first)
        for part, first in zip(parts, firsts, strict=True)
    ]
    return Mesh(*map(np.concatenate, zip(*shifted, strict=True)))


def _spread_directions(count: int) -> np.ndarray:
    """Unit vectors on a spiral over a hemisphere."""
    height, angle = (np.arange(count) + 0.5) / count, 2.4 * np.arange(count)
    girth = np.sqrt(1 - height**2)
    return np.column_stack([girth * np.cos(angle), girth * np.sin(angle), height])


_POLES = _spread_directions(40)
"""Each tube is oriented by whichever of these it stays furthest from, so that it cannot twist."""
