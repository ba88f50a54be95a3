"""An input made ready for the search: one channel, three axes, and lengths in units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from voxbayes.errors import VoxbayesError
from voxbayes.threads import over_slabs
from voxbayes.vessels.pyramid import Level
from voxbayes.volume import Grid, Volume

_LEAST_SIDE = 4


@dataclass(frozen=True, eq=False)
class Search:
    """The image that is searched, and the way back to the world.

    Attributes:
        image: The voxels, with what was not measured filled in.
        measured: False outside the field of view; None if all was measured.
        allowed: False where no vessel may be; None if anywhere will do.
        grid: The input's grid.
        unit: The length of one unit: the middle spacing in 3D, the finer in 2D.
        axes: The LPS direction of each of the image's three axes, as rows.
    """

    image: Level
    measured: np.ndarray | None
    allowed: np.ndarray | None
    grid: Grid
    unit: float
    axes: np.ndarray

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return self.grid.origin + self.unit * points @ self.axes

    def allows(self, points: np.ndarray) -> np.ndarray:
        if self.allowed is None:
            return np.ones(len(points), bool)
        return self.allowed[self.image.nearest(points)]


def prepare(volume: Volume, mask: Volume | ArrayLike | None) -> Search:
    """A volume of one slice is searched as the 2D image that it is."""
    grid = volume.grid
    kept = np.flatnonzero(np.array(grid.shape) > 1)
    shape = (1,) * (3 - len(kept)) + tuple(grid.shape[axis] for axis in kept)
    if min(shape[1:]) < _LEAST_SIDE:
        size = " × ".join(map(str, grid.shape[::-1]))
        raise VoxbayesError(f"The image is {size} voxels: too small to hold a vessel.")
    unit = float(np.sort(grid.spacing[kept])[-2])
    step, axes = np.ones(3), np.empty((3, 3))
    step[-len(kept) :], axes[-len(kept) :] = grid.spacing[kept] / unit, grid.direction.T[kept]
    if len(kept) == 2:
        axes[0] = np.cross(axes[2], axes[1])

    # Blood absorbs green, and a photograph's green channel has the least noise.
    green = volume.voxels if volume.colour is None else volume.colour[..., 1]
    source = (green if green is volume.voxels or green.any() else volume.voxels).reshape(shape)
    values = np.empty(shape, np.float32)
    over_slabs(lambda a, b: np.copyto(values[a:b], source[a:b], "unsafe"), len(values))
    measured = None if volume.scanned is None else volume.scanned.reshape(shape)
    if len(kept) == 2 and (view := _field_of_view(volume.voxels.reshape(shape[1:]))) is not None:
        measured = view[None] if measured is None else measured & view
    if measured is not None and measured.any() and not measured.all():
        _fill(values, measured)

    allowed = measured
    if mask is not None:
        chosen = _as_mask(mask, grid).reshape(shape)
        allowed = chosen if measured is None else chosen & measured
    return Search(
        Level(values, step, np.zeros(3), np.zeros(3)), measured, allowed, grid, unit, axes
    )


def _as_mask(mask: Volume | ArrayLike, grid: Grid) -> np.ndarray:
    values = mask.voxels if isinstance(mask, Volume) else np.asarray(mask)
    if isinstance(mask, Volume) and mask.grid.oriented and grid.oriented and mask.ndim == grid.ndim:
        values = _on_grid(mask, grid)
    if values.shape != grid.shape:
        sizes = (" × ".join(map(str, shape[::-1])) for shape in (values.shape, grid.shape))
        raise VoxbayesError(
            "The mask is {} voxels, and the image {}. They must match.".format(*sizes)
        )
    if not values.any():
        raise VoxbayesError("The mask is zero all over the image, which leaves nothing to search.")
    return values != 0


def _on_grid(mask: Volume, grid: Grid) -> np.ndarray:
    """A mask that knows its place in the patient may be cropped, or stored in another order."""
    places = mask.grid.to_index(grid.to_world(np.vstack([np.zeros(grid.ndim), np.eye(grid.ndim)])))
    matrix = (places[1:] - places[0]).T
    if mask.shape == grid.shape and np.allclose(places, np.eye(grid.ndim + 1)[:, 1:], atol=1e-3):
        return mask.voxels
    return ndimage.affine_transform(
        mask.voxels != 0, matrix, places[0], grid.shape, order=0, mode="grid-constant"
    )


def _field_of_view(picture: np.ndarray) -> np.ndarray | None:
    """The lit part of a picture that has a black surround, such as a fundus photograph."""
    smooth = ndimage.uniform_filter(picture.astype(np.float32), 3)
    corners = smooth[:: len(smooth) - 1, :: smooth.shape[1] - 1]
    black, middle = (
        np.median(corners),
        np.median(smooth[tuple(slice(n // 4, 3 * n // 4) for n in smooth.shape)]),
    )
    if not 0 <= black < 0.4 * middle:
        return None
    parts = ndimage.label(smooth > black + 0.2 * (middle - black))[0]
    lit = parts == np.bincount(parts.ravel())[1:].argmax() + 1
    # A field of view is convex, and dark vessels cut notches in its rim.
    view = np.ones_like(lit)
    for axis in (0, 1):
        view &= np.maximum.accumulate(lit, axis)
        view &= np.flip(np.maximum.accumulate(np.flip(lit, axis), axis), axis)
    if (
        view.mean() < 0.3
        or lit.sum() < 0.8 * view.sum()
        or min(view.any(0).mean(), view.any(1).mean()) < 0.55
    ):
        return None
    rim = max(3, min(view.shape) // 170)
    return ndimage.minimum_filter(view, 2 * rim + 1)


def _fill(values: np.ndarray, measured: np.ndarray) -> None:
    """Continue the image past the edge of what was measured, so that the edge is no structure."""
    if len(values) > 1:
        values[~measured] = np.median(values[measured][::7])
        return
    side = 2 * (min(values.shape[1:]) // 100) + 5
    nearest = ndimage.distance_transform_edt(~measured, return_distances=False, return_indices=True)
    total, count = (
        ndimage.uniform_filter(part, (1, side, side))
        for part in (values * measured, measured.astype(np.float32))
    )
    values[~measured] = (total / np.maximum(count, 1e-6))[tuple(nearest[:, ~measured])]
