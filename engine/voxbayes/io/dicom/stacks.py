"""Planes of one size and orientation become a volume, a movie or a single picture."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
from pydicom.uid import SecondaryCaptureImageStorage

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import from_channels, rescaled
from voxbayes.io.dicom.codecs import decoder_for
from voxbayes.io.dicom.image import Image
from voxbayes.io.dicom.pixels import decode, decoded_type, is_colour
from voxbayes.io.dicom.planes import Plane, axes_of, regions_2d, spread
from voxbayes.io.scan import Description, Scan, check_memory, check_size, naming
from voxbayes.io.screens import without_text
from voxbayes.io.stacking import Stacking
from voxbayes.threads import over_slabs
from voxbayes.volume import NO_SPACING, Grid, Modality, Volume

Item = TypeVar("Item")
_SAME_PLACE = 0.05  # of a pixel
_FAN_FRAMES = 12
_ANGIOGRAPHIC_TYPES = {"ANGIO", "TOF", "ANGIO_TIME"}


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _places(planes: list[Plane]) -> list[list[Plane]]:
    """The planes at each depth along their normal, nearest first."""
    if not all(plane.position for plane in planes):
        return [planes]
    depths = np.array([plane.position for plane in planes]) @ axes_of(planes[0].orientation)[:, 0]
    tolerance = _SAME_PLACE * min(planes[0].spacing or (0.1,))
    order = np.argsort(depths, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(depths[order]) > tolerance) + 1).tolist(), len(planes)]
    return [[planes[n] for n in order[start:stop].tolist()] for start, stop in pairwise(cuts)]


def stack_scan(planes: list[Plane]) -> Scan:
    if not planes[0].position and len({plane.orientation for plane in planes}) == 1 < len(planes):
        planes = spread(sorted(planes, key=_order))
    places = _places(planes)
    scan = _pictures(sorted(planes, key=_order)) if len(places) == 1 else _volume(places)
    image = planes[0].image
    if image.is_compressed:
        decoder_for(image.syntax)  # so that `describe` refuses a video too
    captured = image.sop_class.startswith(SecondaryCaptureImageStorage) and not image.is_ultrasound
    return without_text(scan) if captured else scan


def _volume(places: list[list[Plane]]) -> Scan:
    frames, notes = _frames(places)
    first = frames[0][0]
    thickness = first.attributes.number("SliceThickness")
    positions = [np.array([plane.position for plane in frame]) for frame in frames]
    stacking = Stacking.of(_plane_grid(first), positions, thickness)
    source = f"{first.spacing_source} and slice " + ("positions" if first.oriented else "step")
    grid = replace(stacking.grid, spacing_source=source if first.spacing else NO_SPACING)
    if not first.spacing:
        notes += (f"The file gives a slice step of {grid.spacing[0]:g} mm but no pixel size.",)

    def read(frame: int) -> Volume:
        slices = _read(frames[frame])
        stacked = _as_volume(slices, replace(grid, shape=slices.shape[:3]))
        return stacking.placed(stacked, frame, grid)

    return Scan(_described(frames, grid, notes + stacking.notes), read)


def _pictures(planes: list[Plane]) -> Scan:
    first = planes[0]
    grid = _plane_grid(first)
    notes: tuple[str, ...] = ()
    if any(
        not np.allclose(axes_of(p.orientation), axes_of(first.orientation), atol=0.01)
        for p in planes
    ):
        grid = _plane_grid(replace(first, position=(), orientation=(), oriented=False))
    image = first.image
    if image.header.items("SequenceOfUltrasoundRegions") and not first.spacing:
        notes = ("The file's ultrasound calibration does not fit its picture, so it is not used.",)
    annotated = image.is_ultrasound or image.header.text("BurnedInAnnotation") == "YES"
    fans: dict[Image, np.ndarray] = {}

    def picture(plane: Plane) -> Volume:
        return _as_volume(_read([plane])[0], grid)

    def read(frame: int) -> Volume:
        if not annotated:
            return picture(planes[frame])
        from voxbayes.io.fan import find_fan, within

        if (file := planes[frame].image) not in fans:
            own = [plane for plane in planes if plane.image is file]
            brightest = np.max([picture(p).voxels for p in own[:: -(-len(own) // _FAN_FRAMES)]], 0)
            fans[file] = find_fan(brightest, [box for box, _ in regions_2d(file)])
        return within(picture(planes[frame]), fans[file])

    about = _described([[plane] for plane in planes], grid, notes)
    return Scan(about, read, movie=len(planes) > 1)


def _frames(places: list[list[Plane]]) -> tuple[list[list[Plane]], tuple[str, ...]]:
    """Sort slices into echoes and time points, each in order of depth."""
    place_of = {plane: number for number, place in enumerate(places) for plane in place}
    planes = list(place_of)
    labelled = sorted(grouped(planes, lambda plane: plane.label), key=lambda g: g[0].label)
    # Labels that change from slice to slice, or from slab to slab, do not mark frames.
    overlap = min(place_of[g[-1]] for g in labelled) > max(place_of[g[0]] for g in labelled)
    if len(planes) == len(places) and not overlap:
        return [planes], ()
    frames: list[list[Plane]] = []
    notes: tuple[str, ...] = ()
    for group in labelled if 2 * max(map(len, labelled)) > len(places) else [planes]:
        repeats = [sorted(same, key=_order) for same in grouped(group, place_of.get)]
        counts = [len(same) for same in repeats]
        if min(counts) == max(counts):
            frames += map(list, zip(*repeats, strict=True))
        elif 2 * counts.count(1) > len(counts):
            frames.append([same[0] for same in repeats])
            notes = ("Some positions were scanned twice; the first slice at each is used.",)
        else:
            frames += _by_acquisition(group, place_of)
    return frames, notes


def _by_acquisition(planes: list[Plane], place_of: dict[Plane, int]) -> list[list[Plane]]:
    """Time points of which some are incomplete."""
    stamps = ("AcquisitionNumber", "TriggerTime", "AcquisitionTime", "SOPInstanceUID")
    for stamp in stamps:
        frames = grouped(planes, lambda plane: plane.attributes.text(stamp))  # noqa: B023
        if all(1 < len(frame) == len({place_of[plane] for plane in frame}) for frame in frames):
            return sorted(frames, key=lambda frame: min(map(_order, frame)))
    raise VoxbayesError(
        "some of its time points lack slices, and nothing says which slices belong together. "
        "Copy the missing files, or put one time point in a folder of its own"
    )


def _order(plane: Plane) -> tuple[float, ...]:
    return plane.order


def _plane_grid(plane: Plane) -> Grid:
    check_size(plane.shape)
    return Grid(
        plane.shape,
        np.array(plane.spacing or (1, 1)),
        np.array(plane.position or (0, 0, 0)),
        axes_of(plane.orientation)[:, 1:],
        plane.spacing_source or NO_SPACING,
        plane.oriented,
    )


def _described(frames: list[list[Plane]], grid: Grid, notes: tuple[str, ...]) -> Description:
    image = frames[0][0].image
    if image.photometric == "MONOCHROME1":
        notes += ("The file stores white as its lowest value, so the values were inverted.",)
    enhanced = image.header.items("PerFrameFunctionalGroupsSequence")
    name = (
        "DICOM"
        if not enhanced
        else "Enhanced US Volume"
        if image.is_ultrasound
        else "Enhanced DICOM"
    )
    seconds = _frame_seconds([frame[0] for frame in frames]) if len(frames) > 1 else None
    return Description(name, grid, image.dtype, len(frames), seconds, _modality(image), notes)


def _modality(image: Image) -> Modality | None:
    if image.is_ultrasound:
        return "ultrasound"
    text = image.header.text
    flagged = text("AngioFlag") == "Y" or text("Modality") == "XA"
    return "angiography" if flagged or _ANGIOGRAPHIC_TYPES & {*image.image_type} else None


def _frame_seconds(planes: list[Plane]) -> float | None:
    numbers, one_echo = planes[0].attributes.numbers, planes[0].label[:3] == planes[-1].label[:3]
    for steps in (
        np.array(numbers("FrameTime") or numbers("FrameTimeVector")[1:]) / 1e3,
        np.diff([p.attributes.number("TemporalPositionTimeOffset") for p in planes]),
        np.diff(
            [p.attributes.number("NominalCardiacTriggerDelayTime", "TriggerTime") for p in planes]
        )
        / 1e3,
        np.diff([p.clock for p in planes]) * one_echo,
    ):
        if len(steps) and min(steps) > 0:
            return float(np.mean(steps))
    return None


def _read(planes: list[Plane]) -> np.ndarray:
    """The planes' rescaled values, stacked."""
    first = planes[0]
    shape = (len(planes), *first.shape, *(3,) * is_colour(first.image))
    dtype = np.result_type(*{decoded_type(plane.image) for plane in planes})
    check_memory(shape, dtype, copies=2)
    slices = np.empty(shape, dtype)

    def fill(start: int, stop: int) -> None:
        decoded = None  # the tiles of a mosaic share one picture
        for number, plane in enumerate(planes[start:stop], start):
            if decoded != (plane.image, plane.index):
                with naming(plane.image.path):
                    pixels, decoded = decode(plane.image, plane.index), (plane.image, plane.index)
            top, left = plane.corner
            slices[number] = pixels[top : top + shape[1], left : left + shape[2]]

    over_slabs(fill, len(planes))
    return slices if slices.ndim == 4 else _rescaled(slices, [plane.rescale for plane in planes])


def _rescaled(slices: np.ndarray, scales: list[tuple[float, float]]) -> np.ndarray:
    """A whole-number offset, as in CT, is added in place."""
    slope, intercept = scales[0]
    if len(set(scales)) > 1:
        result = slices.astype(np.result_type(slices, np.float32))
        slopes, intercepts = np.array(scales, result.dtype).T[..., None, None]
        result *= slopes
        result += intercepts
        return result
    whole = (
        slope == 1 and intercept % 1 == 0 and 0 < abs(intercept) < 2**15 and slices.itemsize == 2
    )
    if whole and -(2**15) - intercept <= slices.min() and slices.max() < 2**15 - intercept:
        signed = slices.view(np.int16)
        signed += np.int16(intercept)
        return signed
    return rescaled(slices, slope, intercept)


def _as_volume(array: np.ndarray, grid: Grid) -> Volume:
    return Volume(array, grid) if array.ndim == grid.ndim else from_channels(array, grid)
