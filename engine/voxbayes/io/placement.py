"""From what a header says about axes to a `Grid`, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError
from voxbayes.io.scan import check_size
from voxbayes.resample import enclosing_grid
from voxbayes.volume import NO_SPACING, Grid

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
_MILLIMETRES = {
    1e3: ("m", "meter", "metre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1.0: ("mm", "millimeter", "millimetre"),
    1e-3: ("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    1e-6: ("nm", "nanometer", "nanometre"),
    25.4: ("in", "inch", "inche"),
}
_MARK, _NO_SPACING, _NO_ORIENTATION = "voxbayes LPS", "no spacing", "no orientation"
_SQUARE = 5e-4  # cosines below this are rounding in the header


@dataclass(frozen=True)
class Placement:
    """Where a header puts an array, which may be sheared or have axes of length 1.

    Attributes:
        steps: Shape (3, axes). Column `a` is the LPS step along array axis `a`, in millimetres.
        origin: LPS position of the first voxel.
        source: Where the steps came from, in words.
        oriented: Whether the directions are the patient's.
    """

    steps: np.ndarray
    origin: np.ndarray
    source: str
    oriented: bool = False

    @classmethod
    def upright(cls, spacing: ArrayLike, source: str, origin: ArrayLike = (0, 0, 0)) -> "Placement":
        """Axes along z, y and x with no orientation; `spacing` is in array-axis order."""
        spacing = np.asarray(spacing, float)
        return cls(np.eye(3)[:, : spacing.size][:, ::-1] * spacing, padded(origin), source)

    @classmethod
    def unknown(cls, ndim: int) -> "Placement":
        return cls.upright(np.ones(ndim), NO_SPACING)

    def with_mark(self, text: str) -> "Placement":
        """Take back what `mark` wrote."""
        if not text.startswith(_MARK):
            return self
        source = NO_SPACING if _NO_SPACING in text else self.source
        return replace(self, source=source, oriented=self.oriented and _NO_ORIENTATION not in text)

    def fitted(self, shape: Sequence[int]) -> tuple[Grid, np.ndarray | None]:
        """The grid for an array of this shape, and the stored steps if it must be resampled.

        A volume of one slice becomes a 2D image in the same place.
        """
        check_size(shape)
        if len(shape) < 2:
            raise VoxbayesError("it holds a row of numbers, not a 2D or 3D image")
        axes = list(range(len(shape)))
        if len(shape) == 3 and 1 in shape:
            axes.remove(list(shape).index(1))
        kept, steps = tuple(int(shape[axis]) for axis in axes), self.steps[:, axes]
        spacing = np.linalg.norm(steps, axis=0)
        if not (np.isfinite(spacing).all() and np.isfinite(self.origin).all()):
            raise VoxbayesError("its header gives a spacing or position that is not a number")
        if not spacing.all():  # writers put zeros where they know nothing
            return Placement.unknown(len(kept)).fitted(kept)
        direction = steps / spacing
        cosines = direction.T @ direction
        if np.abs(cosines - np.eye(len(axes))).max() < _SQUARE:
            return Grid(kept, spacing, self.origin, direction, self.source, self.oriented), None
        if np.linalg.det(cosines) < 0.01:
            raise VoxbayesError("its header gives axes that are nearly parallel")
        grid = enclosing_grid(kept, steps, self.origin)
        check_size(grid.shape)
        if math.prod(grid.shape) > 16 * math.prod(kept) + 2**20:
            raise VoxbayesError("its header gives axes that are sheared too far to be true")
        return replace(grid, spacing_source=self.source, oriented=self.oriented), steps


def padded(vector: ArrayLike) -> np.ndarray:
    """The first three components, with zeros for those that are missing."""
    return np.concatenate([np.asarray(vector, float), np.zeros(3)])[:3]


def millimetres(unit: str) -> float | None:
    """The length of a named unit; None if it is not a length."""
    name = unit.strip().lower().removesuffix("s")
    return next((length for length, names in _MILLIMETRES.items() if name in names), None)


def mark(grid: Grid) -> str:
    """Words for a comment field, since no format can say that its geometry is made up."""
    unit = f"voxels, {_NO_SPACING}" if grid.unit == "voxel" else "mm"
    return f"{_MARK} {unit}" + ("" if grid.oriented else f", {_NO_ORIENTATION}")


def as_written(grid: Grid) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
    """Sizes, steps (one row an axis) and origin in x, y, z order, as headers want them.

    A 2D image that lies outside the plane z = 0 becomes one slice, to keep its place.
    """
    sizes, steps = grid.shape[::-1], (grid.direction * grid.spacing).T[::-1]
    if grid.ndim == 3:
        return sizes, steps, grid.origin
    if not (steps[:, 2].any() or grid.origin[2] or grid.oriented):
        return sizes, steps[:, :2], grid.origin[:2]
    normal = np.cross(grid.direction[:, 1], grid.direction[:, 0])
    return (*sizes, 1), np.vstack([steps, normal]), grid.origin
