"""NRRD. pynrrd parses the header; `Payload` reads the data faster, and checks it."""

import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, array_scan, channel_role, writable
from voxbayes.io.deflate import PIECE_BYTES, write_gzip, write_gzip_arrays
from voxbayes.io.payload import Encoding, Payload, companion, header_lines, numbered
from voxbayes.io.placement import Placement, as_written, mark, millimetres, padded
from voxbayes.io.scan import Scan
from voxbayes.io.scanned import Comments, with_scanned
from voxbayes.volume import Grid

_TYPES = {  # the first name is the one that is written
    "i1": ("int8", "signed char", "int8_t"),
    "u1": ("uint8", "uchar", "unsigned char", "uint8_t"),
    "i2": ("int16", "short", "short int", "signed short", "signed short int", "int16_t"),
    "u2": ("uint16", "ushort", "unsigned short", "unsigned short int", "uint16_t"),
    "i4": ("int32", "int", "signed int", "int32_t"),
    "u4": ("uint32", "uint", "unsigned int", "uint32_t"),
    "i8": ("int64", "longlong", "long long", "long long int", "signed long long",
           "signed long long int", "int64_t"),
    "u8": ("uint64", "ulonglong", "unsigned long long", "unsigned long long int", "uint64_t"),
    "f4": ("float",),
    "f8": ("double",),
}  # fmt: skip
_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw", "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2",
    "ascii": "text", "text": "text", "txt": "text", "hex": "hex",
}  # fmt: skip
_TO_LPS = {
    "lps": (1, 1, 1), "left-posterior-superior": (1, 1, 1),
    "ras": (-1, -1, 1), "right-anterior-superior": (-1, -1, 1),
    "las": (1, -1, 1), "left-anterior-superior": (1, -1, 1),
}  # fmt: skip
_SPATIAL_KINDS = ("domain", "space", "???", "none")
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}


def open_nrrd(path: Path) -> Scan:
    header, payload = _read_header(path)
    roles = _roles(header, payload)
    placement = _placement(header, [axis for axis, role in enumerate(roles) if role == SPACE])
    scan = array_scan(
        "NRRD",
        payload,
        roles[::-1],
        placement.with_mark(header.get("content", "")),
        frame_seconds=_frame_seconds(header, roles),
    )
    scan = with_scanned(scan, header["comments"])
    return replace(scan, movie=scan.description.grid.ndim == 2 and scan.description.frames > 1)


def read_nrrd(path: str | PathLike[str]) -> np.ndarray:
    """Every stored number in C order, so that vectors stay on the last axis."""
    _, payload = _read_header(Path(path))
    return payload.read().reshape(payload.shape)


def write_nrrd(
    path: str | PathLike[str], array: np.ndarray, grid: Grid, comments: Comments | None = None
) -> None:
    """Write an array of the grid's shape, or one with a last axis of LPS components."""
    array, path = writable(array), Path(path)
    if array.shape[: grid.ndim] != grid.shape or array.ndim > grid.ndim + 1:
        raise VoxbayesError(f"An array of shape {array.shape} does not fit a grid of {grid.shape}.")
    header = _header(grid, array.dtype, array.shape[grid.ndim :])
    header += "".join(f"{name}:={value}\n" for name, value in (comments or {}).items()).encode()
    if path.suffix.lower() == ".nhdr":
        data = path.with_name(f"{path.name}.gz")
        path.write_bytes(header + b"data file: " + bytes(Path(data.name)) + b"\n")
        with data.open("wb") as file:
            write_gzip_arrays(file, array)
        return
    with path.open("wb") as file:
        file.write(header + b"\n")
        write_gzip_arrays(file, array)


def write_sparse_nrrd(
    path: str | PathLike[str], sites: np.ndarray, values: np.ndarray, grid: Grid
) -> None:
    """Write a map that is zero but at `sites`, without ever holding the whole of it.

    `sites` are ascending flat indices; `values` has a number or an LPS vector for each.
    """
    values = writable(values)
    components = values.shape[1:]
    row = np.dtype((np.void, values.itemsize * math.prod(components)))
    rows = values.reshape(-1).view(row)
    voxels, length = math.prod(grid.shape), PIECE_BYTES // row.itemsize
    starts = range(0, voxels, length)
    cuts = np.searchsorted(sites, [*starts, voxels]).tolist()

    def piece(number: int) -> np.ndarray:
        start, inside = starts[number], slice(cuts[number], cuts[number + 1])
        dense = np.zeros(min(length, voxels - start), row)
        dense.put(sites[inside] - start, rows[inside])
        return dense.view(np.uint8)

    with Path(path).open("wb") as file:
        file.write(_header(grid, values.dtype, components) + b"\n")
        write_gzip(file, piece, len(starts))


def _header(grid: Grid, dtype: np.dtype, components: tuple[int, ...]) -> bytes:
    sizes, steps, origin = as_written(grid)
    fields = {
        "content": mark(grid),
        "type": _TYPES[dtype.str[1:]][0],
        "dimension": len(components) + len(sizes),
        **({"space": "left-posterior-superior"} if len(sizes) == 3 else {"space dimension": 2}),
        "sizes": " ".join(map(str, components + sizes)),
        "space directions": " ".join(
            ["none"] * len(components) + [*map(nrrd.format_vector, steps + 0.0)]
        ),
        "kinds": " ".join(["vector"] * len(components) + ["domain"] * len(sizes)),
        "endian": "little",
        "encoding": "gzip",
        **({"space units": " ".join(['"mm"'] * len(sizes))} if grid.unit == "mm" else {}),
        "space origin": nrrd.format_vector(origin + 0.0),
    }
    return "".join(["NRRD0004\n", *(f"{k}: {v}\n" for k, v in fields.items())]).encode()


