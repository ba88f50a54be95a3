"""Turn a stored array, whatever its axes mean, into frames of grey voxels on a grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Description, Scan, check_memory
from voxbayes.resample import unshear
from voxbayes.volume import Grid, Volume

SPACE, FRAME, COLOUR = "s", "t", "c"
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SHEARED = "The file's axes are not at right angles, so it was resampled onto axes that are."
_COMPLEX = "The file holds complex numbers; their magnitude is used."


class Stored(Protocol):
    """A C-order array that has not been read yet."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def check(self) -> None:
        """Raise if data is plainly missing."""

    def read(self, part: int = 0, parts: int = 1) -> np.ndarray:
        """One of `parts` equal runs of the numbers."""


@dataclass(frozen=True)
class Decoded:
    """A `Stored` array that a library decodes, in one piece or by `parts` of equal size."""

    shape: tuple[int, ...]
    dtype: np.dtype
    decode: Callable[[int], np.ndarray]
    check: Callable[[], None] = lambda: None
    parts: int = 1

    def read(self, part: int = 0, parts: int = 1) -> np.ndarray:
        check_memory(self.shape, self.dtype, copies=2 / self.parts)
        if parts == self.parts:
            return self.decode(part)
        return self.decode(0).reshape(parts, -1)[part].copy()


def array_scan(
    name: str,
    stored: Stored,
    roles: str,
    placement: Placement,
    *,
    frame_seconds: float | None = None,
    rescale: tuple[float, float] = (1, 0),
    notes: tuple[str, ...] = (),
) -> Scan:
    """`roles` gives each stored axis a letter: `SPACE`, `FRAME` or `COLOUR`."""
    if min(stored.shape, default=0) < 1:
        raise VoxbayesError(f"its header gives the sizes {stored.shape[::-1]}, so it is empty")
    if stored.dtype.kind not in "biufc":
        raise VoxbayesError(f"it holds values of type {stored.dtype}, which are not numbers")
    order = [a for role in (FRAME, SPACE, COLOUR) for a, its in enumerate(roles) if its == role]
    times, space, channels = (
        tuple(size for size, its in zip(stored.shape, roles, strict=True) if its == role)
        for role in (FRAME, SPACE, COLOUR)
    )
    frames = math.prod(times)
    grid, sheared = placement.fitted(space)
    notes += (_SHEARED,) * (sheared is not None) + (_COMPLEX,) * (stored.dtype.kind == "c")

    def read(frame: int) -> Volume:
        if order == sorted(order):
            array = stored.read(frame, frames).reshape(space + channels)
        else:
            whole = stored.read().reshape(stored.shape).transpose(order)
            array = whole[np.unravel_index(frame, times) if times else ()]
        if len(space) > grid.ndim:
            array = array.squeeze(space.index(1))
        array = rescaled(np.abs(array) if array.dtype.kind == "c" else array, *rescale)
        lattice = grid if sheared is None else replace(grid, shape=array.shape[: grid.ndim])
        volume = from_channels(array, lattice) if channels else Volume(array, lattice)
        if sheared is not None:
            check_memory(grid.shape, np.float32, copies=3)
            volume = unshear(volume, sheared, placement.origin, grid)
        return volume

    seconds = frame_seconds if frames > 1 and 0 < (frame_seconds or 0) < math.inf else None
    return Scan(
        Description(name, grid, stored.dtype, frames, seconds, notes=notes), read, stored.check
    )


def rescaled(array: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """`slope * array + intercept`, in a type that loses nothing that was stored."""
    if (slope, intercept) == (1, 0):
        return array
    dtype = np.result_type(array.dtype, np.float32)
    check_memory(array.shape, dtype)
    result = np.multiply(array, slope, dtype=dtype)
    result += intercept
    return result


def from_channels(array: np.ndarray, grid: Grid) -> Volume:
    """A volume from grey or RGB channels on the last axis. Transparent means not scanned."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    scanned = None
    if array.shape[-1] in (2, 4):
        visible = array[..., -1] > 0
        array = array[..., :-1]
        if visible.any() and not visible.all():  # some writers leave an unused alpha at 0
            scanned = visible
            array = array * visible[..., None]  # what is hidden must not come back in an export
    if array.shape[-1] == 1 or all(np.array_equal(array[..., 0], array[..., c]) for c in (1, 2)):
        return Volume(array[..., 0], grid, scanned)
    grey = array @ _LUMA
    if array.dtype.kind != "f":
        grey = np.rint(grey).astype(array.dtype)
    return Volume(grey, grid, scanned, np.ascontiguousarray(array))


def channel_role(channels: int, dtype: np.dtype) -> str:
    """What unlabelled components are: three or four bytes are a colour, others are frames."""
    return COLOUR if channels in (3, 4) and dtype == np.uint8 else FRAME


def writable(array: np.ndarray) -> np.ndarray:
    """The array as the writers store it: contiguous, little-endian and of a common type."""
    common = {"?": np.uint8, "e": np.float32}.get(array.dtype.char, array.dtype)
    return np.ascontiguousarray(array, np.dtype(common).newbyteorder("<"))
