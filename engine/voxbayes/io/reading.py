"""`load` and `describe`: one frame of any input, or what its header says."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError
from voxbayes.io.adjust import Box, cropped, downsampled, with_spacing
from voxbayes.io.formats import open_path
from voxbayes.io.raw import RawLayout, open_raw
from voxbayes.io.scan import Description, Scan, SeveralSeriesError, cause_of
from voxbayes.volume import Volume

Source = str | os.PathLike[str]
SAMPLE_PREFIX = "sample:"


def load(
    source: Source,
    *,
    frame: int = 0,
    series: int | None = None,
    spacing: ArrayLike | None = None,
    raw: RawLayout | str | None = None,
    crop: Box | None = None,
    downsample: int | None = None,
) -> Volume:
    """Read one frame of a scan.

    Args:
        source: A file, a folder, a zip or `sample:NAME`.
        frame: The time point, echo or component, from 0.
        series: Which scan of several, by the number that `describe` lists.
        spacing: Millimetres in array-axis order, (z, y, x), in place of the file's. Three
            numbers make a 2D movie a volume.
        raw: The layout of a file that has no header.
        crop: For each array axis, the first voxel to keep and the one after the last, or None.
        downsample: Average blocks of this many voxels a side, after cropping.

    Raises:
        SeveralSeriesError: There is a choice of series, and it was not made.
        VoxbayesError: The input cannot be read; the message names it and the cause.
    """
    with _explained(source), ExitStack() as cleanup:
        scan = _adjusted(_open(source, series, raw, cleanup), frame, spacing, crop, downsample)
        about = scan.description
        if about.needs_series:
            raise SeveralSeriesError(f"{source} holds " + "\n".join(about.lines()), about.series)
        volume = scan.read(frame)
        notes = tuple(dict.fromkeys(about.notes + volume.notes))
        if (volume.modality, volume.notes) == (about.modality, notes):
            return volume
        return replace(volume, modality=about.modality, notes=notes)


def describe(
    source: Source,
    *,
    frame: int = 0,
    series: int | None = None,
    spacing: ArrayLike | None = None,
    raw: RawLayout | str | None = None,
    crop: Box | None = None,
    downsample: int | None = None,
) -> Description:
    """Say what `load` would give with the same arguments, from the headers where they suffice."""
    with _explained(source), ExitStack() as cleanup:
        scan = _adjusted(_open(source, series, raw, cleanup), frame, spacing, crop, downsample)
        if not scan.description.needs_series:
            scan.check()
        return scan.description


def _open(
    source: Source, series: int | None, raw: RawLayout | str | None, cleanup: ExitStack
) -> Scan:
    if str(source).startswith(SAMPLE_PREFIX):
        scan = _open_sample(str(source).removeprefix(SAMPLE_PREFIX))
    else:
        path = Path(source).expanduser()
        if not str(source) or not path.exists():
            raise VoxbayesError("there is no such file or folder")
        if not (path.is_file() or path.is_dir()):
            raise VoxbayesError("it is a pipe or a device, not a file")
        if path.is_file() and not path.stat().st_size:
            raise VoxbayesError("the file is empty")
        scan = open_path(path, series, cleanup) if raw is None else open_raw(path, raw)
    if series and not scan.description.series:
        raise VoxbayesError(f"it holds one series, number 0, so there is no series {series}")
    return scan


def _adjusted(
    scan: Scan, frame: int, spacing: ArrayLike | None, crop: Box | None, downsample: int | None
) -> Scan:
    if scan.description.needs_series:
        return scan
    if spacing is not None:
        scan = with_spacing(scan, np.atleast_1d(np.asarray(spacing, float)))
    if crop is not None:
        scan = cropped(scan, crop)
    if downsample is not None:
        scan = downsampled(scan, downsample)
    if not 0 <= frame < (frames := scan.description.frames):
        has = "only frame 0" if frames == 1 else f"frames 0 to {frames - 1}"
        raise VoxbayesError(f"there is no frame {frame}; it has {has}")
    return scan


def _open_sample(name: str) -> Scan:
    from voxbayes.samples import sample_volume

    volume = sample_volume(name)
    about = Description(
        "Simulated sample", volume.grid, volume.voxels.dtype, modality=volume.modality
    )
    return Scan(about, lambda _frame: volume)


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    """Readers give only the cause; this names the input."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except SeveralSeriesError:
        raise
    except Exception as error:
        cause = cause_of(error).removeprefix(f"{Path(source).name}: ").rstrip(".")
        raise VoxbayesError(f"Cannot open {source}: {cause}.") from error
