"""imagecodecs as a decoder plug-in for pydicom.

pydicom's own plug-ins for lossless JPEG, the commonest compression in hospitals, are either
several times slower (pylibjpeg) or need the whole of GDCM.
"""

import re
import struct
from functools import cache
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from voxbayes.errors import VoxbayesError

_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG_2000_START, _JPEG_2000_STYLE, _JPEG_END = b"\xff\x4f\xff\x51", b"\xff\x52", b"\xff\xd9"


@cache
def decoder_for(syntax: str) -> Decoder:
    if syntax in uid.MPEGTransferSyntaxes:
        raise VoxbayesError("it holds an MPEG video; export it as JPEG or uncompressed DICOM")
    if not is_available(syntax):
        raise VoxbayesError(f"its compression ({syntax}) is not supported")
    decoder = Decoder(uid.UID(syntax))
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def is_available(syntax: str) -> bool:
    jpeg = uid.JPEGTransferSyntaxes + uid.JPEGLSTransferSyntaxes + uid.JPEG2000TransferSyntaxes
    return syntax in jpeg or syntax == uid.RLELossless


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    syntax, shape = runner.transfer_syntax, (runner.rows, runner.columns)
    samples = runner.samples_per_pixel
    runner.set_option("planar_configuration", int(syntax == uid.RLELossless))
    if syntax == uid.RLELossless:
        planes = np.frombuffer(imagecodecs.dicomrle_decode(data, runner.pixel_dtype), np.uint8)
        return planes.reshape(samples, -1)[
            :, : np.prod(shape) * runner.pixel_dtype.itemsize
        ].tobytes()
    room: Any = bytearray(np.prod(shape) * samples * 2)  # a stream that claims more is refused
    if syntax in uid.JPEG2000TransferSyntaxes:
        start = data.index(_JPEG_2000_START)
        right, bottom, left, top = struct.unpack_from(">4I", data, start + 8)
        _check_size((bottom - top, right - left), shape)
        pixels = imagecodecs.jpeg2k_decode(data)
        is_rgb = start > 0 or bool(data[data.index(_JPEG_2000_STYLE, start) + 8])
    elif _JPEG_END not in data[-64:]:
        raise ValueError("it ends early")  # the decoder would fill the rest with grey
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels, is_rgb = imagecodecs.jpegls_decode(data, out=room), False
    else:
        is_rgb = syntax in _LOSSY_JPEG
        is_ybr = is_rgb and runner.photometric_interpretation != "RGB"
        if is_rgb and (adobe := re.search(rb"(?s)\xff\xee\0(.)Adobe", data[:1024])):
            is_ybr = bool(data[adobe.start() + 1 + ord(adobe[1])])  # pydicom overlooks this mark
        stored, wanted = ("YCbCr" if is_ybr else "RGB", "RGB") if samples > 1 else (None, None)
        pixels = imagecodecs.jpeg_decode(data, colorspace=stored, outcolorspace=wanted, out=room)
    if is_rgb and samples > 1:
        runner.set_option("photometric_interpretation", "RGB")
    if pixels.shape == (samples, *shape) != (*shape, samples):
        pixels = np.moveaxis(pixels, 0, -1)
    _check_size(pixels.shape[:2], shape)
    return pixels.astype(runner.pixel_dtype, copy=False).tobytes()


def _check_size(found: tuple[int, ...], stated: tuple[int, int]) -> None:
    if found != stated:
        raise ValueError("its picture has another size than the header says")
