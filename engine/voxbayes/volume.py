"""Voxels and their place in the world: the one type that everything passes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError

Modality = Literal["ultrasound", "angiography"]
NO_SPACING = "none"
"""The `spacing_source` of a scan that is measured in voxels."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of a (z, y, x) or (y, x) array lie, in LPS millimetres.

    Attributes:
        shape: Voxels along each array axis.
        spacing: Step along each array axis, so z comes first.
        origin: LPS position of the first voxel's centre, shape (3,).
        direction: Shape (3, ndim). Column `a` is the LPS unit vector of array axis `a`. The
            columns are orthogonal, and may be mirrored.
        spacing_source: Where the spacing came from, in words; `NO_SPACING` if nowhere.
        oriented: Whether the directions are the patient's, so that anatomical letters are true.
    """

    shape: tuple[int, ...]
    spacing: np.ndarray
    origin: np.ndarray
    direction: np.ndarray
    spacing_source: str = "given"
    oriented: bool = False

    def __post_init__(self) -> None:
        ndim = len(self.shape)
        if ndim not in (2, 3) or 0 in self.shape:
            raise VoxbayesError(f"An image must have 2 or 3 axes, none empty, not {self.shape}.")
        for name in ("spacing", "origin", "direction"):
            object.__setattr__(self, name, np.array(getattr(self, name), float))
        spacing, direction = self.spacing, self.direction
        if spacing.shape != (ndim,) or not np.all(np.isfinite(spacing) & (spacing > 0)):
            raise VoxbayesError(
                f"The spacing must be {ndim} positive numbers, not {spacing.tolist()}."
            )
        if self.origin.shape != (3,) or not np.isfinite(self.origin).all():
            raise VoxbayesError(f"The origin must be 3 numbers, not {self.origin.tolist()}.")
        if direction.shape != (3, ndim) or not np.allclose(
            direction.T @ direction, np.eye(ndim), atol=1e-3
        ):
            raise VoxbayesError(
                f"The direction must be {ndim} orthogonal unit columns of 3 numbers, "
                f"not {direction.tolist()}."
            )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def unit(self) -> str:
        """What lengths on this grid are measured in: "mm" or "voxel"."""
        return "voxel" if self.spacing_source == NO_SPACING else "mm"

    def to_world(self, index: ArrayLike) -> np.ndarray:
        """LPS points (..., 3) of fractional array indices (..., ndim)."""
        return self.origin + (np.asarray(index) * self.spacing) @ self.direction.T

    def to_index(self, points: ArrayLike) -> np.ndarray:
        """Fractional array indices (..., ndim) of LPS points (..., 3)."""
        return (np.asarray(points) - self.origin) @ self.direction / self.spacing

    def cropped(self, box: Sequence[slice]) -> "Grid":
        """The grid of `voxels[box]`, for slices with a step of 1."""
        kept = [range(size)[part] for size, part in zip(self.shape, box, strict=True)]
        origin = self.to_world([axis.start for axis in kept])
        return replace(self, shape=tuple(map(len, kept)), origin=origin)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 2D or 3D scalar image with its geometry. It holds nothing about the patient.

    Attributes:
        voxels: Finite real numbers of any type, shape `grid.shape`.
        grid: Their place in the world.
        scanned: False where the file says that nothing was measured; None if it does not say.
        colour: The RGB values, shape (*grid.shape, 3), where `voxels` is a photograph's grey.
        modality: What the file says that it shows, if it says.
        notes: What the user should know about how the file was read.
    """

    voxels: np.ndarray
    grid: Grid
    scanned: np.ndarray | None = None
    colour: np.ndarray | None = None
    modality: Modality | None = None
    notes: tuple[str, ...] = ()

    def __init__(
        self,
        voxels: ArrayLike,
        grid: Grid | None = None,
        scanned: np.ndarray | None = None,
        colour: np.ndarray | None = None,
        modality: Modality | None = None,
        notes: tuple[str, ...] = (),
        *,
        spacing: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        direction: ArrayLike | None = None,
    ) -> None:
        """Give either `grid`, or any of `spacing` (array-axis order), `origin` and `direction`.

        NaN and infinity are marked as not scanned.
        """
        array = _native(np.asarray(voxels))
        if grid is None:
            grid = _plain_grid(array.shape, spacing, origin, direction)
        elif not (spacing is None and origin is None and direction is None):
            raise VoxbayesError("Give a grid, or a spacing, origin and direction, but not both.")
        for name, part in (("voxels", array), ("scanned region", scanned)):
            if part is not None and part.shape != grid.shape:
                raise VoxbayesError(f"The shape of the {name} is {part.shape}, not {grid.shape}.")
        if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
            array = np.where(finite, array, np.min(array, where=finite, initial=0))
            scanned = finite if scanned is None else scanned & finite
        self.__dict__.update(
            voxels=array, grid=grid, scanned=scanned, colour=colour, modality=modality, notes=notes
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def ndim(self) -> int:
        return self.grid.ndim

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing

    def cropped(self, box: Sequence[slice]) -> "Volume":
        """The part inside `box`, one slice for each array axis, in the same place in the world."""
        box = tuple(box)
        return replace(
            self,
            voxels=self.voxels[box],
            grid=self.grid.cropped(box),
            scanned=None if self.scanned is None else self.scanned[box],
            colour=None if self.colour is None else self.colour[box],
        )

    def fingerprint(self) -> str:
        """A SHA-256 of the voxels, which identifies a scan without naming it."""
        digest = hashlib.sha256(f"{self.shape}{self.voxels.dtype}".encode())
        digest.update(self.voxels.data)
        return digest.hexdigest()


def as_volume(image: Volume | ArrayLike, spacing: ArrayLike | None = None) -> Volume:
    """What the public functions accept: a `Volume`, or an array with its spacing."""
    if not isinstance(image, Volume):
        return Volume(image, spacing=spacing)
    if spacing is not None:
        raise VoxbayesError("A Volume has its own spacing; pass spacing= only with an array.")
    return image


def _native(array: np.ndarray) -> np.ndarray:
    """The array as compiled kernels need it: contiguous, in the machine's byte order."""
    if array.dtype.kind not in "biuf":
        raise VoxbayesError(f"Voxels must be real numbers, not {array.dtype}.")
    widened = {"?": np.uint8, "e": np.float32, "g": np.float64}
    return np.ascontiguousarray(array, widened.get(array.dtype.char, array.dtype.newbyteorder("=")))


def _plain_grid(
    shape: tuple[int, ...],
    spacing: ArrayLike | None,
    origin: ArrayLike | None,
    direction: ArrayLike | None,
) -> Grid:
    """By default the last array axis is x, the one before it y, and a third z."""
    steps = np.asarray(1.0 if spacing is None else spacing, float)
    return Grid(
        shape,
        np.full(len(shape), steps) if steps.ndim == 0 else steps,
        np.zeros(3) if origin is None else np.asarray(origin),
        np.eye(3)[:, : len(shape)][:, ::-1] if direction is None else np.asarray(direction),
        spacing_source=NO_SPACING if spacing is None else "given",
        oriented=direction is not None,
    )
