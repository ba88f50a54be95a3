"""Every 2D picture in a DICOM file, with its place in space and time."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import count

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom.header import Header
from voxbayes.io.dicom.image import Image

Numbers = tuple[float, ...]
_NOT_MAGNITUDE = {"P": 1, "PHASE": 1, "R": 2, "REAL": 2, "I": 3, "IMAGINARY": 3}
_CENTIMETRES, _TWO_DIMENSIONAL = 3, 1
REGION_STEPS = ("PhysicalDeltaY", "PhysicalDeltaX")
_REGION_UNITS = ("PhysicalUnitsYDirection", "PhysicalUnitsXDirection")
_REGION_BOUNDS = [f"RegionLocation{side}" for side in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
_FUNCTIONAL_GROUPS = (
    "MREchoSequence",
    "MRDiffusionSequence",
    "CardiacSynchronizationSequence",
    "MRImageFrameTypeSequence",
    "ImageDataTypeSequence",
    "FrameContentSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PlanePositionVolumeSequence",
    "PlaneOrientationVolumeSequence",
    "TemporalPositionSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
)


@dataclass(frozen=True, eq=False)
class Plane:
    """One picture.

    Attributes:
        image: Its file.
        index: Its frame in that file.
        attributes: The file's attributes, overlaid with the frame's own.
        shape: Rows and columns.
        spacing: Row and column step in millimetres, or empty.
        spacing_source: Where that came from.
        position: Of its first pixel, or empty.
        orientation: Unit vectors along a row and down a column, or empty.
        oriented: Whether those two are in the patient's coordinates.
        corner: Its first row and column within the frame, which may be a mosaic of slices.
    """

    image: Image
    index: int
    attributes: Header
    shape: tuple[int, int]
    spacing: Numbers
    spacing_source: str
    position: Numbers
    orientation: Numbers
    oriented: bool
    corner: tuple[int, int] = (0, 0)

    @property
    def rescale(self) -> tuple[float, float]:
        number = self.attributes.number
        return number("RescaleSlope", "DoseGridScaling") or 1, number("RescaleIntercept")

    @property
    def label(self) -> Numbers:
        """Equal for the slices of one echo and time point, as far as the file says."""
        number = self.attributes.number
        kinds = [self.attributes.text("ComplexImageComponent"), *self.image.image_type[2:]]
        return (
            max(_NOT_MAGNITUDE.get(kind, 0) for kind in kinds),
            number("EchoNumbers"),
            round(number("EffectiveEchoTime", "EchoTime"), 1),
            number("TemporalPositionTimeOffset"),
            number("TemporalPositionIndex", "TemporalPositionIdentifier"),
        )

    @property
    def order(self) -> tuple[float, ...]:
        """Sorts the pictures of one place in time."""
        number = self.attributes.number
        return (
            *self.label,
            number("NominalCardiacTriggerDelayTime", "TriggerTime"),
            number("AcquisitionNumber"),
            number("InstanceNumber"),
            self.clock,
            self.index,
        )

    @property
    def clock(self) -> float:
        """When it was taken, in seconds from midnight."""
        text = self.attributes.text
        time = text("FrameAcquisitionDateTime")[8:] or text("AcquisitionTime").replace(":", "")
        parts = re.match(r"(\d\d)(\d\d)(\d\d(?:\.\d+)?)", time)
        return int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3]) if parts else 0


def planes_of(image: Image) -> list[Plane]:
    """Of an Enhanced US Volume, only the tissue planes."""
    shared = _overlaid(image.header, image.header.items("SharedFunctionalGroupsSequence"))
    groups = image.header.items("PerFrameFunctionalGroupsSequence")
    if groups and len(groups) < image.frames:
        raise VoxbayesError(f"it describes {len(groups)} of its {image.frames} frames")
    if groups:
        planes = [_plane(image, n, _overlaid(shared, [groups[n]])) for n in range(image.frames)]
    else:
        first = _plane(image, 0, shared)
        planes = [first, *(replace(first, index=n) for n in range(1, image.frames))]
    if "MOSAIC" in image.image_type and image.frames == 1:
        return _tiles(planes[0])
    if len(planes) > 1 and not (groups and all(plane.position for plane in planes)):
        planes = spread(planes)
    tissue = [p for p in planes if p.attributes.text("DataType") == "TISSUE_INTENSITY"]
    return tissue or planes


def regions_2d(image: Image) -> list[tuple[tuple[slice, slice], Numbers]]:
    """The box and steps of each ultrasound region that shows a plane, the largest first.

    There are none if one reaches outside the image, since the picture has then been resized.
    """
    found = []
    for region in image.header.items("SequenceOfUltrasoundRegions"):
        left, top, right, bottom = (int(region.number(tag)) for tag in _REGION_BOUNDS)
        if bottom > image.shape[0] or right > image.shape[1]:
            return []
        if (
            region.number("RegionSpatialFormat") == _TWO_DIMENSIONAL
            and top < bottom
            and left < right
        ):
            metric = all(region.number(tag) == _CENTIMETRES for tag in _REGION_UNITS)
            steps = tuple(abs(region.number(tag)) * 10 for tag in REGION_STEPS)
            box = (slice(top, bottom + 1), slice(left, right + 1))
            found.append(((bottom - top) * (right - left), box, steps if metric else ()))
    return [(box, steps) for _, box, steps in sorted(found, key=lambda item: -item[0])]


@lru_cache(maxsize=64)
def axes_of(orientation: Numbers) -> np.ndarray:
    """Columns: the slice normal, down a column, along a row; at exact right angles."""
    across, down = np.reshape(orientation or (1.0, 0, 0, 0, 1, 0), (2, 3))
    across = across / np.linalg.norm(across)
    down = down - across * (across @ down)
    down = down / np.linalg.norm(down)
    return np.column_stack([np.cross(across, down), down, across])


def _overlaid(base: Header, groups: list[Header]) -> Header:
    """Enhanced images keep the classic attributes in groups, for all frames or for each."""
    items = (
        item
        for group in groups[:1]
        for name in _FUNCTIONAL_GROUPS
        for item in group.items(name)[:1]
    )
    return reduce(Header.__or__, items, base)


def _plane(image: Image, index: int, attributes: Header) -> Plane:
    position, orientation = (
        attributes.numbers("ImagePositionPatient"),
        attributes.numbers("ImageOrientationPatient"),
    )
    oriented = len(position) == 3 and _is_square(orientation)
    if not oriented:
        position = attributes.numbers("ImagePositionVolume") or position
        orientation = attributes.numbers("ImageOrientationVolume") or orientation
    orientation = orientation if _is_square(orientation) else ()
    if len(position) != 3:
        location = () if image.is_ultrasound else attributes.numbers("SliceLocation")[:1]
        position = tuple(axes_of(orientation)[:, 0] * location[0]) if location else ()
    spacing, source = _pixel_spacing(image, attributes)
    return Plane(
        image, index, attributes, image.shape, spacing, source, position, orientation, oriented
    )


def _is_square(orientation: Numbers) -> bool:
    if len(orientation) != 6:
        return False
    across, down = orientation[:3], orientation[3:]
    cosine = sum(a * b for a, b in zip(across, down, strict=True))
    return max(abs(math.hypot(*across) - 1), abs(math.hypot(*down) - 1), abs(cosine)) < 0.03


def _pixel_spacing(image: Image, attributes: Header) -> tuple[Numbers, str]:
    choices = [(steps, "DICOM ultrasound region") for _, steps in regions_2d(image)]
    choices += [
        (attributes.numbers("PixelSpacing"), "DICOM PixelSpacing"),
        (
            attributes.numbers("ImagerPixelSpacing"),
            "DICOM ImagerPixelSpacing, at the detector",
        ),
    ]
    return next((c for c in choices if len(c[0]) == 2 and min(c[0]) > 0), ((), ""))


def slice_step(plane: Plane) -> float:
    """The step that a file states; 0 for a movie, whose slice thickness places nothing."""
    attributes = plane.attributes
    timed = attributes.number("FrameTime") or attributes.numbers("FrameTimeVector")
    movie = timed or plane.image.is_ultrasound
    return (
        0
        if movie
        else attributes.number("SpacingBetweenSlices") or attributes.number("SliceThickness")
    )


def spread(planes: list[Plane]) -> list[Plane]:
    """Place planes that are in order and have a slice step but no positions of their own."""
    first = planes[0]
    offsets = first.attributes.numbers("GridFrameOffsetVector")
    if len(offsets) == len(planes):
        depths = [offset - offsets[0] for offset in offsets]
    elif step := slice_step(first):
        counts: dict[Numbers, Iterator[int]] = defaultdict(lambda: count(1))
        numbers = [
            p.attributes.number("InStackPositionNumber") or next(counts[p.label]) for p in planes
        ]
        depths = [step * (number - 1) for number in numbers]
    else:
        return [replace(plane, position=()) for plane in planes]
    start, normal = np.array(first.position or (0, 0, 0)), axes_of(first.orientation)[:, 0]
    return [
        replace(plane, position=tuple(start + normal * depth))
        for plane, depth in zip(planes, depths, strict=True)
    ]


def _tiles(mosaic: Plane) -> list[Plane]:
    """Siemens tiles a volume's slices into one picture, and gives that picture's position."""
    from nibabel.nicom import csareader

    header = mosaic.image.header
    csa = csareader.get_csa_header(mosaic.image.dataset)
    tiles = csareader.get_n_mosaic(csa) if csa else None
    normal = csareader.get_slice_normal(csa) if csa else None
    if not tiles or normal is None or not (mosaic.oriented and mosaic.spacing):
        raise VoxbayesError("it is a Siemens mosaic that has lost the tags that place its slices")
    side = math.isqrt(min(tiles, min(mosaic.shape)) - 1) + 1
    rows, columns = (size // side for size in mosaic.shape)
    margin = (np.array(mosaic.shape) - (rows, columns)) / 2 * mosaic.spacing
    start = mosaic.position + axes_of(mosaic.orientation)[:, 1:] @ margin
    step = normal * header.number("SpacingBetweenSlices", "SliceThickness")
    return [
        replace(
            mosaic,
            shape=(rows, columns),
            position=tuple(start + n * step),
            corner=(n // side * rows, n % side * columns),
        )
        for n in range(min(tiles, side**2))
    ]
