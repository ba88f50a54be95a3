"""What every reader returns: a description now, and the voxels on request."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from voxbayes.errors import VoxbayesError
from voxbayes.memory import GIB, available_bytes
from voxbayes.volume import NO_SPACING, Grid, Modality, Volume

MAX_VOXELS = 2**31
"""The most voxels that one frame may have."""
RAW_IMPORT = "If you know its layout, import it as raw voxels (--raw)"


@dataclass(frozen=True)
class Series:
    """One of the scans in a folder or archive. `label` holds nothing about the patient."""

    number: int
    label: str

    def __str__(self) -> str:
        return f"{self.number}: {self.label}"


class SeveralSeriesError(VoxbayesError):
    """The input holds several scans; pass the `number` of one of `series`."""

    def __init__(self, message: str, series: tuple[Series, ...] = ()) -> None:
        super().__init__(message)
        self.series = series


@dataclass(frozen=True)
class Description:
    """What the header says about a scan.

    Attributes:
        format: The file format, in words.
        grid: The grid of the volume that `load` gives, with its spacing's source.
        dtype: The type of the stored numbers.
        frames: Time points, echoes or components; `frame=` picks one.
        frame_seconds: Time from one frame to the next, if the file says.
        modality: What the file says that it shows, if it says.
        notes: What the user should know about how the file is read.
        series: The choices, where the input holds several scans.
        chosen_series: The number of the one that is described. None if there is a choice and
            it was not made; the other fields then describe the largest.
    """

    format: str
    grid: Grid
    dtype: np.dtype
    frames: int = 1
    frame_seconds: float | None = None
    modality: Modality | None = None
    notes: tuple[str, ...] = ()
    series: tuple[Series, ...] = ()
    chosen_series: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing

    @property
    def spacing_source(self) -> str:
        return self.grid.spacing_source

    @property
    def needs_series(self) -> bool:
        """Whether `load` would ask for `series=`."""
        return bool(self.series) and self.chosen_series is None

    @property
    def orientation(self) -> str | None:
        """Towards which side of the patient x, y and z run, such as "LPS"; None if unknown."""
        if not self.grid.oriented:
            return None
        weight = np.abs(self.grid.direction)
        letters = [""] * self.grid.ndim
        for _ in letters:
            world, axis = np.unravel_index(np.argmax(weight), weight.shape)
            letters[axis] = ("RL", "AP", "IS")[world][int(self.grid.direction[world, axis] > 0)]
            weight[world, :] = weight[:, axis] = -1
        return "".join(reversed(letters))

    def lines(self) -> list[str]:
        """The description in words, with sizes in x, y, z order."""
        listing = [f"  {series}" for series in self.series]
        if self.needs_series:
            return [f"{len(listing)} series. Choose one with --series N:", *listing]
        rows = {
            "Format": self.format,
            "Size": f"{_product(self.shape)} voxels, {self.dtype.name}",
            "Spacing": self._spacing_words(),
            "Orientation": self._orientation_words(),
            "Origin": ", ".join(f"{round(x, 4) + 0:g}" for x in self.grid.origin)
            + (" mm, LPS" if self.grid.unit == "mm" and self.grid.oriented else ""),
            "Frames": f"{self.frames}"
            + (f", {self.frame_seconds * 1000:.4g} ms apart" if self.frame_seconds else ""),
            "Modality": self.modality,
            "Series": self.series and f"number {self.chosen_series} of these {len(listing)}",
        }
        lines = [f"{name + ':':<13}{value}" for name, value in rows.items() if value]
        return [*lines, *listing, *(f"Note: {note}" for note in self.notes)]

    def _spacing_words(self) -> str:
        if self.spacing_source == NO_SPACING:
            return "none in the file, so lengths are in voxels (give one with --spacing)"
        return f"{_product(self.spacing.tolist())} mm (source: {self.spacing_source})"

    def _orientation_words(self) -> str:
        if (letters := self.orientation) is None:
            return "none in the file"
        sides = ("left", "right", "posterior", "anterior", "superior", "inferior")
        side = {name[0].upper(): name for name in sides}
        runs = ", ".join(f"{a} to {side[c]}" for a, c in zip("xyz", letters, strict=False))
        tilt = math.degrees(math.acos(min(1.0, np.abs(self.grid.direction).max(axis=0).min())))
        return f"{letters} ({runs})" + (f", oblique by {tilt:.1f} degrees" if tilt > 0.1 else "")


@dataclass(frozen=True)
class Scan:
    """An opened file.

    Attributes:
        description: What its header says.
        read: Gives one frame.
        check: Raises if the data is plainly cut off, at far less cost than reading it.
        movie: Whether the frames are 2D pictures that a given slice spacing makes a volume.
    """

    description: Description
    read: Callable[[int], Volume]
    check: Callable[[], None] = lambda: None
    movie: bool = False


@dataclass(frozen=True)
class Choice:
    """One of several scans in an input, not yet opened."""

    label: str
    open: Callable[[], Scan]


def choose(choices: Sequence[Choice], number: int | None) -> Scan:
    """Open the numbered choice. With no number, describe them all."""
    if len(choices) == 1:
        return choices[0].open()
    if number is not None and not 0 <= number < len(choices):
        raise VoxbayesError(f"there is no series {number}; it has series 0 to {len(choices) - 1}")
    scans, labels = [], []
    for choice in choices:
        try:
            scans.append(scan := choice.open())
        except Exception as error:  # one bad series must not hide the others
            size, refusal = "cannot be read (choose it to learn why)", error
        else:
            frames = scan.description.frames
            size = _product(scan.description.shape) + f", {frames} frames" * (frames > 1)
        labels.append(f"{choice.label}, {size}".removeprefix(", "))
    if number is not None:
        scan = choices[number].open()
    elif scans:
        scan = max(scans, key=lambda scan: math.prod(scan.description.shape))
    else:
        raise refusal
    series = tuple(Series(*pair) for pair in enumerate(labels))
    return replace(scan, description=replace(scan.description, series=series, chosen_series=number))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which of an input's files is at fault."""
    try:
        yield
    except Exception as error:
        raise VoxbayesError(f"{path.name}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """Why reading failed, in words: libraries raise what they like on a damaged file."""
    if isinstance(error, VoxbayesError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, ImportError):
        return f"a library that reads it is not installed properly ({error})"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = "".join(c for c in " ".join(str(error).split())[:160] if c.isprintable())
    return f"it is cut off or corrupt ({detail.rstrip('.') or type(error).__name__})"


def check_size(shape: Sequence[int]) -> None:
    """Refuse a frame that is empty or past the limit."""
    if min(shape, default=0) < 1:
        raise VoxbayesError(f"its header gives a size of {_product(shape) or 0}, which is empty")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise VoxbayesError(
            f"it claims {_product(shape)} voxels, and the limit is {MAX_VOXELS:,} in one frame"
        )


def check_memory(shape: Sequence[int], dtype: DTypeLike, copies: float = 1) -> None:
    """Refuse to read what cannot fit."""
    needed = math.prod(map(int, shape)) * np.dtype(dtype).itemsize * copies
    if needed > GIB / 8 and needed > (available := available_bytes()):
        raise VoxbayesError(
            f"its {_product(shape)} voxels need {needed / GIB:.1f} GiB of memory, and "
            f"{available / GIB:.1f} GiB is free"
        )


def _product(values: Sequence[float]) -> str:
    return " x ".join(f"{v:g}" if isinstance(v, float) else f"{v}" for v in reversed(values))
