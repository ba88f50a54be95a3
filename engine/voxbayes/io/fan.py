"""Find the picture proper in a scanner's screen, so that the text around it can be erased."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from voxbayes.resample import empty_value
from voxbayes.volume import Volume

_SMALLEST_WITH_TEXT = 64  # pixels a side
_NOTE = "Everything around the scanned picture, such as burned-in text, was erased."
_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def find_fan(grey: np.ndarray, regions: Sequence[tuple[slice, slice]] = ()) -> np.ndarray:
    """The convex outline of each large, solid part of the screen that lies within `regions`."""
    allowed = np.full(grey.shape, not regions)
    for box in regions:
        allowed[box] = True
    if min(grey.shape) < _SMALLEST_WITH_TEXT:
        return allowed
    levels, allowed = _levels(grey, allowed)
    allowed &= ~_text_lines(levels > 180, fewest=5)
    lit = (levels > 2) & allowed
    stroke = max(11, round(max(grey.shape) / 90)) | 1  # wider than the pen of any label
    core = _large_parts(_opened(ndimage.uniform_filter(lit, 3, np.float32) > 0.6, stroke))
    if not core.any():  # a faint scan is only scattered echoes
        core = _large_parts(_opened(_closed(lit & (levels < 128), 5), 3 * stroke))
    if not core.any():
        return allowed & ~_text_lines(levels > 40)
    # Labels are bright and thin. Without them, faint echoes lead from the core to the fan's edge.
    outside = ~_outlines(core)
    labels = _grown((levels > 96) & ~_grown(~outside, 5), 7) & outside
    echoes = _opened(_closed(lit & ~labels, 3) & ~labels, stroke) | core
    parts, _ = ndimage.label(echoes)
    fan = _outlines(np.isin(parts, np.unique(parts[core])) & echoes)
    rim = _grown(fan, 5) & lit & ~labels  # the corners that the openings rounded off
    return (fan | rim) & allowed & ~labels


def fan_if_labelled(grey: np.ndarray) -> np.ndarray | None:
    """What to keep of a picture that has a line of text on the plain ground beside its subject."""
    if min(grey.shape) < _SMALLEST_WITH_TEXT:
        return None
    levels, allowed = _levels(grey, np.ones(grey.shape, bool))
    fan = find_fan(grey)
    around = levels[allowed & ~fan]
    if not fan.any() or (around.size and np.mean(around <= 4) < 0.7):
        return None
    text = _text_lines((levels > 110) & ~fan) | _text_lines((levels > 40) & ~fan)
    text |= _words(levels, ~fan)
    if not text.any():
        return None
    # Vessels may reach far out of the solid part of an angiogram; then only the text goes.
    parts, _ = ndimage.label((levels > 24) & allowed & ~text, _EIGHT_NEIGHBOURS)
    reaching = np.isin(parts, parts[fan & (parts > 0)]) & ~fan
    return fan if reaching.sum() < 0.02 * fan.sum() else allowed & ~text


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


def _levels(grey: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distance from the grey of the screen's ground, up to 255, and `allowed` without banners."""
    low, high = float(grey.min()), float(grey.max())
    levels = ((grey.astype(np.float32) - low) * (255 / ((high - low) or 1))).astype(np.int16)
    counts = np.bincount(levels[allowed], minlength=64)[:64]
    ground = int(counts.argmax()) if counts.max() > 0.1 * allowed.sum() else 0
    levels = np.abs(levels - ground)
    return levels, allowed & ~_banners(levels)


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


def _text_lines(bright: np.ndarray, fewest: int = 4) -> np.ndarray:
    """Boxes around lines of text, where `fewest` marks of one height stand close together."""
    parts, _ = ndimage.label(bright, _EIGHT_NEIGHBOURS)
    boxes = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(parts)]
    marks = np.column_stack([np.array(boxes, int).reshape(-1, 4), np.bincount(parts.ravel())[1:]])
    marks = marks[np.argsort(marks[:, 2])]
    tops, bottoms, lefts, rights, areas = marks.T
    rows, counts = np.unique(marks[:, :2], axis=0, return_counts=True)
    lines = np.zeros(bright.shape, bool)
    for top, bottom in rows[counts >= fewest]:
        height = bottom - top
        if not 5 <= height <= len(bright) / 8:
            continue
        margin = height // 3 + 1  # for accents, tails and blur
        beside = np.flatnonzero((tops >= top - margin) & (bottoms <= bottom + margin))
        breaks = np.flatnonzero(lefts[beside][1:] - rights[beside][:-1] > 1.5 * height) + 1
        for line in np.split(beside, breaks):
            alike = line[(tops[line] == top) & (bottoms[line] == bottom)]
            varied = np.unique(areas[alike]).size > 2  # a phantom's row of targets is not
            if varied and alike.size >= max(fewest, line.size / 4):
                left, right = max(lefts[line[0]] - margin, 0), rights[line].max() + margin
                lines[max(top - margin, 0) : bottom + margin, left:right] = True
    return lines


def _words(levels: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Boxes around flat, detached runs of strokes: text too small or blurred to part in letters."""
    grounds = np.ma.median(np.ma.array(levels, mask=~around), axis=1).filled(0)  # a banner's too
    ink = np.abs(levels - grounds[:, None]) * around
    parts, _ = ndimage.label(ndimage.maximum_filter1d(ink > 30, 7, axis=1))
    words = np.zeros(levels.shape, bool)
    for rows, columns in ndimage.find_objects(parts):
        height, width = rows.stop - rows.start, columns.stop - columns.start - 6
        if not 5 <= height <= min(len(levels) / 10, width / 2):
            continue
        box = np.s_[max(rows.start - 2, 0) : rows.stop + 2, columns]
        word = ink[rows, columns]
        # Letters stand on one line, so a row crosses many of them, and differ, unlike targets.
        strokes = _peaks(word).sum(axis=1).max()
        varied = np.unique(word.sum(axis=0)).size > strokes
        if varied and strokes >= max(5, 1.5 * width / height) and around[box].all():
            words[box] = True
    return words


def _peaks(ink: np.ndarray) -> np.ndarray:
    """Where a row starts to stand clear of what lies within a pen's width on both sides."""
    pen = max(3, len(ink) // 3) | 1
    clear = ndimage.white_tophat(ink, (1, pen)) > ink.max() / 6
    return clear[:, 1:] & ~clear[:, :-1]


def _grown(mask: np.ndarray, size: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, size)


def _opened(mask: np.ndarray, size: int) -> np.ndarray:
    return _grown(ndimage.minimum_filter(mask, size, mode="constant"), size)


def _closed(mask: np.ndarray, size: int) -> np.ndarray:
    return ndimage.minimum_filter(_grown(mask, size), size)
