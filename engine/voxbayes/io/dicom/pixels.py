"""One frame of a DICOM file as grey or RGB values. imagecodecs does the decompression."""

import struct
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom import tags
from voxbayes.io.dicom.image import Image

_RLE = "1.2.840.10008.1.2.5"
_JPEG_START = b"\xff\xd8"
_JPEG_2000_STARTS = (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
_JPEG_LS_FRAME, _JPEG_LOSSLESS_FRAME, _JPEG_SCAN = 0xF7, 0xC3, 0xDA
_JFIF, _ADOBE = 0xE0, 0xEE
_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def is_colour(image: Image) -> bool:
    return image.samples > 1 or image.photometric == "PALETTE COLOR"


def decode(image: Image, frame: int) -> np.ndarray:
    """Shape (rows, columns), or (rows, columns, 3) for RGB. Higher values are brighter."""
    if image.pixel_tag is None:
        pixels, is_ybr = _decompressed(image, frame)
    else:
        pixels, is_ybr = _uncompressed(image, frame), image.photometric.startswith("YBR")
    if image.samples > 1:
        return _ybr_to_rgb(pixels) if is_ybr else pixels[..., :3]
    stored = int(image.header.number(tags.BITS_STORED)) or image.bits
    if pixels.dtype.kind != "f" and 0 < (spare := pixels.itemsize * 8 - stored) < image.bits:
        pixels <<= spare  # spare bits may hold an overlay, or lack the sign
        pixels >>= spare
    if image.photometric == "PALETTE COLOR" or image.header.items(tags.MODALITY_LUT):
        return _looked_up(image, pixels)
    if image.photometric == "MONOCHROME1":
        white = {"u": 2 ** min(stored, image.bits) - 1, "i": -1, "f": 0}[pixels.dtype.kind]
        return white - pixels
    return pixels


def _uncompressed(image: Image, frame: int) -> np.ndarray:
    assert image.pixel_tag is not None
    start, bits = image.header.spans[image.pixel_tag][0], image.frame_bits
    # Big-endian files swap bytes within 16-bit words, even where a pixel is one byte.
    words = image.header.order == ">" and image.header.values[image.pixel_tag][0] == b"OW"
    unit = 16 if words else 8
    first, skipped = divmod(frame * bits, unit)
    data = np.empty(-(-(skipped + bits) // unit) * unit // 8, np.uint8)
    with image.open() as file:
        file.seek(start + first * unit // 8)
        if file.readinto(data.data) * 8 < bits:  # type: ignore[attr-defined]
            raise VoxbayesError("it is cut off")
    flat: np.ndarray
    if image.bits > 8:
        flat = data.view(image.dtype)
        flat = flat.byteswap() if image.header.order == ">" else flat
    else:
        data = data.view(np.uint16).byteswap().view(np.uint8) if words else data
        data = np.unpackbits(data, bitorder="little") if image.bits == 1 else data
        flat = data[skipped // image.bits : (skipped + bits) // image.bits].view(image.dtype)
    if image.photometric.endswith("_422"):
        flat = flat.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]
    elif image.samples > 1 and image.header.number(tags.PLANAR):
        flat = flat.reshape(image.samples, -1).T
    return flat.reshape(_frame_shape(image))


def _decompressed(image: Image, frame: int) -> tuple[np.ndarray, bool]:
    """The frame, and whether it is still in YBR. The stream's own marks decide the codec."""
    import imagecodecs

    if image.is_video:
        raise VoxbayesError("it holds an MPEG video; export it as JPEG or uncompressed DICOM")
    data = b"".join(image.bytes_at(*span) for span in _frame_spans(image)[frame])
    is_ybr = image.photometric.startswith("YBR")
    if image.syntax == _RLE:
        planes = np.frombuffer(imagecodecs.dicomrle_decode(data, image.dtype), image.dtype)
        count = image.shape[0] * image.shape[1]
        pixels = planes.reshape(image.samples, -1)[:, :count].T.reshape(_frame_shape(image))
    elif data.startswith(_JPEG_2000_STARTS):
        left, top, right, bottom = _jpeg_2000_bounds(data)
        _check_stream(image, (bottom - top, right - left))
        pixels = imagecodecs.jpeg2k_decode(data)
        is_ybr = image.photometric.startswith("YBR_FULL") and not _has_colour_transform(data)
    elif data.startswith(_JPEG_START):
        pixels, is_ybr = _jpeg(imagecodecs, image, data)
    else:
        raise VoxbayesError(
            f"its pixel data is corrupt, or its compression ({image.syntax}) is not supported"
        )
    if image.samples > 1 and pixels.shape == (image.samples, *image.shape) != _frame_shape(image):
        pixels = np.moveaxis(pixels, 0, -1)
    _check_stream(image, pixels.shape[:2])
    return pixels.astype(image.dtype).reshape(_frame_shape(image)), is_ybr


def _jpeg(imagecodecs: Any, image: Image, data: bytes) -> tuple[np.ndarray, bool]:
    segments, at = {}, 2
    while _JPEG_SCAN not in segments:
        _, marker, length = struct.unpack_from(">BBH", data, at)
        segments[marker] = data[at + 4 : at + 2 + length]
        at += 1 if marker == 0xFF else 2 + length
    kind = next((m for m in (0xC0, 0xC1, 0xC2, 0xC3, _JPEG_LS_FRAME) if m in segments), None)
    if kind is None:
        raise VoxbayesError("its pixel data is corrupt, or uses a retired kind of JPEG")
    rows, columns = struct.unpack_from(">HH", segments[kind], 1)
    _check_stream(image, (rows or image.shape[0], columns))
    if b"\xff\xd9" not in data[-64:]:  # the decoder would fill the rest with grey
        raise VoxbayesError("its JPEG pixel data is cut off")
    is_ybr = image.photometric.startswith("YBR")
    if kind == _JPEG_LS_FRAME:
        return imagecodecs.jpegls_decode(data), is_ybr
    if image.samples == 1:
        return imagecodecs.jpeg_decode(data), False
    if kind == _JPEG_LOSSLESS_FRAME:
        return imagecodecs.jpeg_decode(data, colorspace="RGB", outcolorspace="RGB"), is_ybr
    if segments.get(_ADOBE, b"").startswith(b"Adobe"):
        is_ybr = bool(segments[_ADOBE][-1])
    else:
        is_ybr = (is_ybr or _JFIF in segments) and segments[kind][6::3] != b"RGB"
    space = "YCbCr" if is_ybr else "RGB"
    return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace="RGB"), False


def _jpeg_2000_bounds(data: bytes) -> tuple[int, int, int, int]:
    right, bottom, left, top = struct.unpack_from(">4I", data, data.index(_JPEG_2000_STARTS[0]) + 8)
    return left, top, right, bottom


def _has_colour_transform(data: bytes) -> bool:
    """Whether a JPEG 2000 decoder gives RGB, by the stream's coding style or its wrapper."""
    style = data.index(b"\xff\x52", data.index(_JPEG_2000_STARTS[0]))
    return bool(data[style + 8]) or data.startswith(_JPEG_2000_STARTS[1])


def _check_stream(image: Image, shape: tuple[int, ...]) -> None:
    if shape != image.shape:
        raise VoxbayesError("it is corrupt: its compressed picture has another size than it says")


@lru_cache(maxsize=8)
def _frame_spans(image: Image) -> list[list[tuple[int, int]]]:
    """The fragments of each frame."""
    spans = image.header.fragments[1:]
    if image.frames == 1:
        return [spans]
    if len(spans) == image.frames:
        return [[span] for span in spans]
    starts = (_JPEG_START, *_JPEG_2000_STARTS)
    firsts = [n for n, (at, _) in enumerate(spans) if image.bytes_at(at, 8).startswith(starts)]
    if len(firsts) < image.frames:
        raise VoxbayesError(f"it is cut off: it holds {len(firsts)} of its {image.frames} frames")
    return [spans[first:stop] for first, stop in pairwise([*firsts, len(spans)])]


def _frame_shape(image: Image) -> tuple[int, ...]:
    return image.shape if image.samples == 1 else (*image.shape, image.samples)


def _ybr_to_rgb(pixels: np.ndarray) -> np.ndarray:
    top = np.iinfo(pixels.dtype).max
    centred = pixels[..., :3] - np.array([0, 1, 1], np.float32) * (top // 2 + 1)
    return np.rint(centred @ _YBR_TO_RGB).clip(0, top).astype(pixels.dtype)


def _looked_up(image: Image, pixels: np.ndarray) -> np.ndarray:
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    if image.photometric != "PALETTE COLOR":
        return apply_modality_lut(pixels, _tables(image))
    colours = apply_color_lut(pixels, _tables(image))[..., :3]
    # 16-bit entries only pad the 8 bits that a screen shows, at either end.
    if colours.itemsize > 1 and _palette_top(image) > 255:
        colours = colours >> 8
    return colours.astype(np.uint8)


@lru_cache(maxsize=8)
def _palette_top(image: Image) -> int:
    from pydicom.pixels import apply_color_lut

    every = np.arange(2 ** min(image.bits, 16)).astype(image.dtype)
    return int(apply_color_lut(every, _tables(image)).max())


@lru_cache(maxsize=8)
def _tables(image: Image) -> Any:
    """pydicom's view of the header, for the look-up tables that it knows how to expand."""
    from pydicom import dcmread

    with image.open() as file:
        return dcmread(file, stop_before_pixels=True, force=True)
