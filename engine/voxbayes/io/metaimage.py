"""MetaImage: `.mha`, and `.mhd` with its data in other files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from isal import isal_zlib

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import FRAME, SPACE, array_scan, channel_role, writable
from voxbayes.io.payload import Encoding, Payload, companion, header_lines, numbered
from voxbayes.io.placement import Placement, as_written, mark, millimetres, padded
from voxbayes.io.scan import Scan
from voxbayes.io.scanned import Comments, with_scanned
from voxbayes.volume import NO_SPACING, Grid

_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4",
    "DOUBLE": "f8",
}  # fmt: skip
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Orientation": "TransformMatrix",
    "Rotation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def open_metaimage(path: Path) -> Scan:
    header, files = _read_header(path)
    sizes = tuple(int(size) for size in header["DimSize"].split())
    code = _TYPES.get(header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY"))
    if code is None:
        raise VoxbayesError(f"its element type, {header['ElementType']}, is not supported")
    dtype = np.dtype((">" if _is_true(header, "BinaryDataByteOrderMSB") else "<") + code)
    # A tracked freehand sweep is a pile of pictures, each with a pose of its own.
    sweep = any(name.startswith("Seq_Frame") for name in header)
    axes = min(len(sizes), 2 if sweep else 3)
    shape, roles = sizes[::-1], FRAME * (len(sizes) - axes) + SPACE * axes
    if (channels := int(header.get("ElementNumberOfChannels", 1))) != 1:
        shape, roles = (*shape, channels), roles + channel_role(channels, dtype)
    packed, skip = _is_true(header, "CompressedData"), int(header.get("HeaderSize", 0))
    encoding: Encoding = "zlib" if packed else "raw"
    if not packed and "BinaryData" in header and not _is_true(header, "BinaryData"):
        encoding = "text"
    if skip > 0:  # counted from the start of the file, before any unpacking
        files = [(file, skip) for file, _ in files]
    skip, packed_bytes = 0 if packed else min(skip, 0), int(header.get("CompressedDataSize", 0))
    payload = Payload(tuple(files), shape, dtype, encoding, skip, packed_bytes)
    placement = _placement(header, len(sizes), axes).with_mark(header.get("Comment", ""))
    scan = with_scanned(array_scan("MetaImage", payload, roles, placement), header)
    return replace(scan, movie=sweep)


def write_metaimage(path: Path, array: np.ndarray, grid: Grid, comments: Comments) -> None:
    array = writable(array)
    sizes, steps, origin = as_written(grid)
    spacing = np.linalg.norm(steps, axis=1)
    packed = isal_zlib.compress(array.data, 1)
    data = path.with_suffix(".zraw") if path.suffix.lower() == ".mhd" else path
    fields = {
        "Comment": mark(grid),
        "ObjectType": "Image",
        "NDims": len(sizes),
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(packed),
        "TransformMatrix": _words(steps / spacing[:, None]),
        "Offset": _words(origin),
        "ElementSpacing": _words(spacing),
        "DimSize": " ".join(map(str, sizes)),
        "ElementType": "MET_" + next(k for k, v in _TYPES.items() if v == array.dtype.str[1:]),
        **comments,
        "ElementDataFile": "LOCAL" if data == path else data.name,
    }
    text = "".join(f"{name} = {value}\n" for name, value in fields.items())
    path.write_bytes(text.encode(errors="surrogateescape"))
    with data.open("ab") as file:
        file.write(packed)


def _read_header(path: Path) -> tuple[dict[str, str], list[tuple[Path, int]]]:
    header = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        for line in lines:
            key, _, value = (part.strip() for part in line.partition("="))
            header[_SYNONYMS.get(key, key)] = value
            if key == "ElementDataFile":
                break
        for key in ("DimSize", "ElementType", "ElementDataFile"):
            if not header.get(key):
                raise VoxbayesError(f"its MetaImage header is cut off, or lacks {key}")
        name = header["ElementDataFile"]
        if name.upper() == "LOCAL":
            return header, [(path, file.tell())]
        if name.split()[0] == "LIST":
            return header, [(companion(path, line), 0) for line in lines if line]
    patterned = "%" in name and len(name.split()) >= 4
    names = numbered(*name.rsplit(maxsplit=3)) if patterned else [name]
    return header, [(companion(path, name), 0) for name in names]


def _placement(header: dict[str, str], ndim: int, axes: int) -> Placement:
    field = next((name for name in ("ElementSpacing", "ElementSize") if name in header), None)
    spacing = _numbers(header[field])[:axes] if field else np.ones(axes)
    matrix = _numbers(header["TransformMatrix"]) if "TransformMatrix" in header else np.eye(ndim)
    if spacing.size != axes or matrix.size != ndim**2:
        raise VoxbayesError("its header's fields disagree on the number of axes")
    unit = millimetres(header.get("DistanceUnits", "")) or 1.0
    steps = np.array([padded(row) for row in matrix.reshape(ndim, ndim)[:axes]]).T * spacing
    known = "TransformMatrix" in header and "?" not in header.get("AnatomicalOrientation", "")
    return Placement(
        steps[:, ::-1] * unit,
        padded(_numbers(header.get("Offset", ""))[:3]) * unit,
        f"MetaImage {field}" if field else NO_SPACING,
        oriented=known and axes == 3,
    )


def _is_true(header: dict[str, str], name: str) -> bool:
    return header.get(name, "")[:1] in ("T", "t", "1")


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _words(values: np.ndarray) -> str:
    return " ".join(repr(value + 0.0) for value in values.ravel().tolist())
