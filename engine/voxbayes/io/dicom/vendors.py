"""Ultrasound volumes that their makers keep in private DICOM elements."""

import re
from dataclasses import replace

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, Decoded, array_scan
from voxbayes.io.dicom.image import Image
from voxbayes.io.dicom.pixels import decode, is_colour
from voxbayes.io.dicom.planes import REGION_STEPS
from voxbayes.io.kretz import kretz_scan
from voxbayes.io.payload import cut_off
from voxbayes.io.placement import Placement
from voxbayes.io.scan import RAW_IMPORT, Scan, check_size
from voxbayes.threads import thread_map

_QLAB_CLASS = "1.2.840.113543.6.6.1.3.10002"
_GE_CARDIAC = "GEMS_Ultrasound_MovieGroup_001"
_EXPORTS = {
    "philips": ("Philips", "In QLAB, export it as Cartesian DICOM"),
    "siemens": ("Siemens", "Export it from the scanner as Enhanced US Volume or Cartesian data"),
    "canon|toshiba": ("Canon", "Export it from the scanner's workstation as Cartesian data"),
    "hitachi|aloka|fuji": ("Hitachi", "Export it from the scanner's workstation as Cartesian data"),
    "^ge|general electric": (
        "GE cardiac",
        "In EchoPAC, export it as a Cartesian volume, or convert it with GE's Image3dAPI loader",
    ),
    "": ("vendor's", "Export it from the maker's software as Enhanced US Volume, NIfTI or NRRD"),
}


def is_vendor_volume(image: Image) -> bool:
    return _is_qlab(image) or bool(_kretz(image) or _affiniti(image)) or _closed(image) is not None


def vendor_scan(image: Image) -> Scan:
    if image.damage:
        raise VoxbayesError(image.damage)
    if span := _kretz(image):
        scan = kretz_scan(lambda at, length: image.bytes_at(span[0] + at, length), span[1])
    elif _is_qlab(image):
        scan = _qlab_scan(image)
    elif spacing := _affiniti(image):
        scan = _affiniti_scan(image, spacing)
    else:
        maker = _closed(image) or ""
        name, export = next(v for k, v in _EXPORTS.items() if re.search(k, maker, re.IGNORECASE))
        raise VoxbayesError(
            f"it holds an ultrasound volume in a closed {name} format, and its pixel data is only "
            f"a preview. {export}. {RAW_IMPORT}"
        )
    return replace(scan, description=replace(scan.description, modality="ultrasound"))


def _is_qlab(image: Image) -> bool:
    return image.sop_class == _QLAB_CLASS or bool(image.header.private(0x3001, "Philips3D", 1))


def _kretz(image: Image) -> tuple[int, int] | None:
    """The span of the stream. GE writes it in block 11, whichever block it has reserved."""
    tag, element = image.header.private(0x7FE1, "KRETZ_US", 1), image.header.element
    stream = tag and (element(tag) or element(0x7FE1_1101))
    return (stream.value_tell, stream.length) if stream and stream.is_raw else None


def _affiniti(image: Image) -> tuple[float, ...]:
    """The x, y and z spacing of a Philips Affiniti volume; empty for any other file."""
    if image.frames == 1:
        return ()
    tag = image.header.private(0x200D, "Philips US Imaging DD 036", 3)
    spacing = image.header.numbers(tag) or image.header.numbers(tag, "FD")
    return spacing if len(spacing) == 3 and min(spacing) > 0 else ()


def _closed(image: Image) -> str | None:
    """The maker of a volume that only its own software can read."""
    if tag := image.header.private(0x7FE1, _GE_CARDIAC, 1):
        kinds = [
            item.text(item.private(0x7FE1, _GE_CARDIAC, 2)) for item in image.header.items(tag)
        ]
        flat = any("2D" in kind for kind in kinds) and not any("3D" in kind for kind in kinds)
        return None if flat else "GE"
    if (
        not image.is_ultrasound
        or image.damage
        or image.header.items("PerFrameFunctionalGroupsSequence")
    ):
        return None
    # No tag marks the others, but their private data dwarfs the preview.
    preview = image.frames * image.shape[0] * image.shape[1] * image.samples * image.bits // 8
    hidden = image.path.stat().st_size - preview > max(2 * preview, 2**20)
    return image.header.text("Manufacturer") if hidden else None


def _qlab_scan(image: Image) -> Scan:
    """Its frames are whole volumes, and its steps are in centimetres."""
    header = image.header
    block = header.private(0x3001, "Philips3D", 0) or 0x3001_1000
    depth, step = header.numbers(block + 1, "UL"), header.numbers(block + 3, "FD")
    if not depth or not image.pixels or image.is_compressed:
        raise VoxbayesError("this QLAB export is cut off, or lacks its slice count or plain voxels")
    shape = (int(depth[0]), *image.shape)
    check_size(shape)
    start, length = image.pixels.value_tell, image.pixels.length
    if length < (needed := image.frames * int(np.prod(shape)) * image.dtype.itemsize):
        raise cut_off(length, needed)
    spacing = np.array([step[0] if step else 0, *map(header.number, REGION_STEPS)]) * 10
    size = needed // image.frames
    dtype = image.dtype.newbyteorder("<" if image.pixels.is_little_endian else ">")
    stored = Decoded(
        (image.frames, *shape),
        image.dtype,
        lambda frame: np.frombuffer(bytearray(image.bytes_at(start + frame * size, size)), dtype),
        parts=image.frames,
    )
    return array_scan(
        "Philips QLAB Cartesian DICOM",
        stored,
        FRAME + SPACE * 3,
        Placement.upright(np.abs(spacing), "Philips QLAB tags"),
        frame_seconds=header.number("FrameTime") / 1000,
    )


def _affiniti_scan(image: Image, spacing: tuple[float, ...]) -> Scan:
    """Its frames are slices."""
    image.check()
    colour = (3,) * is_colour(image)
    stored = Decoded(
        (image.frames, *image.shape, *colour),
        image.dtype,
        lambda _: np.stack(thread_map(lambda frame: decode(image, frame), range(image.frames))),
    )
    placement = Placement.upright(spacing[::-1], "Philips Affiniti tags")
    return array_scan("Philips Affiniti DICOM", stored, SPACE * 3 + COLOUR * len(colour), placement)
