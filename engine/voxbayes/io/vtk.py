"""Legacy VTK structured points and VTK XML images, through VTK's own readers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import SPACE, Decoded, array_scan, channel_role
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Scan, check_memory, check_size
from voxbayes.volume import NO_SPACING

_HEAD_BYTES = 2**16


def open_vtk(path: Path) -> Scan:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode("latin-1")
    legacy = head.lstrip().startswith("#")
    reader, spaced = _legacy_reader(path, head) if legacy else _xml_reader(head)
    reader.SetFileName(str(path))
    with _complaints_raised():
        reader.Update()
    image = reader.GetOutput()
    array, cells = _voxels(image)
    sizes = np.array(image.GetDimensions())
    inside = cells & (sizes > 1)  # cell values lie between the points
    shape = tuple((sizes - inside).tolist()[::-1])
    if len(array) != np.prod(shape):
        raise VoxbayesError(f"it holds {len(array):,} values for {np.prod(shape):,} voxels")
    steps = np.reshape(image.GetDirectionMatrix().GetData(), (3, 3)) * image.GetSpacing()
    origin = image.GetOrigin() + steps @ (image.GetExtent()[::2] + inside / 2)
    placement = Placement(steps[:, ::-1], origin, "VTK spacing" if spaced else NO_SPACING)
    roles = SPACE * 3 + "".join(channel_role(size, array.dtype) for size in array.shape[1:])
    stored = Decoded(shape + array.shape[1:], array.dtype, lambda _: array)
    return array_scan("VTK" if legacy else "VTK XML image", stored, roles, placement)


def _legacy_reader(path: Path, head: str) -> tuple[Any, bool]:
    from vtkmodules.vtkIOLegacy import vtkStructuredPointsReader

    kind = re.search(r"(?im)^\s*DATASET\s+(\w+)", head)
    if kind and kind[1].upper() != "STRUCTURED_POINTS":
        raise VoxbayesError(f"it holds a VTK {kind[1]} mesh, not an image (STRUCTURED_POINTS)")
    sizes = re.search(r"(?i)DIMENSIONS\s+(\d+)\s+(\d+)\s+(\d+)", head)
    extent = re.search(r"(?i)EXTENT((?:\s+-?\d+){6})", head)
    if not (sizes or extent):
        raise VoxbayesError("its VTK header is cut off, or gives no DIMENSIONS")
    shape = [int(size) for size in sizes.groups()[::-1]] if sizes else _shape(extent)
    check_size(shape)
    if np.prod(shape) > 8 * path.stat().st_size:
        raise VoxbayesError(f"it is cut off: it is too short for its {np.prod(shape):,} voxels")
    check_memory([path.stat().st_size], np.uint8, copies=4)
    spaced = re.search(r"(?im)^\s*(SPACING|ASPECT_RATIO)\s", head)
    return vtkStructuredPointsReader(), bool(spaced)


def _xml_reader(head: str) -> tuple[Any, bool]:
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    extent = re.search(r"""<ImageData[^>]*WholeExtent\s*=\s*["']((?:\s*-?\d+){6})""", head)
    if not extent:
        raise VoxbayesError("it is a VTK XML file that is cut off, or holds a mesh and no image")
    check_size(_shape(extent))
    check_memory(_shape(extent), np.float64)
    return vtkXMLImageDataReader(), "Spacing" in head


def _shape(extent: Any) -> list[int]:
    bounds = [int(bound) for bound in extent[1].split()]
    return [bounds[axis + 1] - bounds[axis] + 1 for axis in (4, 2, 0)]


def _voxels(image: Any) -> tuple[np.ndarray, bool]:
    """The scalars, else the first array, and whether they belong to cells."""
    for cells, data in enumerate((image.GetPointData(), image.GetCellData())):
        for array in (data.GetScalars(), data.GetArray(0)):
            if array is not None:
                return vtk_to_numpy(array), bool(cells)
    raise VoxbayesError("it is cut off, or holds a VTK grid with no values on it")


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """VTK reports a damaged file only by printing, and then returns what it has."""
    window, log = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(log)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(verbosity)
    if complaints := log.GetOutput():
        lines = complaints if isinstance(complaints, str) else complaints.decode("latin-1")
        cause = lines.strip().split("\n\n")[0].splitlines()[-1].rpartition("): ")[2]
        raise VoxbayesError(f"it is cut off or corrupt (VTK says: {cause[:120].strip()})")
