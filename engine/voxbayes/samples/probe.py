"""The geometry of a convex array that is rocked from side to side, and its scan conversion."""

from dataclasses import dataclass

import numpy as np

from voxbayes.samples.clay import grid_coordinates
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid

_LATERAL_OVER_AXIAL = 1.25
"""How much wider than the pulse is long a beam is, halfway down the fan."""


@dataclass(frozen=True)
class Probe:
    """A probe in front of the scene that looks along +y. It fans out in z and rocks in x.

    Attributes:
        apex_mm: The y at which all beams meet, behind the probe's face.
        near_mm: Range of the probe's face from the apex.
        far_mm: Range of the last echo.
        fan_degrees: Full angle of one frame.
        sweep_degrees: Full angle through which the frames are rocked.
    """

    apex_mm: float
    near_mm: float
    far_mm: float
    fan_degrees: float
    sweep_degrees: float


class Beams:
    """Echo samples indexed (beam, range, frame), and the way between them and the voxels.

    Each way is two planar resamplings, through an array indexed (z, radius, frame), where the
    radius is the distance from the rocking axis.
    """

    def __init__(self, probe: Probe, grid: Grid, step_mm: float) -> None:
        self.probe, self.grid, self.step_mm = probe, grid, step_mm
        turn = _LATERAL_OVER_AXIAL * step_mm / ((probe.near_mm + probe.far_mm) / 2)
        fan, sweep = np.radians([probe.fan_degrees, probe.sweep_degrees]) / 2
        self.angles = _Axis.over(-fan, fan, turn)
        self.ranges = _Axis.over(probe.near_mm, probe.far_mm, step_mm)
        self.frames = _Axis.over(-sweep, sweep, turn)
        self.shape = (self.angles.count, self.ranges.count, self.frames.count)
        finest = min(step_mm, grid.spacing[1])
        self._radii = _Axis.over(probe.near_mm * np.cos(fan), probe.far_mm, finest)
        x, y, z = grid_coordinates(grid)
        self._x, self._depth, self._z = x[0], y[0] - probe.apex_mm, z[:, 0]

    def from_voxels(self, values: np.ndarray) -> np.ndarray:
        """Sample a field along the beams; beyond the grid its edge is continued."""
        z, depth, x = (
            _Axis(float(axis.flat[0]), float(step), axis.size)
            for axis, step in zip((self._z, self._depth, self._x), self.grid.spacing, strict=True)
        )
        radius, frame = self._radii.values[:, None], self.frames.values
        rocked = _remap_last(
            values, depth.index(radius * np.cos(frame)), x.index(radius * np.sin(frame))
        )
        angle, reach = self.angles.values[:, None], self.ranges.values
        return _remap_first(
            rocked, z.index(reach * np.sin(angle)), self._radii.index(reach * np.cos(angle))
        )

    def to_voxels(self, echoes: np.ndarray) -> np.ndarray:
        """Scan conversion; what it gives outside `fan` means nothing."""
        radius = self._radii.values
        rocked = _remap_first(
            echoes,
            self.angles.index(np.arctan2(self._z, radius)),
            self.ranges.index(np.hypot(self._z, radius)),
        )
        return _remap_last(
            rocked,
            self._radii.index(np.hypot(self._x, self._depth)),
            self.frames.index(np.arctan2(self._x, self._depth)),
        )

    def fan(self) -> np.ndarray:
        """Which voxels the beams reach."""
        radius, z = np.hypot(self._x, self._depth), np.abs(self._z)[:, :, None]
        radius[np.abs(np.arctan2(self._x, self._depth)) > -self.frames.first] = np.inf
        face = np.sqrt(np.maximum(self.probe.near_mm**2 - z**2, 0))
        end = np.sqrt(np.maximum(self.probe.far_mm**2 - z**2, 0))
        return (radius >= np.maximum(face, z / np.tan(-self.angles.first))) & (radius <= end)


@dataclass(frozen=True)
class _Axis:
    first: float
    step: float
    count: int

    @classmethod
    def over(cls, first: float, last: float, step: float) -> "_Axis":
        return cls(float(first), float(step), int(np.ceil((last - first) / step)) + 1)

    @property
    def values(self) -> np.ndarray:
        return self.first + self.step * np.arange(self.count)

    def index(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self.first) / self.step, 0, self.count - 1)


def _corners(
    rows: np.ndarray, columns: np.ndarray, plane: tuple[int, ...]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Flat indices and weights of the four neighbours that bilinear interpolation mixes."""
    return [
        (
            np.ravel_multi_index((row.astype(int), column.astype(int)), plane, mode="clip"),
            ((1 - np.abs(rows - row)) * (1 - np.abs(columns - column))).astype(np.float32),
        )
        for row in (np.floor(rows), np.floor(rows) + 1)
        for column in (np.floor(columns), np.floor(columns) + 1)
    ]


def _remap_first(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolate at fractional indices of the first two axes."""
    corners = _corners(rows, columns, values.shape[:2])
    lines = values.reshape(-1, values.shape[2])
    result = np.zeros((*rows.shape, values.shape[2]), np.float32)

    def fill(start: int, stop: int) -> None:
        for index, weight in corners:
            result[start:stop] += lines[index[start:stop]] * weight[start:stop, :, None]

    over_slabs(fill, len(result), 4)
    return result


def _remap_last(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolate at fractional indices of the last two axes."""
    corners = _corners(rows, columns, values.shape[1:])
    planes = values.reshape(len(values), -1)
    result = np.zeros((len(values), *rows.shape), np.float32)

    def fill(start: int, stop: int) -> None:
        part = planes[start:stop]
        if (lowest := part.min()) == part.max():  # as most of a small structure's distances are
            result[start:stop] = lowest
            return
        for index, weight in corners:
            result[start:stop] += part.take(index, 1, mode="wrap") * weight

    over_slabs(fill, len(result), 4)
    return result
