"""Find the picture proper in a scanner's screen, so that the text around it can be erased."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from voxbayes.resample import empty_value
from voxbayes.volume import Volume

_SMALLEST_WITH_TEXT = 48  # pixels a side
_NOTE = "Everything around the scanned picture, such as burned-in text, was erased."
_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def find_fan(grey: np.ndarray, regions: Sequence[tuple[slice, slice]] = ()) -> np.ndarray:
    """The convex outline of each large, solid part of the screen that lies within `regions`."""
    allowed = np.full(grey.shape, not regions)
    for box in regions:
        allowed[box] = True
    if min(grey.shape) < _SMALLEST_WITH_TEXT:
        return allowed
    levels = _levels(grey)
    allowed &= ~_banners(levels)
    lit = (levels > 2) & allowed
    stroke = max(7, round(max(grey.shape) / 90)) | 1  # wider than the pen of any label
    core = _large_parts(_opened(ndimage.uniform_filter(lit, 3, np.float32) > 0.6, stroke))
    if not core.any():  # a faint scan is only scattered echoes
        core = _large_parts(_opened(_closed(lit & (levels < 128), 5), 3 * stroke))
    # Labels are bright and thin. Without them, faint echoes lead from the core to the fan's edge.
    outside = ~_outlines(core)
    labels = _grown((levels > 96) & ~_grown(~outside, 5), 7) & outside
    echoes = _opened(_closed(lit & ~labels, 3) & ~labels, 5) | core
    parts, _ = ndimage.label(echoes)
    fan = _outlines(np.isin(parts, np.unique(parts[core])) & echoes)
    rim = _grown(fan, 5) & lit & ~labels  # the corners that the openings rounded off
    return (fan | rim) & allowed & ~labels


def fan_if_labelled(grey: np.ndarray) -> np.ndarray | None:
    """The fan of a picture that is a scanner's screen, with a line of text on a plain ground."""
    if min(grey.shape) < _SMALLEST_WITH_TEXT:
        return None
    levels, fan = _levels(grey), find_fan(grey)
    if not 0.08 < fan.mean() < 0.98 or np.mean(levels[fan] > 2) < 0.5:
        return None
    ground = levels[~fan & ~_banners(levels)]
    plain = ground.size == 0 or np.mean(ground <= 4) > 0.7
    return fan if plain and _has_text((levels > 110) & ~fan) else None


def within(volume: Volume, fan: np.ndarray) -> Volume:
    """The volume with nothing left outside a 2D mask."""
    if fan.all():
        return volume
    voxels, colour = volume.voxels, volume.colour
    return replace(
        volume,
        voxels=np.where(fan, voxels, voxels.dtype.type(empty_value(voxels))),
        scanned=fan & (np.ones(volume.shape, bool) if volume.scanned is None else volume.scanned),
        colour=None if colour is None else colour * fan[..., None],
        notes=(*volume.notes, _NOTE),
    )


def _levels(grey: np.ndarray) -> np.ndarray:
    """Brightness above the screen's ground, from 0 to 255."""
    low, high = float(grey.min()), float(grey.max())
    levels = ((grey.astype(np.float32) - low) * (255 / ((high - low) or 1))).astype(np.uint8)
    border = np.concatenate([levels[-1], levels[:, 0], levels[:, -1]])
    counts = np.bincount(border, minlength=64)[:64]
    ground = int(counts.argmax()) if counts.max() > 0.2 * border.size else 0
    return np.maximum(levels, ground) - np.uint8(ground)


def _banners(levels: np.ndarray) -> np.ndarray:
    """Bars of one colour along the top or the bottom, which is where the name is written."""
    banners = np.zeros(levels.shape, bool)
    middle = np.median(levels, axis=1, keepdims=True).astype(np.int16)
    plain = (np.mean(np.abs(levels - middle) <= 1, axis=1) > 0.9) & (middle[:, 0] > 4)
    reach = len(levels) // 5
    if not plain[reach:-reach].any():
        for rows, mask in ((plain, banners), (plain[::-1], banners[::-1])):
            mask[: np.flatnonzero(rows[:reach]).max(initial=-1) + 1] = True
    return banners


def _large_parts(mask: np.ndarray) -> np.ndarray:
    """The largest part and any rival, as in a split screen; no line of text is so tall."""
    parts, _ = ndimage.label(mask)
    areas = np.bincount(parts.ravel())
    areas[0] = 0
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        if min(axis.stop - axis.start for axis in box) < min(mask.shape) / 8:
            areas[number] = 0
    return (areas > areas.max() / 4)[parts]


def _outlines(mask: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(mask)
    canvas = Image.fromarray(mask)
    edge = mask & ~ndimage.binary_erosion(mask)
    for number in range(1, count + 1):
        points = np.argwhere(edge & (parts == number))[:, ::-1]
        corners = points[ConvexHull(points, qhull_options="QJ").vertices]
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1)
    return np.array(canvas)


def _has_text(bright: np.ndarray) -> bool:
    """Whether four marks of one height stand close together on one line."""
    boxes = ndimage.find_objects(ndimage.label(bright, _EIGHT_NEIGHBOURS)[0])
    lines: dict[tuple[int, int], list[slice]] = {}
    for rows, columns in boxes:
        if 5 <= rows.stop - rows.start <= len(bright) / 8:
            lines.setdefault((rows.start, rows.stop), []).append(columns)
    for (top, bottom), marks in lines.items():
        marks.sort(key=lambda mark: mark.start)
        spans = [last.start - first.stop for first, last in zip(marks, marks[3:], strict=False)]
        if spans and min(spans) < 6 * (bottom - top):
            return True
    return False


def _grown(mask: np.ndarray, size: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, size)


def _opened(mask: np.ndarray, size: int) -> np.ndarray:
    return _grown(ndimage.minimum_filter(mask, size, mode="constant"), size)


def _closed(mask: np.ndarray, size: int) -> np.ndarray:
    return ndimage.minimum_filter(_grown(mask, size), size)
