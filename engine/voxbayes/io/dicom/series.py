"""Sort DICOM files into series, and name each without naming the patient."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pydicom.multival import MultiValue
from pydicom.uid import MediaStorageDirectoryStorage

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom.image import Image
from voxbayes.io.dicom.pixels import is_colour
from voxbayes.io.dicom.planes import Plane, planes_of, slice_step
from voxbayes.io.dicom.stacks import grouped, stack_scan
from voxbayes.io.dicom.vendors import is_vendor_volume, vendor_scan
from voxbayes.io.files import DICOM_SIGNATURE, files_in, head_or_nothing
from voxbayes.io.scan import Choice, Scan, choose, naming

_SAME_ORIENTATION = 2e-3
_FEWEST_VIEWS = 4
_PERSONAL = (
    "PatientName",
    "OtherPatientNames",
    "PatientID",
    "OtherPatientIDs",
    "AccessionNumber",
)
_DATE_OR_NUMBER = r"\d{5,}|\d+[-/.](\d+|[A-Za-z]{3})[-/.]\d+|(19|20)\d\d"


@dataclass(frozen=True)
class _Stack:
    """What opens as one scan. `planes` is empty for a vendor's volume or a damaged file."""

    image: Image
    planes: list[Plane]
    damaged: tuple[Image, ...] = ()

    def open(self) -> Scan:
        for image in self.damaged:
            with naming(image.path):
                image.check()
                planes_of(image)
        if self.planes:
            return stack_scan(self.planes)
        with naming(self.image.path):
            return vendor_scan(self.image)


def open_dicom(path: Path, series: int | None) -> Scan:
    """A DICOMDIR stands for its folder, and a slice for its whole series."""
    image = Image.read(path)
    if image.sop_class == MediaStorageDirectoryStorage:
        if scan := open_files(_dicom_files(path.parent, deep=True), series):
            return scan
        raise VoxbayesError("none of the images that this DICOMDIR lists lie in its folder")
    if is_vendor_volume(image):
        return vendor_scan(image)
    image.check()
    planes = planes_of(image)
    if not _stands_alone(planes[0]) and (planes[0].position or slice_step(planes[0])):
        others = map(Image.read, filter(path.__ne__, _dicom_files(path.parent, deep=False)))
        relatives = [image, *(other for other in others if _may_belong(other, image))]
        stacks = [s for s in _stacks(relatives) if any(p.image is image for p in s.planes)]
        if len(stacks) > 1:
            return choose(_choices(stacks), series)
        if stacks and _parallel(stacks[0].planes):
            return stacks[0].open()
    return stack_scan(planes)


def open_files(files: Iterable[Path], series: int | None) -> Scan | None:
    """The chosen series among these files; None if no file is a DICOM image."""
    images = [
        image for image in map(Image.read, files) if image.sop_class != MediaStorageDirectoryStorage
    ]
    if stacks := _stacks(images):
        return choose(_choices(stacks), series)
    for image in images:
        if image.damage and image.sop_class:
            with naming(image.path):
                image.check()
    return None


def _dicom_files(folder: Path, deep: bool) -> list[Path]:
    files = files_in(folder, deep=deep)
    return [file for file in files if re.match(DICOM_SIGNATURE, head_or_nothing(file), re.DOTALL)]


def _may_belong(other: Image, image: Image) -> bool:
    """A file that ends before its series' identifier may be of any series of its class."""
    if other.pixels and not other.damage:
        return _series_key(other) == _series_key(image)
    return other.sop_class == image.sop_class and other.series_uid in ("", image.series_uid)


def _stands_alone(plane: Plane) -> bool:
    """Ultrasound machines put unrelated movies and volumes in one series."""
    placed = plane.attributes.numbers("ImagePositionPatient") and not plane.image.is_ultrasound
    return plane.image.frames > 1 and not placed


def _series_key(image: Image) -> tuple[str, ...]:
    """Anonymisers may blank the identifier, so the other keys must agree too."""
    keys = ("PatientID", "StudyInstanceUID", "SeriesNumber")
    return (image.series_uid, *map(image.header.text, keys))


