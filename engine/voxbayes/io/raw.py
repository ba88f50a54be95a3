"""Arrays with no geometry: NumPy's `.npy`, and raw bytes whose layout the user gives."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, Decoded, Stored, array_scan, channel_role
from voxbayes.io.payload import Payload
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Scan


@dataclass(frozen=True)
class RawLayout:
    """How to read a file of bare numbers.

    Attributes:
        shape: (y, x), (z, y, x) or (frames, z, y, x); x runs fastest in the file.
        dtype: A NumPy type name, such as "uint8", "int16" or "float32".
        header_bytes: Bytes to skip at the start; -1 takes the data from the end of the file.
        big_endian: Whether the most significant byte comes first.
    """

    shape: tuple[int, ...]
    dtype: str = "uint8"
    header_bytes: int = 0
    big_endian: bool = False

    def __str__(self) -> str:
        """One line that `parse` reads back, with the sizes in x, y, z order."""
        sizes = "x".join(map(str, self.shape[::-1]))
        order = ":big" if self.big_endian else ""
        return f"{sizes}:{self.dtype}:{self.header_bytes}{order}"

    @classmethod
    def parse(cls, text: str) -> "RawLayout":
        """Read `XxYxZ[:TYPE[:HEADER][:big]]`."""
        parts = re.fullmatch(r"(\d+(?:x\d+)+)(?::([^:]+))?(?::(-?\d+))?(?::(big|little))?", text)
        if not parts:
            raise VoxbayesError(f"'{text}' is not a raw layout such as 256x256x128:int16:0:big")
        shape = tuple(int(size) for size in parts[1].split("x"))[::-1]
        return cls(shape, parts[2] or "uint8", int(parts[3] or 0), parts[4] == "big")


def open_raw(path: Path, layout: RawLayout | str) -> Scan:
    layout = RawLayout.parse(layout) if isinstance(layout, str) else layout
    try:
        dtype = np.dtype(layout.dtype)
    except (TypeError, ValueError, SyntaxError):
        raise VoxbayesError(
            f"'{layout.dtype}' is not a number type; try uint8, int16, uint16 or float32"
        ) from None
    shape = tuple(map(int, layout.shape))
    if not 2 <= len(shape) <= 4 or layout.header_bytes < -1:
        raise VoxbayesError("a raw file needs 2, 3 or 4 sizes, and a header size of -1 or more")
    dtype = dtype.newbyteorder(">") if layout.big_endian else dtype
    size, needed = path.stat().st_size, math.prod(shape) * dtype.itemsize
    spare = size - needed - max(layout.header_bytes, 0)
    # Spare bytes that nobody expects nearly always mean a wrong shape or type.
    if spare < 0 or (spare > 0 and layout.header_bytes == 0):
        raise VoxbayesError(
            f"it has {size:,} bytes, but {' x '.join(map(str, shape[::-1]))} voxels of "
            f"{dtype.name} and the header take {size - spare:,}. Check the shape, the type and "
            "the header size"
        )
    payload = Payload(((path, 0),), shape, dtype, skip=layout.header_bytes)
    roles = (FRAME + SPACE * 3)[-len(shape) :]
    return array_scan("Raw", payload, roles, Placement.unknown(roles.count(SPACE)))


def open_npy(path: Path) -> Scan:
    with path.open("rb") as file:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        payload = Payload(((path, file.tell()),), shape, dtype)
    while len(shape) > 3 and shape[-1] == 1:
        shape = shape[:-1]
    coloured = len(shape) > 2 and channel_role(shape[-1], dtype) == COLOUR and min(shape[-3:-1]) > 4
    axes = len(shape) - coloured
    roles = FRAME * (axes - 3) + SPACE * min(axes, 3) + COLOUR * coloured
    stored: Stored = Payload(payload.files, shape, dtype)
    if fortran:
        stored = Decoded(
            shape, dtype, lambda _: payload.read().reshape(shape[::-1]).T, payload.check
        )
    return array_scan("NumPy", stored, roles, Placement.unknown(roles.count(SPACE)))
