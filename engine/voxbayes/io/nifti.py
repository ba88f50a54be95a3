"""NIfTI-1 and NIfTI-2.

The few header fields that matter are read here, because importing nibabel takes longer than
reading a 256³ scan. nibabel writes the header, and is the reference in the tests.
"""

import struct
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, array_scan, writable
from voxbayes.io.deflate import write_gzip_arrays
from voxbayes.io.files import head_of
from voxbayes.io.payload import Payload, companion
from voxbayes.io.placement import RAS_TO_LPS, Placement, as_written, mark, padded
from voxbayes.io.scan import Scan
from voxbayes.volume import Grid

_LAYOUTS = {  # header size -> field -> (offset, struct format)
    348: {
        "dim": (40, "8h"), "intent": (68, "h"), "datatype": (70, "h"), "pixdim": (76, "8f"),
        "offset": (108, "f"), "scale": (112, "2f"), "units": (123, "B"), "descrip": (148, "80s"),
        "qform_code": (252, "h"), "sform_code": (254, "h"), "quatern": (256, "6f"),
        "srow": (280, "12f"), "magic": (344, "3s"),
    },
    540: {
        "magic": (4, "3s"), "datatype": (12, "h"), "dim": (16, "8q"), "pixdim": (104, "8d"),
        "offset": (168, "q"), "scale": (176, "2d"), "descrip": (240, "80s"),
        "qform_code": (344, "i"), "sform_code": (348, "i"), "quatern": (352, "6d"),
        "srow": (400, "12d"), "units": (500, "i"), "intent": (504, "i"),
    },
}  # fmt: skip
_TYPES = {
    2: "u1", 4: "i2", 8: "i4", 16: "f4", 32: "c8", 64: "f8", 128: "u1", 256: "i1", 512: "u2",
    768: "u4", 1024: "i8", 1280: "u8", 1792: "c16", 2304: "u1",
}  # fmt: skip
_CHANNELS = {128: (3,), 2304: (4,)}
_MILLIMETRES = {1: 1e3, 3: 1e-3}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_CIFTI_INTENTS = range(3000, 3100)


def partner(path: Path, suffix: str) -> Path:
    """The `.hdr` of an `.img` or the reverse; either may be compressed."""
    stem = (path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2") else path).stem
    return companion(path, stem + suffix, f"{stem}{suffix}.gz", f"{stem}{suffix}.bz2")


def open_nifti(path: Path) -> Scan:
    head, encoding = head_of(path)
    header, order = _parse(head)
    if not 1 <= header.dim[0] <= 7:
        raise VoxbayesError(f"its header is corrupt: it claims {header.dim[0]} axes")
    if header.intent in _CIFTI_INTENTS:
        raise VoxbayesError("it is a CIFTI file, which holds values on surfaces and no image")
    if header.datatype not in _TYPES:
        raise VoxbayesError(f"its NIfTI data type, {header.datatype}, is not supported")
    skip = int(header.offset)
    if header.magic.startswith(b"ni"):
        path = partner(path, ".img")
        encoding = head_of(path)[1] if path.suffix.lower() != ".img" else "raw"
    else:
        skip = max(skip, 352 if header.magic == b"n+1" else 544)
    sizes = header.dim[1 : header.dim[0] + 1]
    axes, channels = min(len(sizes), 3), _CHANNELS.get(header.datatype, ())
    dtype = np.dtype(order + _TYPES[header.datatype])
    slope, intercept = header.scale
    scaled = slope != 0 and np.isfinite(slope) and not channels
    return array_scan(
        f"NIfTI-{header.magic[2:].decode()}",
        Payload(((path, 0),), sizes[::-1] + channels, dtype, encoding, skip),
        FRAME * (len(sizes) - axes) + SPACE * axes + COLOUR * len(channels),
        _placement(header, sizes[:axes]).with_mark(header.descrip.decode("latin-1")),
        frame_seconds=header.pixdim[4] * _SECONDS.get(header.units & 56, 0),
        rescale=(slope, intercept if np.isfinite(intercept) else 0) if scaled else (1, 0),
    )


def write_nifti(path: Path, array: np.ndarray, grid: Grid) -> None:
    from nibabel import Nifti1Header, Nifti2Header

    array = writable(array)
    sizes, steps, origin = as_written(grid)
    affine = np.eye(4)
    affine[: len(sizes), : len(sizes)] = steps.T
    affine[:3, 3] = padded(origin)
    affine[:3] *= RAS_TO_LPS[:, None]
    header = (Nifti1Header if max(sizes) < 2**15 else Nifti2Header)(endianness="<")
    header.set_data_dtype(array.dtype)
    header.set_data_shape(sizes)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm" if grid.unit == "mm" else "unknown")
    header.set_data_offset(header.single_vox_offset)
    header["descrip"] = mark(grid)
    start = header.binaryblock + bytes(4)
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            write_gzip_arrays(file, np.frombuffer(start, np.uint8), array)
        else:
            file.writelines([start, array.data])


def _parse(head: bytes) -> tuple[Any, str]:
    for order in "<>":
        (size,) = struct.unpack_from(order + "i", head)
        if size in _LAYOUTS:
            if len(head) < size:
                raise VoxbayesError("it is cut off inside its header")
            fields = {
                name: struct.unpack_from(order + form, head, offset)
                for name, (offset, form) in _LAYOUTS[size].items()
            }
            values = {name: v[0] if len(v) == 1 else v for name, v in fields.items()}
            return SimpleNamespace(**values), order
    raise VoxbayesError("its NIfTI header is corrupt: it does not start with its own size")


def _placement(header: Any, sizes: tuple[int, ...]) -> Placement:
    """The sform if there is a usable one, else the qform, else the bare spacing."""
    axes, unit = len(sizes), _MILLIMETRES.get(header.units & 7, 1.0)
    spacing = np.nan_to_num(np.abs(header.pixdim[1:4]), posinf=0)
    sform = np.reshape(header.srow, (3, 4))
    long_axes = sform[:, :axes][:, np.array(sizes) > 1]
    if header.sform_code > 0 and np.isfinite(sform).all() and long_axes.any(axis=0).all():
        steps, origin, source = sform[:, :3], sform[:, 3], "NIfTI sform"
    elif header.qform_code > 0:
        handed = (1, 1, -1 if header.pixdim[0] < 0 else 1)
        steps = _rotation(np.array(header.quatern[:3])) * spacing * handed
        origin, source = np.array(header.quatern[3:]), "NIfTI qform"
    else:
        return Placement.upright(spacing[:axes][::-1] * unit, "NIfTI pixdim")
    scale = RAS_TO_LPS * unit
    # Writers of 2D files fill in the same sform for a photograph as for an axial slice.
    oriented = axes == 3 or bool(steps[2, :2].any() or origin[2])
    return Placement((steps * scale[:, None])[:, :axes][:, ::-1], origin * scale, source, oriented)


def _rotation(vector: np.ndarray) -> np.ndarray:
    """The rotation of the unit quaternion that has this vector part."""
    length = vector @ vector
    if length > 1 - 1e-7:  # a half turn, blurred by single precision
        vector, length = vector / np.sqrt(length), 1.0
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * np.sqrt(1 - length) * cross + 2 * cross @ cross
