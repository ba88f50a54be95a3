"""Put parallel slices at their true positions on one even grid."""

from dataclasses import dataclass, replace

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.scan import check_memory, check_size
from voxbayes.resample import as_type, empty_value
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid, Volume

_ON_GRID = 0.03  # of a step: closer than this is rounding in the header
_IN_LINE = 0.1  # of a pixel
_WIDEST_BRIDGE = 3.5  # steps: up to two missing slices are interpolated
_MOST_EMPTY_SLICES, _MOST_SHIFT = 10_000, 2048


@dataclass(frozen=True)
class Stacking:
    """The grid that holds every frame's slices.

    Attributes:
        grid: Its first axis is the slices' normal.
        places: For each frame, the fractional grid index (slices, 3) of each first pixel.
        widest: The widest distance between slices that is interpolated, in grid steps.
        notes: What was done, for the user.
    """

    grid: Grid
    places: list[np.ndarray]
    widest: float
    notes: tuple[str, ...]

    @classmethod
    def of(cls, plane: Grid, positions: list[np.ndarray], thickness: float = 0) -> "Stacking":
        """`positions` holds each frame's LPS slice positions, in order along the normal."""
        normal = np.cross(plane.direction[:, 1], plane.direction[:, 0])
        direction = np.column_stack([normal, plane.direction])
        local = [(frame - plane.origin) @ direction for frame in positions]
        every = np.concatenate(local)
        longest = max(local, key=len)
        gaps = np.diff(longest[:, 0] if len(longest) > 1 else np.unique(every[:, 0]))
        spacing = np.array([_step(gaps, np.ptp(every[:, 0])), *plane.spacing])
        low = np.array([every[:, 0].min(), 0, 0]) / spacing
        low[1:] = np.floor((every / spacing)[:, 1:].min(axis=0) + _IN_LINE)
        places = [_snapped(frame / spacing - low) for frame in local]
        last = np.ceil(np.concatenate(places).max(axis=0))
        shape = tuple(int(size) for size in last + np.array([1, *plane.shape]))
        check_size(shape)
        if shape[0] > len(every) + _MOST_EMPTY_SLICES or max(last[1:]) > _MOST_SHIFT:
            raise VoxbayesError(
                f"its slice positions are corrupt: they span {shape[2]} x {shape[1]} x {shape[0]} "
                f"voxels for {len(longest)} slices"
            )
        origin = plane.origin + direction @ (low * spacing)
        grid = replace(plane, shape=shape, spacing=spacing, origin=origin, direction=direction)
        widest = _WIDEST_BRIDGE * max(_usual(gaps), thickness) / spacing[0]
        return cls(grid, places, widest, _notes(grid, places, widest))

    def placed(self, slices: Volume, frame: int, grid: Grid) -> Volume:
        """One frame's slices on `grid`, which is `self.grid` with any other labels."""
        places, voxels = self.places[frame], slices.voxels
        if _fills(places, grid) and voxels.shape == grid.shape:
            return replace(slices, grid=grid)
        check_memory(grid.shape, voxels.dtype, copies=2)
        empty = empty_value(voxels)
        result, scanned = np.full(grid.shape, empty, voxels.dtype), np.zeros(grid.shape, bool)
        known = np.ones(voxels.shape[1:], bool)

        def fill(start: int, stop: int) -> None:
            for level in range(start, stop):
                sources = _sources(places[:, 0], level, self.widest)
                if not sources:
                    continue
                total = np.zeros(grid.shape[1:], np.result_type(voxels, np.float32))
                cover = np.zeros(grid.shape[1:], np.float32)
                for number, weight in sources:
                    mask = known if slices.scanned is None else slices.scanned[number]
                    _add(total, voxels[number], places[number, 1:], weight)
                    _add(cover, mask, places[number, 1:], weight)
                scanned[level] = cover > 0.999
                np.copyto(result[level], as_type(total, voxels.dtype), where=scanned[level])

        over_slabs(fill, grid.shape[0])
        return Volume(result, grid, None if scanned.all() else scanned, notes=slices.notes)


