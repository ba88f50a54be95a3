"""The geometry and pixels of the slice views, and what the probe reads."""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.result import Boundaries
from voxbayes.volume import Grid
from voxbayes_app.render import Study
from voxbayes_app.render.camera import matched_axes
from voxbayes_app.scene import Vector

# The LPS vectors that point right and down, as radiologists hang them.
_ANATOMICAL = {
    "Axial": ((1, 0, 0), (0, 1, 0)),
    "Coronal": ((1, 0, 0), (0, 0, -1)),
    "Sagittal": ((0, 1, 0), (0, 0, -1)),
}
_LETTERS = ("RL", "AP", "IS")
_SURVEY_VOXELS = 200_000
PROBABILITY_RGB = np.array([255, 140, 20], np.float32)


@dataclass(frozen=True, eq=False)
class SlicePlane:
    """A stack of the array's own slices, turned and flipped for display; nothing is resampled.

    Attributes:
        axes: The array axes that run across and down the view.
        flipped: Whether each of them runs against its index.
    """

    grid: Grid
    name: str
    axes: tuple[int, int]
    flipped: tuple[bool, bool] = (False, False)

    @property
    def through(self) -> int | None:
        """The array axis that the stack runs along; None for a 2D image."""
        return 3 - sum(self.axes) if self.grid.ndim == 3 else None

    @property
    def extent(self) -> np.ndarray:
        """Width and height, in the grid's unit."""
        return np.multiply(self.grid.shape, self.grid.spacing)[list(self.axes)]

    @property
    def letters(self) -> str:
        """The sides of the patient at the left, right, top and bottom, where they are known."""
        sides = ""
        for axis, flipped in zip(self.axes, self.flipped, strict=True):
            vector = self.grid.direction[:, axis] * (-1 if flipped else 1)
            nearest = int(np.abs(vector).argmax())
            sides += _LETTERS[nearest][:: 1 if vector[nearest] > 0 else -1]
        return sides if self.grid.oriented else ""

    def indices(self, number: int) -> tuple[np.ndarray, ...]:
        """For each array axis, the indices of slice `number`; they broadcast to (down, across)."""
        index = [np.full((1, 1), number)] * self.grid.ndim
        for axis, flipped, shape in zip(self.axes, self.flipped, ((1, -1), (-1, 1)), strict=True):
            index[axis] = np.arange(self.grid.shape[axis])[:: -1 if flipped else 1].reshape(shape)
        return tuple(index)

    def to_view(self, index: np.ndarray) -> np.ndarray:
        """Shares (..., 2) of the view's width and height at array indices (..., ndim)."""
        shares = ((index + 0.5) / self.grid.shape)[..., list(self.axes)]
        return np.where(self.flipped, 1 - shares, shares)

    def to_world(self, shares: np.ndarray, number: int) -> np.ndarray:
        """The LPS point of slice `number` that is nearest to shares of the view."""
        size = np.array(self.grid.shape)[list(self.axes)]
        index = np.full(self.grid.ndim, float(number))
        across = np.where(self.flipped, 1 - shares, shares) * size - 0.5
        index[list(self.axes)] = across.clip(-0.499, size - 0.501)
        return self.grid.to_world(index)


def slice_planes(grid: Grid) -> list[SlicePlane]:
    """The three stacks, named for the patient where the file allows it; one for a 2D image."""
    if grid.ndim == 2:
        return [SlicePlane(grid, "Image", (1, 0))]
    along = matched_axes(grid)
    planes = []
    for name, vectors in _ANATOMICAL.items():
        across, down = (along[int(np.abs(vector).argmax())] for vector in vectors)
        flipped = (vectors[0] @ grid.direction[:, across], vectors[1] @ grid.direction[:, down])
        title = name if grid.oriented else "ZYX"[across] + "ZYX"[down]
        planes.append(SlicePlane(grid, title, (across, down), (flipped[0] < 0, flipped[1] < 0)))
    return planes


def nearest_voxel(grid: Grid, point: object | None) -> tuple[int, ...]:
    """The voxel nearest to an LPS point; for None, the middle one."""
    shape = np.array(grid.shape)
    index = shape // 2 if point is None else np.rint(grid.to_index(np.asarray(point)))
    return tuple(int(each) for each in index.clip(0, shape - 1))


def site_rows(result: Boundaries, grid: Grid, index: tuple[np.ndarray, ...]) -> np.ndarray:
    """The rows of `result`'s sites at indices of `grid`, of which it may cover a part; else -1."""
    corner = np.rint(grid.to_index(result.grid.origin)).astype(int)
    own = np.broadcast_arrays(*(axis - start for axis, start in zip(index, corner, strict=True)))
    if not len(result.sites):
        return np.full(own[0].shape, -1)
    inside = np.all([(a >= 0) & (a < n) for a, n in zip(own, result.grid.shape, strict=True)], 0)
    flat = np.ravel_multi_index(own, result.grid.shape, mode="clip")
    rows = np.minimum(np.searchsorted(result.sites, flat), len(result.sites) - 1)
    return np.where(inside & (result.sites[rows] == flat), rows, -1)


