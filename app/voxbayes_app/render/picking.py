"""What lies under a pixel, found by following its ray through the packed data."""

from dataclasses import dataclass

import numpy as np

from voxbayes_app.render.aids import SHEET_EDGE
from voxbayes_app.render.camera import as_vector
from voxbayes_app.render.colours import as_bytes, opacity_table
from voxbayes_app.render.cuts import is_kept
from voxbayes_app.render.layers import Cast
from voxbayes_app.render.meshes import drawn_radii
from voxbayes_app.render.picture import Pane, Picture
from voxbayes_app.render.study import box_corners
from voxbayes_app.scene import Cuts, Vector

_STEP = 0.1  # voxels
_TREES = ("tree", "tree_on_mip", "tree_in_posterior")


@dataclass(frozen=True)
class Hit:
    """A point on a surface or a centreline, and the index of the branch if it is on one."""

    point: Vector
    branch: int | None = None


def pick(
    picture: Picture, pane: Pane, start: np.ndarray, forward: np.ndarray, slack: float
) -> Hit | None:
    """Follow the line through `start`. A branch is hit from within `slack` of its wall."""
    if pane.view in _TREES and (hit := _pick_branch(picture, pane, start, forward, slack)):
        return hit
    grid = picture.grid
    if grid.ndim == 2:
        index = grid.to_index(start)
        inside = np.all((index >= -0.5) & (index <= np.array(grid.shape) - 0.5))
        return Hit(as_vector(grid.to_world(index))) if inside else None
    if pane.view == "features":
        mesh = pane.content.meshes[0]
        points = mesh.points[mesh.triangles[:, 0]]
        row = _first_within(points, 2 * slack, start, forward)
        return None if row is None else Hit(as_vector(points[row]))
    cast = pane.content.cast
    return None if cast is None else _pick_field(picture, cast, start, forward)


def _first_within(
    points: np.ndarray, reach: np.ndarray | float, start: np.ndarray, forward: np.ndarray
) -> int | None:
    """The row of the ball that the line enters first."""
    depths = (points - start) @ forward
    room = reach**2 - (((points - start) ** 2).sum(axis=1) - depths**2)
    rows = np.flatnonzero(room >= 0)
    return int(rows[np.argmin(depths[rows] - np.sqrt(room[rows]))]) if len(rows) else None


def _pick_branch(
    picture: Picture, pane: Pane, start: np.ndarray, forward: np.ndarray, slack: float
) -> Hit | None:
    if picture.vessels is None or not (branches := picture.vessels.branches):
        return None
    grid, thin = picture.vessels.grid, pane.view == "tree_on_mip"
    points = np.concatenate([branch.points for branch in branches])
    radii = np.concatenate([drawn_radii(branch, grid, thin) for branch in branches])
    radii = np.hypot(radii, grid.spacing.max() / 2)  # the balls must cover the tube between them
    owners = np.repeat(np.arange(len(branches)), [len(branch.points) for branch in branches])
    kept = is_kept(points, picture.scene.cuts, picture.grid)
    for reach in (radii, radii + slack):
        if (row := _first_within(points[kept], reach[kept], start, forward)) is not None:
            return Hit(as_vector(points[kept][row]), int(owners[kept][row]))
    return None


def _pick_field(picture: Picture, cast: Cast, start: np.ndarray, forward: np.ndarray) -> Hit | None:
    field, cuts = cast.packed.field, picture.scene.cuts
    grid = field.grid
    limits = (box_corners(grid, None) - start) @ forward
    step = _STEP / np.linalg.norm(forward @ grid.direction / grid.spacing)
    points = start + np.arange(limits.min(), limits.max(), step)[:, None] * forward
    index = grid.to_index(points)
    inside = ((index >= -0.5) & (index <= np.array(grid.shape) - 0.5)).all(axis=1)
    inside &= is_kept(points, Cuts(cuts.box, cuts.plane), picture.grid)
    points, index = points[inside], index[inside]
    values = _interpolated(field.values, index)
    if not values.any():
        return None
    if cast.kind == "projection":
        return Hit(as_vector(points[values.argmax()]))

    table = cast.look.opacity * opacity_table(cast.curve)
    if cast.kind == "cloud":
        hidden = 1 - np.cumprod((1 - np.minimum(table[as_bytes(values)], 0.99)) ** _STEP)
        return (
            Hit(as_vector(points[np.argmax(hidden > hidden[-1] / 2)]))
            if hidden[-1] > 0.05
            else None
        )

    # Of the sheets along the ray, take the middle of the one that adds most to the pixel.
    assert field.attributes is not None
    around = np.pad(values, 1)
    crests = np.flatnonzero((values > SHEET_EDGE) & (values >= around[:-2]) & (values > around[2:]))
    alphas = table[as_bytes(_interpolated(field.attributes[..., 2], index[crests]))]
    seen = alphas * np.cumprod(np.append(1, 1 - alphas))[:-1]
    return Hit(as_vector(points[crests[seen.argmax()]])) if seen.any() else None


def _interpolated(texture: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Trilinear samples from 0 to 1, as OpenGL takes them. (SciPy is too slow to import here.)"""
    low = np.floor(index).astype(int)
    total = np.zeros(len(index))
    for corner in np.ndindex(2, 2, 2):
        voxel = np.clip(low + corner, 0, np.array(texture.shape) - 1)
        total += texture[tuple(voxel.T)] * (1 - np.abs(index - low - corner)).prod(axis=1)
    return total / 255