def stacked(slices: list[Volume]) -> Volume:
    """2D images as one array, with no geometry."""
    scanned = None
    if any(picture.scanned is not None for picture in slices):
        everywhere = np.ones(slices[0].shape, bool)
        scanned = np.stack([everywhere if s.scanned is None else s.scanned for s in slices])
    voxels = np.stack([picture.voxels for picture in slices])
    return Volume(voxels, scanned=scanned, notes=slices[0].notes)


def _step(gaps: np.ndarray, extent: float) -> float:
    """The finest step that the series really uses, fitted to reach its last slice."""
    finest = max(gaps.min(), _usual(gaps) / 8)
    fine = gaps[(gaps >= finest) & (gaps <= finest * 1.25)]
    return extent / max(1, round(extent / (fine.mean() if fine.size else finest)))


def _usual(gaps: np.ndarray) -> float:
    """The widest step that is no gap: the median, or that of a run of thicker slices."""
    runs = np.lib.stride_tricks.sliding_window_view(np.append(gaps, [0, 0]), 3)
    steady = runs.min(axis=1)[runs.max(axis=1) < 1.1 * runs.min(axis=1)]
    return float(max(np.sort(gaps)[(gaps.size - 1) // 2], steady.max(initial=0)))


def _snapped(places: np.ndarray) -> np.ndarray:
    nearest = np.rint(places)
    return np.where(np.abs(places - nearest) <= (_ON_GRID, _IN_LINE, _IN_LINE), nearest, places)


def _fills(places: np.ndarray, grid: Grid) -> bool:
    return np.array_equal(places[:, 0], np.arange(grid.shape[0])) and not places[:, 1:].any()


def _sources(depths: np.ndarray, level: int, widest: float) -> list[tuple[int, float]]:
    """The slices that make one level of the grid, with their weights."""
    above = int(np.searchsorted(depths, level))
    if 0 < above < depths.size and depths[above] != level:
        width = depths[above] - depths[above - 1]
        if width <= widest:
            share = float((level - depths[above - 1]) / width)
            return [(above - 1, 1 - share), (above, share)]
    nearest = int(np.abs(depths - level).argmin())
    return [(nearest, 1.0)] if abs(depths[nearest] - level) <= 0.5 else []


def _add(total: np.ndarray, picture: np.ndarray, shift: np.ndarray, weight: float) -> None:
    """Add a picture whose first pixel lies at a fractional index."""
    (top, down), (left, across) = (divmod(float(offset), 1) for offset in shift)
    for row, row_share in ((int(top), 1 - down), (int(top) + 1, down)):
        for column, share in ((int(left), 1 - across), (int(left) + 1, across)):
            if row_share * share:
                part = total[row : row + picture.shape[0], column : column + picture.shape[1]]
                part += picture * total.dtype.type(weight * row_share * share)


def _notes(grid: Grid, places: list[np.ndarray], widest: float) -> tuple[str, ...]:
    step, notes = grid.spacing[0], []
    gaps = np.concatenate([np.diff(frame[:, 0]) for frame in places])
    bridged, wide = gaps[gaps <= widest], gaps[gaps > widest]
    if any((frame[:, 0] % 1).any() for frame in places) or (bridged != 1).any():
        low, high = bridged.min(initial=1) * step, bridged.max(initial=1) * step
        notes.append(
            f"Slices are missing or unevenly spaced (steps of {low:.3g} to {high:.3g}), so they "
            f"were resampled to their true positions, {step:.3g} {grid.unit} apart."
        )
    if wide.size:
        notes.append(
            f"A gap of {wide.max() * step:.4g} {grid.unit} between slices is left empty, outside "
            "the scan" + (", and so are the other wide gaps." if wide.size > len(places) else ".")
        )
    if any(frame[0, 0] >= 1 or frame[-1, 0] <= grid.shape[0] - 2 for frame in places):
        notes.append("Some frames lack slices at one end; that part is left empty.")
    if any(frame[:, 1:].any() for frame in places):
        run = np.ptp(max(places, key=len), axis=0) * grid.spacing
        tilt = np.degrees(np.arctan2(np.hypot(run[1], run[2]), run[0]))
        notes.append(
            f"The slices are shifted against each other (a gantry tilt of {tilt:.1f} degrees), so "
            "they were resampled to their true positions."
        )
    return tuple(notes)