def on_surface(study: Study, point: Vector) -> Vector:
    """The site that was drawn at a clicked point. A sheet is one voxel thick, so the voxel that
    is merely nearest may lie beside it, and would read as no surface."""
    if (result := study.boundaries) is None:
        return point
    grid = study.grid
    around = nearest_voxel(grid, point) + np.argwhere(np.ones((3,) * grid.ndim)) - 1
    rows = site_rows(result, grid, tuple(around.T))
    if not (rows >= 0).any():
        return point
    places, means = grid.to_world(around[rows >= 0]), result.site_mean[rows[rows >= 0]]
    gaps = np.where(means >= means.max() / 2, np.linalg.norm(places - point, axis=1), np.inf)
    x, y, z = places[gaps.argmin()].tolist()
    return x, y, z


def slice_pixels(
    study: Study, plane: SlicePlane, number: int, levels: tuple[float, float], overlay: bool
) -> np.ndarray:
    """One slice as RGB bytes, tinted by the boundary's probability if `overlay`."""
    index, voxels = plane.indices(number), grey_voxels(study)
    values = np.zeros(np.broadcast(*index).shape) if voxels is None else voxels[index].astype(float)
    grey = ((values - levels[0]) * (255 / ((levels[1] - levels[0]) or 1))).clip(0, 255)
    pixels = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
    if overlay and study.boundaries is not None:
        rows = site_rows(study.boundaries, study.grid, index)
        weight = 0.85 * study.boundaries.site_mean[rows[rows >= 0], None]
        pixels[rows >= 0] = pixels[rows >= 0] * (1 - weight) + PROBABILITY_RGB * weight
    return pixels


def centrelines(study: Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every centreline point (n, 3), the radius there, and the index of its branch."""
    branches = study.vessels.branches if study.vessels else ()

    def join() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = np.concatenate([np.empty((0, 3)), *(branch.points for branch in branches)])
        radii = np.concatenate([np.empty(0), *(branch.radii for branch in branches)])
        counts = np.array([len(branch.points) for branch in branches], int)
        return points, radii, np.repeat(np.arange(len(branches)), counts)

    return study.cached("centrelines", study.vessels, join)


def probe(study: Study, point: object | None) -> dict[str, str]:
    """What is known about the voxel at an LPS point, by name, in words."""
    grid, voxel = study.grid, nearest_voxel(study.grid, point)
    place = grid.to_world(voxel)
    readings = {
        "Position": ", ".join(f"{x:z.1f}" for x in place) + (" mm" if grid.unit == "mm" else ""),
        "Voxel": ", ".join(map(str, voxel[::-1])),
    }
    if study.volume is not None:
        readings["Value"] = f"{study.volume.voxels[voxel]:.6g}"
    result = study.boundaries
    if result is not None and np.allclose(
        result.grid.to_world(nearest_voxel(result.grid, place)),
        place,
        rtol=0,
        atol=grid.spacing.min() / 4,
    ):
        row = int(site_rows(result, grid, tuple(map(np.asarray, voxel))))
        readings["Probability"] = f"{result.site_mean[row] if row >= 0 else 0:.2f}"
        readings["Deviation"] = f"{result.site_std[row] if row >= 0 else 0:.2f}"
        if row >= 0:
            readings["Normal spread"] = f"{result.site_normal_std[row]:.0f}°"
    points, radii, owners = centrelines(study)
    gaps = np.linalg.norm(points - place, axis=1)
    if (within := np.flatnonzero(gaps < radii + grid.spacing.max() / 2)).size:
        at = within[gaps[within].argmin()]
        readings["Vessel"] = f"#{owners[at] + 1}, radius {radii[at]:.2f} {grid.unit}"
    return readings


def survey(study: Study) -> tuple[tuple[float, float], np.ndarray]:
    """The values to show as black and white, and two corners of what is not background."""
    voxels, whole = grey_voxels(study), np.array([[0] * study.grid.ndim, study.grid.shape]) - 0.5
    if voxels is None:
        return (0.0, 1.0), whole
    steps = np.ceil(np.divide(voxels.shape, _SURVEY_VOXELS ** (1 / voxels.ndim))).astype(int)
    some = voxels[tuple(slice(None, None, step) for step in steps)]
    low = float(some.min())
    lit = some > low  # most of a masked scan is background
    if not lit.any():
        return (low, max(float(voxels.max()), low + 1)), whole
    found = np.argwhere(lit)
    corners = (np.array([found.min(axis=0) - 1, found.max(axis=0) + 1]) * steps).clip(*whole)
    return (low, float(np.percentile(some[lit], 99.8))), corners


def grey_voxels(study: Study) -> np.ndarray | None:
    """What the slices show in grey: the scan, or without one the vessels' reconstruction."""
    if study.volume is not None:
        return study.volume.voxels
    return None if study.vessels is None else study.vessels.reconstruction
