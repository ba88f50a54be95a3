"""TIFF pictures and stacks, through tifffile, with ImageJ's and OME's spacing."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import numpy as np
import tifffile

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, Decoded, array_scan
from voxbayes.io.pictures import open_picture
from voxbayes.io.placement import Placement, millimetres
from voxbayes.io.scan import Scan
from voxbayes.threads import thread_count

_PRINTERS_DPI = np.array([72, 96, 100, 120, 144, 150, 180, 200, 240, 254, 300, 350, 400, 600, 1200])
_WHITE_IS_ZERO, _RGB, _PALETTE, _YCBCR = 0, 2, 3, 6
_INCH, _CENTIMETRE = 2, 3


def open_tiff(path: Path) -> Scan:
    with _opened(path) as tiff:
        parts = _parts(tiff)
        page, shape, axes = parts[0].keyframe, parts[0].shape, parts[0].axes
        if len(parts) > 1:
            shape, axes = (len(parts), *shape), "I" + axes
        if len(tiff.pages) == 1 and page.tags.valueof("Orientation", 1) != 1:
            return open_picture(path)
        _check_whole(tiff, parts)
        dtype = np.dtype(parts[0].dtype)
        # ImageJ's tables only tint measured values; anyone else's are the picture's colours.
        palette = page.colormap if page.photometric == _PALETTE and not tiff.is_imagej else None
        roles = _roles(axes, shape, page)
        placement = _placement(tiff, page, roles.count(SPACE))
        seconds = (tiff.imagej_metadata or {}).get("finterval")
        inverted = page.photometric == _WHITE_IS_ZERO and dtype.kind in "ub"

    def decode(_part: int) -> np.ndarray:
        with _opened(path) as tiff:
            arrays = [part.asarray(maxworkers=thread_count()) for part in _parts(tiff)]
        array = arrays[0] if len(arrays) == 1 else np.stack(arrays)
        if palette is not None:
            return (palette.T >> 8 * int(palette.max() > 255)).astype(np.uint8)[array.astype(int)]
        return ~array if inverted else array

    if palette is not None:
        shape, roles, dtype = (*shape, 3), roles + COLOUR, np.dtype(np.uint8)
    scan = array_scan(
        "TIFF", Decoded(shape, dtype, decode), roles, placement, frame_seconds=seconds
    )
    return replace(scan, movie=scan.description.grid.ndim == 2 and scan.description.frames > 1)


def _parts(tiff: tifffile.TiffFile) -> list[Any]:
    """The largest series, or all the like pictures of a file that was written page by page."""
    if not tiff.series:
        raise VoxbayesError("it is cut off or corrupt: it holds no picture")
    main = max(tiff.series, key=lambda series: series.size)
    alike = [s for s in tiff.series if (s.shape, s.dtype) == (main.shape, main.dtype)]
    return alike if set(main.axes) <= set("YXS") else [main]


def _check_whole(tiff: tifffile.TiffFile, parts: list[Any]) -> None:
    last = parts[-1].pages[-1]
    ends = (
        [a + b for a, b in zip(last.dataoffsets, last.databytecounts, strict=True)] if last else []
    )
    if parts[-1].dataoffset is not None:
        ends.append(parts[-1].dataoffset + parts[-1].nbytes)
    if not ends or (last.parent is tiff and max(ends) > tiff.filehandle.size):
        raise VoxbayesError("it is cut off: its last picture ends past the end of the file")


def _roles(axes: str, shape: tuple[int, ...], page: Any) -> str:
    depth = next((axes.rindex(axis) for axis in "ZIQ" if axis in axes), None)
    coloured = page.photometric in (_RGB, _YCBCR) or bool(page.extrasamples)
    if axes == "SYX" and page.is_shaped and page.dtype != np.uint8:
        depth, coloured = 0, False  # tifffile's own guess for a stack of three or four slices
    return "".join(
        SPACE
        if axis in "YX" or number == depth
        else COLOUR
        if axis == "S" and coloured and size <= 4
        else FRAME
        for number, (axis, size) in enumerate(zip(axes, shape, strict=True))
    )


def _placement(tiff: tifffile.TiffFile, page: Any, ndim: int) -> Placement:
    if (
        tiff.is_ome
        and (pixels := fromstring(tiff.ome_metadata or "").find(".//{*}Pixels")) is not None
    ):
        names = [f"PhysicalSize{axis}" for axis in "ZYX"[-ndim:]]
        units = [millimetres(pixels.get(f"{name}Unit", "µm")) or 0 for name in names]
        steps = np.array([float(pixels.get(name, 0)) for name in names])
        return Placement.upright(steps * units, "OME-TIFF metadata")
    density = [page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "YX"]
    steps = np.array([length / count if count else 0 for count, length in density])
    imagej = tiff.imagej_metadata or {}
    if unit := millimetres(str(imagej.get("unit", ""))):
        units = [millimetres(str(imagej.get(f"{axis}unit", ""))) or unit for axis in "zyx"]
        steps = np.abs([float(imagej.get("spacing", 1)), *steps]) * units
        return Placement.upright(steps[-ndim:], "ImageJ metadata")
    # Dots per inch describe a printer, except from ITK, which stores its spacing that way.
    by_itk = page.resolutionunit == _INCH and "InsightToolkit" in page.software
    steps *= 25.4 if by_itk else 10 * (page.resolutionunit == _CENTIMETRE)
    printed = np.isclose(25.4 / steps[0], _PRINTERS_DPI, rtol=1e-3).any() and not by_itk
    if ndim == 2 and not printed and steps[0] != 10:
        return Placement.upright(steps, "TIFF resolution")
    return Placement.unknown(ndim)


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs a broken chain of pages, and goes on with those that it found."""
    errors = []

    def keep(record: logging.LogRecord) -> bool:
        private_tag = re.search(r"TiffTag \d{5}", record.getMessage())
        if record.levelno >= logging.ERROR and not private_tag:
            errors.append(record.getMessage().rpartition("> ")[2])
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(keep)
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff
    finally:
        logger.removeFilter(keep)
    if errors:
        raise VoxbayesError(f"it is cut off or corrupt ({errors[0][:120]})")