def _stacks(images: list[Image]) -> list[_Stack]:
    stacks, damaged, placed = [], [], []
    for image in images:
        try:
            if is_vendor_volume(image):
                stacks.append(_Stack(image, []))
                continue
            image.check()
            planes = planes_of(image)
        except Exception:  # raised again if its series is opened
            damaged.append(image)
            continue
        if _stands_alone(planes[0]):
            stacks.append(_Stack(image, planes))
        else:
            placed += planes
    for planes in grouped(placed, lambda plane: _series_key(plane.image)):
        stacks += [_Stack(part[0].image, part) for part in _parts(planes)]
    whole = {plane.image.header.text("SOPInstanceUID") for plane in placed} - {""}
    damaged = [image for image in damaged if image.header.text("SOPInstanceUID") not in whole]
    for number, stack in enumerate(stacks):
        if stack.planes and not _stands_alone(stack.planes[0]):
            missing = tuple(image for image in damaged if _may_belong(image, stack.image))
            stacks[number] = replace(stack, damaged=missing)
    claimed = {image for stack in stacks for image in stack.damaged}
    lost = [image for image in damaged if image not in claimed and min(image.shape) > 0]
    return stacks + [_Stack(group[0], [], tuple(group)) for group in grouped(lost, _series_key)]


def _parts(planes: list[Plane]) -> list[list[Plane]]:
    """Split a series by size and orientation, and drop second copies of its files."""
    parts = []
    for alike in grouped(_without_copies(planes), _size_key):
        turns: list[list[Plane]] = []
        for same in grouped(alike, lambda plane: plane.orientation):
            turn = next((turn for turn in turns if _parallel([turn[0], same[0]])), None)
            if turn is None:
                turns.append(same)
            else:
                turn += same
        rotating = len(turns) >= _FEWEST_VIEWS and all(len(turn) == 1 for turn in turns)
        parts += [[replace(plane, position=()) for plane in alike]] if rotating else turns
    scans = [p for p in parts if len(p) > 1 or "LOCALIZER" not in p[0].image.image_type]
    return scans if any(len(part) > 1 for part in scans) else parts


def _without_copies(planes: list[Plane]) -> list[Plane]:
    """Some writers give every file one identifier, so the place and time must agree too."""
    kept = []
    for same in grouped(planes, lambda p: (p.image.header.text("SOPInstanceUID"), p.position)):
        copies = grouped(same, lambda plane: plane.order) if len(same) > 1 else [same]
        kept += [plane for plane, *_ in copies]
    return kept


def _size_key(plane: Plane) -> tuple[object, ...]:
    spacing = tuple(round(step, 3) for step in plane.spacing)
    return plane.shape, spacing, bool(plane.position), is_colour(plane.image)


def _parallel(planes: list[Plane]) -> bool:
    first = planes[0].orientation
    return all(
        len(other) == len(first)
        and all(abs(a - b) < _SAME_ORIENTATION for a, b in zip(first, other, strict=True))
        for other in {plane.orientation for plane in planes}
    )


def _choices(stacks: list[_Stack]) -> list[Choice]:
    def rank(stack: _Stack) -> tuple[object, ...]:
        header = stack.image.header
        numbers = (header.number("SeriesNumber"), header.number("InstanceNumber"))
        return _patient(stack.image), header.text("StudyInstanceUID"), *numbers

    stacks = sorted(stacks, key=rank)
    patients = list(dict.fromkeys(_patient(stack.image) for stack in stacks))
    choices = []
    for stack in stacks:
        image = stack.image
        modality = re.fullmatch(r"[A-Z]{2,8}", image.header.text("Modality"))
        words = [
            f"patient {patients.index(_patient(image)) + 1}" if len(patients) > 1 else "",
            modality[0] if modality else "",
            _harmless_description(image) if len(stacks) > 1 else "",
        ]
        choices.append(Choice(", ".join(filter(None, words)), stack.open))
    return choices


def _patient(image: Image) -> tuple[str, str]:
    return image.header.text("PatientID"), image.header.text("PatientName")


def _harmless_description(image: Image) -> str:
    """Operators type what they like here: drop words with a name, an ID or a date in them."""

    def text(keyword: str) -> str:
        value = image.header.value(keyword) or ""
        return " ".join(map(str, value)) if isinstance(value, MultiValue) else str(value)

    secrets = {part for tag in _PERSONAL for part in _parts_of(text(tag)) if len(part) > 1}

    def harmless(word: str) -> bool:
        parts = _parts_of(word)
        inside = any(s in "".join(parts) for s in secrets if len(s) > 2 or not s.isascii())
        return not (inside or secrets & {*parts} or re.search(_DATE_OR_NUMBER, word))

    words = [word for word in text("SeriesDescription").split() if word.isprintable()]
    kept = " ".join(filter(harmless, words))[:64]
    return f'"{kept}"' if kept else ""


def _parts_of(text: str) -> list[str]:
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return re.findall(r"[^\W_]+", "".join(c for c in decomposed if not unicodedata.combining(c)))
