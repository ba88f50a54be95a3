"""GE Voluson "Kretz" volumes: beams and sweep planes, converted to a Cartesian grid."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import SPACE, Decoded, array_scan
from voxbayes.io.payload import cut_off
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Description, Scan, check_memory, check_size
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid, Volume

Reader = Callable[[int, int], bytes]
"""Gives the bytes at an offset in the stream."""

_NAME, _SIGNATURE = "GE Kretz", b"KRETZFILE"
_SIZES = ((0xC000, 3), (0xC000, 2), (0xC000, 1))  # sweep planes, beams, samples
_RADIAL_STEP, _FIRST_SAMPLE, _AXIS_OFFSET = (0xC100, 1), (0xC200, 1), (0xC200, 2)
_SWEEP_ANGLES, _BEAM_ANGLES = (0xC300, 1), (0xC300, 2)
_VOXELS, _CARTESIAN_STEP = (0xD000, 1), (0x0010, 0x22)
_MOST_VOXELS = 2**24  # beyond this the output is coarser than the radial step
_MOST_RECORDS = 100_000


@dataclass(frozen=True)
class _Sweep:
    """A sample at range r on beam θ of plane φ lies at

    x = r sin θ, y = -u sin φ, z = pivot + u cos φ, where u = r cos θ - pivot.
    """

    ranges: np.ndarray
    beams: np.ndarray
    planes: np.ndarray
    pivot: float

    def grid(self) -> Grid:
        ends = self.ranges[[0, -1], None]
        x, u = ends * np.sin(self.beams), ends * np.cos(self.beams) - self.pivot
        u = np.array([[u.min()], [u.max()]])
        z, y = self.pivot + u * np.cos(self.planes), -u * np.sin(self.planes)
        low, extent = np.array([(axis.min(), np.ptp(axis)) for axis in (z, y, x)]).T
        step = max(self.ranges[1] - self.ranges[0], np.cbrt(extent.prod() / _MOST_VOXELS))
        placement = Placement.upright([step] * 3, "Kretz scan geometry", low[::-1])
        return placement.fitted([max(2, int(size) + 1) for size in np.ceil(extent / step)])[0]

    def converted(self, samples: np.ndarray, grid: Grid) -> Volume:
        """Two bilinear passes: each plane onto (depth, x), then across the planes."""
        z, y, x = (
            start + step * np.arange(size)
            for start, step, size in zip(grid.origin[::-1], grid.spacing, grid.shape, strict=True)
        )
        step = max(self.ranges[1] - self.ranges[0], grid.spacing[0] / 2)
        depths = np.arange(0, self.ranges[-1] + step, step)
        depths = depths[depths >= self.ranges[0] * np.cos(self.beams).min() - step]
        check_memory((depths.size, x.size, self.planes.size), np.float32, copies=3)
        beam = _index(np.arctan2(x, depths[:, None]), self.beams)
        sample = _index(np.hypot(x, depths[:, None]), self.ranges)
        flat = _bilinear(np.ascontiguousarray(samples.transpose(1, 2, 0)), beam, sample)
        flat = np.ascontiguousarray(flat.transpose(2, 0, 1))
        voxels, scanned = np.empty(grid.shape, np.uint8), np.empty(grid.shape, bool)

        def fill(start: int, stop: int) -> None:
            height = z[start:stop, None] - self.pivot
            plane = _index(np.arctan2(-y, height), self.planes)
            values = _bilinear(flat, plane, _index(self.pivot + np.hypot(y, height), depths))
            scanned[start:stop] = inside = ~np.isnan(values)
            voxels[start:stop] = np.where(inside, values + 0.5, 0)

        over_slabs(fill, grid.shape[0], thickness=4)
        return Volume(voxels, grid, scanned)


def open_kretz(path: Path) -> Scan:
    def read(start: int, length: int) -> bytes:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    return kretz_scan(read, path.stat().st_size)


def kretz_scan(read: Reader, length: int) -> Scan:
    records = _records(read, length)

    def numbers(tag: tuple[int, int], dtype: str, count: int = 1) -> np.ndarray:
        size = np.dtype(dtype).itemsize * count
        if tag not in records or records[tag][1] < size:
            raise VoxbayesError("it is cut off or corrupt: its Kretz geometry is incomplete")
        return np.frombuffer(read(records[tag][0], size), dtype)

    shape = tuple(int(numbers(tag, "<u2")[0]) for tag in _SIZES)
    check_size(shape)
    if _VOXELS not in records:
        raise VoxbayesError(
            "it is a wavelet-compressed GE Voluson volume, a closed format (or it is cut off). "
            "Save it again from the scanner or from 4D View with compression off"
        )
    if records[_VOXELS][1] < (count := int(np.prod(shape))):
        raise cut_off(records[_VOXELS][1], count)
    stored = Decoded(shape, np.dtype(np.uint8), lambda _: numbers(_VOXELS, "u1", count).copy())
    if _SWEEP_ANGLES not in records and _BEAM_ANGLES not in records:
        placement = Placement.unknown(3)
        if _CARTESIAN_STEP in records:
            step = numbers(_CARTESIAN_STEP, "<f8")[0]
            step *= 1000 if step < 0.005 else 1  # no probe resolves 5 µm, so that is in metres
            placement = Placement.upright([step] * 3, "Kretz Cartesian step")
        scan = array_scan(_NAME, stored, SPACE * 3, placement)
        return replace(scan, description=replace(scan.description, modality="ultrasound"))
    step = numbers(_RADIAL_STEP, "<f8")[0] * 1000
    sweep = _Sweep(
        (numbers(_FIRST_SAMPLE, "<f8")[0] + np.arange(shape[2])) * step,
        numbers(_BEAM_ANGLES, "<f8", shape[1]) - np.pi / 2,
        numbers(_SWEEP_ANGLES, "<f8", shape[0]) - np.pi / 2,
        -numbers(_AXIS_OFFSET, "<f8")[0] * step,
    )
    angles = all(_is_fan(table) for table in (sweep.beams, sweep.planes))
    lengths = 1e-3 < step < 100 and shape[2] > 1 and abs(sweep.pivot) < 1e4
    if not (angles and lengths and 0 <= sweep.ranges[0] < 1e4):
        raise VoxbayesError("it is corrupt: its Kretz angles or ranges describe no sweep")
    grid = sweep.grid()
    note = "The sweep was converted to a Cartesian grid. The file does not tell left from right."
    about = Description(_NAME, grid, stored.dtype, modality="ultrasound", notes=(note,))
    return Scan(about, lambda _: sweep.converted(stored.read().reshape(shape), grid))


def _records(read: Reader, length: int) -> dict[tuple[int, int], tuple[int, int]]:
    """Where each record's payload starts, and its length."""
    if not read(0, 16).startswith(_SIGNATURE):
        raise VoxbayesError("its Kretz volume is corrupt, or in a closed compressed form")
    records: dict[tuple[int, int], tuple[int, int]] = {}
    at = 16
    for _ in range(_MOST_RECORDS):
        if at + 8 > length:
            break
        group, element, size = struct.unpack("<HHI", read(at, 8))
        if at + 8 + size > length:
            if _VOXELS in records:
                break
            raise cut_off(length, at + 8 + size)
        records.setdefault((group, element), (at + 8, size))
        at += 8 + size
    return records


def _is_fan(angles: np.ndarray) -> bool:
    steps = np.diff(angles)
    steady = steps.size and ((steps > 0).all() or (steps < 0).all())
    return bool(steady and np.abs(angles).max() <= np.pi and np.ptp(angles) > 1e-3)


def _index(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Fractional positions in a monotonic table; NaN outside it."""
    order = np.argsort(table)
    return np.interp(values, table[order], order, np.nan, np.nan).astype(np.float32)


def _bilinear(array: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whole rows of the last axis, at fractional indices on the first two; NaN where those are."""
    inside = ~np.isnan(first + second)
    i, j = first[inside], second[inside]
    top = np.minimum(i.astype(np.intp), array.shape[0] - 2)
    left = np.minimum(j.astype(np.intp), array.shape[1] - 2)
    down, across = ((a - b).astype(np.float32)[:, None] for a, b in ((i, top), (j, left)))
    upper = array[top, left] * (1 - across) + array[top, left + 1] * across
    lower = array[top + 1, left] * (1 - across) + array[top + 1, left + 1] * across
    result = np.full((*first.shape, array.shape[2]), np.nan, np.float32)
    result[inside] = upper * (1 - down) + lower * down
    return result
