"""Framing, turning and projecting: pure functions of a `Camera`."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError
from voxbayes.volume import Grid
from voxbayes_app.render.layering import layer_normal
from voxbayes_app.render.study import Study
from voxbayes_app.scene import Camera, Light, Plane, StandardView, Vector

Size = tuple[int, int]

_SIDES: dict[StandardView, tuple[Vector, Vector]] = {  # forward and up
    "front": ((0, 1, 0), (0, 0, 1)),
    "back": ((0, -1, 0), (0, 0, 1)),
    "left": ((-1, 0, 0), (0, 0, 1)),
    "right": ((1, 0, 0), (0, 0, 1)),
    "top": ((0, 0, -1), (0, -1, 0)),
    "bottom": ((0, 0, 1), (0, -1, 0)),
}
_MARGIN = (1.12, 1.2)  # taller, for the title and the legend
_SLAB = 0.55  # a region this much thinner than it is wide is seen face on
_STEEPEST = 45.0  # degrees between the view and the normal of layers


@dataclass(frozen=True, eq=False)
class Lens:
    """The box of the world that one draw shows.

    Attributes:
        corner: The box's lower left corner, on the viewer's side.
        axes: Rows of right, up and forward.
        size: Width and height in pixels.
        pixel: The side of one in the world.
        depth: The box's length along forward.
    """

    corner: np.ndarray
    axes: np.ndarray
    size: Size
    pixel: float
    depth: float


def light_direction(light: Light) -> np.ndarray:
    """The unit vector towards the light, in the viewer's right, up and forward."""
    azimuth, elevation = np.radians([light.azimuth, light.elevation])
    level = np.cos(elevation)
    return np.array([level * np.sin(azimuth), np.sin(elevation), -level * np.cos(azimuth)])


def as_vector(array: ArrayLike) -> Vector:
    x, y, z = map(float, np.asarray(array))
    return x, y, z


def axes(camera: Camera) -> np.ndarray:
    """Rows: the LPS directions of the viewer's right, up and forward."""
    (fx, fy, fz), (ux, uy, uz) = camera.forward, camera.up
    right = (fy * uz - fz * uy, fz * ux - fx * uz, fx * uy - fy * ux)  # np.cross is slow for one
    return np.array([right, camera.up, camera.forward], float)


def pixel_size(camera: Camera, size: Size) -> float:
    """The length that one pixel of a pane covers."""
    return max(camera.span[0] / size[0], camera.span[1] / size[1])


def project(camera: Camera, size: Size, points: ArrayLike) -> np.ndarray:
    """Pixels (..., 2) from a pane's top left corner."""
    seen = (np.asarray(points) - camera.focus) @ axes(camera)[:2].T
    return seen * (1, -1) / pixel_size(camera, size) + np.divide(size, 2)


def unproject(camera: Camera, size: Size, pixels: ArrayLike) -> np.ndarray:
    """The points (..., 3) of the focal plane that lie under pixels of a pane."""
    seen = (np.asarray(pixels) - np.divide(size, 2)) * (1, -1) * pixel_size(camera, size)
    return camera.focus + seen @ axes(camera)[:2]


def orbit(camera: Camera, right_degrees: float, up_degrees: float) -> Camera:
    """Turn the near side of the scan towards the viewer's right and up."""
    right, up, forward = axes(camera)
    forward, right = _turned(forward, right, right_degrees)
    forward, up = _turned(forward, up, up_degrees)
    return _facing(camera, forward, up)


def roll(camera: Camera, clockwise_degrees: float) -> Camera:
    right, up, forward = axes(camera)
    return _facing(camera, forward, _turned(right, up, clockwise_degrees)[1])


def zoom(camera: Camera, factor: float) -> Camera:
    return replace(camera, span=(camera.span[0] / factor, camera.span[1] / factor))


def standard_view(study: Study, name: StandardView) -> Camera:
    """Frame the scanned region from one side. A 2D image has only one."""
    if name not in _SIDES:
        raise VoxbayesError(f"The side must be one of {', '.join(_SIDES)}, not {name!r}.")
    if study.grid.ndim == 2:
        return default_camera(study)
    return frame(study.landmarks, *_SIDES[name])


def default_camera(study: Study) -> Camera:
    """From the front, or face on to a slab or a 2D image, and square to the scan's own axes.

    Layers of echoes are a tangle of rims when seen edge on, so the view is tilted towards them.
    """
    grid, points = study.grid, study.landmarks
    if grid.ndim == 2:
        down, right = grid.direction.T
        return frame(points, np.cross(right, down), -down)
    sides = [
        [_nearest_axis(grid, direction) for direction in _SIDES[name]]
        for name in ("front", "left", "bottom")
    ]
    depths = np.array([np.ptp(points @ forward) for forward, _ in sides])
    if depths.min() < _SLAB * depths[0]:
        return frame(points, *sides[depths.argmin()])
    forward, up = sides[0]
    if study.modality == "ultrasound" and (normal := layer_normal(study)) is not None:
        forward, up = _tilted_towards(forward, up, normal)
    return frame(points, forward, up)


def frame(points: np.ndarray, forward: ArrayLike, up: ArrayLike) -> Camera:
    """The camera with these directions that just shows all the points."""
    camera = _facing(Camera((0, 0, 0), *_SIDES["front"], (1, 1)), forward, up)
    seen = points @ axes(camera).T
    low, high = seen.min(axis=0), seen.max(axis=0)
    width, height = np.maximum((high - low)[:2], 0.05 * (high - low).max()) * _MARGIN
    focus = as_vector((low + high) / 2 @ axes(camera))
    return replace(camera, focus=focus, span=(float(width), float(height)))


def facing_plane(study: Study, camera: Camera, depth: float) -> Plane:
    """The clip plane that removes the nearest share `depth` of the scanned region."""
    forward = np.array(camera.forward)
    depths = (study.landmarks - camera.focus) @ forward
    along = depths.min() + depth * np.ptp(depths)
    return Plane(as_vector(camera.focus + along * forward), as_vector(-forward))


def _turned(first: np.ndarray, second: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cos * first + sin * second, cos * second - sin * first


def _tilted_towards(
    forward: np.ndarray, up: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn to within `_STEEPEST` of an axis, by the end that is seen from the upper left."""
    if abs(normal @ forward) >= np.cos(np.radians(_STEEPEST)):
        return forward, up
    normal = normal * np.copysign(1, normal @ (forward - up + 0.3 * np.cross(forward, up)))
    aside = forward - normal * (normal @ forward)
    return _turned(normal, aside / np.linalg.norm(aside), _STEEPEST)[0], up


def _facing(camera: Camera, forward: ArrayLike, up: ArrayLike) -> Camera:
    ahead = np.asarray(forward) / np.linalg.norm(forward)
    above = np.asarray(up) - ahead * (ahead @ np.asarray(up))
    return replace(camera, forward=as_vector(ahead), up=as_vector(above / np.linalg.norm(above)))


def matched_axes(grid: Grid) -> tuple[int, ...]:
    """The array axes nearest to x, y and z: three different ones, however oblique the grid is."""
    return max(permutations(range(3)), key=lambda order: np.abs(grid.direction[:, order]).trace())


def _nearest_axis(grid: Grid, direction: Vector) -> np.ndarray:
    matched = grid.direction[:, matched_axes(grid)]
    return matched * np.where(matched.diagonal() < 0, -1, 1) @ direction