def _read_header(path: Path) -> tuple[dict[str, Any], Payload]:
    lines: list[str] = []
    listed: list[str] = []
    comments: Comments = {}
    ended = False
    with path.open("rb") as file:
        for line in header_lines(file):
            if ended := not line:
                break
            listing = lines and lines[-1].replace(" ", "").startswith("datafile:LIST")
            key, is_comment, value = line.partition(":=")
            if is_comment and not listing:  # pynrrd would take these for fields
                comments[key] = value
            else:
                (listed if listing else lines).append(line)
        offset = file.tell()
    if not ended and not any(line.replace(" ", "").startswith("datafile:") for line in lines):
        raise VoxbayesError("it is cut off inside its header")
    parsed = nrrd.read_header(lines)
    header = {name.replace(" ", "").lower(): value for name, value in parsed.items()}
    header["comments"] = comments
    if missing := [name for name in ("type", "sizes", "encoding") if name not in header]:
        raise VoxbayesError(f"its NRRD header has no '{missing[0]}' field")
    code = next((code for code, names in _TYPES.items() if header["type"].lower() in names), None)
    if code is None or header["encoding"].lower() not in _ENCODINGS:
        raise VoxbayesError(
            f"its type '{header['type']}' or encoding '{header['encoding']}' is not known"
        )
    files = [(path, offset)]
    if name := header.get("datafile"):
        patterned = "%" in name and len(name.split()) >= 4
        names = listed or (numbered(*name.split()[:4]) if patterned else [name])
        files = [(companion(path, name), 0) for name in names]
    return header, Payload(
        tuple((file, _after_lines(file, at, header.get("lineskip", 0))) for file, at in files),
        tuple(header["sizes"].tolist()[::-1]),
        np.dtype((">" if header.get("endian", "").lower() == "big" else "<") + code),
        _ENCODINGS[header["encoding"].lower()],
        header.get("byteskip", 0),
    )


def _after_lines(path: Path, offset: int, lines: int) -> int:
    with path.open("rb") as file:
        file.seek(offset)
        for _ in range(lines):
            if not file.readline():
                break
        return file.tell()


def _roles(header: dict[str, Any], payload: Payload) -> str:
    """One letter for each axis, fastest first. Spatial axes past the third are time."""
    sizes = payload.shape[::-1]
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    directions = header.get("spacedirections")
    if len(kinds) != len(sizes) or (directions is not None and len(directions) > len(sizes)):
        raise VoxbayesError("its header's fields disagree on the number of axes")
    if directions is None:
        spatial = [kind in _SPATIAL_KINDS for kind in kinds]
        if sum(spatial) == 4 and np.isnan(header.get("spacings", [1.0])[0]):
            spatial[0] = False
    else:
        spatial = [not np.isnan(row).all() for row in _directions(header)]
    roles = ""
    for axis, (kind, size) in enumerate(zip(kinds, sizes, strict=True)):
        if spatial[axis] and kind != "time" and roles.count(SPACE) < 3:
            roles += SPACE
        elif kind in ("rgb-color", "rgba-color", "3-color", "4-color") and size in (3, 4):
            roles += COLOUR
        else:
            roles += channel_role(size, payload.dtype) if kind == "vector" else FRAME
    return roles


def _directions(header: dict[str, Any]) -> np.ndarray:
    """One row for each axis. Some writers leave out the rows of trailing axes."""
    rows = np.array(header["spacedirections"], float)
    missing = np.full((len(header["sizes"]) - len(rows), rows.shape[1]), np.nan)
    return np.vstack([rows, missing])


def _placement(header: dict[str, Any], axes: list[int]) -> Placement:
    axes = axes[::-1]
    if "spacedirections" in header and axes:
        space = header.get("space", "").lower().removesuffix("-time").removesuffix("t")
        units = padded([millimetres(unit) or 1 for unit in header.get("spaceunits", ())])
        scale = np.where(units, units, 1) * _TO_LPS.get(space, 1)
        steps = np.array([padded(row) for row in _directions(header)[axes]]) * scale
        origin = padded(np.nan_to_num(header.get("spaceorigin", ()))) * scale
        return Placement(steps.T, origin, "NRRD space directions", space in _TO_LPS)
    unset = np.full(len(header["sizes"]), np.nan)
    low, high = header.get("axismins", unset)[axes], header.get("axismaxs", unset)[axes]
    centres = header.get("centerings", header.get("centers", ["cell"] * unset.size))
    cell = np.array([centres[axis] != "node" for axis in axes])
    spacing = header.get("spacings", unset)[axes]
    spacing = np.where(
        np.isnan(spacing), (high - low) / (header["sizes"][axes] - 1 + cell), spacing
    )
    if not np.isfinite(spacing).all():
        return Placement.unknown(len(axes))
    scale = np.array([millimetres(header.get("units", [""] * unset.size)[a]) or 1 for a in axes])
    origin = np.nan_to_num(low + cell * spacing / 2) * scale
    return Placement.upright(spacing * scale, "NRRD spacings", origin[::-1])


def _frame_seconds(header: dict[str, Any], roles: str) -> float | None:
    axis = roles.rfind(FRAME)
    if axis < 0 or "spacings" not in header or "units" not in header:
        return None
    return float(header["spacings"][axis]) * _SECONDS.get(header["units"][axis], 0)
